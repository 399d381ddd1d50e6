"""What one fit puts in the table: a label for each result, and what a reader needs to understand them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Link = Literal["identity", "sqrt", "exp", "expit"]
ESTIMATE, SE, RSE, MEDIAN, INTERVAL, NAIVE = "Estimate", "SE", "RSE (%)", "Bootstrap median", "CI", "naive CI"
NOT_REACHED = "NR"


@dataclass(frozen=True)
class TableEntry:
    """How one result is shown."""

    name: str
    label: str
    section: str = ""
    group: str = ""
    """Such as "arm = placebo". Groups stand side by side where they fit."""
    unit: str | None = None
    """For a result that has none of its own."""
    link: Link = "identity"
    """A rising function of the result that is shown in its place, times `factor`."""
    factor: float = 1
    """It is negative for an SD that was estimated below zero, where only its square counts."""
    least: float = -math.inf
    """Where a textbook limit could fall below what is possible."""
    decimals: int | None = None
    """Where custom fixes them. Otherwise its numbers are rounded to their uncertainty."""
    fixed: float | None = None
    """The value of a parameter that was not estimated."""
    infinity: str = "∞"
    more: Mapping[str, str] = field(default_factory=dict)
    """Cells of further columns."""
    mention: str = ""
    """What footnotes call it, if its label needs its subheading."""
    aside: bool = False
    """Whether it goes in a footnote, since it is on another scale than the rest."""

    @property
    def is_as_estimated(self) -> bool:
        return self.link == "identity" and self.factor == 1

    @property
    def in_full(self) -> str:
        """What it is called outside its row."""
        return (self.mention or self.label) + (f" for {self.group}" if self.group else "")


@dataclass(frozen=True)
class Contents:
    title: str
    stub: str
    """The heading of the labels."""
    entries: Sequence[TableEntry]
    columns: Sequence[str] = (ESTIMATE, INTERVAL)
    """P-values follow them, if the run has any."""
    measure: str = ESTIMATE
    """What the estimates are, for their heading."""
    notes: Sequence[str] = ()
    abbreviations: Mapping[str, str] = field(default_factory=dict)
    equations: Sequence[str] = ()
    left_out: Sequence[str] = ()
    """Results with no entry that are not to be shown: they repeat others on another scale, or a note tells of them."""
    sample: str = ""
    """The size of the data, where rows and units would not say it well."""


def plain(name: str) -> str:
    """A name that its user chose, with spaces between its words."""
    return (name.replace("_", " ").strip() or name) if name.isidentifier() else name


def group_title(column: str, level: str) -> str:
    """In the form in which `Numbering` knows a label."""
    return f"{column} = {level}"
