"""Passing and Bablok's (1983) line, for any weights on the pairs.

The slope is the median of the slopes between all points, where those of -1 are left out and those below -1 count as
steeper than vertical. The slopes are sorted once. In a replicate each weighs the product of its points' weights, so two
copies of a point give none. The weight below a place in that order is the weight of the inversions of a permutation,
which takes n log n steps. So a replicate starts from the original median, and walks the short way to its own.
"""

from typing import NamedTuple

import numpy as np

from bootwise.compiled.kernels import entry, kernel

MOST_POINTS = 5000
"""The slopes between this many different points take 150 MB."""
_ROUNDING = 1e-14
_TIED = 1e-11
"""Slopes that are this near differ only by the rounding of the data."""


class Slopes(NamedTuple):
    """The different points in order of x + y, and the slopes between them in their own order."""

    x: np.ndarray
    y: np.ndarray
    diagonal: np.ndarray
    """Points that have the same number here have a slope of -1 between them."""
    point: np.ndarray
    """The point of each pair of the data."""
    values: np.ndarray
    first: np.ndarray
    second: np.ndarray
    """Each slope above -1, and its two points."""
    cuts: np.ndarray
    ranks: np.ndarray
    """Two places among the slopes, around the original median. For each, the permutation that inverts those before."""


def slopes_of(x: np.ndarray, y: np.ndarray) -> Slopes:
    """Sort the slopes between these points."""
    points, point = np.unique(np.column_stack([x, y]), axis=0, return_inverse=True)
    order = np.argsort(points.sum(axis=1), kind="stable")
    sums, sizes = points[order].sum(axis=1), np.abs(points[order]).sum(axis=1)
    diagonal = np.cumsum(np.diff(sums, prepend=sums[:1]) > _ROUNDING * sizes)
    order = order[np.lexsort((-points[order, 0], diagonal))]
    x, y = np.ascontiguousarray(points[order].T)
    values, first, second = _all_slopes(x, y, diagonal)
    by_slope = np.argsort(values)
    values, first, second = values[by_slope], first[by_slope], second[by_slope]
    start = np.zeros(2, np.int64), np.tile(np.arange(len(x)), (2, 1))
    slopes = Slopes(x, y, diagonal, np.argsort(order)[point.ravel()], values, first, second, *start)
    return _around(slopes, passing_bablok(slopes, np.ones((1, len(slopes.point))))[0, 0])


def passing_bablok(slopes: Slopes, weights: np.ndarray) -> np.ndarray:
    """Give the slope and the intercept for each row of weights, with NaN where there is none."""
    out = np.full((len(weights), 2), np.nan)
    _fit(slopes, weights, out)
    return out


def _around(slopes: Slopes, median: float) -> Slopes:
    """Cut on each side of the median and its ties. Rounding can leave a cut with no permutation: it then moves out."""
    size = len(slopes.x)
    for reach in (1 + abs(median)) * _TIED * np.logspace(-1, 7, 5) if np.isfinite(median) else ():
        cuts = np.searchsorted(slopes.values, [median - reach, median + reach])
        passed = [[np.bincount(p[:cut], minlength=size) for p in (slopes.first, slopes.second)] for cut in cuts]
        ranks = np.array([np.arange(size) + up - down for up, down in passed])
        if (np.sort(ranks) == np.arange(size)).all():
            return slopes._replace(cuts=cuts, ranks=ranks)
    return slopes


@entry
def _all_slopes(x: np.ndarray, y: np.ndarray, diagonal: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    most, count = len(x) * (len(x) - 1) // 2, 0
    values, first, second = np.empty(most), np.empty(most, np.uint16), np.empty(most, np.uint16)
    for i in range(len(x)):
        for j in range(i + 1, len(x)):
            if diagonal[i] != diagonal[j] and x[j] >= x[i]:
                values[count] = (y[j] - y[i]) / (x[j] - x[i]) if x[j] > x[i] else np.inf
                first[count], second[count] = i, j
                count += 1
    return values[:count], first[:count], second[:count]


@entry
def _fit(s: Slopes, weights: np.ndarray, out: np.ndarray) -> None:
    w, tree = np.empty(len(s.x)), np.empty(len(s.x) + 1)
    for row in range(len(weights)):
        w[:] = 0
        for pair in range(len(s.point)):
            w[s.point[pair]] += weights[row, pair]
        total = before = own = 0.0
        for i in range(len(w)):
            if i and s.diagonal[i] != s.diagonal[i - 1]:
                before, own = before + own, 0.0
            total, own = total + before * w[i], own + w[i]
        if not total > 0:
            continue
        low, high = _inversions(s.ranks[0], w, tree), _inversions(s.ranks[1], w, tree)
        nudge = min(1e-12 * total, 0.1)
        slope = (_slope_at(s, w, total / 2 - nudge, low, high) + _slope_at(s, w, total / 2 + nudge, low, high)) / 2
        out[row, 0] = slope
        if np.isfinite(slope):
            heights = s.y - slope * s.x
            order = np.argsort(heights)
            out[row, 1] = _median(heights, order, w)


@kernel
def _inversions(ranks: np.ndarray, w: np.ndarray, tree: np.ndarray) -> float:
    """The weight of the pairs of points that the ranks put out of order, by a Fenwick tree."""
    for node in range(len(tree)):
        tree[node] = 0.0
    total = 0.0
    for i in range(len(w)):
        if w[i]:
            node = len(w) - ranks[i] - 1
            while node:
                total, node = total + w[i] * tree[node], node & (node - 1)
            node = len(w) - ranks[i]
            while node < len(tree):
                tree[node] += w[i]
                node += node & -node
    return total


@kernel
def _slope_at(s: Slopes, w: np.ndarray, target: float, low: float, high: float) -> float:
    """The slope at which the weight passes the target. `low` and `high` are the weights below the two cuts."""
    start, end = s.cuts[0], s.cuts[1]
    if target < low:
        for k in range(start - 1, -1, -1):
            low -= w[s.first[k]] * w[s.second[k]]
            if low < target:
                return float(s.values[k])
        return np.nan
    if target >= high:
        start, low = end, high
    elif s.values[end - 1] - s.values[start] <= _TIED * abs(s.values[start]):
        return float(s.values[(start + end) // 2])
    for k in range(start, len(s.values)):
        low += w[s.first[k]] * w[s.second[k]]
        if low > target:
            return float(s.values[k])
    return np.nan


@kernel
def _median(values: np.ndarray, order: np.ndarray, w: np.ndarray) -> float:
    half, below, lower = w.sum() / 2, 0.0, np.nan
    for i in order:
        below += w[i]
        if np.isnan(lower) and below > half * (1 - 1e-12):
            lower = values[i]
        if below > half * (1 + 1e-12):
            return float(lower + values[i]) / 2
    return np.nan
