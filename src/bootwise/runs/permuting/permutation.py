"""The permutation test of every result of an analysis."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bootwise.core.errors import InputError, located
from bootwise.core.pool import Pool, in_batches
from bootwise.core.progress import progress_bar
from bootwise.resampling.intervals.monte_carlo import permutation_test
from bootwise.runs.permuting.arrangements import Arrangements
from bootwise.runs.permuting.rearranging import Afresh, ByWeights
from bootwise.runs.planning.analysis import Analysis

FEW_VALUES, STACKED_ROWS = 8, 100_000
"""Weights are the quicker way if the column has this few values, or if rows times values are no more than this."""
_TRIALS = 4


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
        arrangements, parts = self.arrangements, []
        with progress_bar("Permuting", len(arrangements)) as advance:
            for part in in_batches(self.attempt, range(len(arrangements)), pool, self.batch):
                parts.append(part)
                advance(len(part))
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
