"""The measures of agreement (Lin 1989; McGraw and Wong 1996; Bland and Altman 1986), for many features in one pass.

Each feature has a few *series*. For two occasions they are x, y and y - x. For more, they are the mean over the
occasions and each occasion's departure from it. Differences are taken first, so that close agreement does not cancel.
Sums are taken about a value that was drawn: a sum of squares is zero exactly when all the drawn values are equal.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from bootwise.compiled.kernels import entry, inlined, kernel
from bootwise.core.reasons import Reason

Z = 1.96
REPEATABILITY = Z * 2**0.5
_TILE = 32
"""Features that are summed together, few enough to stay in the fastest cache."""


class Metric(IntEnum):
    ccc = 0
    pearson = 1
    icc_oneway = 2
    icc_agreement = 3
    icc_consistency = 4
    icc_agreement_average = 5
    icc_consistency_average = 6
    bias = 7
    sd_difference = 8
    lower_limit = 9
    upper_limit = 10
    within_sd = 11
    repeatability = 12
    within_cv = 13
    repeatability_percent = 14
    detectable_increase = 15
    detectable_decrease = 16
    qiba_cv = 17
    ratio = 18
    lower_ratio = 19
    upper_ratio = 20
    trend = 21
    trend_intercept = 22
    residual_sd = 23
    sd_trend = 24
    sd_intercept = 25
    deming_slope = 26
    deming_intercept = 27
    passing_bablok_slope = 28
    passing_bablok_intercept = 29

    @property
    def relative(self) -> bool:
        """Whether it is measured against the spread of the subjects."""
        return self <= Metric.icc_consistency_average

    @property
    def pairs_only(self) -> bool:
        return self <= Metric.pearson or Metric.bias <= self <= Metric.upper_limit or self >= Metric.ratio

    @property
    def percent(self) -> bool:
        return Metric.within_cv <= self <= Metric.qiba_cv

    @property
    def needs_log(self) -> bool:
        return self.percent or self in LOGARITHMS

    @property
    def from_moments(self) -> bool:
        """Whether `measure` gives it."""
        return self < Metric.qiba_cv

    @property
    def of_line(self) -> bool:
        """Whether it comes from a line through the pairs."""
        return self >= Metric.trend


LOGARITHMS = {Metric.ratio: Metric.bias, Metric.lower_ratio: Metric.lower_limit, Metric.upper_ratio: Metric.upper_limit}
"""For each ratio, the metric that is its logarithm."""
AVERAGES = {
    Metric.icc_agreement_average: Metric.icc_agreement,
    Metric.icc_consistency_average: Metric.icc_consistency,
}
"""For each ICC of the raters' mean, that of a single rater."""
DEMING = (Metric.deming_slope, Metric.deming_intercept)
PASSING_BABLOK = (Metric.passing_bablok_slope, Metric.passing_bablok_intercept)


class Moments(NamedTuple):
    """One feature's sums of squares, for n subjects and k occasions. The last three are for a pair, x and y."""

    n: float
    k: float
    subjects: float
    occasions: float
    residual: float
    xx: float
    yy: float
    bias: float


@inlined
def measure(metric: int, m: Moments) -> float:
    """R, C, E and W are the mean squares of subjects, occasions, the residual, and all that is within subjects."""
    if metric == Metric.ccc.value:
        return (m.xx + m.yy - 2 * m.residual) / (m.xx + m.yy + 2 * m.occasions)
    if metric == Metric.pearson.value:
        return min(max((m.xx + m.yy - 2 * m.residual) / (2 * math.sqrt(m.xx) * math.sqrt(m.yy)), -1.0), 1.0)
    r, c, e, w = mean_squares(m)
    if metric == Metric.icc_oneway.value:
        return (r - w) / (r + (m.k - 1) * w)
    if metric <= Metric.icc_consistency.value:
        return (r - e) / (r + (m.k - 1) * e + (m.k * (c - e) / m.n if metric == Metric.icc_agreement.value else 0))
    if metric <= Metric.icc_consistency_average.value:  # it falls to -∞ as its denominator falls to zero
        return (r - e) / max(r + ((c - e) / m.n if metric == Metric.icc_agreement_average.value else 0), 0.0)
    if metric == Metric.bias.value:
        return m.bias
    if metric == Metric.sd_difference.value:
        return math.sqrt(2 * e)
    if metric <= Metric.upper_limit.value:
        return m.bias + (Z if metric == Metric.upper_limit.value else -Z) * math.sqrt(2 * e)
    if metric == Metric.within_cv.value:
        return 100 * math.sqrt(math.expm1(w))
    spread = math.sqrt(w) * (1 if metric == Metric.within_sd.value else REPEATABILITY)
    if metric <= Metric.repeatability.value:
        return spread
    return 100 * math.expm1(-spread if metric == Metric.detectable_decrease.value else spread)


@inlined
def mean_squares(m: Moments) -> tuple[float, float, float, float]:
    within = (m.occasions + m.residual) / (m.n * (m.k - 1))
    return m.subjects / (m.n - 1), m.occasions / (m.k - 1), m.residual / ((m.n - 1) * (m.k - 1)), within


@inlined
def obstacle(metric: int, m: Moments) -> int:
    """The reason why the metric is undefined, if it is."""
    if m.n < (1 if metric == Metric.bias.value or metric >= Metric.within_sd.value else 2):
        return Reason.empty_group.value
    if metric <= Metric.pearson.value and (m.xx == 0 or m.yy == 0):
        return Reason.no_variation.value
    if metric <= Metric.icc_consistency_average.value and m.subjects == 0 and m.residual == 0:
        return Reason.no_variation.value
    return Reason.ok.value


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


def squared_cvs(logarithms: np.ndarray) -> Series:
    """Give series whose `bias` is the mean of the subjects' squared CVs, of which QIBA's CV is the root."""
    values = np.exp(logarithms - logarithms.max(axis=0))
    squares = values.var(axis=0, ddof=1) / values.mean(axis=0) ** 2
    return series_of(np.array([0 * squares, squares]))


class MetricValues(NamedTuple):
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


def measure_all(series: Series, weights: np.ndarray, metrics: np.ndarray, fractional: bool) -> MetricValues:
    shape = (len(metrics), len(weights), len(series.complete))
    last = np.empty((len(series.values), len(Moments._fields), min(_TILE, shape[2])))
    out = MetricValues(np.empty(shape), np.empty(shape, np.uint8), last)
    batch = _Batch(weights.astype(float), np.argsort(weights == 0, axis=1, kind="stable"), fractional)
    _measure_all(series, batch, metrics, _Sums(*np.empty((4, series.values.shape[2]))), out)
    return MetricValues(
        out.values.transpose(1, 2, 0), out.reasons.transpose(1, 2, 0), np.hstack(list(last)).T[: shape[2]]
    )


@entry
def _measure_all(series: Series, batch: _Batch, metrics: np.ndarray, sums: _Sums, out: MetricValues) -> None:
    for tile in range(len(series.values)):
        _measure_tile(series, tile, batch, metrics, sums, out)


@kernel
def _measure_tile(
    series: Series, tile: int, batch: _Batch, metrics: np.ndarray, sums: _Sums, out: MetricValues
) -> None:
    """It leaves the last replicate's moments in `out.last`."""
    width = min(_TILE, len(series.complete))
    own = slice(tile * width, (tile + 1) * width)
    moments, counts = out.last[tile], series.complete[own]
    for row in range(len(batch.weights)):
        _sum_tile(
            series.values[tile], series.present[tile], series.gaps[tile], batch.weights[row], batch.drawn[row], sums
        )
        if series.occasions == 2:
            _pair_moments(sums, moments)
        else:
            _occasion_moments(sums, moments)
        if batch.fractional:
            _rescale(moments, counts)
        for i in range(len(metrics)):
            values, reasons = out.values[i, row, own], out.reasons[i, row, own]
            if metrics[i] == Metric.ccc.value:  # as a constant, which lets LLVM vectorise the commonest metric
                _apply(Metric.ccc.value, moments, values, reasons)
            else:
                _apply(metrics[i], moments, values, reasons)


@inlined
def _apply(metric: int, m: np.ndarray, values: np.ndarray, reasons: np.ndarray) -> None:
    for f in range(len(values)):
        own = Moments(m[0, f], m[1, f], m[2, f], m[3, f], m[4, f], m[5, f], m[6, f], m[7, f])
        values[f], reasons[f] = measure(metric, own), obstacle(metric, own)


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


@kernel
def _pair_moments(sums: _Sums, m: np.ndarray) -> None:
    """`m` has a row for each field of `Moments`, and a column for each feature."""
    width = m.shape[1]
    second, differences, bias = sums.squares[width:], sums.squares[2 * width :], sums.total[2 * width :]
    for f in range(width):
        n, xx, yy, residual = sums.n[f], sums.squares[f], second[f], differences[f] / 2
        m[0, f], m[1, f], m[2, f], m[3, f] = n, 2.0, max(xx + yy - residual, 0.0), n * bias[f] * bias[f] / 2
        m[4, f], m[5, f], m[6, f], m[7, f] = residual, xx, yy, bias[f]


@kernel
def _occasion_moments(sums: _Sums, m: np.ndarray) -> None:
    width = m.shape[1]
    k = len(sums.n) // width - 1
    for f in range(width):
        occasions = residual = 0.0
        for column in range(f + width, len(sums.n), width):
            occasions, residual = occasions + sums.n[f] * sums.total[column] ** 2, residual + sums.squares[column]
        m[0, f], m[1, f], m[2, f], m[3, f], m[4, f] = sums.n[f], k, k * sums.squares[f], occasions, residual
        m[5, f] = m[6, f] = m[7, f] = np.nan


@kernel
def _rescale(m: np.ndarray, counts: np.ndarray) -> None:
    """Fractional weights are scaled to each feature's number of subjects, so that n - 1 keeps its meaning."""
    for f in range(len(counts)):
        for sum_of_squares in range(2, 7):
            m[sum_of_squares, f] *= counts[f] / m[0, f]
        m[0, f] = counts[f]
