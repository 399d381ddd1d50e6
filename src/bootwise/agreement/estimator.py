"""`Agreement`: the estimator."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bootwise.agreement.figures import pair_figures, ranking_figure
from bootwise.agreement.measurements import Measurements, from_long, from_pair
from bootwise.agreement.metrics import Metric, Moments
from bootwise.agreement.moments import Measured, measure_all, series_of
from bootwise.agreement.textbook import spread_of, textbook_interval
from bootwise.core.errors import InputError, counted, listing, suggestion
from bootwise.core.reasons import Reason
from bootwise.resampling.capabilities import Described, Illustrated
from bootwise.resampling.drawing.draws import Draws
from bootwise.resampling.estimator import Estimator, Request, Study
from bootwise.resampling.figures import Figure
from bootwise.resampling.intervals.distribution import Findings, Row
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.ledger import Ledger

_FOR_FEATURES = ("ccc", "icc_agreement", "repeatability", "within_cv", "repeatability_percent")


@dataclass(frozen=True)
class Agreement(Estimator):
    """Agreement between two columns or, with `occasion`, of many features in a long table."""

    first: str | None = None
    second: str | None = None
    occasion: str | None = None
    occasions: Sequence[str] = ()
    features: Sequence[str] = ()
    metrics: Sequence[str] = ()
    log: bool = False

    kind = "agree"

    def __post_init__(self) -> None:
        for option in ("occasions", "features", "metrics"):
            given = getattr(self, option)
            object.__setattr__(self, option, [given] if isinstance(given, str) else list(map(str, given)))
        paired = self.first is not None and self.second is not None
        if paired == (self.occasion is not None) or paired and (self.occasions or self.features):
            raise InputError("Give either --pair A B, or --unit and --occasion with any --occasions and --features.")
        for metric in self.metrics:
            if metric not in Metric.__members__:
                raise InputError(f"'{metric}' is not a metric. {suggestion(metric, Metric.__members__)}")

    @property
    def default_replicates(self) -> int:
        return 9999 if self.occasion is None else 1999

    def study(self, request: Request) -> Study:
        if self.occasion is None:
            return from_pair(request, [str(self.first), str(self.second)], self.log)
        return from_long(request, self.occasion, self.occasions, self.features, self.log)

    def fit(self, study: Study) -> "AgreementFit":
        assert isinstance(study, Measurements)
        pairs = len(study.occasions) == 2
        possible = [m.name for m in Metric if (pairs or not m.pairs_only) and (self.log or not m.percent)]
        if impossible := [metric for metric in self.metrics if metric not in possible]:
            remedy = "--log" if Metric[impossible[0]].percent else "two occasions: choose them with --occasions"
            raise InputError(f"{impossible[0]} needs {remedy}.")
        usual = [metric for metric in possible if study.features is None or metric in _FOR_FEATURES]
        return AgreementFit(study, list(dict.fromkeys(self.metrics)) or usual, self.log)


class AgreementFit(Described, Illustrated):
    """The metrics of one study: a result for each metric of each feature."""

    views_follow_rule = True

    def __init__(self, study: Measurements, metrics: list[str], log: bool) -> None:
        self.study, self.metrics, self.log, self.series = study, metrics, log, series_of(study.measured)
        self.independent = not study.design.clustered and study.measured.shape[1] == study.design.units
        self.estimates = self._estimates()
        subject = " and ".join(study.occasions) if study.features is None else counted(len(study.features), "feature")
        self.title = f"Agreement of {subject}"
        self.procedure = (
            f"{self.title}{', on natural logarithms,' * log} was measured by {listing(metrics, 20)}. A subject's "
            "measurements were always drawn together."
        )
        order = f"; differences are {study.occasions[1]} minus {study.occasions[0]}" * (len(study.occasions) == 2)
        self.facts = {"Occasions" if study.features else "Pair": listing(study.occasions, 10) + order}
        self.facts |= {"Scale": "natural logarithms"} if log else {}
        self.notes, self.coding = self._notes(), f"the occasions {', '.join(study.occasions)}"

    def refit(self, draws: Draws) -> Ledger:
        weights = draws.row_weights if self.study.features is None else draws.weights
        values, reasons, _ = self._measure(weights, draws.fractional)
        return Ledger.of(values.reshape(len(weights), -1), reasons.reshape(len(weights), -1))

    def tables(self, findings: Findings) -> dict[str, pd.DataFrame]:
        if self.study.features is None:
            return {}
        table = {"feature": self.study.features, "subjects": self.series.complete.astype(int)}
        for metric in self.metrics:
            rows = self._by_feature(findings, metric).values()
            for suffix, key in (("", "estimate"), *((f"_{key}", key) for key in ("lower", "upper", "valid", "status"))):
                table[metric + suffix] = [row[key] for row in rows]
        return {"features": pd.DataFrame(table).sort_values(self.metrics[0], ascending=False, kind="stable")}

    def figures(self, findings: Findings) -> list[Figure]:
        study = self.study
        if study.measured.shape[::2] != (2, 1):
            return ranking_figure(self.metrics[0], self._by_feature(findings, self.metrics[0]))
        x, y = study.measured[:, np.isfinite(study.measured).all(axis=(0, 2)), 0]
        names = [f"{'log ' * self.log}{' '.join([*(study.features or ()), name])}" for name in study.occasions]
        return pair_figures(x, y, names, dict(zip(self.metrics, findings.rows.values())))

    def _by_feature(self, findings: Findings, metric: str) -> dict[str, Row]:
        return {feature: findings.rows[f"{feature}:{metric}"] for feature in self.study.features or ()}

    def _measure(self, weights: np.ndarray, fractional: bool = False) -> Measured:
        return measure_all(self.series, weights, np.array([Metric[metric] for metric in self.metrics]), fractional)

    def _estimates(self) -> list[Estimate]:
        original, estimates = self.refit(Draws.original(self.study.design)), []
        results = iter(zip(original.valid_values()[0].tolist(), original.reasons[0].tolist()))
        subjects = self.study.measured.shape[1]
        for feature, sums in zip(self.study.features or [""], self._measure(np.ones((1, subjects))).last.tolist()):
            own = Moments(*sums)
            lost = subjects - int(own.n)
            notes = [f"This feature is missing for {counted(lost, 'unit')}, which it leaves out."] * bool(lost)
            for name, (value, reason) in zip(self.metrics, results):
                metric, key = Metric[name], f"{feature}:{name}" if feature else name
                usual = textbook_interval(metric, value, own) if self.independent and reason == Reason.ok else None
                unit, spread = "%" * metric.percent or None, spread_of(metric, own)
                estimates.append(Estimate(key, value, reason, unit, None, usual, notes=notes, spread=spread))
        return estimates

    def _notes(self) -> list[str]:
        notes = []
        if any(Metric[metric].relative for metric in self.metrics):
            notes.append(
                "CCC and the ICCs depend on the range of the subjects: the same errors give a higher value in a more "
                "varied group. The limits of agreement and the repeatability do not."
            )
        if not self.independent:
            notes.append("Every pair counts equally. The textbook intervals need independent pairs, and are not given.")
        if len(self.study.features or ()) > 1:
            notes.append("Each interval is for one feature. Among many, some will miss. features.csv ranks them all.")
        return notes
