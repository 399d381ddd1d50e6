"""The groups that are simulated apart, and their results under one regimen."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.core.pool import Pool
from bootwise.nlme.simulation.covariates import MAX_GROUPS
from bootwise.nlme.simulation.quantities import Quantities
from bootwise.nlme.simulation.regimens import UNKNOWN, Regimen
from bootwise.nlme.simulation.trial import Trial, VirtualSubjects
from bootwise.resampling.intervals.distribution import Row
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.ledger import Ledger
from bootwise.runs.records.labels import identifies
from bootwise.tools.dosing import wording
from bootwise.tools.dosing.amounts import LOWEST, DoseResponse, Goal, amount_at, first_steps
from bootwise.tools.dosing.predictors import Summarised, checked_trial, predicted, trial_of
from bootwise.tools.dosing.set_values import combinations, level_of
from bootwise.tools.dosing.source import ModelSource
from bootwise.tools.dosing.summaries import result_names, summarised

_SLICES = 50
"""The most slices of a group whose subjects all have the same covariates."""


@dataclass(frozen=True, eq=False)
class CovariateGroup:
    """The subjects at one level of --by and one of each value of --set, or all of them."""

    level: str | None
    name: str
    typical: Mapping[str, Any]
    drawn: VirtualSubjects
    case: int = 0
    """Which of the source's `cases` its targets read."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """What tells it from the other groups."""

    def title(self, regimen: Regimen, with_regimen: bool) -> str:
        return ", ".join(filter(None, [regimen.name if with_regimen or not self.name else "", self.name]))

    def given(self, amount: float) -> "CovariateGroup":
        """With this for the regimen's ?."""
        return replace(self, typical={**self.typical, UNKNOWN: amount}, drawn=self.drawn.given(amount))


def levels_of(source: ModelSource, study: pd.DataFrame, by: str) -> dict[Any, pd.DataFrame]:
    """The population's subjects at each level. Numbers that could be codes for the study's are not named."""
    coded = source.fits.run is not None and source.lends_weights and by in source.fits.run.labels
    if by in source.set.first or coded and (identifies(by) or study[by].nunique() <= MAX_GROUPS):
        raise InputError(f"--by {by} is set, or tells subjects apart. Give a covariate that varies among them.")
    if by in source.covariates.endpoint_columns:
        raise InputError(f"{by} says what is observed, and not who the subject is. Choose one with --set {by}=...")
    parts = source.population.groups(study.dropna(), by)
    return {f"quarter {k}": rows for k, rows in enumerate(parts.values(), 1)} if coded else parts


def groups_of(
    source: ModelSource, by: Sequence[str], parts: Mapping[Any, pd.DataFrame], count: int
) -> list[CovariateGroup]:
    """All have the same random effects. Those that differ only in a constant are the very same subjects."""
    several = {key: own for key, own in source.set.everything.items() if len(own) > 1}
    combinations(several)
    groups = []
    for (level, rows), settings in product(parts.items(), combinations(source.set.columns)):
        rows = rows.assign(**settings)
        drawn, typical = _drawn(source, rows, count), source.population.typical(rows)
        for case, constants in enumerate(source.set.cases):
            values = dict.fromkeys(by, level) | {key: (settings | constants)[key] for key in several}
            groups.append(
                CovariateGroup(level_of(values), wording.described(source, values), typical, drawn, case, values)
            )
    return groups


def _drawn(source: ModelSource, study: pd.DataFrame, count: int) -> VirtualSubjects:
    """Subjects who are all alike have nothing to lend but their weights, so any of the study's can stand for them."""
    lenders = study.dropna()
    if (lenders.nunique() == 1).all():
        everyone = source.study.subjects if source.lends_weights else 1
        places = np.linspace(0, everyone - 1, min(everyone, _SLICES)).astype(int)
        lenders = lenders.iloc[np.zeros_like(places)].set_axis(places)
    return VirtualSubjects.drawn(lenders, source.ranks, count, source.options.chosen_seed)


@dataclass(frozen=True, eq=False)
class Arm:
    """Some groups on one regimen. Each has its typical subject, and then those that were drawn.

    Two lenders' subjects differ by their covariates, and by the chance of their random effects. So drawing the lenders
    again shows the error of the study's sample of covariates, and that of the simulation too.
    """

    regimen: Regimen
    groups: Sequence[CovariateGroup]

    def entries(self, source: ModelSource, pool: Pool) -> list[Row]:
        """Each group's exposures and shares."""
        names = result_names(source.quantities.listed, "typical")
        keys = [self._key(group, each.name, summary) for group, (each, summary) in product(self.groups, names)]
        shares = {k: self._count for k, key in enumerate(keys) if key["summary"] == "share"}
        results = [
            Estimate(key["name"], np.nan, bounds=(0, 1) if k in shares else (None, None)) for k, key in enumerate(keys)
        ]

        def predictor(own: ModelSource) -> Summarised:
            trial = checked_trial(own, own.quantities.measures, self.regimen, self.subjects(source), pool)
            return Summarised(trial, _Summaries(self, own.quantities))

        found = predicted(source, predictor, results, pool, self._lenders[0], shares)
        return list(map(wording.entry, keys, source.rows(found)))

    def amounts(self, source: ModelSource, reach: float, pool: Pool) -> tuple[list[Goal], list[Row], pd.DataFrame]:
        """For each group, the amount that its first target asks for. The table has the share at each amount."""
        subjects, ones = self.subjects(source), np.ones(self._count)
        search = _Search.of(source, self, subjects, reach, pool)
        response = DoseResponse.scanned(search.measuring(source.fits.estimates), search.goals)
        goals = [goal.settled(response, ones) for goal in search.goals]
        target = source.quantities.listed[source.quantities.targets[0]].name
        keys = [self._key(group, target, "dose") for group in self.groups]
        curves = [
            pd.DataFrame({**key, **dict(zip(("amount", "share"), goal.curve(response, ones)))}).drop(columns="summary")
            for key, goal in zip(keys, goals)
        ]

        def predictor(own: ModelSource) -> _Search:
            """A replicate's own model is not taken to be linear, though the final one is."""
            made = search if own is source else _Search.of(own, self, subjects, reach, pool)
            settled = [replace(goal, target=each.target) for goal, each in zip(goals, made.goals)]
            return replace(made, goals=settled, linear=response.linear and own is source)

        results = [Estimate(target, np.nan, bounds=(0, None))] * len(goals)
        found = predicted(source, predictor, results, pool, self._lenders[0])
        return goals, list(map(wording.entry, keys, source.rows(found))), pd.concat(curves)

    def subjects(self, source: ModelSource) -> VirtualSubjects:
        parts = ((source.typical([group.typical]), drawn) for drawn, group in self._distinct.items())
        return VirtualSubjects.joined([part for pair in parts for part in pair])

    def place(self, group: CovariateGroup) -> slice:
        """Where it lies among the `subjects`."""
        first = list(self._distinct).index(group.drawn) * (self._count + 1)
        return slice(first, first + self._count + 1)

    def weights(self, k: int, lent: np.ndarray | None, rows: int) -> np.ndarray:
        """Those of group k's drawn subjects, by row. If a replicate drew nobody of it, it is as in the study."""
        weights = np.ones((rows, self._count)) if lent is None else lent[:, self._lenders[1][k]].astype(float)
        weights[~weights.any(axis=1)] = 1
        return weights

    @property
    def _count(self) -> int:
        return len(self.groups[0].drawn.ranks)

    @cached_property
    def _distinct(self) -> dict[VirtualSubjects, CovariateGroup]:
        return {group.drawn: group for group in self.groups}

    @cached_property
    def _lenders(self) -> tuple[np.ndarray, np.ndarray]:
        """The subjects who lend, and by group and drawn subject, where its own lies among them."""
        lenders, places = np.unique([group.drawn.covariates.index for group in self.groups], return_inverse=True)
        return lenders, places.reshape(len(self.groups), -1)

    def _key(self, group: CovariateGroup, name: str, summary: str) -> dict[str, Any]:
        return {"regimen": self.regimen.name, "group": group.level, "name": name, "summary": summary}


@dataclass(frozen=True, eq=False)
class _Summaries:
    arm: Arm
    quantities: Quantities

    def __call__(self, measured: np.ndarray, lent: np.ndarray | None = None) -> np.ndarray:
        arm, cases = self.arm, self.quantities.cases
        return np.hstack(
            [
                summarised(cases[group.case], measured[:, arm.place(group)], arm.weights(k, lent, len(measured)))
                for k, group in enumerate(arm.groups)
            ]
        )


@dataclass(frozen=True, eq=False)
class _Search:
    """A `Predictor` of each group's amount."""

    source: ModelSource
    arm: Arm
    subjects: VirtualSubjects
    goals: Sequence[Goal]
    trials: dict[int, Trial]
    """By step, as they come to be needed."""
    linear: bool = False

    @classmethod
    def of(cls, source: ModelSource, arm: Arm, subjects: VirtualSubjects, reach: float, pool: Pool) -> "_Search":
        quantities, places = source.quantities, map(arm.place, arm.groups)
        goals = [
            Goal(quantities.cases[group.case][quantities.targets[0]].node, slice(own.start + 1, own.stop), reach)
            for group, own in zip(arm.groups, places)
        ]
        least = checked_trial(source, quantities.measures, arm.regimen, subjects.given(amount_at(LOWEST)), pool)
        return cls(source, arm, subjects, goals, {LOWEST: least})

    def measuring(self, values: np.ndarray) -> Callable[[int], np.ndarray]:
        def measure(step: int) -> np.ndarray:
            if step not in self.trials:
                subjects = self.subjects.given(amount_at(step))
                self.trials[step] = trial_of(self.source, self.source.quantities.measures, self.arm.regimen, subjects)
            return np.asarray(self.trials[step].measure(values[None])[0][0])

        return measure

    def __call__(self, values: np.ndarray, /, *lent: np.ndarray) -> Ledger:
        found = np.full((len(values), len(self.goals)), np.nan)
        weights = [self.arm.weights(k, lent[0] if lent else None, len(values)) for k in range(len(self.goals))]
        for row, own in enumerate(values):
            measure = self.measuring(own)
            response = DoseResponse(measure, {k: measure(k) for k in first_steps(self.goals, self.linear)}, self.linear)
            found[row] = [goal.amount_for(response, each[row]) for goal, each in zip(self.goals, weights)]
        return Ledger.of(found)

    def uses(self) -> np.ndarray:
        return self.trials[LOWEST].uses()

    @property
    def cells(self) -> int:
        return len(self.subjects.ranks)
