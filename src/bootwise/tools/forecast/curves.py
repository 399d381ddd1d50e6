"""The figures of one patient's curves: through the records, and on under each regimen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.numbers import rounded
from bootwise.expressions.nodes import Node, leaves, walk
from bootwise.nlme.data.records import Records
from bootwise.nlme.simulation.posterior import Posterior
from bootwise.nlme.simulation.quantities import Measure, Quantities
from bootwise.nlme.simulation.regimens import Regimen
from bootwise.pk.endpoints import endpoints_of, with_unit
from bootwise.resampling.figures import Figure, Layer, Panel
from bootwise.tools.dosing import wording
from bootwise.tools.dosing.figures import curve_times
from bootwise.tools.dosing.source import ModelSource
from bootwise.tools.dosing.summaries import percentiles
from bootwise.tools.forecast.findings import AS_RECORDED, Patient
from bootwise.tools.forecast.ward import Ward, solved

_POINTS, _MOST_PANELS = 400, 12


@dataclass(frozen=True, eq=False)
class Curves:
    ward: Ward
    patient: Patient
    regimens: Sequence[Regimen]

    def figures(self) -> list[Figure]:
        """One for each curve that is asked about or, if there is none, for that of the levels."""
        ward, source = self.ward, self.ward.source
        posterior = ward.posterior(self.patient.number)
        if posterior is None or not ward.problem.records.table.find("TIME"):
            return []
        if not self.patient.entries or not (quantities := source.quantities).spans():
            quantities = _of_levels(source, ward.problem.records)
        spans, figures = quantities.spans() or dict.fromkeys(quantities.names), list[Figure]()
        for curve, span in spans.items():
            try:
                panels = self._panels(posterior, quantities, curve, span)
            except InputError:
                if span:
                    raise
                continue
            caption = (
                "The line is the patient's most likely curve, and the band holds 90% of the posterior, at the "
                "estimates and with no residual error." + (" The regimen starts at the upright line." if span else "")
            )
            name = f"curve-{self.patient.number + 1}-{len(figures) + 1}"
            figures.append(Figure(name, f"{quantities.names[curve]} over time", caption, panels, leading=True))
        return figures

    def _panels(
        self, posterior: Posterior, quantities: Quantities, curve: Node, span: tuple[float, float] | None
    ) -> list[Panel]:
        ward, source, number = self.ward, self.ward.source, self.patient.number
        name, first, start = quantities.names[curve], ward.past.firsts[number], ward.past.starts[number]

        def traced(times: np.ndarray, regimen: Regimen, amount: float, recorded: bool) -> np.ndarray:
            """A row each of the times, the most likely curve, and the band's two edges."""
            measured = ward.curve(posterior, quantities, quantities.readings(name, times), regimen, amount, recorded)
            measured = solved(measured[None], posterior.draws.weights)[0].T
            band = percentiles(measured[:, 1:], np.broadcast_to(posterior.weights, measured[:, 1:].shape))
            return np.vstack([times + (first if recorded else start), measured[:, 0], band[0], band[-1]])

        recorded = span is None or not self.regimens[0].parts
        end = start + span[1] if span and recorded else max(start, self._last) if recorded else start
        before = traced(self._recorded_times(end) - first, AS_RECORDED, 0, True)
        arms = [
            (regimen, k)
            for regimen in self.regimens
            for k in range(len(source.set.cases) if regimen.has_unknown else 1)
        ]
        courses = {("", 0): before} if recorded else {}
        for regimen, case in arms[:_MOST_PANELS] if not recorded else ():
            if span and not np.isnan(amount := self.patient.amounts.get((regimen.name, case), 0)):
                title = regimen.name + (f", with {rounded(amount, amount)} for ?" if regimen.has_unknown else "")
                courses[title, case] = np.hstack([before, traced(curve_times(regimen, *span), regimen, amount, False)])
        shown = np.hstack([own[1:].ravel() for own in courses.values()])
        axes = with_unit("Time", source.unit("TIME")), with_unit(name, wording.curve_unit(source, quantities, curve))
        panels = []
        for (title, case), own in courses.items():
            layers = [
                Layer("band", own[0], own[2:], "faint", "90% of the posterior"),
                Layer("line", own[0], own[1], "fit", "Most likely"),
            ]
            cases = [case] if "?" in title else range(len(quantities.cases))
            if levels := sorted({level for k in cases for level in quantities.levels(curve, k)}):
                layers.append(Layer("horizontal", y=levels, role="second", label="Target"))
            layers += [Layer("vertical", [start], role="reference")] if span else []
            panels.append(
                Panel(*axes, layers + self._marks(before), title, y_range=(min(np.nanmin(shown), 0), np.nanmax(shown)))
            )
        return panels

    @property
    def _last(self) -> float:
        return float(self.ward.past.time[self.ward.problem.records.starts[self.patient.number + 1] - 1])

    def _recorded_times(self, end: float) -> np.ndarray:
        """From the first record on: evenly, at each record, and on both sides of each dose."""
        past, doses = self.ward.past, self.ward.problem.doses
        rows = np.flatnonzero((past.problem.records.subject == self.patient.number) & past.is_current)
        first, repeats = past.firsts[self.patient.number], np.minimum(doses["additional"][rows], _POINTS)
        events = np.concatenate(
            [past.time[k] + doses["interval"][k] * np.arange(n + 1) for k, n in zip(rows, repeats)]
        )[-_POINTS:]
        times = np.concatenate([np.linspace(first, end, _POINTS // 2), events, events + 1e-6 * (end - first)])
        return np.unique(times[times <= end])

    def _marks(self, course: np.ndarray) -> list[Layer]:
        """The levels of each endpoint whose predictions lie on this curve, once any logarithm is undone."""
        problem, levels = self.ward.problem, self.patient.levels
        own = np.arange(*problem.observation_starts[self.patient.number : self.patient.number + 2])
        drawn = np.interp(levels["time"], course[0], course[1], np.nan, np.nan)
        known = self.ward.past.is_current[problem.records.observed[own]] & np.isfinite(drawn + levels["ipred"])
        values = np.full(len(own), np.nan)
        for endpoint in endpoints_of(problem):
            rows = known & np.isin(own, endpoint.rows)
            for base in (None, np.e, 10.0):
                with np.errstate(over="ignore"):
                    predicted, seen = (
                        base ** levels[key][rows] if base else levels[key][rows] for key in ("ipred", "dv")
                    )
                if np.isclose(predicted, drawn[rows], 1e-2).sum() > rows.sum() / 2:
                    values[rows] = seen
                    break
        measured, censored = (~np.isnan(values) & test(levels["censored"], 0) for test in (np.equal, np.not_equal))
        layers = [
            Layer("estimates", levels["time"][measured], values[measured], "data", "Level"),
            Layer("estimates", levels["time"][censored], values[censored], "failure", "Beyond this limit"),
        ]
        return [layer for layer in layers if len(layer.x)]


def _of_levels(source: ModelSource, records: Records) -> Quantities:
    """Ask for the curve that the levels are of, and not for its logarithm.

    Where the code gives a likelihood, it is IPRED or else the last variable of the amounts that the likelihood reads.
    """
    model, endpoint = source.model, endpoints_of(source.study)[0]
    curves = {key: node for key, node in model.variables.items() if key in (endpoint.variable, "IPRED")}
    if model.observed_curves() and endpoint.variable not in curves:
        (mean,), base = model.observed_curves(), endpoint.log_base
        curves = {"Prediction": Node("exp", Node("*", mean, Node("number", value=math.log(base)))) if base else mean}
    read = set(walk([model.observation.mean]))
    others = {
        key: node for key, node in model.variables.items() if key != "Y" and node in read and leaves([node], "amount")
    }
    name = (
        endpoint.variable
        if endpoint.variable in curves
        else next(iter([*curves, *sorted(others, key=lambda key: -len(walk([others[key]])))]), None)
    )
    if (curve := (others | curves).get(name or "")) is None:
        return Quantities(model, records)
    return Quantities(model, records, measures=[Measure("at", curve, 0, 0)], names={curve: str(name)})
