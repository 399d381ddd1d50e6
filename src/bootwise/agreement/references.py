"""Each metric's reference, by its kind, and its usual interval, which assumes normal data and independent subjects."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bootwise.agreement.metrics import AVERAGES, PASSING_BABLOK, REPEATABILITY, Metric, Moments, Z, mean_squares
from bootwise.expressions.nodes import Node, name
from bootwise.expressions.parser import parse
from bootwise.resampling.intervals.distribution import Distribution
from bootwise.resampling.intervals.estimate import Asymptotic
from bootwise.resampling.intervals.influence import by_jackknife
from bootwise.resampling.intervals.propagation import correlation_of, propagated
from bootwise.resampling.intervals.reference import Reference
from bootwise.resampling.intervals.spreads import Spread
from bootwise.resampling.sampling.jackknife import Jackknife

LIMITS = {Metric.lower_limit: -Z, Metric.upper_limit: Z}
_LIMITS = {metric: parse(f"bias + {z} * sd") for metric, z in LIMITS.items()}
_ENDLESS = 1e9
"""Degrees of freedom at which F(this, d) is d / χ²(d)."""


class Jackknifed(NamedTuple):
    """One result's estimate and its leave-one-out values."""

    value: float
    left_out: Jackknife


@dataclass(frozen=True, eq=False)
class Feature:
    """What the references need of one feature."""

    run: Distribution
    raters: int
    units: int
    spreads: Mapping[Metric, Spread | None]
    differences: tuple[Jackknifed, Jackknifed] | None
    """The bias and the SD of the differences, if there are limits of agreement."""

    @np.errstate(all="ignore")
    def reference(self, metric: Metric, result: int) -> Reference | None:
        own = Jackknifed(self.run.estimates[result].value, self.run.jackknife.of(result))
        if metric in AVERAGES:
            return self._of_average(own)
        if metric.relative:
            least = -1 if metric.pairs_only else -1 / (self.raters - 1)
            return by_jackknife(own.value, own.left_out, self.run.stratum_sizes, "atanh", (least, 1))
        if metric in LIMITS and self.differences:
            return self._of_limit(_LIMITS[metric], *self.differences)
        if metric.percent and metric != Metric.qiba_cv:
            return self._of_percentage(metric, own)
        if spread := self.spreads.get(metric):
            return spread.by_jackknife(own.value, own.left_out, self.units)
        return self.run.steadied(result) if metric in PASSING_BABLOK else None

    def _of_average(self, own: Jackknifed) -> Reference | None:
        """It follows from the ICC of one rater, by Spearman and Brown's formula."""
        k = self.raters
        singles = 1 / (k / np.append(own.value, own.left_out.values) - (k - 1))
        left_out = replace(own.left_out, values=singles[1:, None])
        found = by_jackknife(float(singles[0]), left_out, self.run.stratum_sizes, "atanh", (-1 / (k - 1), 1))
        return found and propagated(
            parse(f"{k} * one / max(1 + {k - 1} * one, 0)"), {name("one"): found}, np.ones((1, 1))
        )

    def _of_limit(self, formula: Node, bias: Jackknifed, sd: Jackknifed) -> Reference | None:
        spread = self.spreads[Metric.sd_difference]
        centre = by_jackknife(bias.value, bias.left_out, self.run.stratum_sizes)
        if spread is None or centre is None:
            return None
        parts = {name("bias"): centre, name("sd"): spread.by_jackknife(sd.value, sd.left_out, self.units)}
        both = replace(bias.left_out, values=np.hstack([bias.left_out.values, sd.left_out.values]))
        return propagated(formula, parts, correlation_of(both, list(parts.values())), both, self.run.stratum_sizes)

    def _of_percentage(self, metric: Metric, own: Jackknifed) -> Reference | None:
        """It is a function of the within-subject SD of the logarithms."""
        if (spread := self.spreads.get(metric)) is None:
            return None
        shares = np.append(own.value, own.left_out.values) / 100
        cv = metric == Metric.within_cv
        sds = np.sqrt(np.log1p(shares**2)) if cv else np.abs(np.log1p(shares)) / REPEATABILITY
        found = spread.by_jackknife(float(sds[0]), replace(own.left_out, values=sds[1:, None]), self.units)
        values = np.asarray(found.values)
        if metric == Metric.detectable_decrease:
            pivots, falls = -np.asarray(found.pivots)[::-1], 100 * np.expm1(-REPEATABILITY * values[::-1])
            return replace(found, pivots=pivots, values=falls, skew=-found.skew, bounds=(-100, 0))
        return replace(found, values=100 * (np.sqrt(np.expm1(values**2)) if cv else np.expm1(REPEATABILITY * values)))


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
    n, (_, _, residual, within) = m.n, mean_squares(m)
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
    if metric == Metric.detectable_decrease:
        return Asymptotic(None, (REPEATABILITY**2 * within, 0, 0, 1), (freedom, _ENDLESS), "fall")
    if metric.percent and metric != Metric.qiba_cv:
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
    n, k, (r, c, e, w) = m.n, m.k, mean_squares(m)
    if metric == Metric.icc_oneway:
        return Asymptotic(None, (-w, r, (k - 1) * w, r), (n * (k - 1), n - 1))
    if metric == Metric.icc_consistency:
        return Asymptotic(None, (-e, r, (k - 1) * e, r), ((n - 1) * (k - 1), n - 1))
    a = k * value / (n * (1 - value))
    b = 1 + a * (n - 1)
    freedom = (a * c + b * e) ** 2 / ((a * c) ** 2 / (k - 1) + (b * e) ** 2 / ((n - 1) * (k - 1)))
    return Asymptotic(None, (-n * e, n * r, k * c + (k * n - k - n) * e, n * r), (freedom, n - 1))
