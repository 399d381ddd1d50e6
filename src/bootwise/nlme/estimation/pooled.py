"""Fit the typical values to the pooled data on a log scale, which is quick and hard to derail, from many starts."""

import numpy as np

from bootwise.core.streams import Streams
from bootwise.expressions.nodes import leaves
from bootwise.nlme.engine.cost import visits_in_a_second
from bootwise.nlme.engine.predictions import linearise
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.watch import on_cores
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.optimum import Point
from bootwise.nlme.estimation.strategy import POOLED_EVALUATIONS, POOLED_SECONDS, POOLED_SOLUTIONS, POOLED_STARTS


def pooled_solutions(problem: Problem, start: Point) -> list[np.ndarray]:
    """The natural vectors of the naive pooled fits that are about as good as any, and differ from each other.

    Every other start has short lags, since no gradient leads a lag back past the samples that it has hidden.
    """
    from scipy.optimize import least_squares

    count, coordinates = len(problem.layout.parameters), start.coordinates
    bounds = coordinates.x(coordinates.lower)[:count], coordinates.x(coordinates.upper)[:count]
    parts = problem.model.replacing(problem.layout.inputs()).compartments
    lags = np.isin(np.arange(count), leaves([part.lag for part in parts], "natural"))
    affordable = POOLED_SECONDS * visits_in_a_second(problem) / (POOLED_EVALUATIONS * problem.subjects)
    starts = int(np.clip(affordable, *POOLED_STARTS))
    scatter = Streams(0, range(starts), "pooled").normal(count)

    def solve(index: int) -> tuple[float, np.ndarray]:
        pooled = Pooled(Workspace(problem, coordinates), start)
        x = np.clip(
            start.x[:count] + 1.5 * scatter[index] * pooled.used * (index > 1) - 3 * lags * (index % 2), *bounds
        )
        solved = least_squares(pooled.residuals, x, pooled.jacobian, bounds, ftol=1e-5, max_nfev=POOLED_EVALUATIONS)
        return solved.cost, solved.x

    found, kept = sorted(on_cores(solve, starts), key=lambda pair: pair[0]), list[np.ndarray]()
    for cost, x in found:
        if cost < 1.2 * found[0][0] and all(np.abs(x - other).max() > 0.3 for other in kept):
            kept.append(x)
    return [coordinates.natural(np.append(x, start.x[count:])) for x in kept[:POOLED_SOLUTIONS]]


class Pooled:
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
        self.slopes = np.clip(np.nan_to_num(slopes * stretch[:, None], posinf=0, neginf=0), -1e50, 1e50)
        misses = np.clip(np.nan_to_num(counts * (ours - theirs), nan=1e50), -1e50, 1e50) * (self.root_weights > 0)
        return np.append(misses, 0.1 * (x - self.start.x[: len(x)]))

    def jacobian(self, x: np.ndarray) -> np.ndarray:
        """SciPy asks for it only where it has just asked for the residuals."""
        return np.vstack([self.slopes, 0.1 * np.eye(len(x))])
