"""What a page, a notebook and the terminal all show: headed sections, with tables of text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bootwise.core.numbers import ABSENT
from bootwise.resampling.figures import Figure

Summary = Mapping[str, Any]
"""The content of summary.json, or a part of it."""


@dataclass(frozen=True)
class Grid:
    """A table of text. The first column names the rows."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, str]]) -> "Grid":
        """Make a grid from rows of cells by heading. Columns that hold nothing are left out."""
        header = [key for key in (rows[0] if rows else ()) if any(row[key] not in ("", ABSENT) for row in rows)]
        return cls(header, [[row[key] for key in header] for row in rows])


@dataclass(frozen=True)
class Section:
    """One headed part of a page or of the terminal's output. Any part of it may be empty."""

    heading: str
    facts: Mapping[str, str] = field(default_factory=dict)
    grid: Grid | None = None
    notes: Sequence[str] = ()
    paragraphs: Sequence[str] = ()
    figures: Sequence[Figure] = ()
    lead: str = ""
    """A sentence that comes first."""
    code: Sequence[str] = ()
    """Text to show with its lines and indents, on a page."""
