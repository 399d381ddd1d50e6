"""The relative error of each observation's two predictions: the population's, and the forecast from earlier ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bootwise.core.pool import Pool, all_batches
from bootwise.nlme.engine.conditionals import Conditionals, Steps
from bootwise.nlme.engine.predictions import predict
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.estimation.strategy import FULL, QUICK
from bootwise.nlme.model.definition import GIVEN, NORMAL
from bootwise.nlme.model.methods import Method
from bootwise.nlme.simulation.posterior import all_modes
from bootwise.pk.endpoints import endpoints_of

KINDS = ("population", "forecast")


@dataclass(frozen=True, eq=False)
class Scorer:
    """One model, joined to the subjects who are scored."""

    given: Problem

    def errors(self, values: np.ndarray, subjects: Sequence[int] | np.ndarray, pool: Pool) -> pd.DataFrame:
        """A row for each scored observation of each of these subjects, who has its own row of `values`.

        It has the `observation`'s place, the prediction of each kind, and whether a forecast is `due`.
        """
        starts, rows = self.given.observation_starts, np.flatnonzero(self.scored)
        own = [rows[np.searchsorted(rows, starts[k]) : np.searchsorted(rows, starts[k + 1])] for k in subjects]
        observations = np.concatenate([rows[:0], *own])
        natural = np.repeat(self.given.layout.naturals(values), list(map(len, own)), axis=0)

        def some(numbers: range) -> np.ndarray:
            part = slice(numbers.start, numbers.stop)
            return self._predictions(natural[part], observations[part])

        batches = all_batches("Forecasting", some, len(observations), pool, 2000)
        predicted = self.on_plain_scale(np.vstack([np.empty((0, 2)), *batches]).T, observations)
        table = {"observation": observations, "due": self._earlier[observations] > 0, "DV": self.measured[observations]}
        return pd.DataFrame(table | dict(zip(KINDS, predicted)))

    @cached_property
    def scored(self) -> np.ndarray:
        """The observations that are measurements, and are neither censored nor zero."""
        problem = self._conditionals.problem
        typical = predict(
            self._conditionals.space, problem.layout.start()[None], np.zeros((1, problem.subjects, problem.effects))
        )
        return np.asarray(
            (problem.families == NORMAL)
            & (typical.family[0] != GIVEN)
            & (problem.censoring == 0)
            & (self.measured != 0)
        )

    @cached_property
    def bases(self) -> np.ndarray:
        """For each observation whose DV is a logarithm, its base, and otherwise 0."""
        bases = np.zeros(len(self.given.responses))
        for endpoint in endpoints_of(self.given):
            bases[endpoint.rows] = endpoint.log_base or 0
        return bases

    @cached_property
    def measured(self) -> np.ndarray:
        return self.on_plain_scale(self.given.responses, np.arange(len(self.bases)))

    @np.errstate(all="ignore")
    def on_plain_scale(self, means: np.ndarray, observations: np.ndarray) -> np.ndarray:
        bases = np.where(self.given.logged, np.e, self.bases)[observations]
        return np.where(bases > 0, bases**means, means)

    @cached_property
    def _conditionals(self) -> Conditionals:
        return Conditionals(replace(self.given, method=Method.FOCEI))

    @cached_property
    def _earlier(self) -> np.ndarray:
        """How many of its subject's observations came before each. Those of one time do not, unless all share it."""
        problem, records = self.given, self.given.records
        places, subjects = np.arange(len(problem.responses)), problem.observation_subject
        time = records.time[records.observed] if records.table.find("TIME") else np.zeros(len(places))
        timeless = pd.Series(time).groupby(subjects).transform("nunique").to_numpy() == 1
        later = (
            timeless & (not problem.model.compartments)
            | (np.diff(time, prepend=np.nan) != 0)
            | (np.diff(records.period[records.observed], prepend=-1) != 0)
        )
        return np.asarray(np.maximum.accumulate(np.where(later, places, 0)) - problem.observation_starts[subjects])

    def _predictions(self, natural: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """The population's is at the mode of no observation, and so in a mixture is the commonest subpopulation's."""
        subjects, found = self.given.observation_subject[observations], np.full((len(observations), 2), np.nan)
        asked, earlier = observations - self.given.observation_starts[subjects], self._earlier[observations]
        for k, (own, counts, strategy) in enumerate([(asked >= 0, 0 * earlier, QUICK), (earlier > 0, earlier, FULL)]):
            if own.any():
                modes = all_modes(
                    self._conditionals, natural[own], subjects[own], Steps(counts[own], asked[own]), strategy
                ).best()
                found[own, k] = np.where(np.isfinite(modes.inner), modes.following, np.nan)
        return found


def relative(table: pd.DataFrame, kind: str) -> pd.Series:
    """In percent of DV."""
    return 100 * (table[kind] - table.DV) / table.DV
