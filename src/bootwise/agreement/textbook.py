"""The usual intervals for one feature's metrics, which assume normal data and independent subjects."""

import math
from dataclasses import replace

from bootwise.agreement.metrics import AVERAGES, REPEATABILITY, Metric, Moments, Z, mean_squares
from bootwise.resampling.intervals.asymptotic import Asymptotic
from bootwise.resampling.intervals.spreads import Spread

_ENDLESS = 1e9
"""Degrees of freedom at which F(this, d) is d / χ²(d)."""


def textbook_interval(metric: Metric, value: float, m: Moments) -> Asymptotic | None:
    """Give a metric's usual interval, or None where its formula is undefined, as for a correlation of exactly 1."""
    try:
        return _interval(metric, value, m) if m.n >= 3 else None
    except (ArithmeticError, ValueError):
        return None


def exponential(interval: Asymptotic | None, ratio: float) -> Asymptotic | None:
    """Give a ratio's interval from that of its logarithm."""
    return interval and replace(interval, se=ratio * (interval.se or 0), link="exp")


def spread_of(metric: Metric, m: Moments) -> Spread | None:
    """Give a metric's chi-square law, if it is a spread. The percentages are near enough to standard deviations."""
    spread = metric in (Metric.sd_difference, Metric.within_sd, Metric.repeatability, Metric.residual_sd)
    return Spread.of_sample(_freedom(metric, m), 2) if spread or metric.percent else None


def _freedom(metric: Metric, m: Moments) -> float:
    return {Metric.sd_difference: m.n - 1, Metric.residual_sd: m.n - 2}.get(metric, m.n * (m.k - 1))


def _interval(metric: Metric, value: float, m: Moments) -> Asymptotic | None:
    n, (_, _, residual, within) = m.n, mean_squares.py_func(m)  # type: ignore[attr-defined]
    if metric in (Metric.ccc, Metric.pearson):
        spread = _lins_error(value, m) if metric == Metric.ccc else 1 / math.sqrt(n - 3)
        return Asymptotic(spread * (1 - value**2), (math.atanh(value), spread, 1, 0), link="tanh")
    if metric in AVERAGES:  # Spearman and Brown's formula, applied to the limits for a single rater
        single = _icc_interval(AVERAGES[metric], value / (m.k - (m.k - 1) * value), m)
        a, b, c, d = single.coefficients
        return replace(single, coefficients=(m.k * a, m.k * b, max(c + (m.k - 1) * a, 0), d + (m.k - 1) * b))
    if metric == Metric.trend:
        level_squares = m.subjects / 2
        return Asymptotic.wald(value, math.sqrt((2 * m.residual / level_squares - value**2) / (n - 2)), [n - 2])
    if metric.of_line and metric != Metric.residual_sd:
        return None
    if metric.relative:
        return _icc_interval(metric, value, m)
    if metric in (Metric.bias, Metric.lower_limit, Metric.upper_limit):  # Bland and Altman 1999
        factor = 1 / n + (metric != Metric.bias) * Z**2 / (2 * n - 2)
        return Asymptotic.wald(value, math.sqrt(2 * residual * factor), [n - 1])
    freedom = _freedom(metric, m)
    if metric.percent:
        link, variance = ("cv", within) if metric == Metric.within_cv else ("change", REPEATABILITY**2 * within)
        return Asymptotic(None, (0, variance, 1, 0), (_ENDLESS, freedom), link)
    return Asymptotic(value / math.sqrt(2 * freedom), (0, value**2, 1, 0), (_ENDLESS, freedom), "sqrt")


def _lins_error(c: float, m: Moments) -> float:
    """Give the standard error of atanh CCC (Lin 1989, as corrected in Lin 2000)."""
    spread = math.sqrt(m.xx) * math.sqrt(m.yy)
    r, u2 = (m.xx + m.yy - 2 * m.residual) / (2 * spread), m.n * m.bias**2 / spread
    first = (1 - r**2) * c**2 / ((1 - c**2) * r**2)
    rest = (2 * c**3 * (1 - c) * u2 / r - c**4 * u2**2 / (2 * r**2)) / (1 - c**2) ** 2
    return math.sqrt((first + rest) / (m.n - 2))


def _icc_interval(metric: Metric, value: float, m: Moments) -> Asymptotic:
    """McGraw and Wong 1996, table 7. q is a quantile of F with the residual's degrees of freedom on top."""
    n, k, (r, c, e, w) = m.n, m.k, mean_squares.py_func(m)  # type: ignore[attr-defined]
    if metric == Metric.icc_oneway:
        return Asymptotic(None, (-w, r, (k - 1) * w, r), (n * (k - 1), n - 1))
    if metric == Metric.icc_consistency:
        return Asymptotic(None, (-e, r, (k - 1) * e, r), ((n - 1) * (k - 1), n - 1))
    a = k * value / (n * (1 - value))
    b = 1 + a * (n - 1)
    freedom = (a * c + b * e) ** 2 / ((a * c) ** 2 / (k - 1) + (b * e) ** 2 / ((n - 1) * (k - 1)))
    return Asymptotic(None, (-n * e, n * r, k * c + (k * n - k - n) * e, n * r), (freedom, n - 1))
