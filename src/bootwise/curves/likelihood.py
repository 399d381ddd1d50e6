"""A curve's held fits, and its fits beside a smaller curve."""

from dataclasses import dataclass

import numpy as np

from bootwise.core.reasons import Reason
from bootwise.curves.solving import LeastSquares
from bootwise.curves.starts import Solution, best_fit
from bootwise.resampling.intervals.likelihood import Axis, Held, Objectives

_TOLERANCE, _STEPS = 1e-10, 3000


@np.errstate(all="ignore")
def objective(problem: LeastSquares, rss: np.ndarray | float) -> np.ndarray:
    """Minus twice the log likelihood, but for a constant, with the residual variance at its own best value."""
    n = len(problem.responses)
    return np.asarray(n * (np.log(rss / np.float64(n)) + 1) - np.log(problem.weights).sum())


def _objectives(problem: LeastSquares, rss: np.ndarray, reasons: np.ndarray) -> Objectives:
    """A minimum is a minimum, even if other values of the parameters fit as well."""
    return Objectives(objective(problem, rss), np.where(reasons == Reason.not_identified, Reason.ok, reasons))


def axis_of(problem: LeastSquares, solution: Solution, k: int, se: float) -> Axis:
    """Give parameter k as something to hold."""
    pinned, least = np.arange(len(solution.x)) == k, objective(problem, solution.rss)

    def hold(value: float, near: Held | None) -> Held:
        """Start from the other fit as it is, and also with the linear parameters solved for, or the path continued."""
        x = solution.x if near is None else near.values
        starts = [np.where(pinned, value, x)]
        starts.append(problem.solve(starts[0][None], 1e-3, 8, pinned=pinned | ~problem.shape.linear()).x[0])
        if x[k] != solution.x[k]:
            onward = solution.x + (x - solution.x) * (value - solution.x[k]) / (x[k] - solution.x[k])
            starts.append(np.where(pinned, value, onward))
        fits = problem.solve(np.array(starts), _TOLERANCE, _STEPS, pinned=pinned)
        each = _objectives(problem, fits.rss, fits.reasons)
        best = Objectives.lowest(*map(Objectives, each.ofv[:, None], each.reasons[:, None]))
        rise = float(np.nan_to_num(best.ofv[0] - least, nan=np.inf, posinf=np.inf))
        return Held(rise, bool(best.reasons[0] == Reason.ok), fits.x[np.argmax(each.ofv == best.ofv[0])])

    return Axis(float(solution.x[k]), se, float(problem.lower[k]), float(problem.upper[k]), hold)


@dataclass(frozen=True, eq=False)
class NestedCurves:
    """Fits two curves to studies that the smaller one simulated, with the search for starts that the data had."""

    smaller: LeastSquares
    smaller_start: np.ndarray
    larger: LeastSquares
    larger_start: np.ndarray

    def __call__(self, responses: np.ndarray) -> tuple[Objectives, Objectives]:
        small = [best_fit(self.smaller.with_responses(y), self.smaller_start) for y in responses]
        searched = [best_fit(self.larger.with_responses(y), self.larger_start) for y in responses]
        starts = np.array([self._imitating(each.x) for each in small])
        borrowed = self.larger.solve(starts, _TOLERANCE, _STEPS, responses=responses)
        large = Objectives.lowest(_of(self.larger, searched), _objectives(self.larger, borrowed.rss, borrowed.reasons))
        return _of(self.smaller, small), large

    def _imitating(self, x: np.ndarray) -> np.ndarray:
        """The larger curve's parameters that draw the smaller curve at x, whatever their names."""
        lent, names = dict(zip(self.smaller.shape.parameters, x)), self.larger.shape.parameters
        spare = [self.larger_start, np.zeros(len(names)), np.ones(len(names))]
        starts = np.array([[lent.get(name, own) for name, own in zip(names, row)] for row in spare] + spare[:1])
        fits = self.larger.solve(starts, _TOLERANCE, 200, responses=self.smaller.linearised(x)[0][None])
        return np.asarray(fits.x[np.nan_to_num(fits.rss, nan=np.inf).argmin()])


def _of(problem: LeastSquares, solutions: list[Solution]) -> Objectives:
    return _objectives(problem, np.array([s.rss for s in solutions]), np.array([s.reason for s in solutions]))
