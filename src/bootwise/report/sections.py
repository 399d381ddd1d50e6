"""What a page, a notebook and the terminal all show: headed sections, with tables of text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from bootwise.core.numbers import ABSENT
from bootwise.resampling.figures import Figure

Summary = Mapping[str, Any]
"""The content of summary.json, or a part of it."""
_SAMPLED, _PHRASE = 100, 16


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

    @property
    def worded(self) -> list[int]:
        """The places of the further columns that hold phrases and not numbers, and so are set flush left."""
        columns = enumerate(zip(*self.rows[:_SAMPLED]))
        return [k for k, cells in columns if k and all(map(_is_words, cells)) and max(map(len, cells)) > _PHRASE]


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
    """A sentence that comes first. That of a page's first section is its verdict."""
    code: Sequence[str] = ()
    """Text to show with its lines and indents, on a page."""
    steps: Sequence[str] = ()
    """What the reader should do next, in order."""
    role: Literal["answer", "detail", "record"] = "detail"
    """A page opens with the table and figure of its answer, or else of its first section. Records come last."""

    @property
    def is_empty(self) -> bool:
        rows = self.grid and self.grid.rows
        return not any((self.facts, rows, self.notes, self.paragraphs, self.figures, self.lead, self.code, self.steps))


def _is_words(cell: str) -> bool:
    return not cell or cell[0].isalpha() or sum(map(str.isalpha, cell)) > len(cell) / 2
