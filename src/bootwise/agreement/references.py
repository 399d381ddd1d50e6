"""Each metric's reference, by its kind."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from bootwise.agreement.metrics import AVERAGES, PASSING_BABLOK, REPEATABILITY, Metric, Z
from bootwise.expressions.nodes import Node, name
from bootwise.expressions.parser import parse
from bootwise.resampling.drawing.jackknife import Jackknife
from bootwise.resampling.intervals.distribution import Distribution
from bootwise.resampling.intervals.influence import by_jackknife
from bootwise.resampling.intervals.propagation import correlation_of, propagated
from bootwise.resampling.intervals.reference import Reference
from bootwise.resampling.intervals.spreads import Spread

LIMITS = {Metric.lower_limit: -Z, Metric.upper_limit: Z}
_LIMITS = {metric: parse(f"bias + {z} * sd") for metric, z in LIMITS.items()}


@dataclass(frozen=True, eq=False)
class Column:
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
    differences: tuple[Column, Column] | None
    """The bias and the SD of the differences, if there are limits of agreement."""

    @np.errstate(all="ignore")
    def reference(self, metric: Metric, result: int) -> Reference | None:
        own = Column(self.run.estimates[result].value, self.run.jackknife.of(result))
        if metric in AVERAGES:
            return self._of_average(own)
        if metric.relative:
            least = -1 if metric.pairs_only else -1 / (self.raters - 1)
            return by_jackknife(own.value, own.left_out, self.run.stratum_sizes, "atanh", (least, 1))
        if metric in LIMITS and self.differences:
            return self._of_limit(_LIMITS[metric], *self.differences)
        if metric.percent:
            return self._of_percentage(metric, own)
        if spread := self.spreads.get(metric):
            return spread.by_jackknife(own.value, own.left_out, self.units)
        return self.run.steadied(result) if metric in PASSING_BABLOK else None

    def _of_average(self, own: Column) -> Reference | None:
        """It follows from the ICC of one rater, by Spearman and Brown's formula."""
        k = self.raters
        singles = 1 / (k / np.append(own.value, own.left_out.values) - (k - 1))
        left_out = replace(own.left_out, values=singles[1:, None])
        found = by_jackknife(float(singles[0]), left_out, self.run.stratum_sizes, "atanh", (-1 / (k - 1), 1))
        return found and propagated(
            parse(f"{k} * one / max(1 + {k - 1} * one, 0)"), {name("one"): found}, np.ones((1, 1))
        )

    def _of_limit(self, formula: Node, bias: Column, sd: Column) -> Reference | None:
        spread = self.spreads[Metric.sd_difference]
        centre = by_jackknife(bias.value, bias.left_out, self.run.stratum_sizes)
        if spread is None or centre is None:
            return None
        parts = {name("bias"): centre, name("sd"): spread.by_jackknife(sd.value, sd.left_out, self.units)}
        both = replace(bias.left_out, values=np.hstack([bias.left_out.values, sd.left_out.values]))
        return propagated(formula, parts, correlation_of(both, list(parts.values())), both, self.run.stratum_sizes)

    def _of_percentage(self, metric: Metric, own: Column) -> Reference | None:
        """It is a function of the within-subject SD of the logarithms."""
        if (spread := self.spreads.get(metric)) is None:
            return None
        shares = np.append(own.value, own.left_out.values) / 100
        cv = metric == Metric.within_cv
        sds = np.sqrt(np.log1p(shares**2)) if cv else np.log1p(shares) / REPEATABILITY
        found = spread.by_jackknife(float(sds[0]), replace(own.left_out, values=sds[1:, None]), self.units)
        values = np.asarray(found.values)
        return replace(found, values=100 * (np.sqrt(np.expm1(values**2)) if cv else np.expm1(REPEATABILITY * values)))
