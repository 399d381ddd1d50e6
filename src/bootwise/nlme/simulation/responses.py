"""New observations from a PK model, on the original design."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtr, ndtri_exp

from bootwise.core.streams import Streams
from bootwise.expressions.nodes import leaves
from bootwise.nlme.data.outcomes import MOST_COUNTED
from bootwise.nlme.engine.predictions import predict
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.residual_groups import correlated_errors
from bootwise.nlme.engine.subject.prediction import Predictions
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.mixtures import drawn_subpopulations
from bootwise.nlme.model.definition import ABOVE, BELOW, BINOMIAL, EVENT, NEGATIVE_BINOMIAL, NORMAL, ORDINAL, POISSON
from bootwise.nlme.simulation.assay import assay_range
from bootwise.nlme.simulation.events import EventLine, Individuals, event_lines, redrawn_studies

_AS_POISSON = 1e-10
"""Below this ratio of the mean to the size, a negative binomial's probability would round to 1."""
_FEWEST_CHANGES = 5
"""Within subjects. A column with fewer could follow the earlier responses by chance."""


def simulation_obstacle(problem: Problem, observed: bool = True) -> str | None:
    """Why the model cannot be simulated, if it cannot. A design has no `observed` responses to look at."""
    reads_dv = "DV" in map(str.upper, leaves(problem.model.roots(), "name"))
    if reads_dv or problem.model.observation.kind.value != NORMAL and not problem.model.observation.arguments:
        return "This model cannot be simulated: its equations read DV, or give a likelihood and not a prediction."
    if observed and (column := _from_earlier_responses(problem)):
        return (
            f"This model cannot be simulated: it reads {column}, which follows from each subject's earlier DV, and "
            "would not follow from the simulated ones."
        )
    return None


def _from_earlier_responses(problem: Problem) -> str | None:
    """A column that a discrete endpoint's previous DV settles, or its sum so far, or the time of its last event."""
    records = problem.records
    for label in set(problem.endpoints[problem.families != NORMAL]):
        own = np.flatnonzero(problem.endpoints == label)
        rows, subjects, y = records.observed[own], problem.observation_subject[own], pd.Series(problem.measured[own])
        later = np.append(False, np.diff(subjects) == 0)
        pasts = [y.shift()[later], (y.groupby(subjects).cumsum() - y)[later]]
        for name in leaves(problem.model.roots(), "name") if later.any() else ():
            if name.upper() == "TIME" or not records.table.find(name):
                continue
            cells = pd.Series(records.table.cells(name)[rows])
            changes = (cells != cells.shift())[later].sum()
            for past in pasts if changes >= _FEWEST_CHANGES else ():
                known = cells[later].groupby(past).nunique()
                if (known == 1).all() and 2 * len(known) <= len(past) and cells[later].nunique() > 1:
                    return str(name)
            if changes and problem.families[own[0]] == EVENT and records.table.share_of_numbers(name) == 1:
                last = pd.Series(records.time[rows]).where(y == 1).groupby(subjects).shift().groupby(subjects).ffill()
                if last.notna().any() and np.allclose(records.numbers(name)[rows][last.notna()], last.dropna()):
                    return str(name)
    return None


@dataclass(frozen=True, eq=False)
class Simulator:
    """Turns standardised effects and errors into responses."""

    problem: Problem

    def parametric(self, space: Workspace, streams: Streams, natural: np.ndarray) -> np.ndarray:
        """With new random effects and errors. `natural` is one vector of parameters, or a row for each stream.

        Events come at new times, so a study that has them is a `Redrawn`, or None if it could not be simulated.
        """
        responses = self.responses(space, natural, *self.normal_draws(streams))
        if not self.lines:
            return responses
        return redrawn_studies(self.lines, self.individuals(natural, streams), streams, responses)

    @cached_property
    def lines(self) -> list[EventLine]:
        return event_lines(self.problem)

    def individuals(self, natural: np.ndarray, streams: Streams) -> Individuals:
        """The subjects that `parametric` draws from these streams."""
        u = self.normal_draws(streams)[0]
        natural = np.broadcast_to(natural, (len(u), natural.shape[-1]))
        return Individuals(natural, self.effects(natural, u), self.subpopulations(natural, u))

    def normal_draws(self, streams: Streams) -> tuple[np.ndarray, np.ndarray]:
        """Standardised effects by subject, and standardised errors by observation.

        In a mixture each subject has one more, which chooses its subpopulation.
        """
        problem, count = self.problem, len(streams.replicates)
        width = problem.effects + bool(problem.model.mixture)
        u = streams.of("effects").normal(problem.subjects * width)
        return u.reshape(count, problem.subjects, width), streams.of("errors").normal(len(problem.responses))

    def responses(self, space: Workspace, natural: np.ndarray, u: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """For each draw, a row of responses, censored as the data were, and a row of their censoring."""
        natural = np.broadcast_to(natural, (len(u), natural.shape[-1]))
        y = self.with_errors(self.predicted(space, natural, u), errors)
        lower, upper = self.assay_range
        return np.stack([np.clip(y, lower, upper), BELOW * (y < lower) + ABOVE * (y > upper)], axis=1)

    def predicted(self, space: Workspace, natural: np.ndarray, u: np.ndarray) -> Predictions:
        return predict(space, natural, self.effects(natural, u), self.subpopulations(natural, u))

    def subpopulations(self, natural: np.ndarray, u: np.ndarray) -> np.ndarray:
        if not self.problem.model.mixture:
            return np.ones(u.shape[:2], np.int64)
        return drawn_subpopulations(self.problem, natural, ndtr(u[..., -1]))

    def effects(self, natural: np.ndarray, u: np.ndarray) -> np.ndarray:
        factors = self.problem.layout.omega_factor_at(natural)
        return np.asarray((u[:, :, None, : self.problem.effects] * factors[..., None, :, :]).sum(axis=-1))

    @np.errstate(invalid="ignore")
    def with_errors(self, predicted: Predictions, errors: np.ndarray) -> np.ndarray:
        """An error that cannot pass a LIMIT is the truncated one of the same rank, and so is a count or a score."""
        rows, side, log_share = self.truncation(predicted.mean, predicted.variance)
        errors, families = correlated_errors(self.problem, predicted.arguments, errors), self.problem.families
        errors[:, rows] = -side * ndtri_exp(log_ndtr(-side * errors[:, rows]) + log_share)
        y = np.asarray(predicted.mean + np.sqrt(predicted.variance) * errors)
        for family in np.unique(families[families != NORMAL]):
            own = families == family
            drawn = discrete_responses(family, predicted.arguments[:, own], errors[:, own])
            y[:, own] = np.where(np.isnan(predicted.mean[:, own]), np.nan, drawn)
        return y

    @cached_property
    def assay_range(self) -> tuple[np.ndarray, np.ndarray]:
        """Each observation's limits, on the scale of the model's mean. One that is its own value ties with it."""
        problem, found = self.problem, []
        for limit in assay_range(problem):
            with np.errstate(divide="ignore"):
                scaled = np.log(np.maximum(limit, 0), out=limit.copy(), where=problem.logged)
            found.append(np.where(limit == problem.measured, problem.responses, scaled))
        return found[0], found[1]

    @np.errstate(all="ignore")
    def truncation(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The observations that have a LIMIT, 1 or -1 as they lie above or below it, and that side's log chance."""
        rows = np.flatnonzero(np.isfinite(self.problem.limits))
        limits = self.problem.limits[rows]
        side = np.where(self.problem.responses[rows] >= limits, 1.0, -1.0)
        return rows, side, log_ndtr(side * (mean[..., rows] - limits) / np.sqrt(variance[..., rows]))


@np.errstate(all="ignore")
def discrete_responses(family: int, arguments: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """NaN where the arguments are out of range. An event is 0 here, since `events` draws its times."""
    from scipy import stats

    chances, first, second = np.clip(ndtr(errors), 1e-16, 1 - 1e-16), arguments[..., 0], arguments[..., 1]
    if family == ORDINAL:
        reaching = arguments[..., ::2]
        ordered = (np.diff(reaching, prepend=1, append=0) <= 1e-15).all(axis=-1)
        return np.where(ordered, (chances[..., None] > arguments[..., 1::2]).sum(axis=-1), np.nan)
    if family == BINOMIAL:
        valid, n = (first >= 0) & (first <= 1), arguments[..., 2]
        values = (chances > second) * n if np.all(n <= 1) else stats.binom.ppf(chances, n, first)
        return np.where(valid, values, np.nan)
    if family not in (POISSON, NEGATIVE_BINOMIAL):
        return np.zeros(errors.shape)
    mean = np.where(first < MOST_COUNTED, first, np.nan)
    spread = (family == NEGATIVE_BINOMIAL) & ~((mean < _AS_POISSON * second) & (second > 0))
    values = np.empty(errors.shape)
    values[~spread] = stats.poisson.ppf(chances[~spread], mean[~spread])
    values[spread] = stats.nbinom.ppf(chances[spread], second[spread], (second / (second + mean))[spread])
    return values
