"""Parquet, SAS, SPSS and Stata files as tables."""

import io
import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.tables.files import InputFile, refuse_oversized
from bootwise.tables.frames import frame_table, label
from bootwise.tables.table import Table

_TIME_FORMAT = re.compile(
    r"([DM]?TIME|TIMEAMPM|NLTIME|NLTIMAP|HHMM|HOUR|MMSS|TOD|[BE]8601TM|IS8601TM)[0-9.]*|%-?t[cC](HH|Hh|hH|hh)[^DdNnYyCJj]*"
)
"""How SAS, SPSS and Stata show a time with no date. It may be an elapsed time, of more than a day."""


def read_package(file: InputFile, kind: str) -> Table:
    """Read another program's data file. `kind` is parquet, or the ending of a format that pyreadstat reads."""
    try:
        return _read_parquet(file) if kind == "parquet" else _read_labelled(file, kind)
    except ModuleNotFoundError:
        raise InputError(
            f'{file.path} needs the formats extra. Install it with pip install ".[formats]", or save the data as CSV.'
        ) from None


def _read_parquet(file: InputFile) -> Table:
    from pyarrow import ArrowException, BufferReader
    from pyarrow.parquet import ParquetFile

    try:
        stored = ParquetFile(BufferReader(file.content))
        refuse_oversized(str(file.path), stored.metadata.num_rows, stored.metadata.num_columns)
        frame = stored.read().to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except (ArrowException, OSError) as error:
        raise _unreadable(file, error) from None
    for field in stored.schema_arrow:
        # polars stores a Categorical's labels as it met them, and sorts them as text.
        if any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ()):
            frame[field.name] = frame[field.name].astype(object).astype("category")
    frame = frame.drop(columns="__index_level_0__", errors="ignore")
    return frame_table(_widened(frame, list(frame.select_dtypes("float32"))), str(file.path))


def _read_labelled(file: InputFile, kind: str) -> Table:
    """Read a file with value labels. A coded column gives its codes as numbers, and its labels as text."""
    import pyreadstat

    read = partial(getattr(pyreadstat, f"read_{kind}"), encoding="ISO-8859-1" if kind == "xport" else file.encoding)
    try:
        about = read(io.BytesIO(file.content), metadataonly=True)[1]
        refuse_oversized(str(file.path), about.number_rows or 0, about.number_columns)
        frame, about = read(io.BytesIO(file.content))
        times = [name for name, shown in about.original_variable_types.items() if _TIME_FORMAT.fullmatch(shown or "")]
        if times:
            stored = read(io.BytesIO(file.content), usecols=times, disable_datetime_conversion=True)[0]
            for name in times:
                frame[name] = pd.to_timedelta(stored[name].astype(float), unit="ms" if kind == "dta" else "s")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError, ValueError) as error:
        raise _unreadable(file, error) from None
    single = [name for name, stored in about.readstat_variable_types.items() if stored == "float"]
    coded = frame_table(_widened(_decoded(frame, file) if kind == "xport" else frame, single), str(file.path))

    def text(position: int) -> np.ndarray:
        codes = pd.Series(coded.text(position), dtype=object)
        meanings = about.variable_value_labels.get(coded.names[position], {})
        words = codes.map({code: code for code in codes.unique()} | {label(k): label(v) for k, v in meanings.items()})
        return np.asarray(words if words.nunique() == codes.nunique() else codes, dtype=object)

    return replace(coded, text=text, decoded=kind == "xport")


def _decoded(frame: pd.DataFrame, file: InputFile) -> pd.DataFrame:
    """Decode the text of a SAS transport file, which states no encoding and so was read one letter for each byte."""
    worded = frame.select_dtypes(["object", "string"])
    cells = {cell for name in worded for cell in worded[name].unique() if isinstance(cell, str) and not cell.isascii()}
    raw = sorted(cell.replace("\n", " ") for cell in cells)
    meant = dict(zip(raw, file.decoded("\n".join(raw).encode("latin-1")).split("\n")))
    for name in worded if cells else ():
        frame[name] = frame[name].map(lambda cell: meant[cell.replace("\n", " ")] if cell in cells else cell)
    return frame


def _widened(frame: pd.DataFrame, single: list[str]) -> pd.DataFrame:
    """Turn single-precision columns into the decimals that were typed: 1.1, and not 1.10000002."""
    for name in single:
        if frame[name].dtype.kind == "f":
            frame[name] = frame[name].to_numpy(np.float32).astype(str).astype(float)
    return frame


def _unreadable(file: InputFile, error: Any) -> InputError:
    return InputError(f"{file.path} cannot be read ({error}). Save it again, or as CSV.")
