"""Figures with a row for each regimen or covariate: target attainment, exposures and the forest plot."""

from collections.abc import Mapping, Sequence

import numpy as np

from bootwise.nlme.simulation.quantities import Quantity
from bootwise.pk.endpoints import with_unit
from bootwise.report.numbers import percent
from bootwise.resampling.figures import Figure, Layer, Panel, interval_rows
from bootwise.resampling.intervals.distribution import Row
from bootwise.tools.dosing import wording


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
    name: str, quantity: Quantity, unit: str | None, rows: Mapping[str, Mapping[str, Row]], level: float
) -> Figure:
    low, median, high = ([row[key] for row in rows.values()] for key in ("p5", "median", "p95"))
    between = [_numbers(part)[0] for part in (low, high)]
    layers = [Layer("spans", between, np.arange(len(rows))[::-1], "faint", "Middle 90% of subjects")]
    layers += interval_rows(_numbers(median), "fit", "Median")
    layers += interval_rows(_numbers(low), "data", "5th and 95th percentiles") + interval_rows(_numbers(high), "data")
    notes = [wording.with_interval(row) for row in median[::-1]]
    panel = Panel(with_unit(quantity.name, unit), "", layers, row_labels=list(rows)[::-1], row_notes=notes)
    caption = f"Percentiles of {quantity.text} over subjects{_bars(median, level)}. The numbers are medians."
    return Figure(name, f"{quantity.name} by regimen", caption, [panel])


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
        log_x=not (numbers <= 0).any(),
        row_labels=list(rows)[::-1],
        row_notes=[wording.with_interval(row) for row in entries[::-1]],
    )
    caption = f"One covariate is changed at a time{_bars(entries, level)}. The typical subject has {reference}."
    return Figure(name, f"Effects of covariates on {title}", caption, [panel])


def _numbers(rows: Sequence[Row]) -> np.ndarray:
    return np.array([[row[key] for row in rows] for key in ("estimate", "lower", "upper")])


def _bars(rows: Sequence[Row], level: float) -> str:
    return f", with {percent(level)} intervals" if any(row["status"] == "ok" for row in rows) else ""
