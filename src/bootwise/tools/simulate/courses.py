"""The curves over time under each regimen, with the spread between subjects and the typical subject's interval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.pool import Pool
from bootwise.core.progress import showing
from bootwise.expressions.nodes import Node, walk
from bootwise.nlme.simulation.quantities import Measure, Quantities
from bootwise.nlme.simulation.regimens import Regimen
from bootwise.nlme.simulation.trial import VirtualSubjects
from bootwise.pk.endpoints import with_unit
from bootwise.report.numbers import percent
from bootwise.resampling.figures import Figure, Layer, Panel
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.tools.dosing import wording
from bootwise.tools.dosing.source import ModelSource

_POINTS, _FEWEST_IN_AN_INTERVAL, _MOST_DOSES = 100, 10, 40
_MOST_SUBJECTS, _MOST_CURVES = 2000, 4


@dataclass(frozen=True, eq=False)
class CovariateGroup:
    """The subjects at one level of --by, or all of them."""

    level: str | None
    name: str
    typical: Mapping[str, Any]
    drawn: VirtualSubjects

    def title(self, regimen: Regimen, with_regimen: bool) -> str:
        return ", ".join(filter(None, [regimen.name * (with_regimen or not self.name), self.name]))


def time_courses(
    source: ModelSource,
    quantities: Quantities,
    regimens: Sequence[Regimen],
    groups: Sequence[CovariateGroup],
    pool: Pool,
) -> pd.DataFrame:
    """A row for each curve that an exposure is of, regimen, group and time."""
    parts = []
    for curve, name in list(quantities.names.items())[:_MOST_CURVES]:
        own = [measure for measure in quantities.measures if curve in walk([measure.curve]) and measure.end > 0]
        for regimen in regimens if own else ():
            times = _times(regimen, min(measure.start for measure in own), max(measure.end for measure in own))
            for group in groups:
                keys = {"curve": name, "regimen": regimen.name, "group": group.level, "time": times}
                parts.append(pd.DataFrame(keys | _course(source, curve, times, regimen, group, pool)))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def course_figures(
    source: ModelSource, quantities: Quantities, courses: pd.DataFrame, titles: Mapping[Any, str]
) -> list[Figure]:
    figures, level = list[Figure](), percent(source.rule.level)
    for curve, name in quantities.names.items():
        rows = courses[courses.curve == name] if len(courses) else courses
        if not len(rows):
            continue
        axes = (
            with_unit("Time", source.unit("TIME")),
            with_unit(name, wording.curve_unit(source, quantities, curve)),
        )
        shown = rows[["p5", "p95", "lower", "upper"]].replace([np.inf, -np.inf], np.nan)
        reach = (shown.min().min(), shown.max().max())
        levels = [m.level for m in quantities.measures if m.curve is curve and m.kind == "time_above"]
        panels = [
            Panel(*axes, _layers(_own(rows, regimen, group), level, levels), title, y_range=reach)
            for (regimen, group), title in titles.items()
        ]
        caption = (
            "The pale band holds the middle 90% of subjects, at the estimates. The line is the typical subject"
            + (f", and the orange band its {level} interval at each time" if rows.lower.notna().any() else "")
            + ". There is no residual error."
        )
        figures.append(Figure(f"curve-{len(figures) + 1}", f"{name} over time", caption, panels))
    return figures


def _own(rows: pd.DataFrame, regimen: str, group: str | None) -> pd.DataFrame:
    return rows[(rows.regimen == regimen) & ((rows.group == group) | (group is None))]


def _layers(rows: pd.DataFrame, level: str, levels: Sequence[float]) -> list[Layer]:
    time = rows.time.to_numpy()
    return [
        Layer("band", time, rows[["p5", "p95"]].to_numpy().T, "faint", "Middle 90% of subjects"),
        Layer("band", time, rows[["lower", "upper"]].to_numpy().T, "interval", f"{level} interval"),
        Layer("line", time, rows.typical.to_numpy(), "fit", "Typical subject"),
        *([Layer("horizontal", y=levels, role="reference", label="Level")] if levels else []),
    ]


def _course(
    source: ModelSource, curve: Node, times: np.ndarray, regimen: Regimen, group: CovariateGroup, pool: Pool
) -> dict[str, Any]:
    measures = [Measure("at", curve, time, time) for time in times.tolist()]
    typical = source.trial(measures, regimen, source.typical([group.typical]))
    results = [Estimate(f"{time}", np.nan) for time in times]
    rows = source.predicted(typical, _only_subject, results, pool).rows(source.rule)
    found = {"typical": [row["estimate"] for row in rows]} | {k: [row[k] for row in rows] for k in ("lower", "upper")}
    some = VirtualSubjects(group.drawn.covariates.iloc[:_MOST_SUBJECTS], group.drawn.ranks[:_MOST_SUBJECTS])
    with showing("Simulating", lambda: f"the curves under '{regimen.name}'"):
        measured = source.trial(measures, regimen, some).measure(source.estimates[None])[0][0]
    with np.errstate(invalid="ignore"):
        return found | dict(zip(("p5", "median", "p95"), np.quantile(measured, [0.05, 0.5, 0.95], 0, method="hazen")))


def _only_subject(measured: np.ndarray) -> np.ndarray:
    return measured[:, 0]


def _times(regimen: Regimen, start: float, end: float) -> np.ndarray:
    """From time 0, unless that would take in too many doses to draw. The points are closest just after each dose."""
    doses = regimen.times_until(end)
    first = 0.0 if len(doses) <= _MOST_DOSES else max(doses[-_MOST_DOSES], doses[doses <= start].max(initial=0))
    edges = np.unique([first, *doses[doses > first], *regimen.infusion_ends(first, end), end])
    parts = []
    for low, high in pairwise(edges):
        count = max(round(_POINTS * (high - low) / (end - first)), _FEWEST_IN_AN_INTERVAL)
        shares = np.maximum(np.linspace(0, 1, count) ** 1.6, 1e-7 if low else 0)
        parts.append(np.append(low + (high - low) * shares[:-1], high))
    return np.concatenate(parts)
