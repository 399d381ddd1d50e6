"""Two columns of one feature: the lines through them, and whether their differences change with the level.

The level is the mean of a pair.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr

from bootwise.agreement.metrics import PASSING_BABLOK, Metric
from bootwise.agreement.passing_bablok import MOST_POINTS, Slopes, passing_bablok, slopes_of
from bootwise.compiled.kernels import entry, inlined
from bootwise.core.errors import InputError

DemingWeights = Literal["auto", "equal", "cv"]
_CLEARLY = 6.0
"""The fall in -2 log likelihood at which errors in proportion to the level are preferred: odds of 20 to 1."""
LINES = tuple(metric for metric in Metric if metric.of_line and metric not in PASSING_BABLOK)
SD_PER_DEPARTURE = math.sqrt(math.pi / 2)
"""A normal distribution's SD, over its mean absolute departure."""
_ROUNDING = 1e-15
_MOST_ROUNDS, _SETTLED = 50, 1e-8
THRESHOLD = 0.025
"""For each of the two tests, so that together they raise a false alarm in about one study of twenty."""
FEWEST = 6
"""The independent subjects that a test needs."""
_NOISE = 1e-13


@dataclass(frozen=True)
class Changes:
    """The p-values of the two tests. One is NaN where the data allow no test."""

    p_bias: float = math.nan
    p_spread: float = math.nan

    @property
    def bias(self) -> bool:
        return self.p_bias < THRESHOLD

    @property
    def spread(self) -> bool:
        return self.p_spread < THRESHOLD

    def __bool__(self) -> bool:
        return self.bias or self.spread


class Deming(NamedTuple):
    """The user's choices for Deming's line."""

    error_ratio: float
    weights: DemingWeights


class Comparison:
    """The complete pairs of one feature. `block` says which of them are drawn together."""

    def __init__(self, measured: np.ndarray, block: np.ndarray, deming: Deming) -> None:
        self.kept = np.flatnonzero(np.isfinite(measured).all(axis=0))
        self.x, self.y = np.ascontiguousarray(measured[:, self.kept])
        self.block, self.error_ratio = block[self.kept], deming.error_ratio
        positive = len(self.kept) > 2 and bool((self.levels > 0).all())
        if deming.weights == "cv" and not positive:
            raise InputError("--deming-weights cv needs pairs whose means are all positive. Give equal instead.")
        self.proportional = deming.weights == "cv" or deming.weights == "auto" and positive and self._has_one_cv()
        """Whether Deming's line takes the errors to be in proportion to the level."""

    @cached_property
    def changes(self) -> Changes:
        return changes_in(self.x, self.y, self.block)

    @property
    def levels(self) -> np.ndarray:
        return np.asarray((self.x + self.y) / 2)

    @np.errstate(all="ignore")
    def _has_one_cv(self) -> bool:
        """Whether a constant CV describes the distances from the line clearly better than a constant SD does."""
        objectives = []
        for sizes, proportional in ((np.ones(len(self.x)), False), (self.levels, True)):
            lines = fit_lines(self.x, self.y, np.ones((1, len(self.x))), self.error_ratio, proportional)
            slope, intercept = lines[0, -2:]
            distances = (self.y - intercept - slope * self.x) / np.sqrt(1 + self.error_ratio * slope**2)
            objectives.append(len(sizes) * np.log(np.mean((distances / sizes) ** 2)) + 2 * np.log(sizes).sum())
        return bool(objectives[1] < objectives[0] - _CLEARLY)

    @cached_property
    def _slopes(self) -> Slopes:
        return slopes_of(self.x, self.y)

    def measure(self, weights: np.ndarray, metrics: Collection[Metric], fractional: bool) -> dict[Metric, np.ndarray]:
        """Give at least these metrics for each row of weights, with NaN where they are undefined."""
        own, found = np.ascontiguousarray(weights[:, self.kept], dtype=float), dict[Metric, np.ndarray]()
        if fractional and own.size:
            own *= len(self.kept) / own.sum(axis=1, keepdims=True)
        if not set(metrics).isdisjoint(LINES):
            found.update(zip(LINES, fit_lines(self.x, self.y, own, self.error_ratio, self.proportional).T))
        if not set(metrics).isdisjoint(PASSING_BABLOK):
            found.update(zip(PASSING_BABLOK, passing_bablok(self._slopes, own).T))
        return found

    def estimates(self, names: Sequence[str]) -> dict[str, float]:
        """Give these metrics for the original data."""
        found = self.measure(np.ones((1, self.kept.max(initial=0) + 1)), [Metric[name] for name in names], False)
        return {name: float(found[Metric[name]][0]) for name in names}


def refuse_too_many_slopes(comparisons: Sequence[Comparison]) -> None:
    """Raise an error if the slopes between all points would not fit in memory."""
    counts = [len(np.unique(each.x + 1j * each.y)) for each in comparisons]
    if sum(count**2 for count in counts) > MOST_POINTS**2:
        many = len(counts) > 1
        raise InputError(
            f"Passing-Bablok regression holds the slopes between all points, and takes as many as {MOST_POINTS:,} "
            f"different pairs give. Here there are "
            f"{f'{len(counts):,} features of up to ' if many else ''}{max(counts):,}. "
            f"Use deming_slope and deming_intercept, or choose {'fewer --features' if many else 'rows with --where'}."
        )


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


@np.errstate(all="ignore")
def changes_in(x: np.ndarray, y: np.ndarray, block: np.ndarray) -> Changes:
    """Test the slope of the differences on the level, and that of the residuals' sizes on the level's rank.

    Pairs that have the same number in `block` may be correlated.
    """
    block = np.unique(block, return_inverse=True)[1]
    if block.max(initial=0) + 1 < FEWEST:
        return Changes()
    level, difference, noise = (x + y) / 2, y - x, _NOISE * np.abs([x, y]).max()
    if min(np.ptp(level), np.ptp(difference)) <= noise:
        return Changes()
    level, difference = level - level.mean(), difference - difference.mean()
    leverage = 1 / len(x) + level**2 / (level**2).sum()
    residuals = difference - level * (level * difference).sum() / (level**2).sum()
    if np.abs(residuals).max() <= noise:
        return Changes(0.0)
    residuals /= np.sqrt(1 - leverage)
    # Where the errors are skewed, an error in the line would tilt the plain sizes. The second term cancels that.
    sizes = np.abs(residuals) - np.sign(residuals).mean() * residuals
    ranks = pd.Series(level).rank().to_numpy()
    return Changes(_p_of_slope(level, difference, block), _p_of_slope(ranks, sizes, block))


def _p_of_slope(x: np.ndarray, y: np.ndarray, block: np.ndarray) -> float:
    """Student's test with the jackknife's standard error, which needs no constant variance."""
    x, y = x - x.mean(), y - y.mean()
    n, sx, sy, xx, xy = (part.sum() - np.bincount(block, part) for part in (np.ones(len(x)), x, y, x * x, x * y))
    left_out = (xy - sx * sy / n) / (xx - sx * sx / n)
    error = np.sqrt((len(n) - 1) * left_out.var())
    return float(2 * stdtr(len(n) - 1, -np.abs((x * y).sum() / (x * x).sum() / error)))
