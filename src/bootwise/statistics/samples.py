"""Resampled data for a user's function, in the form in which the data were given.

Independent samples are laid end to end with a stratum for each, as the same data are in long form.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, listing
from bootwise.resampling.estimator import Request, Study
from bootwise.resampling.sampling.design import ROW, Design, Grouping, form_design
from bootwise.resampling.sampling.draws import Copies
from bootwise.statistics.columns import is_binary
from bootwise.statistics.formulas import Call, gaps_of
from bootwise.tables.frames import is_polars, is_samples, sample_names
from bootwise.tables.source import Source
from bootwise.tables.table import Table

_MOST_LEVELS = 6


@dataclass(frozen=True, eq=False)
class Resampler:
    """Every sample is a fresh copy, so a function that changes its argument harms nothing."""

    data: Any
    """The rows that are analysed: an array, a dict of arrays, a pandas or polars object, or a tuple of those."""
    design: Design

    @classmethod
    def of(cls, source: Source, study: Study) -> "Resampler":
        given = source.given
        if source.is_file:
            return cls(study.table.frame_for_python(study.design.grouping.columns), study.design)
        if is_samples(given):
            return cls(take(tuple(map(as_given, given)), study.table.rows), study.design)
        return cls(take(as_given(given), study.table.rows), study.design)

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


def study_of_calls(table: Table, grouping: Grouping, calls: Collection[Call]) -> Study:
    """Make a sample of each column that the summaries read. One summary may read only one."""
    read = [gaps_of([call], table) for call in calls]
    for call, columns in zip(calls, read):
        if len(columns) > 1:
            raise InputError(
                f"{call.op}() pairs {listing(columns)} row by row, but independent samples have no pairs. Summarise "
                "each apart, as in mean(x) - mean(y). If the rows are pairs, give one table without --independent."
            )
    return _study_of_columns(table, grouping, {name: gaps for columns in read for name, gaps in columns.items()})


def _study_of_columns(table: Table, grouping: Grouping, gaps: Mapping[str, np.ndarray]) -> Study:
    """The empty cells that end a shorter column are not missing values. Those above its last value are."""
    form_design(table, grouping)  # refuses a subject with several rows
    rows = {name: np.flatnonzero(~gaps[name]) for name in table.names if name in gaps}
    design = _design({name: len(own) for name, own in rows.items()})
    missing = {f"missing {name}": int(gaps[name][: own[-1]].sum()) for name, own in rows.items()}
    return Study(_stacked(table, rows), design, {reason: count for reason, count in missing.items() if count})


def _design(sizes: Mapping[str, int]) -> Design:
    if empty := [name for name, size in sizes.items() if not size]:
        raise InputError(f"The sample {empty[0]} has no values. Give it some, or leave it out.")
    if not sizes:
        raise InputError("No column is read, so there is no sample. Write a statistic, such as mean(x).")
    stratum = np.repeat(np.arange(len(sizes)), list(sizes.values()))
    units, names = np.arange(len(stratum)), np.array(list(sizes), dtype=object)
    return Design(Grouping(ROW, independent=True), units, units, stratum, units + 1, units + 1, names)


def _stacked(table: Table, rows: Mapping[str, np.ndarray]) -> Table:
    """Give each value a row of its own, in which the other columns are empty."""
    source = table.rows[np.concatenate(list(rows.values()))]
    owner = np.repeat([list(table.names).index(name) for name in rows], [len(own) for own in rows.values()])

    def alone(column: Any, position: int, blank: Any) -> Any:
        return None if column is None else np.where(owner == position, column[source], blank)

    typed = table.typed
    return replace(
        table,
        parsed=lambda position: alone(table.parsed(position), position, np.nan),
        text=lambda position: alone(table.text(position), position, ""),
        typed=None if typed is None else lambda position: alone(typed(position), position, np.nan),
        lines=table.lines[source],
        rows=np.arange(len(source)),
    )


def study_of_samples(request: Request) -> tuple[Study, "IndependentSamples"]:
    """Give a Python function's study, whose samples are the members of a tuple, or else all the columns."""
    given, table = request.source.given, request.select([]).table
    if is_samples(given):
        members = [as_given(member) for member in given]
        sizes = [len(member) for member in members]
        design = _design(dict(zip(sample_names(given), sizes)))
        rows = np.concatenate([np.arange(size) for size in sizes])
        return Study(table.take(rows), design, {}), IndependentSamples(members, design, given=())
    gaps = {name: table.missing(name) for name in filter(None, table.names)}
    study = _study_of_columns(table, request.grouping, gaps)
    frame = table.frame_for_python() if request.source.is_file else request.source.frame
    columns = {key: column.to_numpy()[~gaps[str(key)]] for key, column in frame.items() if str(key)}
    return study, IndependentSamples(list(columns.values()), study.design, list(columns), given)


@dataclass(frozen=True, eq=False)
class IndependentSamples(Resampler):
    """Resampled samples for a user's function. `data` is the list of them."""

    keys: Sequence[Any] = ()
    given: Any = None
    """The data as the user gave them, whose form the function gets."""

    def whole(self) -> Any:
        return self._formed([take(sample, np.arange(len(sample))) for sample in self.data])

    def sample(self, copies: Copies, data: Any = None) -> Any:
        stratum, starts = self.design.block_stratum[copies.units], self.design.strata.starts
        return self._formed([take(own, copies.units[stratum == k] - starts[k]) for k, own in enumerate(self.data)])

    def weights(self, row_weights: np.ndarray) -> Any:
        parts = np.split(row_weights.copy(), self.design.strata.starts[1:-1])
        return dict(zip(self.keys, parts)) if self.keys else tuple(parts)

    def with_one_event(self) -> Iterator[tuple[Any, np.ndarray]]:
        for k, sample in enumerate(self.data):
            for changed, group in data_with_one_event(sample, _design({"": len(sample)})):
                rows = self.design.block_stratum == k
                rows[rows.copy()] = group
                yield [*self.data[:k], changed, *self.data[k + 1 :]], rows

    def _formed(self, samples: list[Any]) -> Any:
        """A table's shorter columns end in empty cells."""
        if not self.keys:
            return tuple(samples)
        columns = dict(zip(self.keys, samples))
        if isinstance(self.given, Mapping):
            return columns
        if is_polars(self.given) and hasattr(self.given, "columns"):
            longest = max(map(len, samples))
            return type(self.given)({key: own.tolist() + [None] * (longest - len(own)) for key, own in columns.items()})
        frame = pd.DataFrame({key: pd.Series(own) for key, own in columns.items()})
        if isinstance(self.given, pd.Series):
            return frame.iloc[:, 0]
        if isinstance(self.given, np.ndarray | list | tuple):
            return frame.to_numpy() if np.ndim(self.given) > 1 else samples[0]
        return frame


def data_with_one_event(data: Any, design: Design) -> Iterator[tuple[Any, np.ndarray]]:
    """Where an outcome of 0 and 1 never varies in a group, give a copy with the other outcome in its first unit.

    A group is the study, or a column's level. Its rows come with the copy.
    """
    if isinstance(data, tuple):
        for k, member in enumerate(data):
            for changed, group in data_with_one_event(member, design):
                yield (*data[:k], changed, *data[k + 1 :]), group
        return
    columns, block = _columns(data), design.unit_block[design.row_unit]
    outcomes = [key for key, values in columns.items() if is_binary(values) and key not in design.grouping.columns]
    groups = [(None, np.ones(len(design.row_unit), bool))]
    for key, values in columns.items() if outcomes else ():
        codes, levels = pd.factorize(values)
        groups += [(key, codes == k) for k in range(len(levels) if 1 < len(levels) <= _MOST_LEVELS else 0)]
    for key in outcomes:
        for by, group in groups:
            if by != key and np.ptp(columns[key][group].astype(float)) == 0:
                values, first = columns[key], group & (block == block[group.argmax()])
                yield _replaced(data, key, np.where(first, values == 0, values).astype(values.dtype)), group


def _columns(data: Any) -> dict[Any, np.ndarray]:
    if isinstance(data, dict) or hasattr(data, "columns"):
        found = {key: np.asarray(data[key]) for key in (data if isinstance(data, dict) else data.columns)}
        return {key: values for key, values in found.items() if values.ndim == 1}
    values = np.asarray(data)
    return dict(enumerate(values.reshape(len(values), -1).T)) if values.ndim <= 2 else {}


def _replaced(data: Any, key: Any, values: np.ndarray) -> Any:
    if is_polars(data):
        return data.with_columns(type(data[key])(key, values)) if hasattr(data, "columns") else type(data)(values)
    copy = data.copy()
    if isinstance(data, dict | pd.DataFrame):
        copy[key] = values
    elif data.ndim == 1:
        copy[:] = values
    else:
        copy[:, key] = values
    return copy
