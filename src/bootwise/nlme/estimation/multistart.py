"""Search from many starts, so that poor starting values and nearby minima do not decide the answer.

`Multistart` descends from each start that it is given, and alone judges whether an end displaces the best so far.
Unless a fit converges near its start, it is given fits to the pooled data, and then the best with like compartments
exchanged. Every fit ends with hops round the best point.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.expressions.nodes import leaves
from bootwise.nlme.engine.cost import VISITS_FOR_A_MODE, is_costly, visits_in_a_second
from bootwise.nlme.engine.predictions import predict
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.subject.subject_ofv import FLAT
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.optimum import (
    Ending,
    Optimum,
    Point,
    approach,
    converge,
    descend,
    evaluate_at,
    is_far,
    positive_definite,
)
from bootwise.nlme.estimation.pooled import Pooled, pooled_solutions
from bootwise.nlme.estimation.strategy import (
    CLEARLY,
    CORNERED_HOPS,
    EXCHANGES,
    FAR,
    FAR_GLANCE,
    FLIP_FLOP,
    GLANCE,
    HOPS,
    LEAST_GLANCE,
    MATERIAL,
    QUICK,
    SECONDS_FOR_GIVEN_STARTS,
    Strategy,
)

_NEAR_RATIO, _NEAR_DISTANCE = np.log(2.5), 1.2
_TINY_SD, _USUAL_SD = 0.01, 0.3
_SLOWER = 1.2
"""Starts ask for slow absorption if elimination is this many times faster. Equal rates ask for nothing."""
_NEARLY = 4.0
"""How far above the best a glance may end, and still be taken on to a minimum."""
_LADDER = np.log([1.3, 1 / 1.3, 2, 1 / 2, 4, 1 / 4])
_REACHES = (1.0, 2.0, 0.5, 3.0)
"""The lengths of the random hops, in standard errors."""


@dataclass(eq=False)
class Multistart:
    """Descents from other starts than that of the `first` optimum. Each start is a natural vector."""

    first: Optimum
    space: Workspace
    strategy: Strategy
    held_at_first: np.ndarray | None = None
    """For starts that are far from the optimum: the coordinates that are freed only when the others have settled."""
    best: Point = field(init=False)
    lowest: float = field(init=False)
    """The objective of the lowest minimum, which is not the best if that is in the other basin."""

    def __post_init__(self) -> None:
        self.best = self.first.point
        self.lowest = self.best.ofv if self.first.reason == Reason.ok else np.inf

    @cached_property
    def hessian(self) -> np.ndarray:
        return positive_definite(self.first.hessian)

    def run(self, starts: Iterable[np.ndarray]) -> Optimum:
        """The best minimum that the starts lead to, which may read `best`. It is `first` itself if none is better."""
        strategy, idle = self.strategy, 0
        for natural in starts:
            end, idle = self._descend(natural), idle + 1
            if end is not None and end.reason == Reason.ok:
                self.lowest = min(self.lowest, np.inf if end.point.flat.any() else end.point.ofv)
                if displaces(self.space, end.point, self.best, self._is_minimum(self.best)):
                    self.best, idle = end.point, 0
            if idle >= strategy.patience or self._visits_left < 0 and (self._is_minimum(self.best) or not self._is_far):
                break
        if self.best is self.first.point:
            return self.first
        found = converge(self.space.problem, self.best)
        better = displaces(self.space, found.point, self.first.point, self.first.reason == Reason.ok)
        return found if found.reason == Reason.ok and better else self.first

    @property
    def _visits_left(self) -> float:
        nominal = self.strategy.seconds * visits_in_a_second(self.space.problem)
        return max(nominal, self.strategy.fits * self.first.visits) - self.space.visits

    def _is_minimum(self, point: Point) -> bool:
        return point is not self.first.point or self.first.reason == Reason.ok

    def _descend(self, natural: np.ndarray) -> Ending | None:
        space = self.space
        start = evaluate_at(space, np.clip(space.coordinates.x(natural), space.descent.lower, space.descent.upper))
        if start.failed_subject is not None:
            return None
        if self.held_at_first is None:
            left = max(self._visits_left / (VISITS_FOR_A_MODE * space.problem.subjects), LEAST_GLANCE)
            glance = replace(GLANCE, evaluations=(int(left), 0)) if is_costly(space.problem) else GLANCE
            seen = descend(space, start, glance, self.hessian, near=self.first)
            if seen.reason != Reason.ok and seen.point.ofv > self.best.ofv:
                return None
        else:
            seen = descend(space, descend(space, start, FAR_GLANCE, held=self.held_at_first).point, FAR_GLANCE)
        return (
            descend(space, seen.point, self.strategy, space.descent.hessian.copy()) if self._promising(seen) else None
        )

    def _promising(self, seen: Ending) -> bool:
        """Whether a glance is worth following: it is about as low as the best, and not just the first minimum again."""
        first = self.first.point
        smooth = self.first.reason == Reason.ok and not self.first.stalled and not first.problem.corner_parameters
        if self._is_minimum(self.best) and seen.point.ofv > self.best.ofv + (
            _NEARLY if smooth and not self._is_far else FLIP_FLOP
        ):
            return False
        x, signless = first.coordinates.x(seen.point.natural), first.coordinates.through_zero
        step = np.where(signless, np.abs(x) - np.abs(first.x), x - first.x)
        return not (smooth and step @ self.hessian @ step < 1 and seen.point.ofv > first.ofv - MATERIAL)

    @property
    def _is_far(self) -> bool:
        return self.held_at_first is not None


def displaces(space: Workspace, new: Point, old: Point, old_is_minimum: bool) -> bool:
    """Whether a minimum is better than a point. One that is as low is better than a point that is no minimum.

    What a flat mode gains is an error of Laplace's approximation, and is not counted.
    """
    flat = space.problem.weights @ (new.flat.astype(int) - old.flat)
    if flat > 0 and old_is_minimum and not old.flat.any():
        return False
    fall = old.ofv - new.ofv - FLAT * max(flat, 0)
    if abs(fall) < FLIP_FLOP + MATERIAL and (change := flip_flops(space, new.natural) - flip_flops(space, old.natural)):
        fall += change * (CLEARLY if asks_for_slow_absorption(space) else -FLIP_FLOP)
    return fall > (MATERIAL if old_is_minimum else -MATERIAL)


def asks_for_slow_absorption(space: Workspace) -> bool:
    return flip_flops(space, space.problem.layout.start(), margin=_SLOWER)


def flip_flops(space: Workspace, natural: np.ndarray, margin: float = 1.0) -> bool:
    """Whether the slowest rate of a linear system, by this factor, is that of a depot, which nothing flows into."""
    predict(space, natural[None], np.zeros((1, space.problem.subjects, space.problem.effects)))
    matrix = space.system.matrix[..., 0]
    if not len(matrix) or not np.isfinite(matrix).all():
        return False
    depots = (np.count_nonzero(matrix, axis=1) == 1) & (np.count_nonzero(matrix, axis=0) > 1)
    rates = np.abs(np.linalg.eigvals(matrix[np.ix_(~depots, ~depots)]))
    others = rates[rates > 0].min() if (rates > 0).any() else 0
    return bool((-margin * np.diag(matrix)[depots] <= others).any())


@np.errstate(all="ignore")
def best_fit(problem: Problem, start: Point) -> Optimum:
    """Fit from the start, and then from wherever else a lower minimum may lie."""
    space = Workspace(problem, start.coordinates)
    typical = np.flatnonzero(Pooled(space, start).used)
    first = converge(problem, _approached(space, start, typical))
    best = first = replace(first, visits=first.visits + space.visits)
    count, lowest = len(problem.layout.parameters), np.inf
    moved = np.abs(start.coordinates.x(first.point.natural) - start.x)
    near = (moved < np.where(start.coordinates.curved, _NEAR_RATIO, _NEAR_DISTANCE))[:count].all()
    if count and not (first.reason == Reason.ok and near):
        space = Workspace(problem, start.coordinates)
        search = Multistart(first, space, FAR, typical)
        best, lowest = search.run(_far_starts(search, start)), search.lowest
    if (revived := _with_variances_revived(start, best.point)) is not None:
        space = Workspace(problem, best.point.coordinates.around(revived))
        best = Multistart(best, space, QUICK, np.zeros(0, int)).run([revived])
    best = lowest_near(problem, replace(best, visits=max(first.visits, best.visits)))
    lead = max(best.point.ofv - lowest, 0.0)
    return replace(best, first=None if best.point is first.point else first, flip_flop_lead=lead)


def _approached(space: Workspace, start: Point, typical: np.ndarray) -> Point:
    """Laplace's method comes near by first derivatives, which are quicker and are not drawn to flat modes."""
    if not (space.problem.method.laplacian and space.problem.effects and is_far(start)):
        return approach(space, start, typical)
    plain = Workspace(space.problem.with_first_derivatives(), space.coordinates)
    if (rough := evaluate_at(plain, start.x, start)).failed_subject is None:
        rough = descend(plain, approach(plain, rough, typical), GLANCE).point
        start = min(start, evaluate_at(space, rough.x, rough), key=lambda point: point.ofv)
    return approach(space, start, typical[:0])


def lowest_near(problem: Problem, optimum: Optimum) -> Optimum:
    """The lowest minimum that hops from this one find. It is the same object if none is lower."""
    return _near(problem, optimum, _hops)


def lower_from(problem: Problem, optimum: Optimum, starts: Sequence[np.ndarray]) -> Optimum | None:
    """A lower minimum that one of these natural vectors leads to, if any does."""
    found = _near(problem, optimum, lambda _: starts, patience=np.inf, seconds=SECONDS_FOR_GIVEN_STARTS)
    return None if found is optimum else lowest_near(problem, found)


def _near(
    problem: Problem, optimum: Optimum, starts: Callable[[Multistart], Iterable[np.ndarray]], **limits: float
) -> Optimum:
    cornered = problem.corner_parameters or optimum.stalled or optimum.reason != Reason.ok
    strategy = replace(CORNERED_HOPS if cornered else HOPS, **limits)  # type: ignore[arg-type]
    search = Multistart(optimum, Workspace(problem, optimum.point.coordinates), strategy)
    return search.run(starts(search))


def _hops(search: Multistart) -> Iterator[np.ndarray]:
    """Random moves on the scale of the standard errors, in turn with moves of one corner's parameter alone."""
    first, coordinates = search.first.point, search.space.coordinates
    errors = np.minimum(np.sqrt(2 * np.abs(np.diag(np.linalg.pinv(search.hessian, hermitian=True)))), 0.7)
    ladder = [(k, step) for step in _LADDER for k in search.space.problem.corner_parameters]
    for index, scatter in enumerate(Streams(0, range(200), "hops").normal(len(errors))):
        if index < len(ladder):
            (k, step), natural = ladder[index], first.natural
            natural[k] *= np.exp(step)
            yield coordinates.natural(search.best.x + coordinates.x(natural) - first.x)
        yield coordinates.natural(search.best.x + _REACHES[index % len(_REACHES)] * errors * scatter)


def _far_starts(search: Multistart, start: Point) -> Iterator[np.ndarray]:
    """Fits to the pooled data, and then the best point with each pair of like compartments exchanged."""
    problem, count = search.space.problem, len(search.space.problem.layout.parameters)
    yield from pooled_solutions(problem, start)
    parts = problem.model.replacing(problem.layout.inputs()).compartments
    used = [set(leaves([part.slope], "natural")) for i, part in enumerate(parts) if i not in problem.program.watched]
    pairs = [(sorted(a - b), sorted(b - a)) for a, b in combinations(used, 2) if len(a - b) == len(b - a) > 1][:6]
    for _ in range(EXCHANGES):
        best = search.best
        for one, other in pairs:
            natural = np.append(best.natural[:count], start.natural[count:])
            natural[one + other] = natural[other + one]
            yield np.clip(natural, start.coordinates.lower, start.coordinates.upper)
        if search.best is best:
            return


def _with_variances_revived(start: Point, end: Point) -> np.ndarray | None:
    """A variance that starts next to zero gives the search no scale on which to leave it, so try it at a usual size."""
    natural, of_effects = end.natural, np.arange(len(start.x)) >= start.problem.layout.thetas
    tiny = of_effects & start.coordinates.through_zero & (np.maximum(np.abs(natural), start.natural) < _TINY_SD)
    return np.where(tiny, _USUAL_SD, natural) if tiny.any() else None
