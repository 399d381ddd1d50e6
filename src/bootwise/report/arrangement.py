"""The order of every page: the answer, then what bears it out, and the bookkeeping last."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bootwise.report.sections import Section
from bootwise.resampling.figures import Figure

WARNING = "WARNING: "
"""What marks a note that changes what may be concluded."""
_BRIEF = 400
"""Notes of up to so many letters in all stand between the table and the figure. More would push the figure away."""


@dataclass(frozen=True)
class ArrangedPage:
    answer: Section | None
    """The verdict, one table and the main figure."""
    warnings: Sequence[str]
    """Those of the whole page, which follow the verdict."""
    details: Sequence[Section]
    records: Sequence[Section]

    @classmethod
    def of(cls, title: str, sections: Sequence[Section]) -> "ArrangedPage":
        """Give everything in the sections once. The first one's `lead` is the verdict."""
        if not sections:
            return cls(None, [], [], [])
        warnings = [note for each in sections for note in each.notes if WARNING in note]
        place = next((k for k, each in enumerate(sections) if each.role == "answer"), 0)
        figures = [figure for each in (sections[place], *sections) for figure in each.figures]
        main = sorted(figures, key=lambda figure: not figure.leading)[:1]
        rest = [_without(each, warnings, main) for each in sections]
        verdict, rest[0] = rest[0].lead, replace(rest[0], lead="")
        opening = [rest.pop(place)]
        if place and rest[0].heading == title:
            # It has no heading of its own, so its parts go where the answer's do.
            opening.append(rest[0])
            rest[0] = Section("In more detail", grid=rest[0].grid, paragraphs=rest[0].paragraphs, code=rest[0].code)
        own, notes = opening[0], [note for each in opening for note in each.notes]
        under_table, after_figure = (notes, []) if sum(map(len, notes)) <= _BRIEF else ([], notes)
        heading, remarks = "" if own.heading == title else own.heading, [*filter(None, [own.lead]), *own.paragraphs]
        details = [
            Section("Notes", notes=after_figure),
            Section("More figures", figures=[figure for each in opening for figure in each.figures]),
            *(each for each in rest if each.role != "record"),
        ]
        records = [
            Section("What was done", {key: text for each in opening for key, text in each.facts.items()}),
            *(each for each in rest if each.role == "record"),
        ]
        return cls(
            Section(heading, {}, own.grid, under_table, remarks, main, verdict, own.code, own.steps),
            list(dict.fromkeys(WARNING + note.replace(WARNING, "") for note in warnings)),
            [each for each in details if not each.is_empty],
            [each for each in records if not each.is_empty],
        )

    @property
    def sections(self) -> list[Section]:
        return [*filter(None, [self.answer]), *self.details, *self.records]


def _without(section: Section, notes: Sequence[str], figures: Sequence[Figure]) -> Section:
    return replace(
        section,
        notes=[note for note in section.notes if note not in notes],
        figures=[own for own in section.figures if not any(own is figure for figure in figures)],
    )
