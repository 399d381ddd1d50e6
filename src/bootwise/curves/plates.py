"""A plate reader's grid and its layout, as a table with a row for each well."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, counted, listing, located
from bootwise.tables.files import InputFile
from bootwise.tables.frames import frame_table, label
from bootwise.tables.header import GAPS, split
from bootwise.tables.numbers import MISSING, is_number, read_number
from bootwise.tables.source import Source
from bootwise.tables.table import Table, fold

PLATE, SAMPLE = "plate", "sample"
_OWN = (PLATE, "well", "row", "column", SAMPLE)
_LETTERS = [*ascii_uppercase, *(f"A{letter}" for letter in "ABCDEF")]
_WIDTHS = (12, 24, 48)
"""The columns of a whole plate. Anything beyond one is the reader's own."""
_MOST_BYTES = 20_000_000
_EMPTY = (*MISSING, "-", "–")


class Wells(NamedTuple):
    """One grid: each filled cell, by its row's letter and its column's number."""

    cells: dict[tuple[str, int], Any]
    place: str
    decimal: str | None
    """The mark that its file implies."""


@dataclass(frozen=True, eq=False)
class _PlateTable(Table):
    def place(self, row: int) -> str:
        return f"{self.source}, {self.row_word} {self.cells('well')[row]}"


@dataclass(frozen=True, kw_only=True)
class PlateSource(Source):
    """The wells that the layout fills. A standard has its x, and an unknown its `sample`."""

    layout: InputFile
    x: str
    y: str

    def table(self, wanted: Collection[str]) -> Table:
        if taken := {self.x.casefold(), self.y.casefold()}.intersection(_OWN):
            raise InputError(f"A plate has a column '{taken.pop()}' of its own. Use another name in the formula.")
        plates, layouts = self._grids()
        rows = [
            (number, f"{row}{column}", row, column, content, plate.cells.get((row, column), ""))
            for number, (plate, layout) in enumerate(zip(plates, layouts), 1)
            for (row, column), content in sorted(layout.cells.items(), key=lambda cell: cell[0][::-1])
        ]
        frame = pd.DataFrame(rows, columns=[*_OWN, self.y], dtype=object)
        standard = np.array([is_number(label(content)) for content in frame[SAMPLE]], bool)
        if not standard.any():
            raise InputError(
                f"{self.layout.path} has no standard. Give each standard's well its {self.x} as a plain number, with "
                "no unit, and a blank 0."
            )
        frame[self.x], frame[SAMPLE] = frame[SAMPLE].where(standard, ""), frame[SAMPLE].where(~standard, "")
        frame[self.x] = _wells_table(frame, self.layout, self.decimal or layouts[0].decimal).numbers(self.x)
        return _wells_table(frame, self.file, self.decimal or plates[0].decimal)

    def _grids(self) -> tuple[list[Wells], list[Wells]]:
        """Give the readings, and a layout for each. If one file has both, the layouts are those that name samples."""
        plates = _grids_of(self.file, self.kind, self.sheet)
        if self.layout.content == self.file.content:
            layouts = [grid for grid in _grids_of(self.file, self.kind, None) if _is_layout(grid)]
            plates = [grid for grid in plates if not _is_layout(grid)]
            if not plates or not layouts:
                raise InputError(
                    f"{self.file.path} must hold a grid of readings, and a layout that names at least two samples. "
                    "Otherwise give --layout a file of its own."
                )
        else:
            layouts = _grids_of(replace(self.layout, encoding=self.encoding), Source(self.layout).kind, None)
        if len(layouts) not in (1, len(plates)):
            raise InputError(
                f"{self.layout.path} has {len(layouts)} layouts ({listing(grid.place for grid in layouts)}) for "
                f"{counted(len(plates), 'plate')}. Keep one for all, or one for each."
            )
        return plates, layouts if len(layouts) > 1 else [layouts[0]] * len(plates)


def refuse_other_rows(given: Any) -> None:
    """A table in memory is saved without its index, so its rows must be those that its order implies."""
    lettered = isinstance(given, pd.DataFrame) and given.index.dtype.kind == "O"
    if lettered and list(given.index) != _LETTERS[: len(given)]:
        raise InputError("The plate's index is not A, B, C and on. Make it a column, with reset_index().")


def _wells_table(frame: pd.DataFrame, file: InputFile, decimal: str | None) -> Table:
    table = replace(frame_table(frame.copy(), str(file.path)), row_word="well", decimal=decimal)
    return _PlateTable(**vars(table))


def _is_layout(grid: Wells) -> bool:
    """Readings may have one word, such as OVRFLW."""
    return len({text for cell in grid.cells.values() if not is_number(text := label(cell))}) > 1


def _grids_of(file: InputFile, kind: str, sheet: str | None) -> list[Wells]:
    """Find every grid, among whatever else the reader wrote."""
    if len(file.content) > _MOST_BYTES or kind not in ("text", "memory", "workbook"):
        raise InputError(f"{file.path} is not a plate's grid, which is text or a workbook of at most 20 MB.")
    found: list[Wells] = []
    if kind == "workbook":
        from bootwise.tables.workbooks import read_sheets

        for own in read_sheets(file, (), sheet):
            with located(f"{file.path} (sheet {own.name})"):
                found += [Wells(cells, f"sheet {own.name}, row {top}", None) for top, cells in _grids_in(own.rows)]
    elif sheet is not None:
        raise InputError("--sheet is for a workbook, and these data are not one. Leave it out.")
    else:
        lines = file.table_text().splitlines()
        for separator in ("\t", ";", ",", "|", GAPS[-1]):
            with located(str(file.path)):
                grids = list(_grids_in([split(line, separator) for line in lines], separator in GAPS))
            for top, cells in grids:
                commas = separator == ";" or any("," in cell and is_number(cell) for cell in cells.values())
                found.append(Wells(cells, f"line {top}", None if commas else "."))
            if found:
                break
    if not found:
        raise InputError(
            f"{file.path} has no plate's grid. That is a row of the numbers 1, 2, 3 and on, above rows that begin with "
            "A, B, C and on. For a table with a row for each well, leave out --layout, and use --unknowns."
        )
    return found


def _grids_in(rows: Sequence[Sequence[Any]], aligned: bool = False) -> Iterator[tuple[int, dict[tuple[str, int], Any]]]:
    """Give each grid's line and cells. In `aligned` text an empty cell leaves no trace, so none may be empty."""
    filled = [(line, row, texts) for line, row in enumerate(rows, 1) if any(texts := list(map(label, row)))]
    at = 0
    while at < len(filled) - 1:
        top, (start, numbers) = filled[at][0], _headings(filled[at][2])
        first = max(start, 1)  # R's write.table gives the letters no heading
        at, cells, last, beside = at + 1, dict[tuple[str, int], Any](), -1, set[str]()
        bare = at == 1 and start == 0 and len(filled) <= len(_LETTERS) + 1 and _letter(filled[1][2], first) is None
        first = 0 if bare else first
        while len(numbers) > 1 and at < len(filled):
            line, row, texts = filled[at]
            letter = line - top - 1 if bare else _letter(texts, first)
            if letter is None or not last < letter < len(_LETTERS):
                break
            if aligned and len(row) - first < len(numbers):
                raise InputError(f"Line {line} has too few cells for its grid. Write NA in an empty well, or use CSV.")
            beside.update(filter(None, texts[first + len(numbers) :][:1]))
            between = not bare and _letter([next(filter(None, texts[first - 1 :: -1]))], 1) is None
            if between or len(beside) > 1 and numbers[-1] not in _WIDTHS:
                raise InputError(f"Line {line} has a cell with no column number above it. Correct line {top}.")
            own = zip(numbers, row[first:], texts[first:])
            cells |= {(_LETTERS[letter], number): cell for number, cell, text in own if text not in _EMPTY}
            at, last = at + 1, letter
        if cells and any((_letter(texts, first) or 0) > last for _, _, texts in filled[at + 1 : at + 3]):
            raise InputError(
                f"Line {filled[at][0]} is within a grid, and has no row letter. Add it, or remove the line."
            )
        if cells:
            yield top, cells


def _headings(texts: Sequence[str]) -> tuple[int, range]:
    """Find where a row's last run of consecutive column numbers starts, and give those."""
    read = (read_number(fold(text).removeprefix("x").replace(",", "."), ".") for text in texts)
    numbers = [int(number) if number in range(1, _WIDTHS[-1] + 1) else None for number in (each or 0 for each in read)]
    end = max((k for k, number in enumerate(numbers) if number), default=0)
    start, last = end, numbers[end] or 0
    while start and numbers[start - 1] == last - (end - start) - 1:
        start -= 1
    return start, range(last - (end - start), last + 1)


def _letter(texts: Sequence[str], first: int) -> int | None:
    """Give the place in the alphabet of the letter that stands before a row's wells, if one does."""
    before = [text.upper().rstrip(":") for text in texts[:first]]
    return next((_LETTERS.index(text) for text in reversed(before) if text in _LETTERS), None)
