"""Predicting at a model's estimates, and at each fit of its run."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from bootwise.core.errors import InputError, counted, located
from bootwise.core.pool import Pool
from bootwise.core.progress import progress_bar, showing
from bootwise.core.reasons import Reason
from bootwise.nlme.simulation.quantities import Measure
from bootwise.nlme.simulation.regimens import Regimen
from bootwise.nlme.simulation.trial import Trial, VirtualSubjects
from bootwise.resampling.consequences import Consequence, Extended
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.ledger import Ledger
from bootwise.tools.dosing.source import ModelSource

_CELLS = 300_000
"""Sets of parameters, times subjects, times measures, in one batch."""
_MOST_WORK, _MOST_WORK_EACH = 1e8, 1e10
"""The work of a trial at one set of parameters, and that of one worker at all of them: minutes, and hours."""


class Predictor(Protocol):
    """Gives further results from rows of one model's values, and perhaps from the weights of the study's subjects."""

    def __call__(self, values: np.ndarray, /, *weights: np.ndarray) -> Ledger: ...

    def uses(self) -> np.ndarray:
        """For each of the model's estimated values, whether the results can depend on it."""

    @property
    def cells(self) -> int:
        """How many numbers it holds for each row."""


@dataclass(frozen=True, eq=False)
class Summarised:
    """A `Predictor` that reduces the measures of a trial."""

    trial: Trial
    summarise: Callable[..., np.ndarray]

    def __call__(self, values: np.ndarray, /, *weights: np.ndarray) -> Ledger:
        measured, failures = self.trial.measure(values)
        with np.errstate(all="ignore"):
            found = self.summarise(measured, *weights)
        return Ledger.of(found, np.where(np.isnan(found), failures[:, None], Reason.ok))

    def uses(self) -> np.ndarray:
        return self.trial.uses()

    @property
    def cells(self) -> int:
        return len(self.trial.draws) * len(self.trial.columns)


@dataclass(frozen=True, eq=False)
class _OfReplicates:
    """A predictor for the replicates that chose one model, whose values may not all be valid."""

    predictor: Predictor
    estimates: np.ndarray
    absent: np.ndarray
    """Which results that model lacks."""

    def __call__(self, values: np.ndarray, /, *weights: np.ndarray) -> Ledger:
        found = self.predictor(np.where(np.isnan(values), self.estimates, values), *weights)
        if np.isnan(values).any():
            found.reasons[np.isnan(values[:, self.predictor.uses()]).any(axis=1)] = Reason.not_identified
        found.reasons[:, self.absent] = Reason.absent
        return found


def trial_of(source: ModelSource, measures: Sequence[Measure], regimen: Regimen, subjects: VirtualSubjects) -> Trial:
    return Trial.of(
        source.scheduler, source.model, measures, regimen, replace(subjects, ranks=subjects.ranks[:, source.own_ranks])
    )


def checked_trial(
    source: ModelSource, measures: Sequence[Measure], regimen: Regimen, subjects: VirtualSubjects, pool: Pool
) -> Trial:
    """A trial that can be solved at the estimates, and at every fit of the run in a time that one could wait."""
    if source.final:
        return trial_of(source, measures, regimen, subjects)
    run, count = source.fits.distribution, len(subjects.ranks)
    fits = 1 + len(run.ledger) + len(run.jackknife.values) if run else 1
    with showing("Simulating", lambda: f"'{regimen.name}' at the estimates"):
        trial = trial_of(source, measures, regimen, subjects)
        if (share := min(_MOST_WORK, _MOST_WORK_EACH * pool.workers / fits) / trial.work) < 1:
            raise InputError(
                f"The regimen '{regimen.name}' is too large to simulate, with {counted(trial.doses, 'dose')} for "
                f"each subject at {counted(fits, 'set')} of parameters. Ask for earlier times, use ss for a long "
                f"regimen, or simulate at most {counted(int(share * count), 'subject')} over all groups."
            )
        trial.refuse_unsolved(source.fits.estimates, regimen)
    return trial


def predicted(
    source: ModelSource,
    predictor: Callable[[ModelSource], Predictor],
    results: Sequence[Estimate],
    pool: Pool | None,
    lenders: np.ndarray | None = None,
    shares: Mapping[int, int] | None = None,
) -> Extended:
    """Compute some results at every fit. `predictor` makes their function for one model.

    `lenders` are some of the study's subjects, whose weights in each fit that function then takes as well.
    `shares` is as in a `Consequence`. With no `pool`, only the estimates are used.
    """
    own, fitted = predictor(source), source.fits.fitted
    units = fitted.subject_unit[lenders] if fitted and lenders is not None and source.lends_weights else None
    consequence = Consequence(results, own, own.uses(), max(1, _CELLS // own.cells), (), units, shares or {})
    if pool is None:
        return source.fits.at_estimates(consequence)
    others = []
    with (
        progress_bar("Preparing the replicates' models", len(source.choices))
        if source.choices
        else nullcontext(int) as advance
    ):
        for each in source.choices:
            with located("A model that some replicates chose"):
                lacking = np.isin([result.name for result in results], each.quantities.absent)
                others.append(_OfReplicates(predictor(each), each.fits.estimates, lacking))
            advance(1)
    return source.fits.extended(consequence, pool, "Simulating", others)
