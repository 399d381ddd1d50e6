"""Data that is already in memory, as a table."""

import unicodedata
from collections.abc import Mapping, Set, Sized
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.tables.numbers import MISSING
from bootwise.tables.table import IN_MEMORY, Table

_NUMERIC = ("integer", "floating", "mixed-integer-float", "boolean", "decimal")


def is_polars(data: Any) -> bool:
    return type(data).__module__.partition(".")[0] == "polars"


def as_frame(data: Any) -> pd.DataFrame:
    """Make a pandas table of a pandas or polars table, a mapping of columns, or a sequence.

    A sequence's columns are named x, or x1, x2 and so on.
    """
    if isinstance(data, pd.DataFrame):
        return data
    if is_polars(data) and hasattr(data, "columns"):
        data = {name: data[name] for name in data.columns}
    try:
        if isinstance(data, Mapping):
            return pd.DataFrame({name: _values(column) for name, column in data.items()})
        shape = np.shape(data)
        if len(shape) > 2:
            data = np.reshape(data, (shape[0], -1))
        frame = pd.DataFrame(data.to_numpy() if is_polars(data) else data if shape else None)
    except (ValueError, TypeError) as error:
        raise InputError(f"The data are not a table ({error}). Give columns of one length.") from None
    return frame.set_axis(sample_names(frame.columns), axis=1) if np.ndim(data) == 2 or frame.shape[1] == 1 else frame


def _values(column: Any) -> Any:
    """A column without its index. Categories keep their order."""
    if is_polars(column):
        if type(column.dtype).__name__ in ("Categorical", "Enum"):
            return pd.Categorical(column.to_list(), column.drop_nulls().unique().sort().to_list())
        column = column.to_numpy()
    series = pd.Series(column)
    return series.array if isinstance(series.dtype, pd.CategoricalDtype) else series.to_numpy()


def declared_categories(frame: pd.DataFrame) -> dict[str, list[str]]:
    """The categorical columns, each with the labels that occur in it, in their order."""
    return {
        str(name): [label(level) for level in column.cat.remove_unused_categories().cat.categories]
        for name, column in frame.items()
        if isinstance(column.dtype, pd.CategoricalDtype)
    }


def is_samples(data: Any) -> bool:
    """Whether this is a tuple of samples, as SciPy takes them. A tuple of plain values is one sample."""
    return isinstance(data, tuple) and any(map(_is_sample, data))


def _is_sample(member: Any) -> bool:
    sequence = isinstance(member, Sized) and not isinstance(member, str | bytes | Mapping | Set)
    return sequence and getattr(member, "ndim", 1) > 0


def sample_names(samples: Sized) -> list[str]:
    """Name the samples as a sequence's columns are named."""
    return ["x"] if len(samples) == 1 else [f"x{i + 1}" for i in range(len(samples))]


def side_by_side(data: Any) -> pd.DataFrame:
    """Make one table of independent samples, in which the shorter end in empty cells.

    A sample with several columns has its own name before each, as in x1.age.
    """
    if not is_samples(data) and not isinstance(data, Mapping):
        return as_frame(data)
    columns: dict[Any, pd.Series] = {}
    for name, sample in data.items() if isinstance(data, Mapping) else zip(sample_names(data), data):
        if not _is_sample(sample) or not len(sample):
            raise InputError(f"The sample {name} is not a sequence of values. Give a list, an array or a DataFrame.")
        frame = as_frame(sample).reset_index(drop=True)
        columns |= {name if frame.shape[1] == 1 else f"{name}.{key}": column for key, column in frame.items()}
    return pd.DataFrame(columns)


def frame_table(frame: pd.DataFrame, source: str = IN_MEMORY) -> Table:
    if frame.empty:
        raise InputError(f"{source} has no rows. Give a path, a table, a mapping of columns or a sequence of values.")
    cells, rows = _Cells(frame), np.arange(len(frame))
    table = Table(source, list(map(str, frame.columns)), cells.parsed, cells.text, rows + 1, rows, "row", None)
    return replace(table, typed=cells.typed, categories=declared_categories(frame))


def frame_text(frame: pd.DataFrame) -> str:
    """CSV that reads back as the same numbers and labels."""
    cells, columns = _Cells(frame), {}
    for position in range(frame.shape[1]):
        columns[position] = text = cells.text(position)
        if frame.shape[1] == 1 and cells.parsed(position) is not None:
            columns[position] = np.where(text == "", "NA", text)
    return str(pd.DataFrame(columns).to_csv(index=False, header=list(map(str, frame.columns)), lineterminator="\n"))


def label(cell: Any) -> str:
    """A value as the text that a person would have typed."""
    if isinstance(cell, float | np.floating | bool | np.bool_):
        return str(int(cell)) if float(cell).is_integer() and abs(float(cell)) < 1e15 else repr(float(cell))
    if isinstance(cell, timedelta):
        total = round(cell.total_seconds(), 3)
        minutes, seconds = divmod(abs(total), 60)
        return f"{'-' if total < 0 else ''}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return unicodedata.normalize("NFC", str(cell).strip())


@dataclass
class _Cells:
    frame: pd.DataFrame
    numbers: dict[int, np.ndarray | None] = field(default_factory=dict)
    texts: dict[int, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.columns = [column for _, column in self.frame.items()]

    def parsed(self, position: int) -> np.ndarray | None:
        if position not in self.numbers:
            self.numbers[position] = self._parse(position)
        return self.numbers[position]

    def _parse(self, position: int) -> np.ndarray | None:
        column = self.columns[position]
        if column.dtype == object:
            column = column.mask([isinstance(cell, str) and cell.strip() in MISSING for cell in column])
        numeric = pd.api.types.infer_dtype(column) in _NUMERIC
        return column.to_numpy(dtype=float, na_value=np.nan) if numeric else None

    def typed(self, position: int) -> np.ndarray:
        cells = self.columns[position]
        return np.array([cell if isinstance(cell, int | float | np.number) else np.nan for cell in cells], dtype=float)

    def text(self, position: int) -> np.ndarray:
        if position not in self.texts:
            column = self.columns[position]
            nested = column.dtype == object and not all(map(pd.api.types.is_hashable, column))
            codes, cells = pd.factorize(column.map(str) if nested else column)
            self.texts[position] = np.array([*map(label, cells), ""], dtype=object)[codes]
        return self.texts[position]
