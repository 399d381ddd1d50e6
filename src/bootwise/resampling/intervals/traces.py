"""Every parameter's whole profile, as a reference. All are traced together, with a few quick fits for each.

The root of the objective's rise is the pivot. `profile.py` makes the slower search for one limit that a user asks for.
"""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

import numpy as np

from bootwise.resampling.intervals.reference import ANYWHERE, Bounds, Reference, around, pivots_at

Hold = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Takes which parameter each fit holds, a guess at its solution with that value set, and the nearest solution known.

Gives the root of each fit's rise, which is NaN if it failed, and the solutions.
"""
_GOALS = ((1.0, 0.01), (0.5, 0.25), (1.35, 0.15), (2.0, 0.25), (3.2, 0.25))
"""The roots that are read, as multiples of that of a 95% limit, and how near to each a reading must come."""
_MOST_FITS, _GROWTH, _HORIZON = 24, 4.0, 1e4
_USUAL = np.array([1.959964])


@dataclass(frozen=True)
class Traced:
    """What is known of one parameter beforehand."""

    place: int
    slopes: np.ndarray
    """How every parameter moves while the root rises by 1, if the model is linear."""
    scale: float = 1.0
    """Its true standard error, over the one that the objective implies."""
    freedom: float = math.inf
    bounds: Bounds = ANYWHERE


@dataclass(frozen=True, eq=False)
class Trace:
    """One parameter's profile: the solutions, in order, and the pivot at each."""

    parameter: Traced
    pivots: np.ndarray
    points: np.ndarray
    open_ended: Sequence[bool]
    """Whether each side goes on to its bound with no further rise."""

    def table(self, values: np.ndarray, ends: Bounds) -> tuple[np.ndarray, np.ndarray]:
        """Give the knots of a function that has these values along the profile, and `ends` where that is open."""
        before, after = (slice(int(is_open) * 2) for is_open in self.open_ended)
        pivots = [(self.pivots[0] - np.array([1, 1e-6]))[before], self.pivots, (self.pivots[-1] + [1e-6, 1])[after]]
        return np.concatenate(pivots), np.concatenate([np.full(2, ends[0])[before], values, np.full(2, ends[1])[after]])

    def reference(self) -> Reference:
        own, values = self.parameter, self.points[:, self.parameter.place]
        centre = float(values[np.abs(self.pivots).argmin()])
        table = around(*self.table(values, own.bounds), (centre, centre))
        return Reference("profile", *table, own.freedom, bounds=own.bounds)


def traced(estimates: np.ndarray, parameters: Sequence[Traced], hold: Hold) -> list[Trace]:
    """Follow each parameter downward and upward from the estimates."""
    sides = [_Side(estimates, parameter, sign) for parameter in parameters for sign in (-1, 1)]
    walks = [(side, side.walk()) for side in sides]
    asked = [(side, walk, wanted) for side, walk in walks if (wanted := next(walk, None))]
    while asked:
        places = np.array([side.parameter.place for side, _, _ in asked])
        roots, points = hold(places, *(np.array([wanted[k] for _, _, wanted in asked]) for k in (0, 1)))
        for (side, _, _), root, point in zip(asked, roots.tolist(), points):
            side.last = (root / side.parameter.scale, point)
        asked = [(side, walk, wanted) for side, walk, _ in asked if (wanted := next(walk, None))]
    found = []
    for down, up in zip(sides[::2], sides[1::2]):
        pivots = np.array([*(-root for root in down.roots[:0:-1]), *up.roots])
        points = np.array([*down.points[:0:-1], *up.points])
        found.append(Trace(up.parameter, pivots, points, (down.open_ended, up.open_ended)))
    return found


class _Side:
    """The readings on one side of one parameter, in order of their distances from the estimate."""

    def __init__(self, estimates: np.ndarray, parameter: Traced, sign: int) -> None:
        self.parameter, self.sign, self.centre = parameter, sign, float(estimates[parameter.place])
        self.room = abs(parameter.bounds[sign > 0] - self.centre)
        self.distances, self.roots, self.points = [0.0], [0.0], [estimates]
        self.last: tuple[float, np.ndarray] = (math.nan, estimates)
        self.open_ended = True

    def walk(self) -> Generator[tuple[np.ndarray, np.ndarray], None, None]:
        """Yield the starts of each fit that is wanted. Its outcome is in `last` by the next turn."""
        usual = float(pivots_at(_USUAL, self.parameter.freedom)[0])
        se = float(self.parameter.slopes[self.parameter.place]) * self.parameter.scale
        horizon, wall = min(_HORIZON * max(abs(self.centre), se), self.room * (1 - 1e-9)), math.inf
        for _ in range(_MOST_FITS):
            goals = [g * usual for g, near in _GOALS if min(abs(r / usual - g) for r in self.roots) > near]
            if not goals or self.distances[-1] >= horizon and min(goals) > self.roots[-1]:
                break
            distance = self._distance(goals[0] if self.distances[-1] < horizon else min(goals), se, wall)
            place = int(np.searchsorted(self.distances, distance))
            yield self._guess(distance, place), self.points[place - 1]
            if math.isfinite(self.last[0]):
                if place < len(self.roots) and self._is_cliff(distance, place):
                    del self.distances[place], self.roots[place], self.points[place]
                self.distances.insert(place, distance)
                self.roots.insert(place, self.last[0])
                self.points.insert(place, self.last[1])
                # A fit can only overstate the rise, so a lower reading farther out corrects those before it.
                for k in range(len(self.roots) - 2, 0, -1):
                    self.roots[k] = min(self.roots[k], self.roots[k + 1] * (1 - 1e-9))
            else:
                wall = min(wall, distance)
        self.open_ended = self.roots[-1] < (_GOALS[-1][0] - _GOALS[-1][1]) * usual

    def _is_cliff(self, distance: float, place: int) -> bool:
        """Whether the next reading is much higher and hardly farther. Its fit started far off, so it is made again."""
        near = self.distances[place] - distance < 0.05 * min(distance, self.room - distance)
        return near and self.roots[place] > 1.3 * self.last[0]

    def _distance(self, goal: float, se: float, wall: float) -> float:
        """Interpolate between readings, or else step outward, but only part of the way to a bound or a failure."""
        d, r = self.distances, self.roots
        above = next((k for k, root in enumerate(r) if root > goal), None)
        if above is not None:
            share = (goal - r[above - 1]) / (r[above] - r[above - 1])
            if r[above] > 2 * goal:
                share = max(share, 0.5)
            return d[above - 1] + share * (d[above] - d[above - 1])
        wanted = goal * se / 2
        if len(d) > 1:
            slope = (r[-1] - r[-2]) / (d[-1] - d[-2])
            wanted = min(d[-1] + (goal - r[-1]) / slope if slope > 0 else math.inf, _GROWTH * d[-1])
        return min(wanted, d[-1] + (min(wall, self.room) - d[-1]) * (0.5 if wall < self.room else 0.9))

    def _guess(self, distance: float, place: int) -> np.ndarray:
        k, d = self.parameter.place, self.distances
        if len(d) == 1:
            slopes = self.sign * self.parameter.slopes / self.parameter.slopes[k]
        else:
            after = min(place, len(d) - 1)
            slopes = (self.points[after] - self.points[after - 1]) / (d[after] - d[after - 1])
        guess = self.points[place - 1] + slopes * (distance - d[place - 1])
        guess[k] = self.centre + self.sign * distance
        return np.asarray(guess)
