"""Delimited and aligned text to a table."""

import csv
import io
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bootwise.errors import InputError, counted
from bootwise.tables.extra_rows import is_units_row, refuse_totals
from bootwise.tables.header import GAPS, SEARCHED_LINES, find_header, split, tabbed
from bootwise.tables.numbers import MISSING, marks_shown
from bootwise.tables.table import Table

MAX_COLUMNS = 50_000
_SAMPLED_CELLS = 20_000


def parse_text(text: str, source: str, wanted: Collection[str], decimal: str | None = None) -> Table:
    """`wanted` are names that the header should have. `decimal` settles numbers such as 1,234."""
    top = text.split("\n", SEARCHED_LINES)[:SEARCHED_LINES]
    _refuse_unreadable(text, top, source)
    header = find_header(top, wanted)
    if header is None:
        raise InputError(f"{source} is empty. It needs a header and rows of data.")
    sample = [split(line, header.separator) for line in top[header.line + 1 :]]
    start, notes = header.line + 1, []
    if is_units_row(sample):
        notes.append(f"Line {start + 1} of {source} was read as a row of units.")
        start, sample = start + 1, sample[1:]
    body, separator = text[sum(len(line) + 1 for line in top[:start]) :], header.separator
    if separator in GAPS:
        body, separator = tabbed(body, separator), "\t"
    names = _with_row_names(header.names, sample, separator != "," or body.startswith('"'))
    shown = {decimal} if decimal else marks_shown([cell for row in sample for cell in row][:_SAMPLED_CELLS])
    mark = next(iter(shown)) if len(shown) == 1 else None
    lines, width = _check_rows(body, separator, names, source, start)
    cells = _Cells(body.encode(), separator, width, mark or ".", trusted=bool(mark) or not shown and separator != ";")
    table = Table(source, names, cells.parsed, cells.text, lines, cells.filled_rows(), decimal=mark, notes=notes)
    if not len(table):
        raise InputError(f"{source} has no rows below its header, on line {header.line + 1}. Check the file.")
    refuse_totals(table)
    return table


def _refuse_unreadable(text: str, top: list[str], source: str) -> None:
    if "\0" in text:
        raise InputError(f"{source} is not a text table. Save it as CSV or xlsx.")
    if any(line.count(separator) >= MAX_COLUMNS for line in top for separator in ",;\t"):
        raise InputError(f"{source} has more than the limit of {MAX_COLUMNS:,} columns. Save only those you need.")


def _with_row_names(names: list[str], sample: list[list[str]], possible: bool) -> list[str]:
    """R's write.table gives the first column no cell in the header at all."""
    rows = [row for row in sample if any(row)]
    longer = all(len(row) == len(names) + 1 for row in rows) and any(row[-1] for row in rows)
    return ["", *names] if possible and longer and len({row[0] for row in rows}) == len(rows) else names


def _check_rows(body: str, separator: str, names: list[str], source: str, start: int) -> tuple[np.ndarray, int]:
    """Each row's line number, and the greatest width. Refuses a row whose cells do not match the header's."""
    if '"' not in body:
        characters = np.frombuffer(body.removesuffix("\n").encode() + b"\n", np.uint8)
        breaks = characters[(characters == ord(separator)) | (characters == ord("\n"))]
        if (np.diff(np.flatnonzero(breaks == ord("\n")), prepend=-1) == len(names)).all():
            return start + 1 + np.arange(len(breaks) // len(names)), len(names)
    named = max((i + 1 for i, name in enumerate(names) if name), default=0)
    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True)
    ends, width = [0], len(names)
    try:
        for row in reader:
            if len(row) != len(names):
                width = max(width, len(row))
                if "".join(row[len(names) :] if len(row) >= named else row).strip():
                    raise csv.Error(f"it has {counted(len(row), 'cell')}, and the header has {len(names)}")
            ends.append(reader.line_num)
    except csv.Error as error:
        raise InputError(
            f"{source}, line {start + ends[-1] + 1}: {error}. Give every row a cell for each column (NA if it is "
            "missing), put quotes round a cell that holds the separator, and remove any notes below the table."
        ) from None
    return start + 1 + np.array(ends[:-1], dtype=int), width


@dataclass
class _Cells:
    """Reads every column that it can as numbers, and a column's text only when that is asked for."""

    body: bytes
    separator: str
    width: int
    decimal: str
    trusted: bool
    """Whether the decimal mark is settled. If not, fractions are read one by one."""
    texts: dict[int, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.typed = self._read(na_values=MISSING, decimal=self.decimal)

    def parsed(self, position: int) -> np.ndarray | None:
        column = self.typed[position]
        if column.dtype.kind not in "iuf" or not self.trusted and (column % 1 > 0).any():
            return None
        return column.to_numpy(dtype=float)

    def text(self, position: int) -> np.ndarray:
        if position not in self.texts:
            words = [i for i in range(self.width) if self.parsed(i) is None and i not in self.texts]
            for i, column in self._read(dtype=object, na_filter=False, usecols={position, *words}).items():
                codes, cells = pd.factorize(column.to_numpy())
                self.texts[i] = np.array([cell.strip() for cell in cells] + [""], dtype=object)[codes]
        return self.texts[position]

    def filled_rows(self) -> np.ndarray:
        numeric = [i for i in range(self.width) if self.parsed(i) is not None]
        empty = self.typed[numeric].isna().all(axis=1).to_numpy().copy()
        for position in range(self.width):
            if empty.any():
                empty &= self.text(position) == ""
        return np.flatnonzero(~empty)

    def _read(self, **options: object) -> pd.DataFrame:
        header = self.separator.join(map(str, range(self.width))).encode() + b"\n"
        frame = pd.read_csv(
            io.BytesIO(header + self.body),
            sep=self.separator,
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            low_memory=False,
            **options,
        )
        return frame.rename(columns=int)
