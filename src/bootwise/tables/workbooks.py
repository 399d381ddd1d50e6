"""A sheet of a workbook as a table. Cells that hold numbers keep them, whatever the locale shows.

Calamine reads the cells, but does not pass on errors, formulas with no value or hidden rows. Those are read here.
"""

import io
import re
import zipfile
import zlib
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time
from pathlib import PurePosixPath
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
import xlrd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum
from xlrd import XLRDError
from xlrd.compdoc import CompDocError

from bootwise.core.errors import InputError, listing, suggestion
from bootwise.core.notes import Note
from bootwise.tables.files import MAX_BYTES, InputFile, refuse_oversized
from bootwise.tables.frames import frame_table, label
from bootwise.tables.header import SEARCHED_LINES, Header, best_header, is_units_row, refuse_totals
from bootwise.tables.table import UNCALCULATED, Table, fold

_EXTENT = re.compile(rb'<dimension ref="[A-Z]+[0-9]+:([A-Z]+)([0-9]+)"')
_HIDDEN_ROW = re.compile(rb'<row\b(?=[^<>]* hidden="(?:1|true)")[^<>]* r="([0-9]+)"')
_FORMULA = re.compile(rb"<c\b([^<>]*)>\s*<f\b[^<>]*(?:/>|>[^<]*</f>)\s*(<v\s*/>|<v>([^<]*)</v>)?\s*</c>")
_DAMAGE = (CalamineError, XLRDError, CompDocError, zipfile.BadZipFile, zlib.error, ParseError, KeyError, RuntimeError)


@dataclass(frozen=True)
class Marks:
    """A sheet's hidden rows, and its cells that hold errors. Rows and columns count from 0."""

    hidden: set[int] = field(default_factory=set)
    errors: dict[tuple[int, int], str] = field(default_factory=dict)


def xls_marks(file: InputFile) -> dict[str, Marks]:
    marks = {}
    with xlrd.open_workbook(file_contents=file.content, formatting_info=True, logfile=io.StringIO()) as book:
        for sheet in book.sheets():
            errors = {
                (row, column): xlrd.error_text_from_code.get(sheet.cell_value(row, column), "#ERROR")
                for row in range(sheet.nrows)
                for column, kind in enumerate(sheet.row_types(row))
                if kind == xlrd.XL_CELL_ERROR
            }
            marks[sheet.name] = Marks({row for row, shown in sheet.rowinfo_map.items() if shown.hidden}, errors)
    return marks


def unpacked(file: InputFile) -> tuple[io.BytesIO, dict[str, Marks]]:
    """Give a copy of an xlsx, and each sheet's marks. The copy has text in cells that would wrongly read as empty."""
    content, hidden = io.BytesIO(), {}
    with zipfile.ZipFile(io.BytesIO(file.content)) as archive, zipfile.ZipFile(content, "w") as copy:
        if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{file.path} unpacks to more than the limit of 2 GiB. Save the data as CSV.")
        book = archive.read("xl/workbook.xml") if "xl/workbook.xml" in archive.namelist() else b""
        for name in dict.fromkeys(archive.namelist()):
            part = archive.read(name)
            if name.startswith("xl/worksheets/") and name.endswith(".xml"):
                _refuse_vast(part, str(file.path))
                if b" hidden=" in part:
                    hidden[PurePosixPath(name).name] = {int(row) - 1 for row in _HIDDEN_ROW.findall(part)}
                part = _with_formulas_marked(part, b'fullCalcOnLoad="1"' in book).replace(b' t="e"', b' t="str"')
            copy.writestr(name, part)
        parts = _sheet_parts(book, archive.read("xl/_rels/workbook.xml.rels")) if hidden else {}
    content.seek(0)
    return content, {sheet: Marks(hidden.get(part, set())) for sheet, part in parts.items()}


def _with_formulas_marked(sheet: bytes, awaits_calculation: bool) -> bytes:
    """Mark the formulas that were never calculated.

    A program that cannot calculate stores no value, or else 0 for every formula and a request to calculate.
    """
    if b"</f>" not in sheet:
        return sheet
    zeros = awaits_calculation and all(cell[3] in (None, b"", b"0") for cell in _FORMULA.finditer(sheet))

    def marked(cell: re.Match[bytes]) -> bytes:
        if cell[3] and not zeros or cell[2] and b't="str"' in cell[1]:
            return cell[0]
        return b'<c%s t="str"><v>%s</v></c>' % (re.sub(rb' t="\w+"', b"", cell[1]), UNCALCULATED.encode())

    return _FORMULA.sub(marked, sheet)


def _sheet_parts(book: bytes, relations: bytes) -> dict[str, str]:
    """The file that holds each sheet, by the sheet's name."""
    targets = {each.get("Id"): PurePosixPath(each.get("Target", "")).name for each in ElementTree.XML(relations)}
    return {
        sheet.get("name", ""): targets.get(value, "")
        for sheet in ElementTree.XML(book).iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }


def _refuse_vast(sheet: bytes, source: str) -> None:
    """Refuse a sheet that spans too many cells. One stray cell in a far corner takes the memory of all before it."""
    if extent := _EXTENT.search(sheet[:4096]):
        columns = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(extent[1][::-1]))
        refuse_oversized(source, int(extent[2]), columns)


@dataclass(frozen=True)
class _Sheet:
    name: str
    rows: list[list[Any]]
    header: Header | None
    hidden: set[int]


def read_sheets(file: InputFile, wanted: Collection[str], name: str | None) -> list[_Sheet]:
    """Read the cells of the sheet with this name, or else of every visible one."""
    try:
        zipped = file.content.startswith(b"PK")
        content, marks = unpacked(file) if zipped else (io.BytesIO(file.content), {})
        book = CalamineWorkbook.from_filelike(content)
        marks = marks if zipped else xls_marks(file)
        return [_read_sheet(book, each, marks.get(each, Marks()), wanted) for each in _candidates(book, file, name)]
    except _DAMAGE as error:
        raise InputError(
            f"{file.path} cannot be read as a workbook ({error}). Save it again as xlsx or CSV, with no password."
        ) from None


def read_workbook(file: InputFile, wanted: Collection[str], name: str | None) -> Table:
    filled = [(sheet, sheet.header) for sheet in read_sheets(file, wanted, name) if sheet.header]
    if not filled:
        raise InputError(f"{file.path} is empty. It needs a header and rows of data.")
    most = max(header.found for _, header in filled)
    best = [(sheet, header) for sheet, header in filled if header.found == most]
    if len(best) > 1:
        names = listing((f"'{sheet.name}'" for sheet, _ in best), 20)
        raise InputError(f"The data could be on any of the sheets {names} of {file.path}. Choose one with --sheet.")
    sheet, header = best[0]
    return _table(sheet.rows, header, sheet.hidden, f"{file.path} (sheet {sheet.name})")


def _candidates(book: Any, file: InputFile, name: str | None) -> list[str]:
    """The sheets to try: the one with this name or number (from 1), or every visible one if none is named."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if name is None:
        return visible
    known = {str(i): each for i, each in enumerate(visible, 1)} | {fold(sheet.name): sheet.name for sheet in sheets}
    if fold(name) not in known:
        raise InputError(f"{file.path} has no sheet '{name}'. {suggestion(name, visible)}")
    return [known[fold(name)]]


def _read_sheet(book: Any, name: str, marks: Marks, wanted: Collection[str]) -> _Sheet:
    """Read one sheet. Cells that are merged down a column, as a subject's label often is, all get its value."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    rows = sheet.to_python(skip_empty_area=False)
    for (down, across), error in marks.errors.items():
        rows[down][across] = error
    top = [(i, list(map(label, row))) for i, row in enumerate(rows[:SEARCHED_LINES])]
    header = best_header({"": [(i, cells) for i, cells in top if any(cells)]}, wanted)
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        if header and header.line < first < len(rows) and column < len(rows[first]):
            for row in rows[first + 1 : last + 1]:
                row[column] = rows[first][column]
    return _Sheet(name, rows, header, marks.hidden)


def _table(rows: list[list[Any]], header: Header, hidden: set[int], source: str) -> Table:
    start, notes = header.line + 1, []
    if is_units_row([list(map(label, row)) for row in rows[start : start + 6]]):
        notes.append(Note("tables.units_row", word="Row", line=start + 1, source=source))
        start += 1
    filled = [i for i in range(start, len(rows)) if any(not isinstance(c, str) or c.strip() for c in rows[i])]
    if not filled:
        raise InputError(f"{source} has no rows below its header, on row {header.line + 1}. Check the file.")
    if unseen := [i + 1 for i in filled if i in hidden]:
        notes.append(Note("tables.hidden_rows", source=source, count=len(unseen), rows=unseen))
    frame = pd.DataFrame([rows[i] for i in filled], columns=header.names, dtype=object)
    for position, (_, cells) in enumerate(list(frame.items())):
        if time in set(map(type, cells)):
            frame.isetitem(position, pd.Series(list(map(_elapsed, cells)), dtype=object))
    table = replace(frame_table(frame, source), lines=np.array(filled) + 1, notes=notes)
    refuse_totals(table, list(map(label, rows[filled[-1]])))
    return table


def _elapsed(cell: Any) -> Any:
    """Turn a date that stands for a long duration back into that duration.

    Among cells shown as h:mm, one of 24 hours or more arrives as a date in the calendar's first year.
    That starts in 1900 or 1904. Excel's 1900 has a 29 February, which cannot be told from the 28th.
    """
    if not isinstance(cell, date) or cell.year not in (1900, 1904) or cell.timetuple()[:3] == (1900, 2, 28):
        return cell
    start = datetime(1904, 1, 1) if cell.year == 1904 else datetime(1899, 12, 31 if cell.month < 3 else 30)
    return pd.Timestamp(cell) - start
