"""Numbers in place of the units' labels, for all that leaves as a page or a figure.

A label can be a number or a common word, so it is known by where it stands: after its column's name, in a test of that
column, under that heading, or in the text of an exception. One that can be nothing else is replaced anywhere.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from bootwise.report.sections import Grid, Section, Summary
from bootwise.resampling.figures import Figure, Panel
from bootwise.tables.numbers import read_number
from bootwise.tables.table import fold

KEY = (
    "Units are numbered here, as #1, #2 and on, in the order of the data. units.csv in the run folder has their "
    "labels, and --show-labels puts them on the page."
)
_UNLISTED = "#?"
_LITERAL = r"""(?:"[^"]*"|'[^']*'|(?<![\w#])(?<!\d\.)\d+(?:\.\d+)?(?:[eE][+-]?\d+)?(?!\w))"""
_COMPARISON = r"(?:[=!<>/]=|[=<>]|\.(?:EQN?|NEN?|[GL][ET])\.)"
_EXCEPTION, _LONE_STRATA = "first with: ", "missing from the intervals: "
_IN_PANEL = "from the observations of "
"""Comes before a panel's title: a stratum, or an endpoint and then a stratum."""
_WORD_START, _WORD_GOES_ON = re.compile(r"(?<![\w#])(?<!\d[.,])\S"), re.compile(r"\w|(?<=\d)[.,]\d")
_NEXT_IN_LIST = re.compile(r"(?: \([^()]*\))?, ")


@dataclass(frozen=True, eq=False)
class _Names:
    """What is shown for each of some labels."""

    shown: Mapping[str, str]

    @cached_property
    def _lengths(self) -> list[int]:
        return sorted(set(map(len, self.shown)) - {0}, reverse=True)

    def at(self, text: str, start: int) -> str | None:
        """The longest label that stands there as a whole word."""
        for size in self._lengths:
            label = text[start : start + size]
            if label in self.shown and not _WORD_GOES_ON.match(text, start + len(label)):
                return label
        return None

    def anywhere(self, text: str, before: str = "") -> str:
        """Replace every label or, with `before`, those that this text follows."""
        parts, done = [], 0
        for word in _WORD_START.finditer(text) if self.shown else ():
            if word.start() >= done and (label := self.at(text, word.start())):
                if not text.startswith(before, word.start() + len(label)):
                    continue
                parts += [text[done : word.start()], self.shown[label]]
                done = word.start() + len(label)
        return "".join(parts) + text[done:]

    def listed(self, text: str, opening: str) -> str:
        """Replace the labels, between commas, that follow each match of `opening`."""
        parts, done = [], 0
        for match in re.finditer(opening, text):
            start = match.end()
            while start >= done and (label := self.at(text, start)):
                parts += [text[done:start], self.shown[label]]
                done = start + len(label)
                start = comma.end() if (comma := _NEXT_IN_LIST.match(text, done)) else -1
        return "".join(parts) + text[done:]


@dataclass(frozen=True, eq=False)
class Numbering:
    """Puts numbers in place of the units' labels, in text, sections and figures."""

    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The labels to replace, by column. With none, nothing is changed."""
    strata_columns: Sequence[str] = ()
    strata: Collection[str] = ()
    by: str | None = None
    """The column whose labels begin the results' names."""

    @cached_property
    def columns(self) -> dict[str, _Names]:
        """Labels that are 1, 2, 3 and on are numbers already."""
        return {
            column: _Names({label: f"#{i}" for i, label in enumerate(labels, 1)})
            for column, labels in self.labels.items()
            if not labels or any(label != str(i) for i, label in enumerate(labels, 1))
        }

    def text(self, text: str) -> str:
        if not self.columns:
            return text
        text, opening, message = text.partition(_EXCEPTION)
        for column, names in self.columns.items():
            if ":" in text and self.by is not None and fold(column) == fold(self.by):
                text = names.anywhere(text, before=":")
            if column.casefold() in text.casefold():
                text = names.listed(self._tests(text, column), rf"(?<!\w)(?i:{re.escape(column)}) ")
        if _LONE_STRATA in text:
            text = self._strata.listed(text, _LONE_STRATA)
        if _IN_PANEL in text:
            text = self._strata.listed(self._strata.listed(text, _IN_PANEL), f"{_IN_PANEL}[^,]*, ")
        return self._unmistakable.anywhere(text) + opening + self._all.anywhere(message)

    def summary(self, summary: Summary) -> Summary:
        """Number the parts of a summary that are bare labels. `section` does the rest."""
        design, record = dict(summary["design"]), dict(summary["provenance"])
        if design["strata"]:
            design["strata"] = {self._strata.shown.get(label, label): n for label, n in design["strata"].items()}
        if not isinstance(record["unit_order"], str):
            record["unit_order"] = list(map(self._under(design["unit"]), record["unit_order"]))
        return {**summary, "design": design, "provenance": record}

    def section(self, section: Section) -> Section:
        if not self.columns:
            return section
        return replace(
            section,
            heading=self.text(section.heading),
            lead=self.text(section.lead),
            facts={self.text(heading): self.text(fact) for heading, fact in section.facts.items()},
            grid=section.grid and self._grid(section.grid),
            figures=list(map(self.figure, section.figures)),
            notes=list(map(self.text, section.notes)),
            paragraphs=list(map(self.text, section.paragraphs)),
            code=[self._long.anywhere(self.text(code)) for code in section.code],
        )

    def figure(self, figure: Figure) -> Figure:
        panels = list(map(self._panel, figure.panels))
        return replace(figure, title=self.text(figure.title), caption=self.text(figure.caption), panels=panels)

    def _grid(self, grid: Grid) -> Grid:
        readers = [self._title if heading == "Panel" else self._under(heading) for heading in grid.header]
        rows = [[read(cell) for read, cell in zip(readers, row)] for row in grid.rows]
        return Grid(list(map(self.text, grid.header)), rows)

    def _title(self, title: str) -> str:
        """Number a panel's title, which may end in a stratum's label."""
        starts = [word.start() for word in _WORD_START.finditer(title)]
        cut = next((i for i in starts if title[i:] in self._strata.shown), len(title))
        return self.text(title[:cut]) + self._strata.shown.get(title[cut:], "")

    def _panel(self, panel: Panel) -> Panel:
        return replace(
            panel,
            x_label=self.text(panel.x_label),
            y_label=self.text(panel.y_label),
            title=self._title(panel.title),
            row_labels=list(map(self._under(panel.y_label), panel.row_labels)),
            column_labels=list(map(self._under(panel.x_label), panel.column_labels)),
            layers=[replace(layer, label=layer.label and self.text(layer.label)) for layer in panel.layers],
        )

    def _under(self, heading: str) -> Callable[[str], str]:
        """How to show what stands under a heading."""
        names = next((names for column, names in self.columns.items() if fold(column) == fold(heading)), None)
        return self.text if names is None else lambda label: names.shown.get(label, _UNLISTED)

    def _tests(self, text: str, column: str) -> str:
        """Replace what a column is compared with, either way round, even if no row has it."""
        shown, name = self.columns[column].shown, rf"(?<!\w)(?i:{re.escape(column)})(?!\w)"

        def number(literal: re.Match[str]) -> str:
            label = literal[0][1:-1] if literal[0][0] in "'\"" else literal[0]
            return shown.get(label) or self._by_value[column].get(read_number(label, "."), _UNLISTED)

        after = rf"""({name}[`'"\]]*\s*(?i:{_COMPARISON})\s*)({_LITERAL})"""
        text = re.sub(after, lambda test: test[1] + re.sub(_LITERAL, number, test[2]), text)
        return re.sub(rf"{_LITERAL}(?=\s*(?:[=!<>]=|[<>])\s*`?{name})", number, text)

    @cached_property
    def _by_value(self) -> dict[str, dict[float | None, str]]:
        """A test may spell a number otherwise than the data do."""
        return {
            column: {value: shown for label, shown in names.shown.items() if (value := read_number(label, "."))}
            for column, names in self.columns.items()
        }

    @cached_property
    def _all(self) -> _Names:
        return _Names({label: n for names in reversed(self.columns.values()) for label, n in names.shown.items()})

    @cached_property
    def _long(self) -> _Names:
        """The labels that are long enough for code to be unlikely to hold them for another reason."""
        return _Names({label: number for label, number in self._all.shown.items() if len(label) >= 5})

    @cached_property
    def _unmistakable(self) -> _Names:
        """A label such as MRN-771 is no word and no number. One of letters alone is known by its quotes."""
        shown: dict[str, str] = {}
        for label, number in self._all.shown.items():
            if len(label) >= 4 and re.search(r"[^\W\d]|\d[-/]\d+[-/]\d", label) and read_number(label, ".") is None:
                shown |= {f'"{label}"': number, f"'{label}'": number} | ({} if label.isalpha() else {label: number})
        return _Names(shown)

    @cached_property
    def _strata(self) -> _Names:
        if not self.columns.keys() & set(self.strata_columns):
            return _Names({})
        readers, cuts = list(map(self._under, self.strata_columns)), len(self.strata_columns) - 1
        return _Names(
            {
                label: " / ".join(read(part) for read, part in zip(readers, label.split(" / ", cuts)))
                for label in self.strata
            }
        )
