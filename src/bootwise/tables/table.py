"""A table whose columns are read as numbers or as labels on request, and which knows where each row came from."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, RowError, listing, suggestion
from bootwise.core.notes import Note
from bootwise.tables.numbers import LOGICAL, MISSING, is_logical, is_number, is_quantity, marks_shown, read_number

IN_MEMORY = "The table"
UNCALCULATED = "#UNCALCULATED"
"""Stands in a workbook's cell whose formula has no stored value."""
CENSORED = re.compile(r"[<>≤≥].*|[a-z]{0,2}(lq|ql|loq|lod)|n\.?[dq]\.?", re.IGNORECASE)
_TRUTH_VALUES = ("TRUE", "FALSE", "True", "False")
_MOST_DOSES = 6
_LEAST_ROWS = 3
"""Labels such as 10 mg are taken for the arms of a study if there are so few, with so many rows each on average."""


def fold(name: str) -> str:
    """The form in which names are compared, so that case and spacing are ignored."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def natural(label: str) -> tuple[object, ...]:
    """Give a key for sorting, by which 2 comes before 10, and visit2 before visit10."""
    number = read_number(label, ".")
    parts = [int(part) if i % 2 else part.casefold() for i, part in enumerate(re.split(r"([0-9]{1,18})", label))]
    return number is None, number or 0, parts, label


@dataclass(frozen=True, eq=False)
class Table:
    source: str
    names: Sequence[str]
    parsed: Callable[[int], np.ndarray | None]
    """A whole column by position, if it is known to hold only numbers."""
    text: Callable[[int], np.ndarray]
    """A whole column by position, as it was written."""
    lines: np.ndarray
    """For each row of the whole table, its number in the source."""
    rows: np.ndarray
    """The rows of the whole table that this one keeps."""
    row_word: str = "line"
    decimal: str | None = "."
    """The decimal mark that the rest of the file shows, if any."""
    notes: list[Note] = field(default_factory=list)
    typed: Callable[[int], np.ndarray] | None = None
    """A column's cells that are numbers already, with NaN for the rest. They do not show the text's decimal mark."""
    vetted: set[int] = field(default_factory=set)
    """The columns whose labels have been looked through."""
    decoded: bool = False
    """Whether its text comes from a file that does not state its encoding."""
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The columns that the source declares to be categorical, each with its labels in their order."""
    logical: dict[int, bool] = field(default_factory=dict)
    """Whether a column holds TRUE and FALSE, for those that have been looked through."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def title(self) -> str:
        """The source's name without its folders, so that it stays true when a run is moved."""
        return PurePath(self.source).name if self.source != IN_MEMORY else "a table in memory"

    def take(self, rows: np.ndarray) -> Table:
        return replace(self, rows=self.rows[rows])

    def renamed(self, columns: Mapping[str, str]) -> Table:
        """Give the table in which each name also reads that column. With no column, the name is only freed."""
        table = self
        for name, column in columns.items():
            if not column:
                table = replace(table, names=table._without(self.column(name)))
            elif fold(name) != fold(found := self._existing(column)):
                at = self._position(found)
                table = table._with(name, self.parsed(at), self.text(at), self.typed(at) if self.typed else None)
                if found in self.categories:
                    table = replace(table, categories={**table.categories, name: self.categories[found]})
        return table

    def with_values(self, name: str, values: np.ndarray) -> Table:
        """Give the table with this column, of numbers or of text, which has a value for each of these rows."""
        numeric, text = values.dtype != object, np.full(len(self.lines), "", dtype=object)
        numbers = np.full(len(self.lines), np.nan)
        if numeric:
            numbers[self.rows] = values
        text[self.rows] = pd.Series(values).astype(str).replace("nan", "") if numeric else values
        return self._with(name, numbers if numeric else None, text, numbers)

    def _with(self, name: str, parsed: np.ndarray | None, text: np.ndarray, typed: np.ndarray | None) -> Table:
        at = len(self.names)
        return replace(
            self,
            names=[*self._without(name), name],
            parsed=partial(_old_or_new, self.parsed, at, parsed),
            text=partial(_old_or_new, self.text, at, text),
            typed=self.typed and partial(_old_or_new, self.typed, at, typed),
            categories={key: levels for key, levels in self.categories.items() if fold(key) != fold(name)},
            vetted=set(self.vetted),
            logical=dict(self.logical),
        )

    def _without(self, name: str) -> list[str]:
        """The names, in which a column that had this one gains `_data`."""
        return [f"{other}_data" if fold(other) == fold(name) else other for other in self.names]

    def place(self, row: int) -> str:
        return f"{self.source}, {self.row_word} {self.line(row)}"

    def line(self, row: int) -> int:
        return int(self.lines[self.rows[row]])

    @property
    def row_lines(self) -> np.ndarray:
        """For each row that this table keeps, its number in the source."""
        return np.asarray(self.lines[self.rows])

    def find(self, name: str) -> str | None:
        """The column that a name means: the exact one, or else the only one that differs in case and spacing."""
        similar = [self.names[i] for i in self._positions.get(fold(name), [])]
        matches = [other for other in similar if other == name] or similar
        if len(matches) > 1:
            raise InputError(f"{self.source} has {len(matches)} columns named '{name}'. Give each a name of its own.")
        return matches[0] if matches else None

    def column(self, name: str) -> str:
        return name if self.is_truth_value(name) else self._existing(name)

    def is_truth_value(self, name: str) -> bool:
        """Whether a name in an expression is TRUE or FALSE, and no column's."""
        return name in _TRUTH_VALUES and not self.find(name)

    def encoding_hint(self, words: Iterable[str]) -> str:
        """A sentence to end a message with, if the wrong encoding could be why these words do not match."""
        if not self.decoded or all(map(str.isascii, words)):
            return ""
        return " If the file's letters are misread, name its encoding, as in --encoding cp1251."

    def cells(self, name: str) -> np.ndarray:
        """A column as text. An empty cell is ''."""
        return self.text(self._position(name))[self.rows]

    def labels(self, name: str) -> np.ndarray:
        """A column's text, for grouping rows. Two spellings of what may be one label are refused."""
        position = self._position(name)
        if position not in self.vetted and self.parsed(position) is None:
            self._refuse_respellings(position)
            if (blank := self.cells(name) == UNCALCULATED).any():
                raise RowError(f"{self.place(int(blank.argmax()))}: {name} holds {_fault(UNCALCULATED, 0)}")
        self.vetted.add(position)
        cells = self.cells(name)
        return np.where(np.isin(cells, MISSING), "", cells) if self.is_logical(name) else cells

    def levels(self, name: str) -> list[str]:
        """A column's different labels in the whole source, whichever rows this table keeps."""
        blank = MISSING if self.is_logical(name) else ("",)
        return [level for level in pd.unique(self.text(self._position(name))) if level not in blank]

    def ordered_levels(self, name: str, key: Callable[[str], Any] = natural) -> list[str]:
        """The labels of these rows, in the order that the source declares, or else sorted by `key`."""
        places = {level: place for place, level in enumerate(self.categories.get(self.column(name), ()))}
        return sorted(pd.unique(self.labels(name)), key=lambda level: (places.get(level, len(places)), key(level)))

    def refuse_quantities(self, name: str, remedy: str) -> None:
        """Refuse to take a column for categories if it seems to hold measurements, such as 50 kg and 51 kg."""
        counts = pd.Series(self.text(self._position(name))).value_counts(sort=False)
        quantities = counts[[is_quantity(cell) for cell in counts.index]]
        if len(quantities) > _MOST_DOSES or len(quantities) > 2 and quantities.mean() < _LEAST_ROWS:
            examples = listing((f"'{cell[:40]}'" for cell in sorted(quantities.index, key=is_number)), 3)
            raise InputError(
                f"{self.source}: {self.column(name)} holds {examples}, which look like measurements and not like "
                f"categories. Write each as a plain number, with no unit or other text. {remedy}"
            )

    def numbers(self, name: str) -> np.ndarray:
        """A column as numbers. A missing value is NaN, TRUE is 1, FALSE is 0, and any other text is refused."""
        if self.is_truth_value(name):
            return np.full(len(self), LOGICAL[name])
        parsed = self.parsed(self._position(name))
        if parsed is None and self.is_logical(name):
            return np.asarray(pd.Series(self.cells(name)).map(LOGICAL), dtype=float)
        values = self._convert(name) if parsed is None else parsed[self.rows]
        if np.isinf(values).any():
            row = int(np.isinf(values).argmax())
            raise RowError(f"{self.place(row)}: {self.column(name)} is infinite. Correct it, or leave it empty.")
        return values

    def missing(self, name: str) -> np.ndarray:
        """Which rows have no value, in a column of either kind."""
        return np.isnan(self.numbers(name)) if self.holds_numbers(name) else self.cells(name) == ""

    def is_logical(self, name: str) -> bool:
        """Whether a column is written as TRUE and FALSE, which serve both as numbers and as labels."""
        position = self._position(name)
        if position not in self.logical:
            self.logical[position] = self.parsed(position) is None and is_logical(self.text(position))
        return self.logical[position]

    def holds_numbers(self, name: str) -> bool:
        """Whether every filled cell of a column can be read as a number."""
        return self.is_logical(name) or self.share_of_numbers(name) == 1

    def share_of_numbers(self, name: str) -> float:
        """The share of a column's filled cells that are numbers."""
        if self.parsed(self._position(name)) is not None:
            return 1.0
        counts = pd.Series(self.cells(name)).value_counts().drop(list(MISSING), errors="ignore")
        return float(counts[[is_number(cell) for cell in counts.index]].sum() / counts.sum()) if len(counts) else 1.0

    def sha256(self) -> str:
        """A hash of the rows' numbers and labels, which is the same whatever form the file had."""
        digest = hashlib.sha256()
        for position in range(len(self.names)):
            numbers = self.parsed(position)
            if numbers is None:
                digest.update("\0".join(self.text(position)[self.rows]).encode(errors="replace"))
            else:
                digest.update(np.nan_to_num(numbers[self.rows], nan=np.inf).astype("<f8").tobytes())
        return digest.hexdigest()

    def frame(self, labels: Iterable[str] = ()) -> pd.DataFrame:
        """The rows, for pandas. A column in `labels` stays text if two labels, such as 1 and 01, are one number."""
        keep, columns = {self.column(name) for name in labels}, {}
        for name in filter(None, self.names):
            numeric = self.share_of_numbers(name) == 1
            if numeric and name in keep:
                numeric = pd.Series(self.numbers(name)).nunique() == len(set(self.cells(name)))
            columns[name] = self.numbers(name) if numeric else pd.Series(self.cells(name)).replace("", None)
        return pd.DataFrame(columns)

    def frame_for_python(self, labels: Iterable[str] = ()) -> pd.DataFrame:
        """The rows, for a user's function. TRUE and FALSE are not left as text, since Python takes both for true."""
        frame = self.frame(labels)
        for name in filter(self.is_logical, frame.columns):
            numbers = self.numbers(name)
            frame[name] = numbers if np.isnan(numbers).any() else numbers.astype(bool)
        return frame

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(fold(name), []).append(position)
        return positions

    def _existing(self, name: str) -> str:
        found = self.find(name)
        if found is None:
            hint = suggestion(name, filter(None, self.names)) + self.encoding_hint([name, *self.names])
            raise InputError(f"{self.source} has no column '{name}'. {hint}")
        return found

    def _position(self, name: str) -> int:
        found = self._existing(name)
        return next(i for i in self._positions[fold(found)] if self.names[i] == found)

    def _refuse_respellings(self, position: int) -> None:
        """Refuse two spellings of one label. Those of one or two letters, such as AA and Aa, may differ by case."""
        cells, first = self.text(position), dict[str, str]()
        for label in dict.fromkeys(cells.tolist()):
            key = fold(label).rstrip(".")
            if (other := first.setdefault(key, label)) != label and len(key) > 2:
                raise RowError(
                    f"{self.source}, {self.row_word} {self.lines[(cells == label).argmax()]}: {self.names[position]} "
                    f"is '{label[:60]}' here and '{other[:60]}' above. If they are the same, spell them alike. If not, "
                    "make them differ by more than case, spaces or a full stop."
                )

    def _convert(self, name: str) -> np.ndarray:
        known = np.full(len(self), np.nan) if self.typed is None else self.typed(self._position(name))[self.rows]
        codes, cells = pd.factorize(np.where(np.isnan(known), self.cells(name), ""))
        shown = marks_shown(cells)
        decimal = shown.pop() if len(shown) == 1 else self.decimal
        values = np.full(len(cells), np.nan)
        for code, cell in enumerate(cells):
            if cell not in MISSING:
                readings = {read_number(cell, mark) for mark in decimal or ".,"}
                if len(readings) > 1 or None in readings:
                    place = self.place(int((codes == code).argmax()))
                    raise RowError(f"{place}: {self.column(name)} holds '{cell[:60]}', {_fault(cell, len(shown))}")
                values[code] = readings.pop()
        return np.where(np.isnan(known), values[codes], known)


def _old_or_new(read: Callable[[int], Any], at: int, column: np.ndarray | None, position: int) -> Any:
    return column if position == at else read(position)


def _fault(cell: str, marks: int) -> str:
    if is_number(cell) and marks > 1:
        return "and the column mixes decimal points with decimal commas. Use one or the other."
    if is_number(cell):
        return "whose mark could be a decimal one or separate thousands. Give --decimal point or --decimal comma."
    if cell == UNCALCULATED:
        return "a formula with no stored value. Open the workbook in a spreadsheet program, and save it again."
    if CENSORED.fullmatch(cell):
        return (
            "a censored value, which is neither a number nor missing. For a PK model, put the limit in DV and mark "
            "the row in a CENS column. Elsewhere, replace it with a number or leave the row out with --where."
        )
    return "which is not a number. Correct it, or write a missing value as nothing, '.', NA or NaN."
