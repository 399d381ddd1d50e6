"""The one way in for data: a file of any format, or a table in memory."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from bootwise.tables.files import InputFile
from bootwise.tables.frames import as_frame, frame_table, frame_text
from bootwise.tables.table import Table
from bootwise.tables.text import parse_text


@dataclass(frozen=True)
class Source:
    """Data as the user gave it, with the options for reading it."""

    given: Any
    decimal: str | None = None

    @property
    def is_file(self) -> bool:
        return isinstance(self.given, str | os.PathLike | InputFile)

    @cached_property
    def file(self) -> InputFile:
        """The file, or a table in memory written out as one."""
        if isinstance(self.given, InputFile):
            return self.given
        if self.is_file:
            return InputFile.read(self.given)
        return InputFile(Path("data.csv"), frame_text(self.frame).encode())

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A table in memory, as it was when first read."""
        return as_frame(self.given).copy()

    def table(self, wanted: Collection[str]) -> Table:
        """`wanted` are the names that the analysis may ask for, by which the header is recognised."""
        if not self.is_file:
            return frame_table(self.frame)
        return parse_text(self.file.text(), str(self.file.path), wanted, self.decimal)
