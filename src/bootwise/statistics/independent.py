"""Independent samples. They are laid end to end with a stratum for each, as the same data are in long form."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, listing
from bootwise.resampling.drawing.design import ROW, Design, Grouping, form_design
from bootwise.resampling.drawing.draws import Copies
from bootwise.resampling.estimator import Request, Study
from bootwise.statistics.events import data_with_one_event
from bootwise.statistics.formulas import Call
from bootwise.statistics.missing import own_columns
from bootwise.statistics.samples import Sampler, as_given, take
from bootwise.tables.frames import is_polars, is_samples, sample_names
from bootwise.tables.table import Table


def study_of_calls(table: Table, grouping: Grouping, calls: Collection[Call]) -> Study:
    """Make a sample of each column that the summaries read. One summary may read only one."""
    read = [own_columns(call, table) for call in calls]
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


def study_of_samples(request: Request) -> tuple[Study, "Samples"]:
    """Give a Python function's study, whose samples are the members of a tuple, or else all the columns."""
    given, table = request.source.given, request.select([]).table
    if is_samples(given):
        members = [as_given(member) for member in given]
        sizes = [len(member) for member in members]
        design = _design(dict(zip(sample_names(given), sizes)))
        rows = np.concatenate([np.arange(size) for size in sizes])
        return Study(table.take(rows), design, {}), Samples(members, design, given=())
    gaps = {name: table.missing(name) for name in filter(None, table.names)}
    study = _study_of_columns(table, request.grouping, gaps)
    frame = table.frame_for_python() if request.source.is_file else request.source.frame
    columns = {key: column.to_numpy()[~gaps[str(key)]] for key, column in frame.items() if str(key)}
    return study, Samples(list(columns.values()), study.design, list(columns), given)


@dataclass(frozen=True, eq=False)
class Samples(Sampler):
    """Resampled samples for a user's function. `data` is the list of them."""

    keys: Sequence[Any] = ()
    given: Any = None
    """The data as the user gave them, whose form the function gets."""

    def whole(self) -> Any:
        return self._formed([take(sample, np.arange(len(sample))) for sample in self.data])

    def sample(self, copies: Copies, data: Any = None) -> Any:
        stratum, starts = self.design.block_stratum[copies.units], self.design.strata.starts
        return self._formed([take(own, copies.units[stratum == k] - starts[k]) for k, own in enumerate(self.data)])

    def arguments(self, sample: Any) -> tuple[Any, ...]:
        return tuple(sample) if isinstance(sample, tuple) else (sample,)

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
