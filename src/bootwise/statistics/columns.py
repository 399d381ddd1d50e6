"""A column of numbers, and its weighted sums and order statistics.

`weights` has a row per replicate, and sums run in a fixed order.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bootwise.compiled.kernels import entry, kernel
from bootwise.resampling.survival import rounding_of, tied

Values = tuple[np.ndarray, np.ndarray]
"""By replicate: the statistic, and the reason where it is invalid."""


@dataclass(frozen=True, eq=False)
class Column:
    """A column of numbers, sorted once for all the replicates that need its order."""

    x: np.ndarray

    @cached_property
    def order(self) -> np.ndarray:
        return np.argsort(self.x, kind="stable").astype(np.uint32)

    @cached_property
    def ordered(self) -> np.ndarray:
        return np.asarray(self.x[self.order])

    @cached_property
    def distinct(self) -> np.ndarray:
        return np.unique(self.x)

    @cached_property
    def levels(self) -> np.ndarray:
        """Each value's position in `distinct`."""
        return np.unique(self.x, return_inverse=True)[1]

    @cached_property
    def rounding(self) -> float:
        return rounding_of(self.distinct)

    @cached_property
    def tied(self) -> "Column":
        return Column(tied(self.x))

    @cached_property
    def flags(self) -> np.ndarray:
        """A column of 0 and 1, in the form that can index an array."""
        return (self.x != 0).astype(np.uint8)


@kernel
def _products(w: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[float, float, float, float, float]:
    """Taken about a value that was drawn, so nothing cancels, and a constant has a sum of squares of exactly zero."""
    first = 0
    while first < len(w) - 1 and w[first] == 0:
        first += 1
    n = sx = sy = sxx = syy = sxy = 0.0
    for i in range(first, len(w)):
        dx, dy = x[i] - x[first], y[i] - y[first]
        n, sx, sy = n + w[i], sx + w[i] * dx, sy + w[i] * dy
        sxx, syy, sxy = sxx + w[i] * dx * dx, syy + w[i] * dy * dy, sxy + w[i] * dx * dy
    return n, x[first] + sx / n, sxx - sx * sx / n, syy - sy * sy / n, sxy - sx * sy / n


@entry
def products(weights: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Σw, the mean of x, and the centred sums xx, yy and xy. x and y have one row, or one per replicate."""
    out = np.empty((5, len(weights)))
    for row in range(len(weights)):
        sums = _products(weights[row], x[row % len(x)], y[row % len(y)])
        for k in range(5):
            out[k, row] = sums[k]
    return out


@entry
def window_means(
    weights: np.ndarray, order: np.ndarray, ordered: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Lay the sorted values along a line, each over the length of its weight, and average from `low` to `high`."""
    out = np.empty(len(weights))
    for row in range(len(weights)):
        w, i, reached = weights[row], 0, 0 + weights[row, order[0]]
        while reached <= low[row] and i < len(order) - 1:
            i += 1
            reached += w[order[i]]
        first, excess = ordered[i], 0.0
        while reached < high[row] and i < len(order) - 1:
            i += 1
            excess += (ordered[i] - first) * min(w[order[i]], high[row] - reached)
            reached += w[order[i]]
        out[row] = first + excess / (high[row] - low[row])
    return out


@entry
def midranks(weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Each value's rank among those drawn, where `levels` numbers the distinct values in order."""
    out, tally = np.empty(weights.shape), np.empty(levels.max() + 1)
    for row in range(len(weights)):
        tally[:] = 0
        for i in range(len(levels)):
            tally[levels[i]] += weights[row, i]
        below = 0.0
        for level in range(len(tally)):
            below, tally[level] = below + tally[level], below + tally[level] / 2
        for i in range(len(levels)):
            out[row, i] = tally[levels[i]]
    return out


def is_binary(values: np.ndarray) -> bool:
    """Say whether every value is 0 or 1."""
    return values.dtype.kind in "biuf" and bool(((values == 0) | (values == 1)).all())
