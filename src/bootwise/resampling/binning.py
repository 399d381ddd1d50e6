"""The bars of a histogram that a few wild values do not flatten."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

_FENCE = 6
"""A value is wild if it lies so many interquartile ranges beyond a quartile."""


class Bins(NamedTuple):
    """The counts of the values between two fences, and the finite values that lie beyond those."""

    edges: np.ndarray
    counts: np.ndarray
    fences: tuple[float, float]
    beyond: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, count: int, marks: Iterable[float] = ()) -> "Bins":
        """Make about `count` bins of finite values. The axis goes on to any of the `marks` that are not far out."""
        low, high = _fences(values)
        ends = [low, high, *(mark for mark in marks if low - (high - low) / 2 <= mark <= high + (high - low) / 2)]
        near = (values >= min(ends)) & (values <= max(ends))
        edges = _edges(values[near], count)
        return cls(edges, np.histogram(values[near], edges)[0], (min(ends), max(ends)), values[~near])

    def placed(self, marks: Iterable[float]) -> list[float]:
        """Make those that are off the scale infinite, so that they are drawn as arrowheads."""
        low, high = self.fences
        return [-np.inf if mark < low else np.inf if mark > high else mark for mark in marks]

    @property
    def off_the_scale(self) -> str:
        """Count what the bars leave out, and say how far it goes."""
        sides = self.beyond[self.beyond < self.fences[0]], self.beyond[self.beyond > self.fences[1]]
        ends = [float(f"{furthest(side):.3g}") for side, furthest in zip(sides, (min, max)) if len(side)]
        return f"{len(self.beyond):,} off the scale, out to {' and '.join(f'{end:g}' for end in ends)}" if ends else ""


def _fences(values: np.ndarray) -> tuple[float, float]:
    """Where the middle half are tied, more of the values set the scale."""
    for tail in (0.25, 0.1, 0.025):
        low, high = np.quantile(values, [tail, 1 - tail])
        if high - low > 1e-6 * max(abs(low), abs(high)):
            return low - _FENCE * (high - low), high + _FENCE * (high - low)
    return -np.inf, np.inf


def _edges(values: np.ndarray, count: int) -> np.ndarray:
    """Values on a lattice get whole steps to a bin, so that the bars do not alternate."""
    low, width = values.min(), np.ptp(values)
    if width <= 1e-12 * abs(low):
        return low + (abs(low) * 0.02 or 0.02) * np.arange(-10.5, 11)
    step = np.diff(np.unique(np.round((values - low) / width, 9))).min() * width
    size = step * np.ceil(width / count / step)
    return np.asarray(low - step / 2 + size * np.arange(np.ceil((width + step) / size - 1e-6) + 1))
