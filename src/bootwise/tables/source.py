"""The one way in for data: a file of any format, or a table in memory."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from bootwise.core.errors import InputError, located
from bootwise.tables.documents import Schema, checked, read_toml
from bootwise.tables.files import InputFile
from bootwise.tables.frames import as_frame, declared_categories, frame_table, frame_text, is_samples, side_by_side
from bootwise.tables.packages import read_package
from bootwise.tables.table import Table
from bootwise.tables.text import parse_text

_OPENINGS = {
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1[\x00-\x08\x0e-\x1f]",
    "sas7bdat": rb"\x00{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
    "sav": rb"\$FL[23]",
    "dta": rb"<stata_dta>|[\x69-\x73][\x01\x02]\x01",
}


class _Categories(Schema):
    levels: dict[str, list[str]]


@dataclass(frozen=True)
class Source:
    """Data as the user gave it, with the options for reading it."""

    given: Any
    decimal: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    independent: bool = False
    """Whether its columns are samples, which may differ in length."""
    categories: InputFile | None = None
    """A TOML file that lists the labels of each categorical column in their order, which CSV cannot hold."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """For each name that an analysis may ask for, the column that it stands for."""

    @property
    def is_file(self) -> bool:
        return isinstance(self.given, str | os.PathLike | InputFile)

    @cached_property
    def file(self) -> InputFile:
        """The file, or a table in memory written out as one. A text file carries its encoding."""
        if self.is_file:
            file = self.given if isinstance(self.given, InputFile) else InputFile.read(self.given)
            return replace(file, encoding=self.encoding) if self.encoding and _kind(file) == "text" else file
        return InputFile(Path("data.csv"), frame_text(self.frame).encode())

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A table in memory, as it was when first read."""
        return (side_by_side if self.independent or is_samples(self.given) else as_frame)(self.given).copy()

    @property
    def kind(self) -> str:
        return _kind(self.file) if self.is_file else "memory"

    @cached_property
    def categories_file(self) -> InputFile | None:
        """What must be kept beside `file`, if a table in memory has categorical columns."""
        has_columns = not self.is_file and (isinstance(self.given, Mapping) or hasattr(self.given, "columns"))
        if self.categories is not None or not has_columns or not (declared := declared_categories(self.frame)):
            return self.categories
        return InputFile(Path("categories.toml"), tomli_w.dumps({"levels": declared}).encode())

    def table(self, wanted: Collection[str]) -> Table:
        """Read the table. Its header is recognised by `wanted`, the names and labels that the analysis may ask for."""
        table = self._with_categories(self._read([*wanted, *filter(None, self.columns.values())]))
        with located("--column"):
            return table.renamed(self.columns)

    def _with_categories(self, table: Table) -> Table:
        if self.categories is None:
            return table
        content = read_toml(self.categories.text(), self.categories.path)
        with located(str(self.categories.path)):
            levels = checked(_Categories, content).levels
            return replace(table, categories={table.column(name): own for name, own in levels.items() if name.strip()})

    def _read(self, wanted: Collection[str]) -> Table:
        kind = self.kind
        if self.sheet is not None and kind != "workbook":
            raise InputError("--sheet is for a workbook, and these data are not one. Leave it out.")
        if self.encoding is not None and kind in ("workbook", "parquet", "memory"):
            raise InputError("--encoding is for a text file, and these data are not one. Leave it out.")
        if kind == "text":
            return replace(parse_text(self.file.table_text(), str(self.file.path), wanted, self.decimal), decoded=True)
        if kind == "workbook":
            from bootwise.tables.workbooks import read_workbook

            table = read_workbook(self.file, wanted, self.sheet)
        elif kind == "memory":
            table = frame_table(self.frame)
        else:
            table = read_package(replace(self.file, encoding=self.encoding), kind)
        return replace(table, decimal=self.decimal)


def _kind(file: InputFile) -> str:
    """Tell a file's format by its first bytes, since instruments name text .xls and standard input has no name."""
    return next((kind for kind, start in _OPENINGS.items() if re.match(start, file.content[:64], re.DOTALL)), "text")
