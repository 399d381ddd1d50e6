"""Which results are spreads, and how large each could be if the model is right.

The curvature at the optimum cannot say. There is none on a boundary, and in a sparse design the objective is far from
quadratic. So each spread is held near each limit while the rest is fitted again, and the objective's rise is read.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bootwise.nlme.engine.predicting import linearise
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation import holding
from bootwise.nlme.estimation.diagnostics import Diagnostics
from bootwise.nlme.estimation.fitting import Optimum, evaluate_at, held_fit, positive_definite, subject_hessians
from bootwise.nlme.model.coordinates import Entry
from bootwise.resampling.intervals.spreads import Spread

_TAIL = 0.025
"""The profile is read near the limit that leaves this tail. Other levels follow from the chi-square's shape."""
_NEAR = 0.1
"""A reading is near enough when the limit that it implies is within this share of the step that was taken."""
_READINGS = 8


def spreads(
    diagnostics: Diagnostics, optimum: Optimum, covariance: np.ndarray | None, variances: bool
) -> tuple[list[Spread | None], Optimum]:
    """A spread for each residual error and, if `variances`, each variance; and where refits should start.

    No covariance means no fit.
    """
    found: list[Spread | None] = [None] * len(optimum.point.x)
    if covariance is None:
        return found, optimum
    profile, errors = Profile(diagnostics, optimum, optimum), np.sqrt(np.maximum(np.diag(covariance), 0))
    for k in filter(profile.is_spread, range(len(found) if variances else diagnostics.problem.layout.thetas)):
        found[k] = spread = profile.spread(k, float(errors[k]))
        if spread and k < diagnostics.problem.layout.thetas and is_negligible(float(profile.values[k]), spread):
            profile = profile.off_zero(k, spread)
    return found, profile.start


def is_negligible(value: float, spread: Spread | None) -> bool:
    """Whether it is zero beside the noise beneath it. A residual error nears zero, but cannot be computed there."""
    return spread is not None and value**spread.power < 1e-4 * spread.offset


@dataclass(frozen=True, eq=False)
class Profile:
    """The objective along one result, with the others fitted. k is a result's place in the layout."""

    diagnostics: Diagnostics
    optimum: Optimum
    start: Optimum
    """Where each fit begins."""

    @cached_property
    def space(self) -> Workspace:
        return Workspace(self.diagnostics.problem, self.optimum.point.coordinates)

    @cached_property
    def values(self) -> np.ndarray:
        return self.diagnostics.problem.layout.results(self.optimum.point.natural)

    def is_spread(self, k: int) -> bool:
        problem = self.diagnostics.problem
        item = problem.layout.items[k]
        if isinstance(item, Entry):
            return item.row == item.column
        own, column = self.diagnostics.individual, problem.effects + k
        discrete = problem.model.observation.arguments and own.argument_slopes[..., column].any()
        mixes = problem.model.mixture and not own.variance_slopes[:, column].any()
        return item.lower >= 0 and not (own.mean_slopes[:, column].any() or discrete or mixes)

    def spread(self, k: int, se: float) -> Spread | None:
        """The standard error, if there is one, only places the first reading.

        A residual error is what the random effects leave, and loses a second degree of freedom to them.
        """
        layout, subjects = self.diagnostics.problem.layout, self.diagnostics.problem.subjects
        item, value, residual = layout.items[k], float(self.values[k]), k < layout.thetas
        size = max(value, float(layout.results(layout.start())[k])) or 0.1
        power, least, most = (
            (1, 0.0, np.inf) if isinstance(item, Entry) else (self._power(k, size), item.lower, item.upper)
        )
        variance, lost = value**power, 1 + residual
        guess = Spread.by_likelihood(variance, se * power * value ** (power - 1), subjects, lost)
        step = guess.normal_limit(variance, _TAIL) - variance if guess else size**power
        found = self._read(k, power, step, most**power - variance, lost) or guess
        if found is None:
            return None
        found = replace(found, power=power, least=least, most=most if most < np.inf else None)
        found = replace(found, trust=variance / (variance + found.offset)) if residual else found
        step, room = found.normal_limit(variance, 1 - _TAIL) - variance, 0.99 * (least**power - variance)
        low = found if is_negligible(value, found) or step >= 0 else self._read(k, power, step, room, lost=1)
        # An objective that does not rise on the way down rules nothing out.
        return replace(found, below=(low.freedom, low.divisor, low.offset) if low else (1, 0, 0))

    def off_zero(self, k: int, spread: Spread) -> "Profile":
        """With this residual error started within the noise beneath it, and not next to zero.

        The objective has no slope there, so a fit would stay. The search tries the inside only of a true boundary.
        """
        point = self.start.point
        if point.coordinates.on_boundary(point.x)[k]:
            return self
        natural = self._moved(k, min((spread.offset / 4) ** (1 / spread.power), spread.most or np.inf))[0]
        moved = evaluate_at(self.space, point.coordinates.x(natural), point)
        if moved.failed_subject is not None:
            return self
        return replace(self, start=replace(self.start, point=moved, hessians=subject_hessians(self.space, moved)))

    def _read(self, k: int, power: int, step: float, room: float, lost: int) -> Spread | None:
        """From a reading near the limit on the side of the first step. Steps are in the variance, within `room`."""
        variance, side = float(self.values[k]) ** power, 1 if step > 0 else -1
        found, distance, room, short, far = None, abs(step), abs(room), 0.0, np.inf
        for _ in range(_READINGS if room else 0):
            distance = min(distance, room)
            rise = self.rise(k, (variance + side * distance) ** (1 / power))
            read = Spread.by_profile(variance, side * distance, rise, self.diagnostics.problem.subjects, lost)
            found, wanted = read or found, distance * (0.1 if rise > 1 else 10)
            if read:
                wanted = min(
                    abs(read.normal_limit(variance, _TAIL if side > 0 else 1 - _TAIL) - variance), 10 * distance
                )
            if abs(wanted - distance) < _NEAR * distance or wanted > distance == room:
                break
            short, far = (distance, far) if wanted > distance else (short, distance)
            distance = wanted if short < wanted < far else (short * far) ** 0.5
        return found

    def rise(self, k: int, value: float) -> float:
        """Of the objective, with this result held at another value. Infinite if it cannot be computed there."""
        point, (natural, held) = self.start.point, self._moved(k, value)
        start = evaluate_at(self.space, point.coordinates.x(natural), point)
        if start.failed_subject is not None:
            return np.inf
        hessian = positive_definite(self.start.hessian)
        return held_fit(self.space, start, held, hessian).ofv - self.optimum.point.ofv

    def _moved(self, k: int, value: float) -> tuple[np.ndarray, np.ndarray]:
        return holding.moved(self.diagnostics.problem.layout, self.start.point.natural, k, value)

    def _power(self, k: int, size: float) -> int:
        """1 if the residual variance is linear in this parameter, which is then a variance, and otherwise 2."""
        natural, slopes = self.optimum.point.natural.copy(), []
        for natural[k] in (size, size / 2):
            at = linearise(self.space, natural, self.diagnostics.effects)
            slopes.append(at.variance_slopes[:, self.diagnostics.problem.effects + k].copy())
        return 1 if np.allclose(slopes[0], slopes[1], rtol=1e-3, atol=0, equal_nan=True) else 2
