"""Forward and backward steps by the likelihood-ratio test, as PsN's scm takes them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, Protocol, TypeVar

from bootwise.resampling.intervals.likelihood import ROUNDING, likelihood_ratio_p

Direction = Literal["forward", "backward"]
State = tuple[int, ...]
"""A model: for each relation, its place among the forms that it may take."""


class Scored(Protocol):
    @property
    def ofv(self) -> float: ...


Found = TypeVar("Found", bound=Scored)


class Fitter(Protocol[Found]):
    """Fits the models of a search to one data set."""

    def fit(self, state: State, parent: Found, thorough: bool) -> Found | None:
        """Fit a model from the fit of a neighbour. It is None if that fails."""

    def freedom(self, relation: int, place: int) -> int:
        """How many parameters these data can tell apart, in one form of a relation."""

    def contains(self, relation: int, larger: int, smaller: int) -> bool:
        """Whether one form of a relation is a special case of another, and so cannot fit better."""


@dataclass(frozen=True)
class Tests:
    levels: Mapping[Direction, float]
    """The directions in the order that they are taken, with the p value of each."""
    parallel: bool = False
    """Whether a step tries every later form of a relation, or every earlier one, and not only the next."""


@dataclass(frozen=True)
class FormTest:
    """One candidate of a step: the current model, with one relation in another form."""

    relation: int
    place: int
    added: int
    """The parameters that it has more than the current model."""
    ofv: float
    p: float
    """This and `ofv` are NaN if it failed."""

    @property
    def failed(self) -> bool:
        return math.isnan(self.ofv)


@dataclass(frozen=True)
class Step:
    direction: Direction
    state: State
    ofv: float
    """These two are of the model that the step began with."""
    trials: Sequence[FormTest]
    chosen: FormTest | None


def moved(state: State, relation: int, place: int) -> State:
    return (*state[:relation], place, *state[relation + 1 :])


@dataclass
class Stepwise(Generic[Found]):
    """One search of one data set. `fits` holds the first model's fit, and gains the lowest found for each other."""

    fitter: Fitter[Found]
    tests: Tests
    forms: Sequence[int]
    """How many places each relation has."""
    state: State
    fits: dict[State, Found]
    careful: bool = False
    """Whether each model that is chosen is searched for lower optima."""
    steps: list[Step] = field(default_factory=list)
    retried: int = 0
    _searched: set[tuple[State, State]] = field(default_factory=set)

    def run(self) -> "Stepwise[Found]":
        for direction, level in self.tests.levels.items():
            while (step := self._settled_step(direction, level)).trials:
                self.steps.append(step)
                if step.chosen is None:
                    break
                self.state = moved(self.state, step.chosen.relation, step.chosen.place)
        return self

    @property
    def final(self) -> Found:
        return self.fits[self.state]

    @property
    def failures(self) -> int:
        return sum(trial.failed for step in self.steps for trial in step.trials)

    def undecided(self) -> set[int]:
        """The relations that failed in a step which ended a direction, and so might have carried it on."""
        return {trial.relation for step in self.steps if not step.chosen for trial in step.trials if trial.failed}

    def _settled_step(self, direction: Direction, level: float) -> Step:
        """Take the tests again for as long as they lead the current model to a lower optimum."""
        while True:
            before = self.final.ofv
            step = self._step(direction, level)
            if step.chosen and (self.careful or step.chosen.added > 0) and self._search_both(step.chosen):
                continue
            if not self.final.ofv < before:
                return step

    def _step(self, direction: Direction, level: float) -> Step:
        sign, ofv = 1 if direction == "forward" else -1, self.final.ofv
        trials = [
            self._trial(relation, place, sign)
            for relation, (here, count) in enumerate(zip(self.state, self.forms))
            for place in range(here + sign, count if sign > 0 else -1, sign)[: None if self.tests.parallel else 1]
        ]

        def qualifies(trial: FormTest) -> bool:
            if trial.added == 0:
                return trial.ofv < ofv - ROUNDING
            return trial.p < level if trial.added > 0 else trial.p > level

        def rank(trial: FormTest) -> tuple[float, float]:
            return (trial.p if trial.added >= 0 else -trial.p) if sign > 0 else -trial.p, trial.ofv

        return Step(direction, self.state, ofv, trials, min(filter(qualifies, trials), key=rank, default=None))

    def _trial(self, relation: int, place: int, sign: int) -> FormTest:
        fitter, here, state = self.fitter, self.state[relation], moved(self.state, relation, place)
        added = fitter.freedom(relation, place) - fitter.freedom(relation, here)
        ceiling = self.final.ofv + ROUNDING if fitter.contains(relation, place, here) else math.inf
        if state not in self.fits:
            self._improve(state, self.final, thorough=False)
        if not self._ofv(state) < ceiling:
            self.retried += 1
            self._improve(state, self.final, thorough=True)
        if not (ofv := self._ofv(state)) < ceiling:
            return FormTest(relation, place, added, math.nan, math.nan)
        if fitter.contains(relation, here, place) and ofv < self.final.ofv - ROUNDING:
            self._improve(self.state, self.fits[state], thorough=True)
        fall = self.final.ofv - ofv
        if added == 0:
            return FormTest(relation, place, 0, ofv, float((fall > ROUNDING) != (sign > 0)))
        return FormTest(relation, place, added, ofv, likelihood_ratio_p(fall if added > 0 else -fall, abs(added)))

    def _search_both(self, trial: FormTest) -> bool:
        """A fall may come from a better optimum that both models have. Gives whether either found a lower one."""
        state = moved(self.state, trial.relation, trial.place)
        if (self.state, state) in self._searched:
            return False
        self._searched |= {(self.state, state), (state, self.state)}
        candidate = self.careful and self._improve(state, self.fits[state], thorough=True)
        return self._improve(self.state, self.fits[state], thorough=False) or candidate

    def _improve(self, state: State, parent: Found, thorough: bool) -> bool:
        found = self.fitter.fit(state, parent, thorough)
        if found is None or not found.ofv < self._ofv(state) - ROUNDING:
            return False
        self.fits[state] = found
        return True

    def _ofv(self, state: State) -> float:
        return self.fits[state].ofv if state in self.fits else math.inf
