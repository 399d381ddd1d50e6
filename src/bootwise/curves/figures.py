"""The figures of a curve fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from bootwise.curves.layout import CurveLayout, spans_decades
from bootwise.resampling.figures import SERIES, Figure, Layer, Panel

BUNDLE = 200
_MOST_PAIRED, _NEAR = 5, 2


@dataclass(frozen=True, eq=False)
class PredictorAxis:
    """One predictor as a horizontal axis. On a log axis, zero is drawn a decade below the least positive value."""

    name: str
    observed: np.ndarray

    def place(self, x: np.ndarray) -> np.ndarray:
        return np.where(x == 0, self.observed[self.observed > 0].min() / 10, x) if spans_decades(self.observed) else x

    def along(self, grid: np.ndarray) -> np.ndarray:
        """Place a curve. It is not joined to zero across doses that only other groups have, where it is not known."""
        x = self.place(grid)
        apart = len(x) > 1 and x[0] != grid[0] and x[1] > _NEAR * self.observed[self.observed > 0].min()
        return np.append(np.nan, x[1:]) if apart else x

    def panel(self, y_label: str, layers: Sequence[Layer]) -> Panel:
        logged = spans_decades(self.observed)
        zero_at = float(self.place(np.zeros(1))[0]) if logged and self.observed.min() == 0 else None
        return Panel(self.name, y_label, layers, log_x=logged, zero_at=zero_at)


@dataclass(frozen=True, eq=False)
class GroupCurve:
    """One group's data, and its curve at the values in `grid`: the column `fit`, with any bands."""

    x: np.ndarray
    y: np.ndarray
    grid: np.ndarray
    curve: pd.DataFrame


def _common_axis(traces: Mapping[str, GroupCurve], predictor: str) -> PredictorAxis:
    return PredictorAxis(predictor, np.unique(np.concatenate([trace.x for trace in traces.values()])))


def group_figures(
    column: str, traces: Mapping[str, GroupCurve], predictor: str, response: str, level: float
) -> list[Figure]:
    """Draw every group on one pair of axes. Where there are too many to tell apart, it has the curves alone."""
    axis, layers = _common_axis(traces, predictor), []
    if len(traces) > SERIES:
        x, y = np.full((2, len(traces), max(len(trace.grid) for trace in traces.values())), np.nan)
        for row, trace in enumerate(traces.values()):
            x[row, : len(trace.grid)], y[row, : len(trace.grid)] = axis.along(trace.grid), trace.curve["fit"]
        layers = [Layer("lines", x, y, "fit")]
        valid = np.isfinite(y).any(axis=1).sum()
        caption = f"The fits of {valid:,} of the {len(traces):,} groups. Their bands are in bands.csv."
    else:
        for series, (label, trace) in enumerate(traces.items()):
            x, curve = axis.along(trace.grid), trace.curve
            if "lower" in curve:
                layers.append(Layer("band", x, [curve["lower"], curve["upper"]], series=series))
            layers.append(Layer("line", x, curve["fit"], series=series))
            layers.append(Layer("points", axis.place(trace.x), trace.y, label=f"{column} {label}", series=series))
        caption = (
            f"Each group's data and fit, with the {100 * level:g}% pointwise band of its curve. Overlap is not a "
            "test of a difference: derive a ratio or a difference, or use compare --nested."
        )
    return [Figure("curves", f"The curves by {column}", caption, [axis.panel(response, layers)], True)]


def unknowns_figure(
    traces: Mapping[str, GroupCurve], predictor: str, response: str, read: pd.DataFrame
) -> list[Figure]:
    """`read` is the table of unknowns."""
    axis, layers = _common_axis(traces, predictor), []
    for trace in traces.values():
        layers.append(Layer("line", axis.along(trace.grid), trace.curve["fit"], "fit", "Standard curve"))
        layers.append(Layer("specks", axis.place(trace.x), trace.y, label="Standards"))
    x, *limits = (read[key].to_numpy(float) for key in ("estimate", "lower", "upper"))
    if spans_decades(axis.observed):
        limits[0] = np.where(limits[0] <= 0, -np.inf, limits[0])
    layers.append(Layer("ranges", limits, read["response"], "interval"))
    layers.append(Layer("estimates", axis.place(x), read["response"], "interval", "Unknowns"))
    caption = (
        "Each unknown at its mean response, with the interval of its x. That includes the error of the sample's own "
        "measurements. An arrowhead marks a sample, or a limit, that is beyond the curve's range."
    )
    return [Figure("unknowns", "The unknowns", caption, [axis.panel(response, layers)], True)]


def band_figures(trace: GroupCurve, predictor: str, response: str, bundle: np.ndarray, coverage: float) -> list[Figure]:
    axis, bands, level = PredictorAxis(predictor, trace.x), trace.curve, f"{100 * coverage:g}%"
    x, data = axis.place(trace.grid), Layer("points", axis.place(trace.x), trace.y, label="Data")
    fit = Layer("line", x, bands.fit, "fit", "Fit")
    layers = [Layer("band", x, [bands.lower, bands.upper], "fit", f"{level} pointwise: the curve at one x")]
    for side in ("lower", "upper"):
        whole, new = bands[f"simultaneous_{side}"], bands[f"prediction_{side}"]
        layers.append(Layer("line", x, whole, "interval", f"{level} simultaneous: the whole curve"))
        layers.append(Layer("line", x, new, "second", f"{level} prediction: one new observation"))
    caption = (
        "The pointwise band is for the true curve at one x, chosen beforehand. The simultaneous band is for all of the "
        "curve at once. The prediction band is for one new observation, and takes its error as normal, with the spread "
        "that the weights or residuals imply. All three assume that the formula is right."
    )
    panel = axis.panel(response, [*layers, fit, data] if len(bundle) else [fit, data])
    banded = Figure("bands", "Data, fit and bands", caption, [panel], True)
    if not len(bundle):
        return [banded]
    panel = axis.panel(response, [Layer("lines", x, bundle, "faint", "Replicates"), fit, data])
    return [banded, Figure("bundle", "The replicates' curves", f"The first {len(bundle)} valid ones.", [panel], True)]


def residual_figure(
    layout: CurveLayout, response: str, y: np.ndarray, fit: np.ndarray, residuals: np.ndarray
) -> Figure:
    axes = [PredictorAxis(name, layout.columns[name]) for name in layout.numeric]
    zero, label = Layer("horizontal", y=[0], role="reference"), "Standardised residual"
    panels = [axis.panel(label, [zero, Layer("points", axis.place(axis.observed), residuals)]) for axis in axes[:4]]
    panels.append(Panel("Fit", label, [zero, Layer("points", fit, residuals)]))
    if len(axes) != 1:
        ends = [y.min(), y.max()]
        panels.insert(0, Panel("Fit", response, [Layer("line", ends, ends, "reference"), Layer("points", fit, y)]))
    caption = "A trend means that the formula is wrong. A changing spread calls for weights, or a transformed response."
    return Figure("residuals", "Residuals", caption, panels, leading=True)


def pairs_figure(names: Sequence[str], values: np.ndarray, estimates: np.ndarray) -> list[Figure]:
    panels = []
    for i, j in combinations(range(min(len(names), _MOST_PAIRED)), 2) if len(values) else ():
        layers = [Layer("points", values[:2000, i], values[:2000, j], label="Replicates")]
        layers.append(Layer("points", estimates[[i]], estimates[[j]], "interval", "Estimate"))
        panels.append(Panel(names[i], names[j], layers))
    caption = "Parameters that lie along a narrow ridge can be traded for each other, so read their intervals together."
    return [Figure("pairs", "Pairs of parameters", caption, panels)] if panels else []
