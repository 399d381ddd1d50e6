"""Fit the models of a search to weighted subjects, each from the fit of its neighbour."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bootwise.core.reasons import Reason
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.multistart import lowest_near
from bootwise.nlme.estimation.optimum import (
    Optimum,
    Point,
    converge,
    descend,
    evaluate_at,
    positive_definite,
    with_best_modes,
)
from bootwise.nlme.estimation.strategy import FULL, QUICK
from bootwise.nlme.model.coordinates import Coordinates
from bootwise.nlme.model.priors import Prior
from bootwise.pk.selection.candidates import Candidate, Candidates
from bootwise.pk.selection.stepwise import State, Stepwise, Tests


@dataclass(frozen=True, eq=False)
class CandidateFit:
    """Where the fit of one model ended."""

    candidate: Candidate
    point: Point
    hessian: np.ndarray
    """By the point's x, as measured or as the descent learnt it."""
    stalled: bool = False

    @classmethod
    def at(cls, candidate: Candidate, optimum: Optimum) -> "CandidateFit":
        return cls(candidate, optimum.point, positive_definite(optimum.hessian), optimum.stalled)

    @property
    def ofv(self) -> float:
        """On the scale of the data."""
        return self.point.reported_ofv

    @property
    def natural(self) -> dict[str, float]:
        return dict(zip(self.candidate.names, self.point.natural.tolist()))

    @property
    def results(self) -> dict[str, float]:
        return dict(zip(self.candidate.names, self.point.problem.layout.results(self.point.natural).tolist()))


@dataclass(frozen=True, eq=False)
class WeightedFitter:
    """The `Fitter` for one row of subjects' weights."""

    candidates: Candidates
    weights: np.ndarray
    careful: bool = False
    """Whether every subject's mode is sought from many starts, and a model with corners is searched round its fit."""
    priors: Sequence[Prior] = ()
    """Those that a replicate drew, which take the place of each model's own."""
    _freedom: dict[tuple[int, int], int] = field(default_factory=dict)

    def search(self, state: State, first: CandidateFit, tests: Tests) -> Stepwise[CandidateFit]:
        forms = [len(ladder.forms) for ladder in self.candidates.ladders]
        return Stepwise(self, tests, forms, state, {state: first}, self.careful).run()

    def freedom(self, relation: int, place: int) -> int:
        if (relation, place) not in self._freedom:
            self._freedom[relation, place] = self.candidates.support(relation, place, self.weights)[0]
        return self._freedom[relation, place]

    def contains(self, relation: int, larger: int, smaller: int) -> bool:
        return self.candidates.ladders[relation].contains(larger, smaller)

    @np.errstate(all="ignore")
    def fit(self, state: State, parent: CandidateFit, thorough: bool) -> CandidateFit | None:
        candidate = self.candidates.of(state)
        problem, natural = candidate.problem.with_weights(self.weights), self._start(state, candidate, parent)
        problem = problem.with_priors(self.priors) if self.priors else problem
        space = Workspace(problem, Coordinates.of(problem.layout).around(natural))
        point = evaluate_at(space, np.clip(space.coordinates.x(natural), space.descent.lower, space.descent.upper))
        if point.failed_subject is not None:
            return None
        if thorough or self.careful and problem.corner_parameters:
            optimum = lowest_near(problem, converge(problem, with_best_modes(space, point)))
            return CandidateFit.at(candidate, optimum) if optimum.reason == Reason.ok else None
        guess = _hessian(space, point, candidate, parent)
        point, reason, _ = descend(space, point, FULL if self.careful else QUICK, guess)
        return CandidateFit(candidate, point, space.descent.hessian.copy()) if reason == Reason.ok else None

    def _start(self, state: State, candidate: Candidate, parent: CandidateFit) -> np.ndarray:
        """The parent's values. A new effect starts as none, and each arm of a hockey-stick at the parent's line."""
        known = parent.natural
        for ladder, place in zip(self.candidates.ladders, state):
            line = known.get(f"{ladder.name}[linear]", 0.0)
            for name, parameter in ladder.effects(place).items():
                start = line if name.endswith(("[below]", "[above]")) else 0.0
                known.setdefault(name, start if parameter.lower < start < parameter.upper else parameter.start)
        return np.array([known[name] for name in candidate.names])


def _hessian(space: Workspace, point: Point, candidate: Candidate, parent: CandidateFit) -> np.ndarray:
    """The parent's Hessian, with a row measured for each new parameter. A rare level's scores would give a poor one."""
    theirs, size = parent.candidate.names, len(point.x)
    shared = [k for k, name in enumerate(candidate.names) if name in theirs]
    places = [theirs.index(candidate.names[k]) for k in shared]
    ratios = point.coordinates.slope(point.x)[shared] / parent.point.coordinates.slope(parent.point.x)[places]
    hessian = np.zeros((size, size))
    hessian[np.ix_(shared, shared)] = parent.hessian[np.ix_(places, places)] * np.outer(ratios, ratios)
    for k in sorted(set(range(size)) - set(shared)):
        step = point.difference_step(k)
        step = step if point.x[k] + step < space.descent.upper[k] else -step
        moved = evaluate_at(space, point.x + step * np.eye(size)[k], point)
        if moved.failed_subject is None:
            hessian[k] = hessian[:, k] = (moved.gradient - point.gradient) / step
    return positive_definite(hessian)
