"""Figures of target attainment, exposures, found amounts and the effects of covariates."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.numbers import percent
from bootwise.nlme.simulation.quantities import Quantity
from bootwise.nlme.simulation.regimens import Regimen
from bootwise.pk.endpoints import with_unit
from bootwise.resampling.figures import SERIES, Figure, Layer, Panel, interval_rows
from bootwise.resampling.intervals.distribution import Row
from bootwise.tools.dosing import wording
from bootwise.tools.dosing.amounts import Goal
from bootwise.tools.dosing.source import ModelSource

_POINTS, _FEWEST_IN_AN_INTERVAL, _MOST_DOSES = 100, 10, 40


def attainment_figure(name: str, quantity: Quantity, shares: Mapping[str, Row], level: float) -> Figure:
    rows = list(shares.values())
    panel = Panel(
        "Subjects on target (%)",
        "",
        interval_rows(100 * _numbers(rows)),
        wording.defined(quantity),
        row_labels=list(shares)[::-1],
        row_notes=[wording.with_interval(row, 100, "%") for row in rows[::-1]],
        x_range=(0, 100),
    )
    caption = f"The share of simulated subjects for whom {quantity.text}{_bars(rows, level)}."
    return Figure(name, "Target attainment by regimen", caption, [panel])


def exposure_figure(
    name: str,
    quantity: Quantity,
    unit: str | None,
    rows: Mapping[str, Mapping[str, Row]],
    level: float,
    bounds: Sequence[float],
) -> Figure:
    low, median, high = ([row[key] for row in rows.values()] for key in ("p5", "median", "p95"))
    between = [_numbers(part)[0] for part in (low, high)]
    layers = [Layer("spans", between, np.arange(len(rows))[::-1], "faint", "Middle 90% of subjects")]
    layers += interval_rows(_numbers(median), "fit", "Median")
    layers += interval_rows(_numbers(low), "data", "5th and 95th percentiles") + interval_rows(_numbers(high), "data")
    layers += [Layer("vertical", bounds, role="reference", label="Target")] if bounds else []
    notes = [wording.with_interval(row) for row in median[::-1]]
    panel = Panel(with_unit(quantity.name, unit), "", layers, row_labels=list(rows)[::-1], row_notes=notes)
    caption = f"Percentiles of {quantity.text} over subjects{_bars(median, level)}. The numbers are medians."
    return Figure(name, f"{quantity.name} by regimen", caption, [panel])


def amount_figure(
    name: str, curves: pd.DataFrame, rows: Mapping[str, Row], goals: Sequence[Goal], level: float
) -> Figure:
    """`curves` has each `amount` and its `share`, under the `title` of one of the rows."""
    layers, regimens = [], {row["regimen"] for row in rows.values()}
    for k, (title, row) in enumerate(list(rows.items())[:SERIES]):
        label = title.removeprefix(f"{row['regimen']}, ") if len(regimens) == 1 else title
        own, series = curves[curves.title == title], k if len(rows) > 1 else None
        layers.append(Layer("line", own.amount.to_numpy(), 100 * own.share.to_numpy(), "fit", label, series))
        if row["estimate"] > 0:
            height = [100 * np.interp(row["estimate"], own.amount, own.share)]
            layers.append(Layer("ranges", _numbers([row])[1:], height, "fit", series=series))
            layers.append(Layer("estimates", [row["estimate"]], height, "fit", series=series))
    if any(goal.side != "best" for goal in goals):
        layers.append(Layer("horizontal", y=[100 * goals[0].reach], role="reference"))
    panel = Panel("Amount (?)", "On target (%)", layers, log_x=True, y_range=(0, 100))
    caption = f"The curves are at the estimates. The marks are the amounts found{_bars(list(rows.values()), level)}."
    return Figure(name, "Target attainment against the amount", caption, [panel])


def against_figure(
    name: str, source: ModelSource, entries: Sequence[Row], groups: Mapping[str | None, Mapping[str, Any]]
) -> list[Figure]:
    """Shares or amounts against the last number that --set gives several values, such as an MIC, if there is one."""
    numbers = source.set.everything.items()
    keys = [key for key, own in numbers if len(own) > 1 and not isinstance(own[0], str)]
    if not keys or not entries:
        return []
    key, lines, are_shares = keys[-1], dict[str, list[Row]](), entries[0]["summary"] == "share"
    for each in sorted(entries, key=lambda each: groups[each["group"]][key]):
        others = wording.described(source, {k: value for k, value in groups[each["group"]].items() if k != key})
        lines.setdefault(", ".join(filter(None, [each["regimen"], others])), []).append(each)
    layers = []
    for k, (title, rows) in enumerate(list(lines.items())[:SERIES]):
        x, y = [groups[row["group"]][key] for row in rows], _numbers(rows) * (100 if are_shares else 1)
        layers += [Layer("band", x, y[1:], "interval", series=k)] if np.isfinite(y[1:]).any() else []
        layers += [Layer("line", x, y[0], "fit", title, k), Layer("estimates", x, y[0], "fit", series=k)]
    values = [own[key] for own in groups.values()]
    doubling, title = 0 < 4 * min(values) <= max(values), "On target (%)" if are_shares else "Amount (?)"
    panel = Panel(
        with_unit(key, source.unit(key)),
        title,
        layers,
        log_x=doubling,
        log_y=doubling and not are_shares and bool((_numbers(entries)[0] > 0).any()),
        y_range=(0, 100) if are_shares else (),
    )
    what = "Target attainment" if are_shares else "The amount"
    caption = f"{what} at each value of {key}{_bars(entries, source.rule.level)}."
    return [Figure(name, f"{what} against {key}", caption, [panel])]


def forest_figure(
    name: str, title: str, rows: Mapping[str, Row], bounds: Sequence[float], reference: str, level: float
) -> Figure:
    entries = list(rows.values())
    numbers = _numbers(entries)
    layers = [
        Layer("zone", bounds, role="reference", label=f"{bounds[0]:g} to {bounds[1]:g}"),
        Layer("vertical", [1], role="reference"),
        *interval_rows(numbers),
    ]
    panel = Panel(
        f"{title}, as a ratio to the typical subject",
        "",
        layers,
        log_x=not (numbers < 0).any(),
        row_labels=list(rows)[::-1],
        row_notes=[wording.with_interval(row) for row in entries[::-1]],
    )
    caption = f"One covariate is changed at a time{_bars(entries, level)}. The typical subject has {reference}."
    return Figure(name, f"Effects of covariates on {title}", caption, [panel])


def _numbers(rows: Sequence[Row]) -> np.ndarray:
    return np.array([[row[key] for row in rows] for key in ("estimate", "lower", "upper")])


def _bars(rows: Sequence[Row], level: float) -> str:
    return f", with {percent(level)} intervals" if any(row["status"] == "ok" for row in rows) else ""


def curve_times(regimen: Regimen, start: float, end: float) -> np.ndarray:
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
