"""Look for a lower minimum than one that has been found, by descending again from points round it.

A lag or a switch puts a corner in the objective wherever it passes a sampling time, and often a minimum between each
two corners. So such models are searched longest. Effort is counted in solutions of a subject and never by the clock,
so that the same data always give the same answer.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.expressions.nodes import COMPARISONS, depending, leaves, walk
from bootwise.nlme.engine.predictions import predict
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.optimum import (
    Optimum,
    Point,
    converge,
    descend_from,
    evaluate_at,
    mode_starts,
    positive_definite,
)

MATERIAL = 0.01
"""A fall in the objective that is smaller than this is not worth a change of answer."""
FLIP_FLOP = 20.0
"""How much lower a flip-flop solution must be, to displace one that is not."""
_LADDER = np.log([1.3, 1 / 1.3, 2, 1 / 2, 4, 1 / 4])
_REACHES = (1.0, 2.0, 0.5, 3.0)
"""The lengths of the random hops, in standard errors."""
_RECORDS_IN_A_SECOND = 3e6
"""The engine's rough speed, for a linear model with one turn of the jets."""


@dataclass(frozen=True)
class Effort:
    """A search ends after `patience` hops with no gain, or when it has used the larger of its two allowances."""

    patience: int
    seconds: float
    fits: float
    """The second allowance, as a multiple of the work that the first fit took."""


_SMOOTH, _CORNERED = Effort(4, 0.2, 0.3), Effort(40, 3.0, 1.5)


def lowest_near(problem: Problem, optimum: Optimum) -> Optimum:
    """The lowest minimum that hops from this one find. It is the same object if none is lower."""
    if optimum.reason == Reason.flat_mode:
        return optimum
    search = _Search(problem, optimum)
    return search.settled(search.hop())


def lower_from(problem: Problem, optimum: Optimum, starts: Sequence[np.ndarray]) -> Optimum | None:
    """A lower minimum that one of these natural vectors leads to, if any does."""
    search, best = _Search(problem, optimum), optimum.point
    for natural in starts:
        best = search.better(best, optimum.point.coordinates.x(natural))
    found = search.settled(best)
    return None if found is optimum else lowest_near(problem, found)


def flip_flops(space: Workspace, point: Point) -> bool:
    """Whether the slowest rate of a linear system is that of a depot, which nothing flows into."""
    predict(space, point.natural[None], np.zeros((1, space.problem.subjects, space.problem.effects)))
    matrix = space.system.matrix[..., 0]
    if not len(matrix) or not np.isfinite(matrix).all():
        return False
    depots = (np.count_nonzero(matrix, axis=1) == 1) & (np.count_nonzero(matrix, axis=0) > 1)
    rates = np.abs(np.linalg.eigvals(matrix))
    return bool((-np.diag(matrix)[depots] <= 1.000001 * rates[rates > 0].min(initial=np.inf)).any())


def corner_parameters(problem: Problem) -> list[int]:
    """The elements of the natural vector that move the start or end of a dose, or the point at which a test turns.

    Tests on amounts are left out: nearly all of them only guard a logarithm, and they depend on every parameter.
    """
    model = problem.model.replacing(problem.layout.inputs())
    on_amounts = depending(model.roots(), lambda node: node.op == "amount")
    tests = [n for n in walk(model.roots()) if n.op in (*COMPARISONS, "min", "max", "abs") and n not in on_amounts]
    timings = [node for part in model.compartments for node in (part.lag, part.duration, part.rate)]
    return [k for k in leaves(timings + tests, "natural") if k < len(problem.layout.parameters)]


def visits_in_a_second(space: Workspace) -> float:
    """How many subjects are solved in a second: a guess from the model and data, the same on every machine."""
    problem = space.problem
    events = (len(problem.records.table) + problem.doses["additional"].sum()) / problem.subjects
    width = len(space.likelihood.term) * max(1, len(problem.model.compartments) / 2)
    return float(_RECORDS_IN_A_SECOND / (events * width * problem.record_cost))


@dataclass(frozen=True, eq=False)
class _Search:
    problem: Problem
    first: Optimum

    @cached_property
    def space(self) -> Workspace:
        return Workspace(self.problem, self.first.point.coordinates)

    @cached_property
    def corners(self) -> list[int]:
        return corner_parameters(self.problem)

    @cached_property
    def cornered(self) -> bool:
        return bool(self.corners) or self.first.stalled or self.first.reason != Reason.ok

    @cached_property
    def hessian(self) -> np.ndarray:
        return positive_definite(self.first.hessian)

    def hop(self) -> Point:
        """The lowest point found before the patience or the allowance runs out."""
        effort, best, idle = _CORNERED if self.cornered else _SMOOTH, self.first.point, 0
        allowance = max(effort.seconds * visits_in_a_second(self.space), effort.fits * self.first.visits)
        for move in self._moves():
            before, best = best, self.better(best, best.x + move)
            idle = idle + 1 if best is before else 0
            if idle == effort.patience or self.space.visits > allowance:
                break
        return best

    def better(self, best: Point, x: np.ndarray) -> Point:
        """Where a descent from x ends, if that is a minimum and lower. Otherwise `best`."""
        descent = self.space.descent
        start = evaluate_at(self.space, np.clip(x, descent.lower, descent.upper))
        if start.failed_subject is not None:
            return best
        tried = mode_starts(self.problem.effects)[: None if self.cornered else 1]
        end, reason = descend_from(self.space, start, self.hessian, tried, budget=100 + 5 * len(x))
        fall = best.ofv - end.ofv
        if reason != Reason.ok or not fall > self._least_fall(best):
            return best
        return best if fall < FLIP_FLOP and flip_flops(self.space, end) > flip_flops(self.space, best) else end

    def settled(self, best: Point) -> Optimum:
        """The point as an optimum, if it passes every test of a minimum and is lower. Otherwise the first optimum."""
        if best is self.first.point:
            return self.first
        found = converge(self.problem, best)
        fall = self.first.point.ofv - found.point.ofv
        return found if found.reason == Reason.ok and fall > self._least_fall(self.first.point) else self.first

    def _least_fall(self, point: Point) -> float:
        """A minimum displaces a point that is not one, if it is as low."""
        return -MATERIAL if point is self.first.point and self.first.reason != Reason.ok else MATERIAL

    def _moves(self) -> Iterator[np.ndarray]:
        """Random moves on the scale of the standard errors, in turn with moves of one corner's parameter alone."""
        point, size = self.first.point, len(self.hessian)
        errors = np.minimum(np.sqrt(2 * np.abs(np.diag(np.linalg.pinv(self.hessian, hermitian=True)))), 0.7)
        ladder = [(k, step) for step in _LADDER for k in self.corners]
        for index, scatter in enumerate(Streams(0, range(200), "hops").normal(size)):
            if index < len(ladder):
                (k, step), natural = ladder[index], point.natural
                natural[k] *= np.exp(step)
                yield point.coordinates.x(natural) - point.x
            yield _REACHES[index % len(_REACHES)] * errors * scatter
