"""The search for a likelihood limit: the value at which the objective, with the rest fitted again, has risen so far.

The root of the rise is nearly a straight line in the value, so the search steps outward along it, each fit starting
from the last, and then closes in. Only a fit that converged can show that a value is outside. Any fit that ends below
the critical rise shows that its value is inside, since the minimum can only be lower.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

from bootwise.resampling.intervals.likelihood import ROUNDING, Axis, Held

TOLERANCE = 0.004
"""How near the critical rise a limit is."""
_FAR, _HORIZON = 1e3, 1e6
"""In sizes of the estimate, or of its first step. A side is followed to the horizon, or while fits succeed once far."""
_MOST_FITS, _MOST_FAILURES, _GROWTH = 80, 14, 4.0

Ending = Literal["closed", "jump", "bound", "unbounded", "failed"]


@dataclass(frozen=True, eq=False)
class Side:
    """How one side of a profile ended."""

    ending: Ending
    limit: float
    """It is infinite if the side is unbounded, and NaN if the fits failed."""
    reached: float
    """The farthest value that is known to be inside."""
    readings: list[tuple[float, float]]
    """Each value that was held with success, and the rise there."""
    fits: int
    failures: int
    lowest: Held | None
    """The best fit on the way, if it is better than the original."""


def find_limit(axis: Axis, sign: int, critical: float) -> Side:
    """Follow the profile downward or upward, as `sign` is -1 or 1, until it has risen by `critical`."""
    return _Walk(axis, sign, critical).run()


@dataclass
class _Walk:
    """The state of one search. Its places are distances from the estimate."""

    axis: Axis
    sign: int
    critical: float
    found: dict[float, Held] = field(default_factory=dict)
    failed: list[float] = field(default_factory=list)
    fits: int = 0
    wary: bool = False
    """Whether a fit from the last one has been seen to end in a poor minimum. Each is then made from both starts."""

    @property
    def bound(self) -> float:
        return self.axis.most if self.sign > 0 else self.axis.least

    @property
    def room(self) -> float:
        return abs(self.bound - self.axis.estimate)

    @property
    def outside(self) -> float:
        return min((at for at, held in self.found.items() if held.rise > self.critical), default=math.inf)

    @property
    def inside(self) -> float:
        return max((at for at in self.found if at < self.outside), default=0.0)

    def run(self) -> Side:
        size, wald = abs(self.axis.estimate), self.axis.se * math.sqrt(self.critical)
        step = wald if 0 < wald < math.inf else 0.3 * size or 0.1
        scale, distance, width = max(size, step), min(step / 2, size or math.inf, self.room / 2), math.inf
        distance = max(distance, min(1e-3 * step, self.room / 2))
        while self.inside < self.room and self.fits < _MOST_FITS and len(self.failed) < _MOST_FAILURES:
            if self._read(distance) and self._is_limit(distance) and self._confirmed(distance):
                return self._ended("closed", self._value(distance))
            inside, outside = self.inside, self.outside
            if outside < math.inf and outside - inside < max(1e-4 * min(inside, self.room - inside), 1e-9 * inside):
                if self._confirmed(outside):
                    return self._ended("jump", self._value(outside))
            elif inside > _HORIZON * max(scale, 1) and self.room == outside == math.inf:
                break  # An estimate that is zero but for rounding has no size of its own to go by.
            slow, width = self.outside - self.inside > 0.7 * width, self.outside - self.inside
            distance = self._next(slow)
        if self.inside >= self.room * (1 - 1e-6) and self.outside == math.inf:
            return self._ended("bound", self.bound)
        if self.inside > _FAR * scale and self.room == self.outside == math.inf:
            return self._ended("unbounded", self.bound)
        return self._ended("failed", math.nan)

    def _next(self, slow: bool) -> float:
        """Choose where to hold next. `slow` says that the last step did little to narrow the bracket."""
        inside, outside, goal = self.inside, self.outside, math.sqrt(self.critical)
        wall = min((at for at in self.failed if inside < at < outside), default=math.inf)
        if outside < math.inf:
            share = (goal - self._root(inside)) / (self._root(outside) - self._root(inside))
            wanted = inside + (0.5 if slow else min(max(share, 0.002), 0.998)) * (outside - inside)
        elif inside:
            before = max((at for at in self.found if at < inside), default=0.0)
            slope = (self._root(inside) - self._root(before)) / (inside - before)
            wanted = min(inside + (goal - self._root(inside)) / slope if slope > 0 else math.inf, _GROWTH * inside)
        else:
            return wall / 10
        if wanted < wall or wall == math.inf:
            return min(wanted, self.room)
        if wall == self.room:  # Many models are undefined at a bound, and sound however near it.
            return wall - (wall - inside) / 10
        if wall - inside < 0.3 * wall:  # The fit may have failed only because it started far away.
            self.failed[self.failed.index(wall)] = -wall
            return min(wanted, self.room)
        return (inside + wall) / 2

    def _root(self, distance: float) -> float:
        return math.sqrt(max(self.found[distance].rise, 0)) if distance else 0.0

    def _value(self, distance: float) -> float:
        return self.bound if distance >= self.room else self.axis.estimate + self.sign * distance

    def _is_limit(self, distance: float) -> bool:
        held = self.found[distance]
        return held.converged and abs(held.rise - self.critical) <= TOLERANCE * min(1, self.critical)

    def _read(self, distance: float) -> bool:
        """Fit from the nearest place inside, and failing that from the original fit. Say whether either served."""
        near = self.found.get(self.inside)
        served = self._fit(distance, near)
        if near is not None and (self.wary or not served):
            served = self._fit(distance, None) or served
        if not served:
            self.failed.append(distance)
        return served

    def _fit(self, distance: float, start: Held | None) -> bool:
        held, known = self.axis.hold(self._value(distance), start), self.found.get(distance)
        self.fits += 1
        usable = held.rise < self.critical or held.converged and math.isfinite(held.rise)
        if usable and (known is None or held.rise < known.rise - TOLERANCE):
            self.found[distance] = held
        return usable

    def _confirmed(self, distance: float) -> bool:
        """Fit again from other starts, since a poor local minimum looks like a rise. Say whether the rise stands."""
        before = self.found[distance]
        self._fit(distance, None)
        if before.rise > self.critical + TOLERANCE:
            self._fit(distance, self.found.get(self.inside))
        if self.found[distance] is before or self.found[distance].rise > self.critical + TOLERANCE:
            return True
        self.found, self.wary = {at: held for at, held in self.found.items() if at <= distance}, True
        return self._is_limit(distance)

    def _ended(self, ending: Ending, limit: float) -> Side:
        readings = [(self._value(at), held.rise) for at, held in sorted(self.found.items())]
        best = min(self.found.values(), key=lambda held: held.rise, default=None)
        lowest = replace(best, state=None) if best and best.rise < -ROUNDING else None
        return Side(ending, limit, self._value(self.inside), readings, self.fits, len(self.failed), lowest)
