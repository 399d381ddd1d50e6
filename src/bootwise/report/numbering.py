"""Codes in place of the labels that could tell who a subject is, for all that leaves as a page or a figure.

A label can be a number or a common word, so it is known by where it stands: after its column's name, in a test of that
column, under that heading, or in the text of an exception. One that can be nothing else is replaced anywhere.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, count, islice, product
from string import ascii_uppercase

from bootwise.report.names import WORD_START, Names
from bootwise.report.sections import Grid, Section, Summary
from bootwise.resampling.figures import Figure, Panel
from bootwise.tables.numbers import read_number
from bootwise.tables.table import fold

KEY = (
    "A code that begins with # stands for a label that could identify a subject. units.csv in the run folder has the "
    "labels, and --show-labels puts them on the page."
)
RARE = " (rare levels)"
UNKNOWNS = "unknown sample" + RARE
_EXCEPTION, _LONE_STRATA = re.compile(r"first with: |it raised \w+: "), "missing from the intervals: "
_IN_PANEL = ("from the observations of ", "among the observations of ")
"""Each comes before a panel's title: a stratum, or an endpoint and then a stratum."""
_DISTINCT = re.compile(r"(?=.{4})(?![a-zµ]+/\w+$)(.*[^\W\d_].*|.*\d([-/.])\d+\2\d.*|\d{3,}-\d+)", re.DOTALL)
"""A label that no sentence or result could hold, such as MRN-771, O'Brien or a date, but not a unit such as mg/L."""
_IN_PROSE = re.compile(r" (?!and \d)[a-z]")
_RESULTS = re.compile(r"[\d\s.,()≥≤∞-]*(to[\d\s.,()∞-]*)?")
_OUR_WORDS = re.compile(
    "none|other|missing|high|lower|upper|both|time|dose|data|mean|median|observed|valid|failed|unknown|sample|error|"
    "normal|residual|result|true|false",
    re.IGNORECASE,
)
"""Words that pages use alone, and that are often levels too. They name nobody."""


def aliases(key: str, labels: Sequence[str]) -> list[str]:
    """The code for each label: #A to #Z, #AA and on, or #1 and on where the labels are such letters themselves.

    There are none for labels that are 1, 2, 3 and on, which say no more than any code would.
    """
    if (key == UNKNOWNS or not key.endswith(RARE)) and all(label == str(i) for i, label in enumerate(labels, 1)):
        return []
    words = chain.from_iterable(product(ascii_uppercase, repeat=size) for size in count(1))
    letters = list(map("".join, islice(words, len(labels))))
    lettered = not set(letters).isdisjoint(map(str.upper, labels)) and not any(map(str.isdigit, "".join(labels)))
    return [f"#{number if lettered else word}" for number, word in enumerate(letters, 1)]


@dataclass(frozen=True, eq=False)
class Numbering:
    """Puts codes in place of labels, in text, sections and figures."""

    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The labels to replace, by column. With none, nothing is changed.

    A column that identifies subjects goes by its name. Any other has `RARE` after it, and shows what is not listed.
    """
    strata_columns: Sequence[str] = ()
    strata: Collection[str] = ()
    by: str | None = None
    """The column whose labels begin the results' names."""

    @cached_property
    def columns(self) -> dict[str, Names]:
        found = {
            key: Names(dict(zip(own, aliases(key, own))), not key.endswith(RARE)) for key, own in self.labels.items()
        }
        return {key.removesuffix(RARE): names for key, names in found.items() if names.shown or not self.labels[key]}

    def text(self, text: str) -> str:
        if not self.columns:
            return text
        cut = raised.end() if (raised := _EXCEPTION.search(text)) else len(text)
        text, message, folded = text[:cut], text[cut:], text.casefold()
        if UNKNOWNS in self.labels and "x:" in text:
            text = self.columns.get(UNKNOWNS.removesuffix(RARE), Names({})).listed(text, r"(?<!\w)x:")
        for column, names in self.columns.items():
            if ":" in text and self.by is not None and fold(column) == fold(self.by):
                text = names.anywhere(text, _begins_a_name)
            if "_" in text:
                text = names.in_parameters(text, column)
            if column.casefold() in folded:
                name = rf"(?<![\w#])(?i:{re.escape(column)})(?!\w)"
                text = names.listed(names.tested(text, name), rf"{name}(?:[`)]*\[|\s*[=≠]\s*| is | )")
        if _LONE_STRATA in text:
            text = self._strata.listed(text, _LONE_STRATA)
        for words in (words for words in _IN_PANEL if words in text):
            text = self._strata.listed(self._strata.listed(text, words), f"{words}[^,]*, ")
        return self._all.anywhere(text, self._is_unmistakable) + self._all.anywhere(message)

    def summary(self, summary: Summary) -> Summary:
        """Hide the parts of a summary that are bare labels. `section` does the rest."""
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
            steps=list(map(self.text, section.steps)),
            code=["\n".join(map(self._code, code.split("\n"))) for code in section.code],
        )

    def figure(self, figure: Figure) -> Figure:
        panels = [self._panel(panel) for panel in figure.panels if not self._has_labels_on_an_axis(panel)]
        caption = self.text(figure.caption)
        if len(panels) < len(figure.panels):
            caption += " A panel whose axis could identify subjects is left out."
        return replace(figure, title=self.text(figure.title), caption=caption, panels=panels or [Panel("", "", [])])

    def _has_labels_on_an_axis(self, panel: Panel) -> bool:
        names = self._named(panel.x_label.partition(" (")[0])
        return names is not None and names.complete and not panel.column_labels and any(map(str.isdigit, names.shown))

    def _code(self, line: str) -> str:
        """In a function's source, a label is one that is quoted, or stands on a line that names its column."""
        line = self._all.anywhere(self.text(line), _is_quoted)
        for column, names in self.columns.items():
            line = names.in_code(line) if re.search(rf"(?<!\w){re.escape(column)}(?!\w)", line) else line
        return line

    def _grid(self, grid: Grid) -> Grid:
        readers = [self._title if heading == "Panel" else self._under(heading) for heading in grid.header]
        rows = [[read(cell) for read, cell in zip(readers, row)] for row in grid.rows]
        return Grid(list(map(self.text, grid.header)), rows)

    def _title(self, title: str) -> str:
        """A panel's title may end in a stratum's label."""
        starts = [word.start() for word in WORD_START.finditer(title)]
        cut = next((i for i in starts if title[i:] in self._strata.shown), len(title))
        return self.text(title[:cut]) + self._strata.shown.get(title[cut:], "")

    def _panel(self, panel: Panel) -> Panel:
        return replace(
            panel,
            x_label=self.text(panel.x_label),
            y_label=self.text(panel.y_label),
            title=self._title(panel.title),
            row_labels=list(map(self._under(panel.y_label), panel.row_labels)),
            column_labels=list(map(self._under(panel.x_label.partition(" (")[0]), panel.column_labels)),
            layers=[replace(layer, label=layer.label and self.text(layer.label)) for layer in panel.layers],
            beneath=panel.beneath and self._panel(panel.beneath),
        )

    def _named(self, heading: str) -> Names | None:
        return next((names for column, names in self.columns.items() if fold(column) == fold(heading)), None)

    def _under(self, heading: str) -> Callable[[str], str]:
        """How to show what stands under a heading."""
        names = self._named(heading)
        return self.text if names is None else lambda label: names.of(label) or self.text(label)

    def _is_unmistakable(self, text: str, start: int, end: int) -> bool:
        """A label is taken for one wherever it stands, unless it could be a number or a word of the sentence."""
        label = text[start:end]
        if label.isdigit():
            # Where many numbers of its length are labels, an estimate or a seed could be one by chance.
            return len(label) >= 5 and len(self._all.shown) < 10 ** (len(label) - 3) and not _RESULTS.fullmatch(text)
        if not label.isalpha():
            return bool(_DISTINCT.fullmatch(label)) and read_number(label, ".") is None
        if len(label) < 4 or _OUR_WORDS.fullmatch(label):
            return len(label) > 2 and _is_quoted(text, start, end)
        in_prose = _IN_PROSE.match(text, end) and (label.islower() or not start or text.endswith(". ", 0, start))
        return label in self._identifying or not in_prose

    @cached_property
    def _identifying(self) -> set[str]:
        return {label for names in self.columns.values() if names.complete for label in names.shown}

    @cached_property
    def _all(self) -> Names:
        return Names({label: n for names in reversed(self.columns.values()) for label, n in names.shown.items()})

    @cached_property
    def _strata(self) -> Names:
        readers, cuts = list(map(self._under, self.strata_columns)), len(self.strata_columns) - 1
        shown = {
            label: " / ".join(read(part) for read, part in zip(readers, label.split(" / ", cuts)))
            for label in (self.strata if any(map(self._named, self.strata_columns)) else ())
        }
        return Names(shown)


def _begins_a_name(text: str, start: int, end: int) -> bool:
    """As in 12:mean, and not as in the time 10:12:00."""
    return text.startswith(":", end) and not re.fullmatch(r"\d:", text[max(start - 2, 0) : start])


def _is_quoted(text: str, start: int, end: int) -> bool:
    return text.endswith(("'", '"', "`"), 0, start) and text[end : end + 2].lstrip("\\").startswith(text[start - 1])
