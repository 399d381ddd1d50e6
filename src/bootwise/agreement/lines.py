"""Straight lines through pairs: Deming's, and those of the differences and of their spread on the pairs' means."""

import math

import numpy as np

from bootwise.agreement.metrics import Metric
from bootwise.compiled.kernels import entry, inlined

LINES = (
    Metric.trend,
    Metric.trend_intercept,
    Metric.residual_sd,
    Metric.sd_trend,
    Metric.sd_intercept,
    Metric.deming_slope,
    Metric.deming_intercept,
)
SD_PER_DEPARTURE = math.sqrt(math.pi / 2)
"""A normal distribution's SD, over its mean absolute departure."""
_ROUNDING = 1e-15
_MOST_ROUNDS, _SETTLED = 50, 1e-8


def fit_lines(x: np.ndarray, y: np.ndarray, weights: np.ndarray, error_ratio: float, proportional: bool) -> np.ndarray:
    """Give a column for each of `LINES` and a row for each row of weights, with NaN where the pairs set no line.

    `error_ratio` is the variance of the errors of x over that of y. `proportional` weights Deming's line for errors
    that grow with the level.
    """
    out = np.full((len(weights), len(LINES)), np.nan)
    _fit_lines(x, y, weights, error_ratio, out)
    if proportional:
        _reweigh(x, y, weights, error_ratio, out)
    return out


@entry
def _reweigh(x: np.ndarray, y: np.ndarray, weights: np.ndarray, error_ratio: float, out: np.ndarray) -> None:
    """Weigh each pair by 1 / its true level squared, as the line gives that, until it settles (Linnet 1990)."""
    w, root = np.empty(len(x)), math.sqrt(error_ratio)
    for row in range(len(weights)):
        slope, intercept = 1.0, 0.0
        for _ in range(_MOST_ROUNDS if out[row, 5] == out[row, 5] else 0):
            for i in range(len(x)):
                gap = (y[i] - intercept - slope * x[i]) / (1 + error_ratio * slope**2)
                level = (x[i] + error_ratio * slope * gap + error_ratio * (y[i] - gap)) / (1 + error_ratio)
                w[i] = weights[row, i] / level**2
            mean_x, mean_y, xx, yy, xy = _centred(x, y, w)
            last, slope = slope, _deming_slope(xx, yy * error_ratio, xy * root) / root
            intercept = mean_y - slope * mean_x
            out[row, 5], out[row, 6] = slope, intercept
            if not abs(slope - last) > _SETTLED * abs(slope):
                break


@entry
def _fit_lines(x: np.ndarray, y: np.ndarray, weights: np.ndarray, error_ratio: float, out: np.ndarray) -> None:
    origin = x[0] if len(x) else 0.0
    level, difference = ((x - origin) + (y - origin)) / 2, y - x
    for row in range(len(weights)):
        w = weights[row]
        n = w.sum()
        if not n > 0:
            continue
        mean_x, mean_y, xx, yy, xy = _centred(x, y, w)
        out[row, 5] = _deming_slope(xx, yy * error_ratio, xy * math.sqrt(error_ratio)) / math.sqrt(error_ratio)
        out[row, 6] = mean_y - out[row, 5] * mean_x
        middle, bias, squares, _, products = _centred(level, difference, w)
        if not squares > n * (_ROUNDING * (abs(middle) + abs(origin))) ** 2:
            continue
        trend, residual, size, growth = products / squares, 0.0, 0.0, 0.0
        for i in range(len(w)):
            departure = abs(difference[i] - bias - trend * (level[i] - middle))
            residual += w[i] * departure**2
            size, growth = size + w[i] * departure, growth + w[i] * departure * (level[i] - middle)
        out[row, 0], out[row, 1] = trend, bias - trend * (origin + middle)
        if n > 2:
            out[row, 2], out[row, 3] = math.sqrt(residual / (n - 2)), SD_PER_DEPARTURE * growth / squares
            out[row, 4] = SD_PER_DEPARTURE * size / n - out[row, 3] * (origin + middle)


@inlined
def _centred(a: np.ndarray, b: np.ndarray, w: np.ndarray) -> tuple[float, float, float, float, float]:
    """The means, and the sums of squares and products. They start from a drawn pair, so equal values give zero."""
    first = 0
    while not w[first]:
        first += 1
    n = shift_a = shift_b = aa = bb = ab = 0.0
    for i in range(len(w)):
        n, shift_a, shift_b = n + w[i], shift_a + w[i] * (a[i] - a[first]), shift_b + w[i] * (b[i] - b[first])
    shift_a, shift_b = shift_a / n, shift_b / n
    for i in range(len(w)):
        u, v = a[i] - a[first] - shift_a, b[i] - b[first] - shift_b
        aa, bb, ab = aa + w[i] * u * u, bb + w[i] * v * v, ab + w[i] * u * v
    return a[first] + shift_a, b[first] + shift_b, aa, bb, ab


@inlined
def _deming_slope(xx: float, yy: float, xy: float) -> float:
    """The slope of the major axis, in whichever form does not cancel."""
    root = math.hypot(yy - xx, 2 * xy)
    if yy < xx:
        return 2 * xy / (root + xx - yy)
    return (root + yy - xx) / (2 * xy) if xy else math.nan
