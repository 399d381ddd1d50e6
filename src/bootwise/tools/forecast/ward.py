"""The patients under one model: their modes, their posteriors, and their results at any of its values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.expressions.nodes import leaves
from bootwise.nlme.engine.binding import bind
from bootwise.nlme.engine.conditionals import Conditionals, Modes
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.simulation.covariates import StudyCovariates
from bootwise.nlme.simulation.past import Past
from bootwise.nlme.simulation.posterior import BLOCKS, Posterior, PosteriorDraws, all_modes
from bootwise.nlme.simulation.quantities import Measure, Quantities
from bootwise.nlme.simulation.regimens import UNKNOWN, Regimen
from bootwise.nlme.simulation.trial import PatientTrial
from bootwise.resampling.ledger import Ledger
from bootwise.tools.dosing.amounts import DoseResponse, Goal, amount_at, first_steps
from bootwise.tools.dosing.columns import columns_read
from bootwise.tools.dosing.source import ModelSource
from bootwise.tools.dosing.summaries import summarised

CARRIED = 200
"""The draws that are carried to each replicate."""
_NEGLIGIBLE = 1e-4
"""A share of the posterior that may be left out, if it cannot be solved."""


@dataclass(frozen=True, eq=False)
class Ward:
    source: ModelSource
    start: float | None
    draws: int
    _trials: dict[object, PatientTrial] = field(default_factory=dict, init=False)
    _covariates: dict[str, pd.DataFrame] = field(default_factory=dict, init=False)
    """By regimen, for all its amounts."""

    @cached_property
    def problem(self) -> Problem:
        assert self.source.patients is not None
        return bind(self.source.model, self.source.patients, "focei").solved_with(self.source.study.solver)

    @cached_property
    def conditionals(self) -> Conditionals:
        return Conditionals(self.problem)

    @cached_property
    def natural(self) -> np.ndarray:
        return self.problem.layout.natural(self.source.fits.estimates)

    @cached_property
    def past(self) -> Past:
        return Past.of(self.problem, self.start)

    @cached_property
    def own_covariates(self) -> StudyCovariates:
        return StudyCovariates(self.source.model, self.problem.records, is_fitted=False)

    def modes(self, patients: Sequence[int]) -> Modes:
        """At the estimates, by patient and start."""
        return all_modes(self.conditionals, self.natural, np.asarray(patients))

    def posterior(self, patient: int) -> Posterior | None:
        """None if the model cannot explain the patient's records at any random effects that were tried."""
        found, seed = self.modes([patient]).at(0), self.source.options.chosen_seed
        if not np.isfinite(found.inner).any():
            return None
        spare = sum(len(block.start) for block in self.problem.model.omega if block.per or len(block.effects) > 1)
        return Posterior.of(self.conditionals, self.natural, patient, found, self.draws, spare, seed)

    def covariates(self, quantities: Quantities, regimen: Regimen) -> pd.DataFrame:
        """A row for each patient, with the columns that hold under a regimen."""
        source, table = self.source, self.problem.records.table
        read = columns_read(source, [regimen], quantities=quantities)
        read += [
            each
            for each in map(table.find, leaves(quantities.curves, "name"))
            if each and not source.study.records.table.find(each)
        ]
        read += [source.column(block.per) for block in source.model.omega if block.per]
        frame, observation = (
            pd.DataFrame(index=range(self.problem.subjects)),
            source.covariates.observation(source.set.first),
        )
        for column in dict.fromkeys([*read, *source.set.first]):
            if column in source.set.first:
                frame[column] = source.set.first[column]
            elif column in source.covariates.endpoint_columns:
                frame[column] = source.covariates.as_written(column)[observation]
            else:
                frame[column] = self.past.latest(self.own_covariates, table.column(column))
            if frame[column].isna().any():
                who = self.problem.records.subject_labels[frame[column].isna().argmax()]
                raise InputError(f"Patient {who} has no {column}. Fill it in, or give --set {column}=...")
        return frame

    def trial(self, regimen: Regimen, amounts: float | np.ndarray = 0.0) -> PatientTrial:
        """All the patients on a regimen. `amounts` stand for its ?, and are one for all or one for each."""
        key = regimen.name, np.asarray(amounts).tobytes()
        if key not in self._trials:
            source, quantities = self.source, self.source.quantities
            if regimen.name not in self._covariates:
                self._covariates[regimen.name] = self.covariates(quantities, regimen)
            frame = self._covariates[regimen.name].assign(**{UNKNOWN: np.nan_to_num(amounts)})
            self._trials[key] = PatientTrial.of(
                source.scheduler, source.model, quantities.measures, regimen, self.past, frame
            )
        return self._trials[key]

    def curve(
        self,
        posterior: Posterior,
        quantities: Quantities,
        measures: Sequence[Measure],
        regimen: Regimen,
        amount: float,
        recorded: bool,
    ) -> np.ndarray:
        """One patient's measures by point, at the estimates. If `recorded`, time 0 is where the records begin."""
        past = replace(
            self.past, chosen=np.array([posterior.subject]), starts=self.past.firsts if recorded else self.past.starts
        )
        frame = self.covariates(quantities, regimen).iloc[past.chosen].assign(**{UNKNOWN: amount})
        trial = PatientTrial.of(self.source.scheduler, self.source.model, measures, regimen, past, frame)
        return np.asarray(trial.measure(self.natural[None], 0, posterior.draws)[0])


@dataclass(frozen=True, eq=False)
class PatientResults:
    """A `Predictor` of some of one patient's results. `reduce` gives them from rows of natural vectors and draws.

    At other values than the model's own they come from fewer draws, and are moved by what those miss at its own.
    """

    ward: Ward
    posterior: Posterior
    reduce: Callable[[np.ndarray, PosteriorDraws], np.ndarray]
    estimates: np.ndarray
    ordering: np.ndarray
    """The measures at each draw, along whose main direction the fewer draws are chosen."""
    are_shares: np.ndarray
    errors: np.ndarray
    """The estimates' sampling errors."""

    def __call__(self, values: np.ndarray, /, *weights: np.ndarray) -> Ledger:
        found = np.tile(self.estimates, (len(values), 1))
        if (others := (values != self.ward.source.fits.estimates).any(axis=1)).any():
            natural = self.ward.problem.layout.naturals(values[others])
            found[others] = self._moved(self.reduce(natural, self._thinned.carried(natural)))
        return Ledger.of(found)

    def uses(self) -> np.ndarray:
        return np.ones(len(self.ward.natural), bool)

    @property
    def cells(self) -> int:
        return CARRIED * (self.ordering.shape[1] + self.ward.problem.effects)

    @cached_property
    def _thinned(self) -> Posterior:
        ranks = np.argsort(np.argsort(self.ordering, axis=0, kind="stable"), axis=0)[
            :, np.ptp(self.ordering, axis=0) != 0
        ]
        ranks = ranks - ranks.mean(axis=0)
        scores = ranks @ np.linalg.eigh(ranks.T @ ranks)[1][:, -1] if ranks.size else np.arange(len(ranks))
        return self.posterior.thinned(np.argsort(scores, kind="stable"), CARRIED)

    @cached_property
    def _rough(self) -> np.ndarray:
        return np.asarray(self.reduce(self.ward.natural[None], self._thinned.draws)[0])

    @np.errstate(all="ignore")
    def _moved(self, found: np.ndarray) -> np.ndarray:
        """A share keeps its two ends, and a positive result its zero."""
        exact, rough = self.estimates, self._rough
        scaled = np.where((exact * rough > 0) & (found * rough >= 0), found * exact / rough, found + exact - rough)
        upper = np.where(rough < 1, 1 - (1 - found) * (1 - exact) / (1 - rough), found + exact - rough)
        return np.where(self.are_shares, np.clip(np.where(found > rough, upper, scaled), 0, 1), scaled)


def solved(measured: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The measures, in which draws that cannot be solved have the mode's, if together they weigh next to nothing."""
    lost = np.isnan(measured[:, 1:]).all(axis=2)
    if lost.any():
        lost &= ((weights * lost).sum(axis=1) < _NEGLIGIBLE)[:, None]
        measured[:, 1:] = np.where(lost[..., None], measured[:, :1], measured[:, 1:])
    return measured


def sampling_errors(by_block: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.asarray(by_block.std(axis=0, ddof=1) / BLOCKS**0.5)


@dataclass(frozen=True, eq=False)
class PatientExposures:
    """Reduces one patient's draws to the results of each trial. A trial comes with the cases that it is for."""

    quantities: Quantities
    patient: int
    trials: Sequence[tuple[PatientTrial, Sequence[int]]]

    def __call__(self, natural: np.ndarray, draws: PosteriorDraws) -> np.ndarray:
        return self.of(self.measured(natural, draws), draws.weights)

    def measured(self, natural: np.ndarray, draws: PosteriorDraws) -> list[np.ndarray]:
        return [solved(trial.measure(natural, self.patient, draws), draws.weights) for trial, _ in self.trials]

    @np.errstate(all="ignore")
    def of(self, measured: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
        whole = (np.broadcast_to(own, (len(weights), *own.shape[1:])) for own in measured)
        pairs = ((own, case) for own, (_, cases) in zip(whole, self.trials) for case in cases)
        return np.hstack([summarised(self.quantities.cases[case], own, weights) for own, case in pairs])


@dataclass(frozen=True, eq=False)
class PatientAmounts:
    """Reduces one patient's draws to the amount that each case of the first target asks for."""

    ward: Ward
    patient: int
    regimen: Regimen
    goals: Sequence[Goal]
    linear: bool = False

    def measuring(self, natural: np.ndarray, draws: PosteriorDraws) -> Callable[[int], np.ndarray]:
        """By step, the measures at one natural vector and its row of draws."""
        return lambda step: self._measured(natural[None], draws, step)[0]

    def _measured(self, natural: np.ndarray, draws: PosteriorDraws, step: int) -> np.ndarray:
        trial = self.ward.trial(self.regimen, amount_at(step))
        return solved(trial.measure(natural, self.patient, draws), draws.weights)

    def __call__(self, natural: np.ndarray, draws: PosteriorDraws) -> np.ndarray:
        """Every row begins at the same steps, so those are solved for all the rows at once."""
        found = np.full((len(natural), len(self.goals)), np.nan)
        first = {step: self._measured(natural, draws, step) for step in first_steps(self.goals, self.linear)}
        for row in np.flatnonzero(~np.isnan(draws.weights).any(axis=1)).tolist():
            own = PosteriorDraws(draws.u[[row]], draws.members[[row]], draws.weights[[row]], draws.spare)
            known = {step: measured[row] for step, measured in first.items()}
            response = DoseResponse(self.measuring(natural[row], own), known, self.linear)
            found[row] = [goal.amount_for(response, own.weights[0]) for goal in self.goals]
        return found
