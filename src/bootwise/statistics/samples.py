"""Resampled data for a user's function, in the form in which the data were given."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bootwise.resampling.drawing.design import ROW, Design
from bootwise.resampling.drawing.draws import Copies
from bootwise.resampling.estimator import Study
from bootwise.statistics.events import data_with_one_event
from bootwise.tables.frames import is_polars, is_samples
from bootwise.tables.source import Source


@dataclass(frozen=True, eq=False)
class Sampler:
    """Every sample is a fresh copy, so a function that changes its argument harms nothing."""

    data: Any
    """The rows that are analysed: an array, a dict of arrays, or a pandas or polars object."""
    design: Design

    @classmethod
    def of(cls, source: Source, study: Study) -> "Sampler":
        given = source.given
        if source.is_file:
            return cls(study.table.frame_for_python(study.design.grouping.columns), study.design)
        if is_samples(given):
            return Pairs(take(tuple(map(as_given, given)), study.table.rows), study.design)
        return cls(take(as_given(given), study.table.rows), study.design)

    def arguments(self, sample: Any) -> tuple[Any, ...]:
        """Give what the function is called with."""
        return (sample,)

    def weights(self, row_weights: np.ndarray) -> Any:
        """Give the function's `weights` argument."""
        return row_weights.copy()

    def with_one_event(self) -> Iterator[tuple[Any, np.ndarray]]:
        """Give `data` with one event in a group that has none, and that group's rows."""
        return data_with_one_event(self.data, self.design)

    def whole(self) -> Any:
        return take(self.data, np.arange(len(self.design.row_unit)))

    def sample(self, copies: Copies, data: Any = None) -> Any:
        """Copy the rows of the drawn units. `data` takes the place of the original rows."""
        data, grouping = self.data if data is None else data, self.design.grouping
        if grouping.unit == ROW and grouping.cluster is None:
            return take(data, copies.units)
        rows, copy = self.design.unit_rows.expand(copies.units)
        sample = take(data, rows)
        if grouping.unit != ROW:
            sample = self._relabelled(sample, str(grouping.unit), self.design.unit_labels[copies.units][copy], copy)
        if grouping.cluster is not None:
            labels = self.design.block_labels[self.design.unit_block[copies.units]]
            sample = self._relabelled(sample, grouping.cluster, labels[copy], copies.blocks[copy])
        return sample

    @cached_property
    def _keys(self) -> dict[str, Any]:
        """Each column's own key, by the name that the design knows it by."""
        if isinstance(self.data, np.ndarray):
            return {f"x{i + 1}": (slice(None), i) for i in range(self.data.shape[1] if self.data.ndim == 2 else 0)}
        return {
            str(key): key for key in (self.data if isinstance(self.data, dict) else getattr(self.data, "columns", ()))
        }

    def _relabelled(self, sample: Any, column: str, labels: np.ndarray, copy: np.ndarray) -> Any:
        """Numbers become the copy's number, from 1. Text gets that number after it: A#1."""
        if column not in self._keys:
            return sample
        key, new = self._keys[column], copy + 1
        if np.asarray(self.data[key][:1]).dtype.kind not in "iuf":
            new = np.char.add(labels.astype(str), np.char.add("#", new.astype(str)))
        if is_polars(sample):
            return sample.with_columns(type(sample[key])(key, new))
        sample[key] = new
        return sample


@dataclass(frozen=True, eq=False)
class Pairs(Sampler):
    """The members of a tuple, whose rows are drawn together. Each is an argument of the function."""

    def arguments(self, sample: Any) -> tuple[Any, ...]:
        return tuple(sample)

    def with_one_event(self) -> Iterator[tuple[Any, np.ndarray]]:
        for k, member in enumerate(self.data):
            for changed, group in data_with_one_event(member, self.design):
                yield (*self.data[:k], changed, *self.data[k + 1 :]), group


def as_given(data: Any) -> Any:
    """Make arrays of plain sequences, and leave a pandas or polars object as it is."""
    if isinstance(data, Mapping):
        return {key: np.asarray(column) for key, column in data.items()}
    return data if isinstance(data, pd.DataFrame | pd.Series) or is_polars(data) else np.asarray(data)


def take(data: Any, rows: np.ndarray) -> Any:
    """Copy these rows."""
    if isinstance(data, np.ndarray):
        return data.take(rows, axis=0)
    if isinstance(data, tuple):
        return tuple(take(member, rows) for member in data)
    if isinstance(data, dict):
        return {key: column.take(rows, axis=0) for key, column in data.items()}
    return data.take(rows).reset_index(drop=True) if isinstance(data, pd.DataFrame | pd.Series) else data[rows]
