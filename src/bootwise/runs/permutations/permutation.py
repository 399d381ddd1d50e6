"""The permutation test of every result of an analysis. No estimator need know that a column is shuffled."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, located
from bootwise.core.pool import Pool, all_batches
from bootwise.core.reasons import Reason
from bootwise.resampling.intervals.p_values import permutation_test
from bootwise.resampling.sampling.design import ROW
from bootwise.resampling.sampling.draws import Draws
from bootwise.runs.permutations.arrangements import Arrangements
from bootwise.runs.plans.analysis import Analysis, prepare
from bootwise.tables.frames import is_polars
from bootwise.tables.source import Source
from bootwise.tables.table import Table

FEW_VALUES, STACKED_ROWS = 8, 100_000
"""Weights are the quicker way if the column has this few values, or if rows times values are no more than this."""
_TRIALS = 4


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
    options = {each.name: getattr(plan.source, each.name) for each in fields(Source)}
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


@dataclass(frozen=True, eq=False)
class Permutation:
    """A test that is ready to run. It depends on the seed alone, so a run that is resumed makes it again."""

    arrangements: Arrangements
    names: list[str]
    results: Callable[[np.ndarray], np.ndarray]
    observed: np.ndarray
    batch: int

    @classmethod
    def of(cls, analysis: Analysis) -> "Permutation | None":
        """Give None if the plan asks for no test. Every `InputError` is raised here."""
        settings, study = analysis.plan.settings, analysis.study
        if settings.permute is None:
            return None
        _refuse_unsuited(analysis)
        strata = [*study.design.grouping.strata, *filter(None, [settings.by])]
        with located("--permute"):
            column = study.table.column(settings.permute)
        arrangements = Arrangements.of(
            study.table, study.design, column, strata, settings.replicates or 0, settings.seed or 0
        )
        names = [estimate.name for estimate in analysis.bootstrap.estimates]
        cells = len(study.table) * min(len(arrangements.examples), STACKED_ROWS // len(study.table) + FEW_VALUES)
        batch = max(1, analysis.fitted.batch_cells // (cells + len(names)))
        results = _quickest(analysis, arrangements)
        tested = analysis.bootstrap.runnable & _concerned(analysis, column, names)
        observed = np.where(tested, results(arrangements.observed[None])[0], np.nan)
        return cls(arrangements, names, results, observed, batch)

    def attempt(self, numbers: range) -> np.ndarray:
        return self.results(self.arrangements.dealt(numbers))

    def run(self, pool: Pool) -> dict[str, Any]:
        """Give the summary's `permutation`."""
        arrangements = self.arrangements
        parts = all_batches("Permuting", self.attempt, len(arrangements), pool, self.batch)
        tests = (
            permutation_test(*pair, arrangements.exact) for pair in zip(self.observed.tolist(), np.vstack(parts).T)
        )
        return {
            "column": arrangements.column,
            "shuffled": arrangements.among,
            "arrangements": len(arrangements),
            "exact": arrangements.exact,
            "results": dict(zip(self.names, tests)),
        }


def _refuse_unsuited(analysis: Analysis) -> None:
    settings = analysis.plan.settings
    if refusal := analysis.plan.estimator.permute_refusal:
        raise InputError(refusal)
    if not settings.replicates:
        raise InputError("--permute tries up to B arrangements, and -B is 0. Give a larger -B.")


def _concerned(analysis: Analysis, column: str, names: list[str]) -> np.ndarray:
    """A regression tests the column's own terms alone. A p-value beside another would pass for a test of that one."""
    own, pattern = len(analysis.fitted.estimates), re.compile(rf"(?<!\w){re.escape(column)}(?!\w)", re.IGNORECASE)
    concerned = np.array([k >= own or bool(pattern.search(name)) for k, name in enumerate(names)])
    return concerned | (not analysis.plan.estimator.has_terms or not concerned[:own].any())


def _quickest(analysis: Analysis, arrangements: Arrangements) -> Callable[[np.ndarray], np.ndarray]:
    """Use weights where they are quicker, and give what fresh fits do on the data and on the first arrangements."""
    afresh, values = Afresh(analysis, arrangements), len(arrangements.examples)
    small = values * len(analysis.study.table) <= STACKED_ROWS and not analysis.holds_gil
    weighted = ByWeights.of(analysis, arrangements) if values <= FEW_VALUES or small else None
    if weighted is None:
        return afresh
    trials = np.vstack([arrangements.observed, arrangements.dealt(range(min(_TRIALS, len(arrangements))))])
    slow, quick = afresh(trials), weighted(trials)
    size = np.abs(np.where(np.isfinite(slow), slow, 0)).max(axis=0)
    return weighted if np.isclose(quick, slow, rtol=0, atol=1e-5 * size + 1e-14, equal_nan=True).all() else afresh
