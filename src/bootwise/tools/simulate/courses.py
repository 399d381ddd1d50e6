"""The curves over time under each regimen, with the spread between subjects and the typical subject's interval."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.numbers import percent
from bootwise.core.pool import Pool
from bootwise.core.progress import showing
from bootwise.nlme.simulation.regimens import Regimen
from bootwise.nlme.simulation.trial import VirtualSubjects
from bootwise.pk.endpoints import with_unit
from bootwise.resampling.figures import Figure, Layer, Panel
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.tools.dosing import wording
from bootwise.tools.dosing.figures import curve_times
from bootwise.tools.dosing.predictors import Summarised, predicted, trial_of
from bootwise.tools.dosing.source import ModelSource
from bootwise.tools.simulate.groups import Arm, CovariateGroup

_MOST_SUBJECTS, _MOST_COLUMNS = 2000, 6


def time_courses(source: ModelSource, arms: Sequence[Arm], pool: Pool) -> pd.DataFrame:
    """A row for each curve that an exposure is of, regimen, group and time."""
    parts, quantities = [], source.quantities
    for (curve, (start, end)), arm in product(quantities.spans().items(), arms):
        times, found = curve_times(arm.regimen, start, end), {}
        for group in arm.groups:
            if group.drawn not in found:
                found[group.drawn] = _course(source, quantities.names[curve], times, arm.regimen, group, pool)
            keys = {"curve": quantities.names[curve], "regimen": arm.regimen.name, "group": group.level, "time": times}
            parts.append(pd.DataFrame(keys | found[group.drawn]))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def course_figures(
    source: ModelSource, courses: pd.DataFrame, arms: Sequence[Arm], titles: Mapping[Any, str]
) -> list[Figure]:
    """Each has a row of panels for each group, and a column for each regimen."""
    figures, level, quantities = list[Figure](), percent(source.rule.level), source.quantities
    cases = {group.level: group.case for arm in arms for group in arm.groups}
    for curve in quantities.spans():
        name = quantities.names[curve]
        rows = courses[courses.curve == name]
        axes = with_unit("Time", source.unit("TIME")), with_unit(name, wording.curve_unit(source, quantities, curve))
        shown = rows[["p5", "p95", "lower", "upper"]].replace([np.inf, -np.inf], np.nan)
        reach = (shown.min().min(), shown.max().max())
        # A target far beneath the peaks, as an MIC is, shows only on a log axis.
        lowest = min((level for case in cases.values() for level in quantities.levels(curve, case)), default=0)
        if logged := 0 < 30 * lowest < reach[1]:
            drawn = ["p5", "p95", "lower", "upper", "typical"]
            rows, reach = rows.assign(**rows[drawn].clip(lower=lowest / 10)), (max(reach[0], lowest / 10), reach[1])
        panels = [
            Panel(
                *axes,
                _layers(_own(rows, arm.regimen.name, group), level, quantities.levels(curve, case)),
                titles[arm.regimen.name, group],
                log_y=logged,
                y_range=reach,
            )
            for (group, case), arm in product(cases.items(), arms)
        ]
        caption = (
            "The pale band holds the middle 90% of subjects, at the estimates. The line is the typical subject"
            + (f", and the orange band its {level} interval at each time" if rows.lower.notna().any() else "")
            + ". There is no residual error."
            + (f" Nothing is drawn lower than {lowest / 10:.3g}." if logged else "")
        )
        columns = len(arms) if len(cases) > 1 and 1 < len(arms) <= _MOST_COLUMNS else None
        figures.append(Figure(f"curve-{len(figures) + 1}", f"{name} over time", caption, panels, columns=columns))
    return figures


def _own(rows: pd.DataFrame, regimen: str, group: str | None) -> pd.DataFrame:
    return rows[(rows.regimen == regimen) & ((rows.group == group) | (group is None))]


def _layers(rows: pd.DataFrame, level: str, levels: Sequence[float]) -> list[Layer]:
    time = rows.time.to_numpy()
    interval = Layer("band", time, rows[["lower", "upper"]].to_numpy().T, "interval", f"{level} interval")
    return [
        Layer("band", time, rows[["p5", "p95"]].to_numpy().T, "faint", "Middle 90% of subjects"),
        *([interval] if rows.lower.notna().any() else []),
        Layer("line", time, rows.typical.to_numpy(), "fit", "Typical subject"),
        *([Layer("horizontal", y=levels, role="reference", label="Target")] if levels else []),
    ]


def _course(
    source: ModelSource, name: str, times: np.ndarray, regimen: Regimen, group: CovariateGroup, pool: Pool
) -> dict[str, Any]:
    def typical(own: ModelSource) -> Summarised:
        trial = trial_of(own, own.quantities.readings(name, times), regimen, source.typical([group.typical]))
        return Summarised(trial, _only_subject)

    rows = predicted(source, typical, [Estimate(f"{time}", np.nan) for time in times], pool).rows(source.rule)
    found = {"typical": [row["estimate"] for row in rows]} | {k: [row[k] for row in rows] for k in ("lower", "upper")}
    some = VirtualSubjects(group.drawn.covariates.iloc[:_MOST_SUBJECTS], group.drawn.ranks[:_MOST_SUBJECTS])
    with showing("Simulating", lambda: f"the curves under '{regimen.name}'"):
        trial = trial_of(source, source.quantities.readings(name, times), regimen, some)
        measured = trial.measure(source.fits.estimates[None])[0][0]
    with np.errstate(invalid="ignore"):
        return found | dict(zip(("p5", "median", "p95"), np.quantile(measured, [0.05, 0.5, 0.95], 0, method="hazen")))


def _only_subject(measured: np.ndarray) -> np.ndarray:
    return measured[:, 0]
