"""A curve's objective about its fit: the profiles that are its references, held fits, and fits of a smaller curve."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.reasons import Reason
from bootwise.curves.least_squares import LeastSquares, objective
from bootwise.curves.linear import Linearised
from bootwise.curves.search import CurveSolution, best_fit
from bootwise.expressions.nodes import Node
from bootwise.resampling.intervals.likelihood import Axis, Held, Likelihood, Objectives, PairOfFits
from bootwise.resampling.intervals.propagation import by_covariance, evaluated
from bootwise.resampling.intervals.reference import BOTH_SIDES, Reference, around, pivots_at
from bootwise.resampling.intervals.traces import Trace, Traced, traced

_TOLERANCE, _STEPS = 1e-10, 3000
_FAR, _SETTLED = 100, 1e-4
"""A parameter has run off when its size has changed by this factor, and a fit has settled when it gains under this."""
_TRACE_TOLERANCE, _TRACE_STEPS = 1e-5, 60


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
            each = _objectives(problem, list(map(CurveSolution, *fits)), solution.x, pinned)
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
        large = _objectives(
            larger, [best_fit(larger, self.larger_start), *map(CurveSolution, *borrowed)], self.larger_start
        )
        return _objectives(smaller, [small], self.smaller_start), _best(large)

    def _imitating(self, x: np.ndarray) -> np.ndarray:
        """The larger curve's parameters that draw the smaller curve at x, whatever their names."""
        lent, names = dict(zip(self.smaller.shape.parameters, x)), self.larger.shape.parameters
        spare = [self.larger_start, np.zeros(len(names)), np.ones(len(names))]
        starts = np.array([[lent.get(name, own) for name, own in zip(names, row)] for row in spare] + spare[:1])
        fits = self.larger.solve(starts, _TOLERANCE, 200, responses=self.smaller.linearised(x)[0][None])
        return np.asarray(fits.x[np.nan_to_num(fits.rss, nan=np.inf).argmin()])


@dataclass(frozen=True, eq=False)
class Profiles:
    """The sum of squares along each parameter. It is read where Student's limit would lie if the curve were linear.

    With one spread for all the rows, that is the profile by F. Otherwise it has the errors of `linear`.
    """

    linear: Linearised
    solution: CurveSolution

    @cached_property
    def traces(self) -> dict[int, Trace]:
        linear, x = self.linear, self.linear.x
        usual = linear.spread * linear.free_directions
        errors, freedom = linear.errors(linear.directions)
        parameters = []
        for k, size in enumerate(np.linalg.norm(usual, axis=1).tolist()):
            if 0 < size < math.inf:
                bounds = [float(linear.problem.lower[k]), float(linear.problem.upper[k])]
                if self.solution.runs[k]:
                    bounds = [max(bounds[0], 0), bounds[1]] if x[k] > 0 else [bounds[0], min(bounds[1], 0)]
                own = linear.spread * float(np.linalg.norm(linear.directions[k]))
                scale, count = (errors[k] / own, freedom[k]) if errors[k] * own > 0 else (1, linear.problem.freedom)
                parameters.append(Traced(k, usual @ usual[k] / size, float(scale), float(count), bounds))
        return {trace.parameter.place: trace for trace in traced(x, parameters, self._held)}

    def references(self) -> list[Reference | None]:
        return [self.traces[k].reference() if k in self.traces else None for k in range(len(self.linear.x))]

    @np.errstate(all="ignore")
    def of_formula(
        self, formula: Node, parts: Mapping[Node, int], values: np.ndarray, covariance: np.ndarray
    ) -> Reference:
        """Give the limits by the delta method, widened to hold the formula along each parameter's profile.

        `values` and `covariance` are those of all the curve's results. One that cannot be negative moves by ratios.
        """
        size, used = len(self.linear.x), list(parts.values())
        positive = [k >= size and values[k] > 0 or k < size and self._keeps_its_sign(k) for k in used]
        freedom = min(
            (self.traces[k].parameter.freedom for k in used if k in self.traces), default=self.linear.problem.freedom
        )
        found = by_covariance(
            formula, list(parts), values[used], covariance[np.ix_(used, used)], freedom, "t", positive
        )
        if max(used) >= size:
            return found
        limits, centre = found.limits(BOTH_SIDES), float(found.at(np.zeros(1))[0])
        for trace in (self.traces[k] for k in used if k in self.traces):
            middle = int(np.abs(trace.pivots).argmin())
            along, across = evaluated(
                formula, {n: trace.points[[middle, *range(len(trace.points))], k] for n, k in parts.items()}
            )
            pivots, along = trace.table(along[1:], [_end(along[1:], side, centre) for side in (0, -1)])
            wanted = pivots_at(BOTH_SIDES, trace.parameter.freedom)
            reached = np.interp(wanted, pivots, along)
            poles = np.abs(trace.pivots[across[1:]]).min(initial=math.inf) < np.abs(wanted)
            lowest, highest = (pick(limits, pick(reached, reached[::-1])) for pick in (np.fmin, np.fmax))
            limits = np.where(poles, np.sign(BOTH_SIDES) * math.inf, np.where(BOTH_SIDES < 0, lowest, highest))
        return Reference("profile", *around(BOTH_SIDES, limits, (centre, centre)))

    def _keeps_its_sign(self, k: int) -> bool:
        return k in self.traces and bool(
            (self.traces[k].points[:, k] * self.linear.x[k] > 0).all() and self.linear.x[k] > 0
        )

    @np.errstate(all="ignore")
    def _held(self, places: np.ndarray, guesses: np.ndarray, nearest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each fit starts from its guess, and also from the nearest solution, in case the guess is out of bounds."""
        problem, pinned = self.linear.problem, np.arange(len(self.linear.x)) == places[:, None]
        starts = np.vstack([guesses, np.where(pinned, guesses, nearest)])
        fits = problem.solve(starts, _TRACE_TOLERANCE, _TRACE_STEPS, pinned=np.vstack([pinned, pinned]))
        rss = np.where(np.isnan(fits.rss), np.inf, fits.rss).reshape(2, -1)
        best = rss.argmin(axis=0) * len(places) + np.arange(len(places))
        return np.sqrt(np.maximum(fits.rss[best] - self.solution.rss, 0)) / self.linear.spread, fits.x[best]


def _end(along: np.ndarray, side: int, centre: float) -> float:
    """Where a function is heading at the open end of a profile: to infinity if its last step was its largest."""
    last, before = along[side], along[1 if side == 0 else -2] if len(along) > 1 else centre
    return math.copysign(math.inf, last - centre) if abs(last - before) > 0.05 * abs(last - centre) > 0 else float(last)
