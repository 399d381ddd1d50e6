"""Forward and backward steps by the likelihood-ratio test, as PsN's scm takes them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, Protocol

from bootwise.pk.selection.stepwise import Fitter, Found, Rank, Stepwise
from bootwise.resampling.intervals.likelihood import ROUNDING, likelihood_ratio_p

Direction = Literal["forward", "backward"]
State = tuple[int, ...]
"""A model: for each relation, its place among the forms that it may take."""


class FormFitter(Fitter[State, Found], Protocol[Found]):
    def freedom(self, relation: int, place: int) -> int:
        """How many parameters these data can tell apart, in one form of a relation."""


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


def after(first: State, steps: Sequence[Step]) -> State:
    """The model that these steps lead to."""
    for step in steps:
        first = moved(first, step.chosen.relation, step.chosen.place) if step.chosen else first
    return first


def undecided(steps: Sequence[Step]) -> set[int]:
    """The relations that failed in a step which ended a direction, and so might have carried it on."""
    return {trial.relation for step in steps if not step.chosen for trial in step.trials if trial.failed}


@dataclass
class FormSearch(Generic[Found]):
    """One search of one data set."""

    fitter: FormFitter[Found]
    tests: Tests
    forms: Sequence[int]
    """How many places each relation has."""
    walk: Stepwise[State, Found]
    steps: list[Step] = field(default_factory=list)

    def run(self) -> "FormSearch[Found]":
        for direction, level in self.tests.levels.items():
            while step := self._step(direction, level):
                self.steps.append(step)
                if step.chosen is None:
                    break
        return self

    def _step(self, direction: Direction, level: float) -> Step | None:
        sign, state = 1 if direction == "forward" else -1, self.walk.state
        moves = {
            moved(state, relation, place): (relation, place)
            for relation, (here, count) in enumerate(zip(state, self.forms))
            for place in range(here + sign, count if sign > 0 else -1, sign)[: None if self.tests.parallel else 1]
        }

        def tested(other: State, ofv: float, before: float) -> FormTest:
            (relation, place), fall = moves[other], before - ofv
            added = self.fitter.freedom(relation, place) - self.fitter.freedom(relation, state[relation])
            if math.isnan(ofv):
                return FormTest(relation, place, added, ofv, math.nan)
            if added == 0:
                return FormTest(relation, place, 0, ofv, float((fall > ROUNDING) != (sign > 0)))
            return FormTest(relation, place, added, ofv, likelihood_ratio_p(fall if added > 0 else -fall, abs(added)))

        def rank(other: State, ofv: float) -> Rank:
            before = self.walk.final.ofv
            trial = tested(other, ofv, before)
            passes = trial.p < level if trial.added > 0 else trial.p > level if trial.added else ofv < before - ROUNDING
            return (trial.p if sign > 0 and trial.added >= 0 else -trial.p, ofv) if passes else None

        if not moves:
            return None
        verdict = self.walk.step(list(moves), rank)
        trials = {other: tested(other, ofv, verdict.ofv) for other, ofv in verdict.tried.items()}
        return Step(
            direction, state, verdict.ofv, list(trials.values()), trials[verdict.chosen] if verdict.chosen else None
        )
