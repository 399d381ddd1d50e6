"""The results of one agreement study, for the original data and for any weights."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from bootwise.agreement import notes
from bootwise.agreement.comparison import Comparison, Deming, refuse_too_many_slopes
from bootwise.agreement.figures import FittedLine, PairFigures, ranking_figure, raters_figure
from bootwise.agreement.limits import (
    CHANGING_SPREAD,
    EVEN_SPREAD,
    MovingLimits,
    RepeatedPairs,
    as_ratios,
    brief,
    pointwise,
)
from bootwise.agreement.measurements import Measurements
from bootwise.agreement.metrics import (
    DEMING,
    LOGARITHMS,
    PASSING_BABLOK,
    Metric,
    Moments,
    Series,
    measure_all,
    series_of,
    squared_cvs,
)
from bootwise.agreement.references import LIMITS, Feature, Jackknifed, exponential, spread_of, textbook_interval
from bootwise.core.errors import counted, listing
from bootwise.core.notes import Note
from bootwise.core.reasons import Reason
from bootwise.resampling.estimator import Fitted
from bootwise.resampling.figures import Figure
from bootwise.resampling.intervals.distribution import Distribution, Findings, Row
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.reference import Reference
from bootwise.resampling.intervals.spreads import Spread
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.requirements import Requirement, verdicts
from bootwise.resampling.sampling.draws import Draws
from bootwise.resampling.sampling.jackknife import jackknife_of

_OF_SINGLE_DIFFERENCES = (Metric.sd_difference, *LIMITS)
_BAND_POINTS = 41


class AgreementFit(Fitted):
    """The metrics of one study: a result for each metric of each feature.

    With `usual`, a pair whose differences change with the level gains the coefficients of the limits that follow it.
    """

    has_figures = views_follow_rule = True

    def __init__(
        self,
        study: Measurements,
        metrics: list[Metric],
        log: bool,
        deming: Deming,
        usual: bool,
        requirements: Sequence[Requirement],
    ) -> None:
        self.requirements = requirements
        self.study, self.metrics, self.log, self.series = study, metrics, log, series_of(study.measured)
        design = study.design
        self.independent = not design.clustered and study.measured.shape[1] == design.units
        self.comparisons = self._comparisons(deming)
        self.pair = self.comparisons[0] if study.measured.shape[::2] == (2, 1) else None
        self.subjects = None
        if self.pair and study.measured.shape[1] > design.units:
            self.subjects = RepeatedPairs(self.pair.y - self.pair.x, design.row_unit)
        if self.pair and usual and study.features is None and self.pair.changes:
            self.metrics = list(dict.fromkeys([*metrics, *(Metric[name] for name in _form_for(self.pair))]))
        self.names = [metric.name for metric in self.metrics]
        forms = [form for form in (CHANGING_SPREAD, EVEN_SPREAD) if set(form) <= set(self.names)]
        self.moving = self._moving_limits(forms[0]) if forms else None
        self.estimates = self._estimates()
        self._describe(deming.error_ratio)

    def refit(self, draws: Draws) -> Ledger:
        weights = draws.row_weights if self.study.features is None else draws.weights
        summed = [metric for metric in self.metrics if metric.from_moments]
        if self.subjects and Metric.bias not in summed:
            summed.append(Metric.bias)
        found = measure_all(self.series, weights, np.array(summed, dtype=int), draws.fractional)
        if summed == self.metrics and not self.subjects:
            return Ledger.of(found.values.reshape(len(weights), -1), found.reasons.reshape(len(weights), -1))
        values, reasons = (dict(zip(summed, part.transpose(2, 0, 1))) for part in found[:2])
        if self.subjects:
            sd = self.subjects.components(draws.weights.astype(float)).sd[:, None]
            values |= {Metric.sd_difference: sd} | {m: values[Metric.bias] + z * sd for m, z in LIMITS.items()}
            reasons |= dict.fromkeys(_OF_SINGLE_DIFFERENCES, np.isnan(sd) * np.uint8(Reason.empty_group))
        lines = [metric for metric in self.metrics if metric.of_line]
        fits = [each.measure(weights, lines, draws.fractional) for each in self.comparisons if lines]
        for metric in self.metrics:
            if metric.of_line:
                values[metric] = np.column_stack([fit[metric] for fit in fits])
                reasons[metric] = np.isnan(values[metric]) * np.uint8(Reason.not_identified)
            elif metric == Metric.qiba_cv:
                means = measure_all(self._squared_cvs, weights, np.array([Metric.bias]), draws.fractional)
                values[metric], reasons[metric] = 100 * np.sqrt(np.abs(means.values[..., 0])), means.reasons[..., 0]
            elif metric in LOGARITHMS:
                with np.errstate(over="ignore"):
                    values[metric], reasons[metric] = np.exp(values[LOGARITHMS[metric]]), reasons[LOGARITHMS[metric]]
        stacked = (np.stack([part[metric] for metric in self.metrics], axis=2) for part in (values, reasons))
        return Ledger.of(*(part.reshape(len(weights), -1) for part in stacked))

    def references(self, run: Distribution) -> list[Reference | None]:
        differences, found = self._differences() if self._has(list(LIMITS)) else None, []
        for number, own in enumerate(self._moments):
            spreads = {metric: self._spread(metric, own) for metric in (*self.metrics, Metric.sd_difference)}
            units = min(int(own.n), self.study.design.blocks)
            feature = Feature(
                run, len(self.study.occasions), units, spreads, differences[number] if differences else None
            )
            for result, metric in enumerate(self.metrics, number * len(self.metrics)):
                found.append(feature.reference(metric, result) if run.estimates[result].reason == Reason.ok else None)
        return found

    def _differences(self) -> list[tuple[Jackknifed, Jackknifed]]:
        """Give each feature's bias and SD of the differences, which need not be among the results."""
        parts, design = copy.copy(self), self.study.design
        parts.metrics = [Metric.bias, Metric.sd_difference]
        left_out = jackknife_of(design, lambda draws: parts.refit(draws).valid_values())
        values = parts.refit(Draws.original(design)).valid_values()[0].tolist()
        columns = [Jackknifed(value, left_out.of(k)) for k, value in enumerate(values)]
        return list(zip(columns[::2], columns[1::2]))

    def tables(self, findings: Findings) -> dict[str, pd.DataFrame]:
        moving = self._moving_table(findings)
        tables = {"limits": as_ratios(moving[1]) if self.log else moving[1]} if moving else {}
        if self.study.features is None:
            return tables
        table = {"feature": self.study.features, "subjects": self.series.complete.astype(int)}
        if self.requirements:
            found = verdicts(self.requirements, findings.rows)
            table["meets"] = [found[feature] == "meets" for feature in self.study.features]
        if self.study.set_aside:
            tables["set_aside"] = pd.DataFrame({"feature": self.study.set_aside, "reason": "not positive"})
        for metric in self.names:
            rows = self._by_feature(findings, metric).values()
            for suffix, key in (("", "estimate"), *((f"_{key}", key) for key in ("lower", "upper", "valid", "status"))):
                table[metric + suffix] = [row[key] for row in rows]
        return {"features": pd.DataFrame(table).sort_values(self.names[0], ascending=False, kind="stable"), **tables}

    def figures(self, findings: Findings) -> list[Figure]:
        study, pair = self.study, self.pair
        if pair is None and study.features is None:
            return [raters_figure(study.measured[:, :, 0], study.occasions, self.log)]
        if pair is None:
            metric = self.requirements[0].result if self.requirements else self.names[0]
            bounds = [each.bound for each in self.requirements if each.result == metric]
            return ranking_figure(metric, self._by_feature(findings, metric), bounds)
        if len(pair.x) < 2:
            return []
        names = [" ".join([*(study.features or ()), name]) for name in study.occasions]
        sd = self.subjects.original.sd if self.subjects else (pair.y - pair.x).std(ddof=1)
        figures, moving = PairFigures(pair.x, pair.y, names, self.log, float(sd)), self._moving_table(findings)
        rows = dict(zip(self.names, findings.rows.values()))
        return [figures.bland_altman(rows, moving), figures.scatter(self._lines(pair, findings)), figures.histogram()]

    def _moving_table(self, findings: Findings) -> tuple[MovingLimits, pd.DataFrame] | None:
        """Give the limits that follow the level, if the findings have their coefficients."""
        found = {estimate.name for estimate in findings.distribution.estimates}
        if self.moving is None or any(estimate.name not in found for estimate in self.estimates):
            return None
        return self.moving, self.moving.table(findings, self._places(list(self.moving.coefficients)))

    def _lines(self, pair: Comparison, findings: Findings) -> list[FittedLine]:
        """Give the regressions that were asked for. One has a band if both its coefficients are results."""
        lines, grid = [], np.linspace(pair.x.min(), pair.x.max(), _BAND_POINTS)
        for title, metrics in (("Deming", DEMING), ("Passing-Bablok", PASSING_BABLOK)):
            names = [metric.name for metric in metrics]
            if self._has(metrics) and np.isfinite(own := list(pair.estimates(names).values())).all():
                band = None
                if set(names) <= set(self.names):
                    band = pointwise(findings, self._places(names), np.vander(grid, 2)).assign(x=grid)
                lines.append(FittedLine(title, own[0], own[1], band))
        return lines

    def _has(self, metrics: Sequence[Metric]) -> bool:
        return any(metric in self.metrics for metric in metrics)

    def _places(self, names: Sequence[str]) -> list[int]:
        return [self.names.index(name) for name in names]

    def _by_feature(self, findings: Findings, metric: str) -> dict[str, Row]:
        return {feature: findings.rows[f"{feature}:{metric}"] for feature in self.study.features or ()}

    def _comparisons(self, deming: Deming) -> list[Comparison]:
        measured, design = self.study.measured, self.study.design
        if measured.shape[::2] != (2, 1) and not any(metric.of_line for metric in self.metrics):
            return []
        block = design.unit_block[design.row_unit] if self.study.features is None else design.unit_block
        deming = deming if self._has(DEMING) else deming._replace(weights="equal")
        comparisons = [Comparison(own, block, deming) for own in measured.transpose(2, 0, 1)]
        if self._has(PASSING_BABLOK):
            refuse_too_many_slopes(comparisons)
        return comparisons

    def _moving_limits(self, form: Sequence[str]) -> MovingLimits | None:
        if self.pair is None or not np.isfinite(list((coefficients := self.pair.estimates(form)).values())).all():
            return None
        return MovingLimits(self.pair.levels, coefficients, self.independent)

    def _estimates(self) -> list[Estimate]:
        original, estimates = self.refit(Draws.original(self.study.design)), list[Estimate]()
        results = iter(zip(original.valid_values()[0].tolist(), original.reasons[0].tolist()))
        subjects = self.study.measured.shape[1]
        for feature, own in zip(self.study.features or [""], self._moments):
            found = {}
            lost = subjects - int(own.n)
            gaps = [Note("agreement.missing", units=lost)] if lost else []
            for metric, name, (value, reason) in zip(self.metrics, self.names, results):
                plain = Estimate(f"{feature}:{name}" if feature else name, value, reason, notes=gaps)
                found[metric] = self._with_theory(plain, metric, own)
            for ratio in found.keys() & LOGARITHMS.keys():
                offset = self.metrics.index(LOGARITHMS[ratio]) - self.metrics.index(ratio)
                usual = exponential(found[LOGARITHMS[ratio]].asymptotic, found[ratio].value)
                found[ratio] = replace(found[ratio], asymptotic=usual, exponential_of=offset)
            estimates += found.values()
        return estimates

    def _with_theory(self, estimate: Estimate, metric: Metric, own: Moments) -> Estimate:
        """Add what is known of a result that bears on its interval."""
        known = self.independent and estimate.reason == Reason.ok and metric not in LOGARITHMS
        return replace(
            estimate,
            unit="%" if metric.percent else None,
            asymptotic=textbook_interval(metric, estimate.value, own) if known else None,
            is_spread=self._spread(metric, own) is not None,
            bounds=(None, 1.0 if metric.relative else None),
        )

    def _spread(self, metric: Metric, own: Moments) -> Spread | None:
        if self.subjects and metric in (Metric.sd_difference, Metric.residual_sd):
            return Spread.of_sample(self.subjects.freedom, 2)
        return spread_of(metric, own)

    @cached_property
    def _squared_cvs(self) -> Series:
        return squared_cvs(self.study.measured)

    @cached_property
    def _moments(self) -> list[Moments]:
        """Each feature's sums of squares."""
        weights = np.ones((1, self.study.measured.shape[1]))
        sums = measure_all(self.series, weights, np.zeros(0, dtype=int), False).last
        return list(map(Moments._make, sums.tolist()))

    def _describe(self, error_ratio: float) -> None:
        study, log, sides = self.study, self.log, self.study.occasions
        two = len(sides) == 2
        subject = " and ".join(sides) if two else counted(len(sides), "rater")
        self.title = f"Agreement of {counted(len(study.features), 'feature') if study.features else subject}"
        self.procedure = (
            f"{self.title}{', on natural logarithms,' if log else ''} was measured by {listing(self.names, 30)}. "
            "A subject's measurements were always drawn together."
        )
        order = f"; differences are {sides[1]} minus {sides[0]}" if two else ""
        if self._has(list(LOGARITHMS)):
            order += f"; ratios are {sides[1]} over {sides[0]}"
        if self._has(DEMING + PASSING_BABLOK):
            order += f"; lines are of {sides[1]} on {sides[0]}"
        facts = {"Occasions" if study.features else "Pair" if two else "Raters": listing(sides, 10) + order}
        facts |= {"Scale": "natural logarithms"} if log else {}
        if study.set_aside:
            facts["Set aside"] = (
                f"{counted(len(study.set_aside), 'feature')} with a value that is not positive (set_aside.csv)"
            )
            self.procedure += f" Features that were not positive ({len(study.set_aside):,}) were set aside."
        changes = {each.name.rpartition(":")[2]: each.value for each in self.estimates}
        rise, fall = (changes.get(f"detectable_{way}", np.nan) for way in ("increase", "decrease"))
        if len(self._moments) == 1 and np.isfinite(rise + fall):
            facts["Real change"] = f"a rise of more than {brief(rise)}%, or a fall of more than {brief(-fall)}%"
        if self._has(DEMING):
            errors = notes.error_fact(sides, error_ratio)
            facts["Deming"] = f"{errors} (--error-ratio {error_ratio:g})"
            if weighted := sum(each.proportional for each in self.comparisons):
                where = "" if weighted == len(self.comparisons) else f", in {counted(weighted, 'feature')}"
                facts["Deming"] += f"; weighted for a constant CV{where}"
                errors += f", and the pairs were weighted for errors in proportion to the level (Linnet 1990){where}"
            self.procedure += f" In Deming's regression, {errors}."
        if self.subjects and self._has(_OF_SINGLE_DIFFERENCES):
            facts["Limits"] = notes.repeated_fact(self.subjects)
            self.procedure += " The limits of agreement allow for several pairs in a subject (Bland and Altman 2007)."
        if self.moving:
            facts |= notes.limit_facts(self.moving, log)
            self.procedure += " Limits that follow the level were found by regression (Bland and Altman 1999)."
        self.facts, self.notes, self.coding = facts, self._notes(), f"the occasions {', '.join(sides)}"

    def _notes(self) -> list[Note]:
        study, pair, found = self.study, self.pair, []
        constant = any(Metric.bias <= metric <= Metric.trend for metric in self.metrics)
        if pair and constant and pair.changes and (limits := self._moving_limits(_form_for(pair))):
            found += notes.change_notes(pair, limits, study.occasions, self.log, self.moving is not None)
        if self._has(PASSING_BABLOK) and any(
            c.estimates(["deming_slope"])["deming_slope"] < 0 for c in self.comparisons
        ):
            found.append(Note("agreement.falling", features=pair is None))
        lost = sum(study.left_out.get(f"missing {name}", 0) for name in study.occasions)
        if study.features is None and pair is None and lost:
            found.append(Note("agreement.unrated", lost=lost, rows=lost + len(study.table)))
        if any(metric.relative for metric in self.metrics):
            found.append(Note("agreement.range"))
        if Metric.repeatability_percent in self.metrics:
            found.append(Note("agreement.increases_only"))
        if not self.independent:
            found.append(Note("agreement.dependent"))
        if len(study.features or ()) > 1:
            found.append(Note("agreement.many"))
        return found


def _form_for(pair: Comparison) -> Sequence[str]:
    return CHANGING_SPREAD if pair.changes.spread else EVEN_SPREAD
