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


def fit_lines(x: np.ndarray, y: np.ndarray, weights: np.ndarray, error_ratio: float) -> np.ndarray:
    """Give a column for each of `LINES` and a row for each row of weights, with NaN where the pairs set no line.

    `error_ratio` is the variance of the errors of x over that of y.
    """
    out = np.full((len(weights), len(LINES)), np.nan)
    _fit_lines(x, y, weights, error_ratio, out)
    return out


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
