"""Weighted sums of squares of many features in one pass, and the metrics from them.

Each feature has a few *series*. For two occasions they are x, y and y - x. For more, they are the mean over the
occasions and each occasion's departure from it. Differences are taken first, so that close agreement does not cancel.
Sums are taken about a value that was drawn: a sum of squares is zero exactly when all the drawn values are equal.
"""

from typing import NamedTuple

import numpy as np

from bootwise.agreement.metrics import Moments, measure, obstacle
from bootwise.compiled.kernels import entry, inlined, kernel

_TILE = 32
"""Features that are summed together, few enough to stay in the fastest cache."""


class Series(NamedTuple):
    values: np.ndarray
    present: np.ndarray
    """These two are by tile, subject and column. The columns are the tile's features, for each series in turn."""
    gaps: np.ndarray
    """Which tiles have a missing value."""
    complete: np.ndarray
    """Each feature's number of subjects."""
    occasions: int


class _Sums(NamedTuple):
    origin: np.ndarray
    n: np.ndarray
    total: np.ndarray
    squares: np.ndarray


def series_of(measured: np.ndarray) -> Series:
    """`measured` is by occasion, subject and feature, with NaN for what is missing."""
    shifts = measured - measured[0]
    if len(measured) == 2:
        series = np.array([*measured, shifts[1]])
    else:
        series = np.array([measured[0] + shifts.mean(axis=0), *(shifts - shifts.mean(axis=0))])
    width = min(_TILE, series.shape[2])
    padded = np.pad(series, ((0, 0), (0, 0), (0, -series.shape[2] % width)))
    tiles = padded.reshape(*series.shape[:2], -1, width).transpose(2, 1, 0, 3)
    present = np.broadcast_to(np.isfinite(tiles).all(axis=2, keepdims=True), tiles.shape)
    values, there = (
        np.ascontiguousarray(a, dtype=float).reshape(*a.shape[:2], -1) for a in (np.where(present, tiles, 0), present)
    )
    complete = np.isfinite(measured).all(axis=0).sum(axis=0).astype(float)
    return Series(values, there, np.asarray(~present.all(axis=(1, 2, 3))), complete, len(measured))


class Measured(NamedTuple):
    values: np.ndarray
    reasons: np.ndarray
    """These two are by replicate, feature and metric."""
    last: np.ndarray
    """The last replicate's `Moments`, by feature."""


class _Batch(NamedTuple):
    weights: np.ndarray
    drawn: np.ndarray
    """The subjects, with those that have weight first."""
    fractional: bool


def measure_all(series: Series, weights: np.ndarray, metrics: np.ndarray, fractional: bool) -> Measured:
    shape = (len(weights), len(series.complete), len(metrics))
    out = Measured(np.empty(shape), np.empty(shape, np.uint8), np.empty((shape[1], len(Moments._fields))))
    batch = _Batch(weights, np.argsort(weights == 0, axis=1, kind="stable"), fractional)
    _measure_all(series, batch, metrics, _Sums(*np.empty((4, series.values.shape[2]))), out)
    return out


@entry
def _measure_all(series: Series, batch: _Batch, metrics: np.ndarray, sums: _Sums, out: Measured) -> None:
    for tile in range(len(series.values)):
        _measure_tile(series, tile, batch, metrics, sums, out)


@kernel
def _measure_tile(series: Series, tile: int, batch: _Batch, metrics: np.ndarray, sums: _Sums, out: Measured) -> None:
    width = min(_TILE, len(series.complete))
    for row in range(len(batch.weights)):
        _sum_tile(
            series.values[tile], series.present[tile], series.gaps[tile], batch.weights[row], batch.drawn[row], sums
        )
        for feature in range(tile * width, min((tile + 1) * width, len(series.complete))):
            count = series.complete[feature] if batch.fractional else 0.0
            m = _moments(sums, feature - tile * width, width, series.occasions, count)
            for i in range(len(metrics)):
                out.values[row, feature, i] = measure(metrics[i], m)
                out.reasons[row, feature, i] = obstacle(metrics[i], m)
            for field in range(len(m) if row == len(batch.weights) - 1 else 0):
                out.last[feature, field] = m[field]


@inlined
def _sum_tile(x: np.ndarray, present: np.ndarray, gaps: bool, w: np.ndarray, drawn: np.ndarray, sums: _Sums) -> None:
    """It leaves each column's mean in `total`, and its centred sum of squares in `squares`."""
    origin, n, total, squares = sums
    for k in range(len(origin)):
        origin[k], n[k], total[k], squares[k] = x[drawn[0], k], 0.0, 0.0, 0.0
    for position in range(len(drawn) if gaps else 0):
        subject = drawn[position]
        for k in range(len(origin) if w[subject] else 0):
            weight = w[subject] * present[subject, k]
            origin[k] = origin[k] if n[k] else x[subject, k]
            shift = x[subject, k] - origin[k]
            n[k], total[k], squares[k] = n[k] + weight, total[k] + weight * shift, squares[k] + weight * shift * shift
    whole = 0.0 if gaps else _add_in_fours(x, w, drawn, sums)
    for k in range(len(origin)):
        n[k] += whole
        shift = total[k] / n[k]
        total[k], squares[k] = origin[k] + shift, squares[k] - total[k] * shift


@inlined
def _add_in_fours(x: np.ndarray, w: np.ndarray, drawn: np.ndarray, sums: _Sums) -> float:
    """Four subjects to each load and store of the sums. Gives the total weight."""
    origin, _, total, squares = sums
    at, end, whole = 0, len(drawn) - 1, 0.0
    while at <= end and w[drawn[at]]:
        s0, s1, s2, s3 = drawn[at], drawn[min(at + 1, end)], drawn[min(at + 2, end)], drawn[min(at + 3, end)]
        w0, w1, w2, w3 = w[s0], w[s1] * (at + 1 <= end), w[s2] * (at + 2 <= end), w[s3] * (at + 3 <= end)
        x0, x1, x2, x3 = x[s0], x[s1], x[s2], x[s3]
        for k in range(len(origin)):
            a, b, c, d = x0[k] - origin[k], x1[k] - origin[k], x2[k] - origin[k], x3[k] - origin[k]
            total[k] += (w0 * a + w1 * b) + (w2 * c + w3 * d)
        for k in range(len(origin)):  # apart, since LLVM vectorises a loop only if it writes to few arrays
            a, b, c, d = x0[k] - origin[k], x1[k] - origin[k], x2[k] - origin[k], x3[k] - origin[k]
            squares[k] += (w0 * a * a + w1 * b * b) + (w2 * c * c + w3 * d * d)
        at, whole = at + 4, whole + (w0 + w1) + (w2 + w3)
    return whole


@inlined
def _moments(sums: _Sums, at: int, width: int, k: int, count: float) -> Moments:
    """Fractional weights are scaled to `count` subjects, so that n - 1 keeps its meaning."""
    n, scale = (count, count / sums.n[at]) if count else (sums.n[at], 1.0)
    first = scale * sums.squares[at]
    if k == 2:
        second, residual = scale * sums.squares[at + width], scale * sums.squares[at + 2 * width] / 2
        bias = sums.total[at + 2 * width]
        return Moments(n, 2.0, max(first + second - residual, 0.0), n * bias * bias / 2, residual, first, second, bias)
    occasions = residual = 0.0
    for column in range(at + width, len(sums.n), width):
        occasions, residual = occasions + n * sums.total[column] ** 2, residual + scale * sums.squares[column]
    return Moments(n, float(k), k * first, occasions, residual, np.nan, np.nan, np.nan)
