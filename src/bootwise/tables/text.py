"""Delimited and aligned text to a table."""

import csv
import io
import re
import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, counted
from bootwise.core.notes import Note
from bootwise.tables.files import refuse_oversized
from bootwise.tables.header import GAPS, SEARCHED_LINES, find_header, is_units_row, refuse_totals, split, tabbed
from bootwise.tables.numbers import MISSING, marks_shown
from bootwise.tables.table import Table

_SAMPLED_CELLS = 20_000
_TAIL = 2_000_000
"""Characters in which to seek the last row."""
_EXACT = {"float_precision": "round_trip"} if np.lib.NumpyVersion(pd.__version__) < "3.1.0" else {}
"""Before 3.1, pandas by default gets a number's last digits wrong."""


def parse_text(text: str, source: str, wanted: Collection[str], decimal: str | None = None) -> Table:
    """Read delimited text. `wanted` are names that the header should have. `decimal` settles numbers such as 1,234."""
    top = [line[0].removesuffix("\n") for line in islice(re.finditer(".*\n?", text), SEARCHED_LINES)]
    _refuse_unreadable(text, top, source)
    header = find_header(top, wanted)
    if header is None:
        raise InputError(f"{source} is empty. It needs a header and rows of data.")
    sample = [split(line, header.separator) for line in top[header.line + 1 :]]
    start, notes = header.line + 1, []
    if is_units_row(sample):
        notes.append(Note("tables.units_row", word="Line", line=start + 1, source=source))
        start, sample = start + 1, sample[1:]
    body, separator = text[sum(len(line) + 1 for line in top[:start]) :], header.separator
    if separator in GAPS:
        body, separator = tabbed(body, separator), "\t"
    names = _with_row_names(header.names, sample, separator != "," or body.startswith('"'))
    shown = {decimal} if decimal else marks_shown([cell for row in sample for cell in row][:_SAMPLED_CELLS])
    mark = next(iter(shown)) if len(shown) == 1 else None
    content = (body if body[-1:] == "\n" != body[-2:-1] else body.rstrip("\n") + "\n").encode()
    lines, width = _check_rows(content, separator, names, source, start)
    trusted = bool(mark) or not shown and separator != ";"
    cells = Cells(content, separator, width, mark or ".", trusted, _repetitive(sample))
    rows = cells.filled_rows(len(lines))
    table = Table(source, names, cells.parsed, cells.text, lines, rows, decimal=mark, notes=notes)
    if not len(table):
        raise InputError(f"{source} has no rows below its header, on line {header.line + 1}. Check the file.")
    refuse_totals(table, split(body[-_TAIL:].rstrip(f"{separator} \n").rpartition("\n")[2], separator))
    return table


def _refuse_unreadable(text: str, top: list[str], source: str) -> None:
    if "\0" in text:
        raise InputError(f"{source} is not a text table. Save it as CSV or xlsx.")
    refuse_oversized(source, 0, 1 + max(line.count(separator) for line in top for separator in ",;\t"))


def _with_row_names(names: list[str], sample: list[list[str]], possible: bool) -> list[str]:
    """Add a name for a first column of row names, to which R's write.table gives no cell in the header."""
    rows = [row for row in sample if any(row)]
    longer = all(len(row) == len(names) + 1 for row in rows) and any(row[-1] for row in rows)
    return ["", *names] if possible and longer and len({row[0] for row in rows}) == len(rows) else names


def _repetitive(sample: list[list[str]]) -> dict[int, int]:
    """Find the columns whose first cells mostly repeat, as subjects and arms do, and the bytes to allow their cells."""
    columns = enumerate(zip(*(row for row in sample if any(row))))
    sizes = {i: max(map(len, cells)) for i, cells in columns if 2 * len(set(cells)) <= len(cells) > 100}
    return {i: 8 * ((size + 12) // 8) for i, size in sizes.items() if size < 60}


def _check_rows(content: bytes, separator: str, names: list[str], source: str, start: int) -> tuple[np.ndarray, int]:
    """Each row's line number, and the greatest width. Refuses a row whose cells do not match the header's."""
    marks = content.translate(None, bytes(set(range(256)) - set(f'{separator}"\n'.encode()))).replace(b'""', b"")
    count = marks.count(b"\n")
    if len(marks) == count * len(names) and marks == (separator * (len(names) - 1) + "\n").encode() * count:
        return start + 1 + np.arange(count), len(names)
    named = max((i + 1 for i, name in enumerate(names) if name), default=0)
    reader = csv.reader(io.StringIO(content.decode()), delimiter=separator, skipinitialspace=True)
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
class Cells:
    """Reads every column that it can as numbers, and another's text only when that is asked for."""

    body: bytes
    separator: str
    width: int
    decimal: str
    trusted: bool
    """Whether the decimal mark is settled. If not, fractions are read one by one."""
    repetitive: Mapping[int, int]
    """Columns that seem to hold labels, with the bytes to allow each cell. Their text comes from the first pass."""
    texts: dict[int, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        kinds = {str(i): f"S{size}" for i, size in self.repetitive.items()}
        self.numbers = {}
        for i, column in self._read(self.body, self.width, na_values=MISSING, dtype=kinds).items():
            self.numbers[i] = self._through_text(i, column) if i in self.repetitive else self._numbers(column)

    def parsed(self, position: int) -> np.ndarray | None:
        return self.numbers[position]

    def text(self, position: int) -> np.ndarray:
        if position not in self.texts:
            words = [i for i in range(self.width) if self.parsed(i) is None and i not in self.texts]
            read = self._read(self.body, self.width, dtype=object, na_filter=False, usecols={position, *words})
            for i, column in read.items():
                self._keep_text(i, *pd.factorize(column.to_numpy()))
        return self.texts[position]

    def filled_rows(self, count: int) -> np.ndarray:
        empty = np.ones(count, bool)
        for numbers in self.numbers.values():
            empty &= numbers is None or np.isnan(numbers)
        for position in range(self.width):
            if empty.any():
                empty &= self.text(position) == ""
        return np.flatnonzero(~empty)

    def _keep_text(self, position: int, codes: np.ndarray, distinct: Iterable[str]) -> list[str]:
        stripped = [*map(str.strip, distinct), ""]
        self.texts[position] = np.array(stripped, dtype=object)[codes]
        return stripped

    def _through_text(self, position: int, column: pd.Series) -> np.ndarray | None:
        """Read a column of labels as numbers, if it has only numbers. If a cell may be cut short, read it again."""
        codes, raw = _factorized(np.ascontiguousarray(column, dtype=f"S{self.repetitive[position]}"))
        if max(map(len, raw)) == self.repetitive[position]:
            return self._numbers(self._read(self.body, self.width, na_values=MISSING, usecols=[position])[position])
        distinct = self._keep_text(position, codes, map(bytes.decode, raw))
        lines = "\n".join(distinct) + "\n"
        if '"' in lines or self.separator in lines or lines.count("\n") > len(distinct):
            return None
        numbers = self._numbers(self._read(lines.encode(), 1, na_values=MISSING)[0])
        return None if numbers is None else numbers[codes]

    def _numbers(self, column: pd.Series) -> np.ndarray | None:
        if column.dtype.kind not in "iuf" or not self.trusted and (column % 1 > 0).any():
            return None
        return column.to_numpy(dtype=float)

    def _read(self, body: bytes, width: int, **options: object) -> pd.DataFrame:
        header = self.separator.join(map(str, range(width))).encode() + b"\n"
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):  # such a column is read as text
            frame = pd.read_csv(
                io.BytesIO(header + body),
                sep=self.separator,
                decimal=self.decimal,
                skip_blank_lines=False,
                skipinitialspace=b" " in body,
                keep_default_na=False,
                **_EXACT,
                **options,
            )
        return frame.rename(columns=int)


def _factorized(cells: np.ndarray) -> tuple[np.ndarray, list[bytes]]:
    """Number the distinct cells, and list them. Comparing eight bytes at a time is quicker than comparing strings."""
    words = cells.view(np.uint64).reshape(len(cells), -1).T
    codes = _codes(words[0])
    for word in filter(np.any, words[1:]):
        codes = _codes(codes * len(cells) + _codes(word))
    examples = np.empty(codes.max() + 1, int)
    examples[codes] = np.arange(len(cells))
    return codes, cells[examples].tolist()


def _codes(keys: np.ndarray) -> np.ndarray:
    return np.asarray(pd.factorize(keys, size_hint=1024)[0])
