"""Fit the original data so that poor starting values do not decide the answer.

Unless a fit converges near its start, the typical values are fitted to the pooled data on a log scale, which is quick
and hard to derail, from many starts. The full model is then fitted from each distinct result, and again with like
compartments exchanged. Every fit ends with a search round the best point so far.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.expressions.nodes import leaves
from bootwise.nlme.engine.predictions import linearise
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.watch import on_cores
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.hopping import FLIP_FLOP, MATERIAL, flip_flops, lowest_near
from bootwise.nlme.estimation.optimum import Optimum, Point, converge, evaluate_at, quick_fit
from bootwise.nlme.model.definition import Model

_NEAR_RATIO, _NEAR_DISTANCE = np.log(2.5), 1.2
_POOLED_STARTS, _FULL_FITS = 16, 4
_TINY_SD, _USUAL_SD = 0.01, 0.3


@np.errstate(all="ignore")
def best_fit(problem: Problem, start: Point) -> Optimum:
    """Fit from the start, and then from wherever else a lower minimum may lie."""
    first = converge(problem, start)
    count = len(problem.layout.parameters)
    moved = np.abs(start.coordinates.x(first.point.natural) - start.x)
    near = (moved < np.where(start.coordinates.curved, _NEAR_RATIO, _NEAR_DISTANCE))[:count].all()
    settled = first.reason in (Reason.ok, Reason.flat_mode) and near or not count
    explored = first if settled else _Explorer(problem, start).improve(first)
    revived = _with_variances_revived(problem, start, explored)
    best = lowest_near(problem, replace(revived, visits=max(first.visits, revived.visits)))
    lead = explored.flip_flop_lead - (explored.point.ofv - best.point.ofv)
    return replace(best, first=None if best.point is first.point else first, flip_flop_lead=max(lead, 0.0))


def _with_variances_revived(problem: Problem, start: Point, optimum: Optimum) -> Optimum:
    """A variance that starts next to zero gives the search no scale on which to leave it, so try it at a usual size."""
    natural, of_effects = optimum.point.natural, np.arange(len(start.x)) >= problem.layout.thetas
    tiny = of_effects & start.coordinates.through_zero & (np.maximum(np.abs(natural), start.natural) < _TINY_SD)
    if not tiny.any():
        return optimum
    natural[tiny] = _USUAL_SD
    coordinates = optimum.point.coordinates.around(natural)
    point = evaluate_at(Workspace(problem, coordinates), coordinates.x(natural))
    if point.failed_subject is not None:
        return optimum
    other = converge(problem, point)
    return other if other.reason == Reason.ok and other.point.ofv < optimum.point.ofv - MATERIAL else optimum


@dataclass(frozen=True, eq=False)
class _Explorer:
    problem: Problem
    start: Point

    @cached_property
    def space(self) -> Workspace:
        return Workspace(self.problem, self.start.coordinates)

    @cached_property
    def model(self) -> Model:
        return self.problem.model.replacing(self.problem.layout.inputs())

    def improve(self, first: Optimum) -> Optimum:
        found = ([first.point] if first.reason == Reason.ok else []) + self._descents(self._pooled_solutions())
        if not found:
            return first
        best = self._best(found)
        for _ in range(3):
            found += self._descents([self._exchanged(best.natural, *pair) for pair in self._like_compartments()])
            before, best = best, self._best(found)
            if best is before:
                break
        optimum = first if best is first.point else converge(self.problem, best)
        if optimum.reason != Reason.ok:
            return first
        return replace(optimum, flip_flop_lead=max(best.ofv - min(point.ofv for point in found), 0.0))

    def _best(self, found: list[Point]) -> Point:
        """The earliest point that is as low as any. A flip-flop must be far lower to count."""
        ofvs = np.array([point.ofv + FLIP_FLOP * flip_flops(self.space, point) for point in found])
        return found[int(np.argmax(ofvs <= ofvs.min() + MATERIAL))]

    def _descents(self, starts: list[np.ndarray]) -> list[Point]:
        points = [evaluate_at(self.space, self.start.coordinates.x(natural)) for natural in starts]
        typical = np.flatnonzero(_Pooled(self.space, self.start).used)
        ends = [quick_fit(self.space, point, typical) for point in points if point.failed_subject is None]
        return [point for point, reason in ends if reason == Reason.ok]

    def _pooled_solutions(self) -> list[np.ndarray]:
        """The naive pooled fits that are about as good as any, and differ from each other.

        Every other start has short lags, since no gradient leads a lag back past the samples that it has hidden.
        """
        from scipy.optimize import least_squares

        count, descent = len(self.problem.layout.parameters), self.space.descent
        bounds, centre = (descent.lower[:count], descent.upper[:count]), self.start.x[:count]
        lags = np.isin(np.arange(count), leaves([part.lag for part in self.model.compartments], "natural"))
        scatter = Streams(0, range(_POOLED_STARTS), "pooled").normal(count)

        def solve(index: int) -> tuple[float, np.ndarray]:
            pooled = _Pooled(Workspace(self.problem, self.start.coordinates), self.start)
            x = np.clip(centre + 1.5 * scatter[index] * pooled.used * (index > 1) - 3 * lags * (index % 2), *bounds)
            solved = least_squares(pooled.residuals, x, pooled.jacobian, bounds, ftol=1e-5, max_nfev=40)
            return solved.cost, solved.x

        found = on_cores(solve, _POOLED_STARTS)
        kept: list[np.ndarray] = []
        for cost, x in sorted(found, key=lambda pair: pair[0]):
            if cost < 1.2 * min(pair[0] for pair in found) and all(np.abs(x - other).max() > 0.3 for other in kept):
                kept.append(x)
        return [self.start.coordinates.natural(np.append(x, self.start.x[count:])) for x in kept[:_FULL_FITS]]

    def _like_compartments(self) -> list[tuple[list[int], list[int]]]:
        """For each pair of unobserved compartments that have as many parameters of their own, those parameters."""
        hidden = [part for i, part in enumerate(self.model.compartments) if i not in self.problem.program.watched]
        used = [set(leaves([part.slope], "natural")) for part in hidden]
        pairs = [(sorted(a - b), sorted(b - a)) for a, b in combinations(used, 2)]
        return [(a, b) for a, b in pairs if len(a) == len(b) > 1][:6]

    def _exchanged(self, natural: np.ndarray, first: list[int], second: list[int]) -> np.ndarray:
        """The natural vector with two compartments' parameters exchanged, and the variances back at their starts."""
        count, coordinates = len(self.problem.layout.parameters), self.start.coordinates
        other = np.append(natural[:count], self.start.natural[count:])
        other[first + second] = other[second + first]
        return np.clip(other, coordinates.lower, coordinates.upper)


class _Pooled:
    """Residuals of the typical predictions, on a log scale if the data allow, with a weak pull toward the start."""

    def __init__(self, space: Workspace, start: Point) -> None:
        self.space, self.start, self.count = space, start, len(space.problem.layout.parameters)
        self.root_weights = np.sqrt(space.problem.weights)[space.problem.observation_subject]
        y = space.problem.responses[self.root_weights > 0]
        self.plain = space.problem.logged | (y.min() < 0) | (y.max() <= 0)
        self.floor = y[y > 0].min(initial=np.inf)
        self.residuals(start.x[: self.count])
        self.used = np.abs(self.slopes).sum(axis=0) > 0

    @np.errstate(all="ignore")
    def residuals(self, x: np.ndarray) -> np.ndarray:
        problem, coordinates, whole = self.space.problem, self.start.coordinates, np.append(x, self.start.x[len(x) :])
        line = linearise(self.space, coordinates.natural(whole), np.zeros((problem.subjects, problem.effects)))
        ours, theirs = (np.where(self.plain, v, np.arcsinh(v / self.floor)) for v in (line.mean, problem.responses))
        counts = line.has_residual * self.root_weights
        stretch = counts * np.where(self.plain, 1, 1 / np.hypot(line.mean, self.floor))
        slopes = line.mean_slopes[:, problem.effects :][:, : len(x)] * coordinates.slope(whole)[: len(x)]
        self.slopes = np.nan_to_num(slopes * stretch[:, None], posinf=0, neginf=0)
        misses = np.clip(np.nan_to_num(counts * (ours - theirs), nan=1e100), -1e100, 1e100) * (self.root_weights > 0)
        return np.append(misses, 0.1 * (x - self.start.x[: len(x)]))

    def jacobian(self, x: np.ndarray) -> np.ndarray:
        """SciPy asks for it only where it has just asked for the residuals."""
        return np.vstack([self.slopes, 0.1 * np.eye(len(x))])
