"""A table for a manuscript, as text that any format can hold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from bootwise.core.numbers import ABSENT


@dataclass(frozen=True)
class Line:
    """One row: its label, and its other cells by heading."""

    label: str
    cells: Mapping[str, str]
    section: str = ""
    """The subheading that it stands under."""
    names: Sequence[str] = ()
    """The run's names for the results that it shows."""


@dataclass(frozen=True)
class Manuscript:
    """The first column names the rows, and the others hold numbers."""

    title: str
    header: Sequence[str]
    groups: Mapping[str, Sequence[Sequence[str]]]
    """The rows under each subheading, which is empty if there is none."""
    footnotes: Sequence[str]
    equations: Sequence[str] = ()
    """They come before the footnotes. In these alone, ^ raises the number that follows it."""
    results: Sequence[str] = field(default_factory=list)
    """For each row in turn, the run's names for what it shows."""

    @classmethod
    def of(
        cls, title: str, stub: str, lines: Sequence[Line], footnotes: Sequence[str], equations: Sequence[str] = ()
    ) -> "Manuscript":
        """`stub` heads the labels. Columns that hold nothing are left out, and rows with no subheading come first."""
        headings = dict.fromkeys(key for line in lines for key in line.cells)
        header = [key for key in headings if any(line.cells.get(key, "") not in ("", ABSENT) for line in lines)]
        sections: dict[str, list[Line]] = {"": []}
        for line in lines:
            sections.setdefault(line.section, []).append(line)
        groups = {
            section: [[line.label, *(line.cells.get(key, "") for key in header)] for line in own]
            for section, own in sections.items()
            if own
        }
        results = [", ".join(line.names) for own in sections.values() for line in own]
        return cls(title, [stub, *header], groups, [note for note in footnotes if note], equations, results)

    def mapped(self, change: Callable[[str], str]) -> "Manuscript":
        """Give the table with each of its texts changed."""
        groups = {change(name): [list(map(change, row)) for row in rows] for name, rows in self.groups.items()}
        header, *beneath = (
            list(map(change, own)) for own in (self.header, self.footnotes, self.equations, self.results)
        )
        return Manuscript(change(self.title), header, groups, *beneath)
