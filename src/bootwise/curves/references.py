"""A curve's references: each parameter's profile, and the limits of a formula of several."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bootwise.curves.linear import Linearised
from bootwise.curves.search import CurveSolution
from bootwise.expressions.nodes import Node
from bootwise.resampling.intervals.propagation import by_covariance, evaluated
from bootwise.resampling.intervals.reference import BOTH_SIDES, Reference, around, pivots_at
from bootwise.resampling.intervals.traces import Trace, Traced, traced

_TOLERANCE, _STEPS = 1e-5, 60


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
            reached = np.interp(pivots_at(BOTH_SIDES, trace.parameter.freedom), pivots, along)
            poles = np.abs(trace.pivots[across[1:]]).min(initial=math.inf) < np.abs(
                pivots_at(BOTH_SIDES, trace.parameter.freedom)
            )
            lowest, highest = (pick(limits, pick(reached, reached[::-1])) for pick in (np.fmin, np.fmax))
            limits = np.where(poles, np.sign(BOTH_SIDES) * math.inf, np.where(BOTH_SIDES < 0, lowest, highest))
        return replace(Reference("profile", *around(BOTH_SIDES, limits, (centre, centre))))

    def _keeps_its_sign(self, k: int) -> bool:
        return k in self.traces and bool(
            (self.traces[k].points[:, k] * self.linear.x[k] > 0).all() and self.linear.x[k] > 0
        )

    @np.errstate(all="ignore")
    def _held(self, places: np.ndarray, guesses: np.ndarray, nearest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each fit starts from its guess, and also from the nearest solution, in case the guess is out of bounds."""
        problem, pinned = self.linear.problem, np.arange(len(self.linear.x)) == places[:, None]
        starts = np.vstack([guesses, np.where(pinned, guesses, nearest)])
        fits = problem.solve(starts, _TOLERANCE, _STEPS, pinned=np.vstack([pinned, pinned]))
        rss = np.where(np.isnan(fits.rss), np.inf, fits.rss).reshape(2, -1)
        best = rss.argmin(axis=0) * len(places) + np.arange(len(places))
        return np.sqrt(np.maximum(fits.rss[best] - self.solution.rss, 0)) / self.linear.spread, fits.x[best]


def _end(along: np.ndarray, side: int, centre: float) -> float:
    """Where a function is heading at the open end of a profile: to infinity if its last step was its largest."""
    last, before = along[side], along[1 if side == 0 else -2] if len(along) > 1 else centre
    return math.copysign(math.inf, last - centre) if abs(last - before) > 0.05 * abs(last - centre) > 0 else float(last)
