"""The table of a PK model's parameters, as a paper gives it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bootwise.core.numbers import ABSENT, percent, rounded
from bootwise.core.pool import Threads
from bootwise.expressions.nodes import Node, leaves
from bootwise.nlme.model.definition import Block, Model
from bootwise.nlme.model.roles import is_lognormal
from bootwise.pk.endpoints import with_unit
from bootwise.pk.estimator import PKModel
from bootwise.report.manuscript import Manuscript
from bootwise.report.methods import methods_paragraph
from bootwise.report.sections import Summary
from bootwise.report.view import NO_ESTIMATE, all_notes, page_row, with_infinities, without_failed_fits
from bootwise.resampling.consequences import Consequence, extended
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.ledger import Ledger
from bootwise.runs.results.outcome import Outcome

Cells = dict[str, str]
_SPREAD, _SHRINKAGE = "CV% or SD", "Shrinkage %"


@dataclass(frozen=True, eq=False)
class ParameterTable:
    result: Outcome
    rule: Mapping[str, Any]

    def manuscript(self) -> Manuscript:
        model, errors = self._model, self._error_parameters
        groups: dict[str, list[Cells]] = {
            "Fixed effects": [self._parameter(k) for k in range(len(model.parameters)) if k not in errors],
            "Variances between subjects": [
                row for b in model.omega if not _of_occasions(b) for row in self._variances(b)
            ],
            "Variances between occasions": [row for b in model.omega if _of_occasions(b) for row in self._variances(b)],
            "Covariances and correlations": [row for b in model.omega for row in self._covariances(b)],
            "Residual error": [
                *map(self._parameter, errors),
                *(row for block in model.sigma for row in (*self._variances(block), *self._covariances(block))),
            ],
        }
        own = len(self.result.analysis.fitted.estimates)
        groups["Derived"] = [self._row(name, None, None) for name in list(self._summary["estimates"])[own:]]
        table = Manuscript.of(self._summary["title"], groups, [])
        return replace(table, footnotes=self._footnotes(table))

    @cached_property
    def _summary(self) -> Summary:
        return without_failed_fits(self.result.summary(**self.rule))

    @cached_property
    def _model(self) -> Model:
        estimator = self.result.analysis.plan.estimator
        assert isinstance(estimator, PKModel)
        return estimator.form

    @cached_property
    def _error_parameters(self) -> list[int]:
        """Those that move the residual variance, and no prediction."""
        observation = self._model.observation
        predicting = leaves([*self._model.dynamics(), observation.mean], "theta")
        return sorted(set(leaves([observation.variance], "theta")) - set(predicting))

    @property
    def _bootstrapped(self) -> bool:
        return bool(self._summary["replicates"]["attempted"])

    @property
    def _interval(self) -> str:
        level = percent(self._summary["interval"]["level"])
        return f"{level} interval" if self._bootstrapped else f"Asymptotic {level} interval"

    def _parameter(self, index: int) -> Cells:
        parameter = self._model.parameters[index]
        return self._row(parameter.name, parameter.label, parameter.unit)

    def _variances(self, block: Block) -> list[Cells]:
        rows, between = [], block in self._model.omega
        for (i, j), name in block.names.items():
            variance = self._value(name)
            if i != j or block.fixed and not variance:
                continue
            if variance is None:
                rows += [self._row(name, block.labels.get(name), None)] if name in self._summary["estimates"] else []
                continue
            effects = [copy[i] for copy in block.effects]
            cells, sd = self._row(name, block.labels.get(name), None), math.sqrt(variance)
            relative = between and is_lognormal(self._model, effects[0])
            cells[_SPREAD] = f"{100 * sd:.1f}%" if relative else rounded(sd, sd)
            names = (self._model.effect_names[k] for k in effects if between)
            shares = [share for share in map(self._summary["fit"]["shrinkage"].get, names) if share is not None]
            rows.append(cells | {_SHRINKAGE: ", ".join(f"{round(100 * share)}" for share in shares)})
        return rows

    def _covariances(self, block: Block) -> list[Cells]:
        rows = []
        for (i, j), name in block.names.items():
            if i != j and (not block.fixed or block.start[i, j]):
                pair = [block.names[k, k] for k in (j, i)]
                rows.append(self._row(name, block.labels.get(name), None))
                rows += [] if block.fixed else [self._correlation(name, *pair)]
        return rows

    def _correlation(self, *names: str) -> Cells:
        """From a covariance and its two variances. It is one more result, with the run's own interval."""
        if None in map(self._value, names):
            return {"Parameter": f"{names[0]} as a correlation", "Estimate": NO_ESTIMATE}
        run, analysis = self.result.distribution, self.result.analysis
        own = [estimate.name for estimate in analysis.fitted.estimates]
        covariance, first, second = map(own.index, names)

        @np.errstate(all="ignore")
        def correlation(values: np.ndarray) -> Ledger:
            return Ledger.of(
                np.clip(values[:, [covariance]] / np.sqrt(values[:, [first]] * values[:, [second]]), -1, 1)
            )

        asked, rule = [Estimate("", np.nan, bounds=(-1, 1))], self.result.settings.under(self.rule).rule
        consequence = Consequence(asked, correlation, np.isin(own, names), covariances=[(covariance, first, second)])
        found = extended(analysis.bootstrap, run, consequence, Threads(1), "Correlations")
        parts = dict(zip((Node("name", value=each) for each in names), (covariance, first, second)))
        top, *sides = parts
        formula = Node("/", top, Node("sqrt", Node("*", *sides)))
        reference = analysis.fitted.reference_of(formula, parts, run) if len(run.ledger) else None
        (row,) = found.rows(rule.unnested, [reference])
        numbers = [row["estimate"], _median(found.ledger, 0), row["lower"], row["upper"]]
        estimate, median, lower, upper = (ABSENT if n is None or np.isnan(n) else f"{n:.2f}" for n in numbers)
        fewer = f", from {row['valid']:,} replicates" if 0 < row["valid"] < self._summary["replicates"]["valid"] else ""
        return {
            "Parameter": f"{names[0]} as a correlation{fewer}",
            "Estimate": estimate,
            "Bootstrap median": median,
            self._interval: f"{lower} to {upper}" if row["status"] == "ok" else ABSENT,
        }

    def _value(self, name: str) -> float | None:
        estimates = self._summary["estimates"]
        return estimates[name]["estimate"] if name in estimates else self._summary["fit"].get("fixed", {}).get(name)

    def _row(self, name: str, label: str | None, unit: str | None) -> Cells:
        title, estimates = f"{label}, {name}" if label else name, self._summary["estimates"]
        cells = dict.fromkeys(
            ("Parameter", "Estimate", "%RSE", "Bootstrap median", self._interval, _SPREAD, _SHRINKAGE), ""
        )
        if name not in estimates:
            return cells | {"Parameter": with_unit(title, unit), "Estimate": f"{self._value(name):g} (fixed)"}
        row = with_infinities(estimates[name])
        shown = page_row(name, row, self._summary)
        median = _median(self.result.distribution.ledger, list(estimates).index(name))
        return cells | {
            "Parameter": with_unit(title, row["unit"] or unit),
            **{key: shown[key] for key in ("Estimate", "%RSE", self._interval, "Null", "p")},
            "Bootstrap median": rounded(median, row["se"]),
        }

    def _footnotes(self, table: Manuscript) -> list[str]:
        fit, error = self._summary["fit"], "bootstrap" if self._bootstrapped else "asymptotic"
        meanings = {
            "%RSE": f"%RSE is the {error} standard error, as a percentage of the estimate.",
            _SPREAD: "CV% is 100 √variance, for an effect that multiplies its parameter by exp(η). For any other, "
            "the SD is √variance.",
            _SHRINKAGE: "Shrinkage is 1 − SD(η) / ω.",
        }
        effects = set(self._model.effect_names)
        residual = {key: share for key, share in fit["shrinkage"].items() if key not in effects and share is not None}
        facts = [f"The {key} shrinkage, 1 − SD(IWRES), is {share:.0%}." for key, share in residual.items()]
        if condition := fit.get("condition_number"):
            facts.append(f"The condition number is {condition:,.0f}.")
        explained = " ".join([*(text for key, text in meanings.items() if key in table.header), *facts])
        return [note for note in (explained, methods_paragraph(self._summary), *all_notes(self._summary)) if note]


def _of_occasions(block: Block) -> bool:
    return block.per is not None or len(block.effects) > 1


def _median(ledger: Ledger, result: int) -> float | None:
    values = ledger.values[ledger.reasons[:, result] == 0, result]
    return float(np.median(values)) if len(values) else None
