"""A curve's held fits, and its fits beside a smaller curve."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.reasons import Reason
from bootwise.curves.least_squares import LeastSquares
from bootwise.curves.marquardt import Fits
from bootwise.curves.search import CurveSolution, best_fit
from bootwise.resampling.intervals.likelihood import Axis, Held, Likelihood, Objectives, PairOfFits

_TOLERANCE, _STEPS = 1e-10, 3000
_FAR, _SETTLED = 100, 1e-4
"""A parameter has run off when its size has changed by this factor, and a fit has settled when it gains under this."""


@np.errstate(all="ignore")
def objective(problem: LeastSquares, rss: np.ndarray | float) -> np.ndarray:
    """Minus twice the log likelihood, but for a constant, with the residual variance at its own best value."""
    n = len(problem.responses)
    return np.asarray(n * (np.log(rss / np.float64(n)) + 1) - np.log(problem.weights).sum())


def _objectives(
    problem: LeastSquares, ends: Sequence[CurveSolution], usual: np.ndarray, pinned: np.ndarray | None = None
) -> Objectives:
    """Only the objective is wanted of these fits, so one serves even if it has no estimate to offer."""
    reasons = [Reason.ok if _is_lowest(problem, end, usual, pinned) else end.reason for end in ends]
    return Objectives(objective(problem, np.array([end.rss for end in ends])), np.array(reasons))


def _is_lowest(problem: LeastSquares, end: CurveSolution, usual: np.ndarray, pinned: np.ndarray | None) -> bool:
    """Whether it is at a minimum, unique or not, or has settled while a parameter runs off to infinity or to zero.

    The curve then nears a limiting form, as a hyperbola nears a line when its plateau recedes.
    """
    if end.reason != Reason.not_converged:
        return end.reason in (Reason.ok, Reason.not_identified)
    free = slice(None) if pinned is None else ~pinned
    sizes, usual_sizes = np.abs(end.x[free]), np.abs(usual[free])
    if not ((sizes > _FAR * usual_sizes) | (_FAR * sizes < usual_sizes)).any():
        return False
    onward = problem.solve(end.x[None], _TOLERANCE, _STEPS, pinned=pinned)
    return bool(objective(problem, end.rss) - objective(problem, onward.rss[0]) < _SETTLED)


def _ends(fits: Fits) -> list[CurveSolution]:
    return list(map(CurveSolution, fits.x, fits.rss, fits.reasons))


def _best(each: Objectives) -> Objectives:
    """Of several attempts at one study."""
    return Objectives.lowest(*map(Objectives, each.ofv[:, None], each.reasons[:, None]))


@dataclass(frozen=True, eq=False)
class CurveLikelihood(Likelihood):
    problem: LeastSquares
    solution: CurveSolution
    covariance: np.ndarray | None
    reweighted: bool
    """Whether the weights follow the fit."""

    @property
    def holdable(self) -> Sequence[str]:
        return self.problem.shape.parameters

    def axis(self, k: int) -> Axis:
        problem, solution = self.problem, self.solution
        pinned, least = np.arange(len(solution.x)) == k, objective(problem, solution.rss)

        def hold(value: float, near: Held | None) -> Held:
            """Start from the other fit as it is, and with the linear parameters solved for, or the path continued."""
            x = solution.x if near is None else near.values
            starts = [np.where(pinned, value, x)]
            starts.append(problem.solve(starts[0][None], 1e-3, 8, pinned=pinned | ~problem.shape.linear()).x[0])
            if x[k] != solution.x[k]:
                onward = solution.x + (x - solution.x) * (value - solution.x[k]) / (x[k] - solution.x[k])
                starts.append(np.where(pinned, value, onward))
            fits = problem.solve(np.array(starts), _TOLERANCE, _STEPS, pinned=pinned)
            each = _objectives(problem, _ends(fits), solution.x, pinned)
            best = _best(each)
            rise = float(np.nan_to_num(best.ofv[0] - least, nan=np.inf, posinf=np.inf))
            return Held(rise, bool(best.reasons[0] == Reason.ok), fits.x[np.argmax(each.ofv == best.ofv[0])])

        se = math.nan if self.covariance is None else math.sqrt(self.covariance[k, k])
        return Axis(float(solution.x[k]), se, float(problem.lower[k]), float(problem.upper[k]), hold)

    def paired_with(self, smaller: "CurveLikelihood") -> PairOfFits:
        if self.reweighted or smaller.reweighted:
            raise InputError("Weights that follow the fit do not minimise an objective. Leave out --calibrate.")
        return NestedCurves(smaller.problem, smaller.solution.x, self.problem, self.solution.x)

    def rss_under(self, weights: np.ndarray) -> float:
        if np.array_equal(weights, self.problem.weights):
            return self.solution.rss
        return best_fit(replace(self.problem, weights=weights), self.solution.x).rss


@dataclass(frozen=True, eq=False)
class NestedCurves:
    """Fits two curves to studies that the smaller one simulated, with the search for starts that the data had."""

    smaller: LeastSquares
    smaller_start: np.ndarray
    larger: LeastSquares
    larger_start: np.ndarray

    def __call__(self, responses: np.ndarray) -> tuple[Objectives, Objectives]:
        pairs = [self._fit(y) for y in responses]
        small, large = (
            Objectives(np.concatenate([fit.ofv for fit in fits]), np.concatenate([fit.reasons for fit in fits]))
            for fits in zip(*pairs)
        )
        return small, large

    def _fit(self, y: np.ndarray) -> tuple[Objectives, Objectives]:
        smaller, larger = self.smaller.with_responses(y), self.larger.with_responses(y)
        small = best_fit(smaller, self.smaller_start)
        borrowed = larger.solve(self._imitating(small.x)[None], _TOLERANCE, _STEPS)
        large = _objectives(larger, [best_fit(larger, self.larger_start), *_ends(borrowed)], self.larger_start)
        return _objectives(smaller, [small], self.smaller_start), _best(large)

    def _imitating(self, x: np.ndarray) -> np.ndarray:
        """The larger curve's parameters that draw the smaller curve at x, whatever their names."""
        lent, names = dict(zip(self.smaller.shape.parameters, x)), self.larger.shape.parameters
        spare = [self.larger_start, np.zeros(len(names)), np.ones(len(names))]
        starts = np.array([[lent.get(name, own) for name, own in zip(names, row)] for row in spare] + spare[:1])
        fits = self.larger.solve(starts, _TOLERANCE, 200, responses=self.smaller.linearised(x)[0][None])
        return np.asarray(fits.x[np.nan_to_num(fits.rss, nan=np.inf).argmin()])
