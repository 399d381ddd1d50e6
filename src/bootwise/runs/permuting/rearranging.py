"""An analysis's results under other arrangements of one column. No estimator need know that it is shuffled."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.core.reasons import Reason
from bootwise.resampling.drawing.design import ROW
from bootwise.resampling.drawing.draws import Draws
from bootwise.runs.permuting.arrangements import Arrangements
from bootwise.runs.planning.analysis import Analysis, prepare
from bootwise.tables.frames import is_polars
from bootwise.tables.source import Source
from bootwise.tables.table import Table


@dataclass(frozen=True, eq=False)
class Afresh:
    """Fits the rearranged data from the start. It suits any estimator and any column."""

    analysis: Analysis
    arrangements: Arrangements

    def __call__(self, dealt: np.ndarray) -> np.ndarray:
        names = [estimate.name for estimate in self.analysis.bootstrap.estimates]
        values, rows = np.full((len(dealt), len(names)), np.nan), np.arange(len(self.analysis.study.table))
        for own, codes in zip(values, dealt[:, self.arrangements.row_holder]):
            try:
                estimates = _prepared(self.analysis, self.arrangements, rows, codes).bootstrap.estimates
            except InputError:
                continue
            valid = {estimate.name: estimate.value for estimate in estimates if estimate.reason == Reason.ok}
            own[:] = [valid.get(name, np.nan) for name in names]
        return values


@dataclass(frozen=True, eq=False)
class ByWeights:
    """Holds each row once with each of the column's values, so that an arrangement is weights of 0 and 1.

    It then costs what a replicate does.
    """

    stacked: Analysis
    holders: np.ndarray
    codes: np.ndarray
    """With `holders`, what each row of `stacked` stands for."""
    order: Sequence[int]
    """Where each of the run's results is among those of `stacked`."""

    @classmethod
    def of(cls, analysis: Analysis, arrangements: Arrangements) -> "ByWeights | None":
        """Give None if the estimator cannot take its rows one by one."""
        table, count = analysis.study.table, len(arrangements.examples)
        rows, codes = np.divmod(np.arange(len(table) * count), count)
        try:
            stacked = _prepared(analysis, arrangements, rows, codes, unit=ROW, cluster=None)
        except InputError:
            return None
        places = {estimate.name: k for k, estimate in enumerate(stacked.bootstrap.estimates)}
        names, kept = [each.name for each in analysis.bootstrap.estimates], stacked.study.table.rows - len(table.lines)
        if places.keys() != set(names) or stacked.study.design.blocks != len(kept) or kept.min() < 0:
            return None
        return cls(stacked, arrangements.row_holder[rows[kept]], codes[kept], [places[name] for name in names])

    def __call__(self, dealt: np.ndarray) -> np.ndarray:
        counts = (dealt.take(self.holders, axis=1) == self.codes).view(np.uint8)
        ledger = self.stacked.fitted.refit(Draws(self.stacked.study.design, given_counts=counts))
        return self.stacked.bootstrap.derived.extended(ledger).valid_values()[:, self.order]


@dataclass(frozen=True, eq=False)
class _Rearranged(Source):
    """Data whose table is already made."""

    made: Table | None = None

    def table(self, wanted: Collection[str]) -> Table:
        assert self.made is not None
        return self.made


def _prepared(
    analysis: Analysis, arrangements: Arrangements, rows: np.ndarray, codes: np.ndarray, **grouping: Any
) -> Analysis:
    """Fit these rows of the study, with these values in the column.

    They are put after the source's own rows, so that every label which the source had is still known.
    """
    plan, table, column = analysis.plan, analysis.study.table, arrangements.column
    whole, position = np.arange(len(table.lines)), list(table.names).index(column)
    own, lent = (np.concatenate([whole, table.rows[each]]) for each in (rows, arrangements.examples[codes]))

    def gathered(read: Any) -> Any:
        return cache(lambda at: None if (cells := read(at)) is None else cells[lent if at == position else own])

    readers = {key: gathered(read) for key in ("parsed", "text", "typed") if (read := getattr(table, key))}
    made = replace(table, lines=table.lines[own], rows=np.arange(len(whole), len(own)), **readers)
    options = {each.name: getattr(plan.source, each.name) for each in fields(plan.source)}
    if plan.estimator.reads_every_column and not plan.source.is_file:
        options["given"] = _in_own_form(plan.source.given, position, own, lent)
    changes: dict[str, Any] = {
        "unit": analysis.study.design.grouping.unit,
        "strata": [],
        "where": None,
        "replicates": 0,
    }
    changes |= {
        "interval": "percentile",
        "scheme": "case" if "case" in plan.estimator.schemes else plan.settings.scheme,
    }
    settings = plan.settings.model_copy(update=changes | grouping)
    return prepare(replace(plan, source=_Rearranged(**options, made=made), settings=settings, resamples=None))


def _in_own_form(given: Any, position: int, own: np.ndarray, lent: np.ndarray) -> Any:
    """Rearrange data in memory, keeping the type that a user's function expects."""
    if isinstance(given, Mapping):
        return {key: np.asarray(cells)[lent if k == position else own] for k, (key, cells) in enumerate(given.items())}
    if isinstance(given, pd.DataFrame):
        frame = given.take(own)
        frame.isetitem(position, given.iloc[:, position].array.take(lent))
        return frame
    if isinstance(given, pd.Series):
        return given.take(lent)
    if is_polars(given):
        return given[own].with_columns(given[given.columns[position]][lent]) if len(given.shape) > 1 else given[lent]
    array = np.asarray(given)
    if array.ndim == 1:
        return array[lent]
    moved = array[own]
    moved[:, position] = array[lent, position]
    return moved
