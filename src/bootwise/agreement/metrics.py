"""The measures of agreement (Lin 1989; McGraw and Wong 1996; Bland and Altman 1986)."""

import math
from enum import IntEnum
from typing import NamedTuple

from bootwise.compiled.kernels import inlined
from bootwise.core.reasons import Reason

Z = 1.96
REPEATABILITY = Z * 2**0.5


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
    ratio = 15
    lower_ratio = 16
    upper_ratio = 17
    trend = 18
    trend_intercept = 19
    residual_sd = 20
    sd_trend = 21
    sd_intercept = 22
    deming_slope = 23
    deming_intercept = 24
    passing_bablok_slope = 25
    passing_bablok_intercept = 26

    @property
    def relative(self) -> bool:
        """Whether it is measured against the spread of the subjects."""
        return self <= Metric.icc_consistency_average

    @property
    def pairs_only(self) -> bool:
        return self <= Metric.pearson or Metric.bias <= self <= Metric.upper_limit or self >= Metric.ratio

    @property
    def percent(self) -> bool:
        return self in (Metric.within_cv, Metric.repeatability_percent)

    @property
    def needs_log(self) -> bool:
        return self.percent or self in LOGARITHMS

    @property
    def from_moments(self) -> bool:
        """Whether `measure` gives it."""
        return self < Metric.ratio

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
    return 100 * math.expm1(spread) if metric == Metric.repeatability_percent.value else spread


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
