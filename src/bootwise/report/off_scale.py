"""Keeps one wild estimate or limit from flattening a panel of intervals. It is drawn as an arrowhead at the edge."""

from dataclasses import replace

import numpy as np

from bootwise.resampling.figures import Layer, Panel

_WILD = 8
"""A value is wild if it lies so many times as far from the middle as three intervals in four reach."""
_ORDINARY_RATIO = 20
"""On an axis of ratios, none is wild within this factor of the middle."""
_DECADES = 50
"""Estimates that differ by more than this factor are better on a logarithmic axis."""
_MARKS = ("ranges", "spans", "estimates", "points")


def on_scale(panel: Panel) -> Panel:
    """Make the wild values infinite, unless they are positive and a logarithmic axis would show more."""
    if not any(layer.kind == "ranges" for layer in panel.layers):
        return panel
    marks = np.concatenate([_x(layer).ravel() for layer in panel.layers if layer.kind in _MARKS])
    marks = marks[np.isfinite(marks)]
    low, high = _limits(panel, panel.log_x, np.log(_ORDINARY_RATIO) if panel.log_x else 0)
    wild = np.count_nonzero((marks < low) | (marks > high))
    if not panel.log_x and _could_be_logarithmic(panel):
        least, most = _limits(panel, True, 0)
        left = np.count_nonzero((marks < least) | (marks > most))
        if left < wild or not left and _spans_decades(panel):
            panel, low, high = replace(panel, log_x=True), least, most
    return replace(panel, layers=[_cut(layer, low, high) if layer.kind in _MARKS else layer for layer in panel.layers])


def _x(layer: Layer) -> np.ndarray:
    return np.asarray(layer.x, dtype=float)


def _spans_decades(panel: Panel) -> bool:
    estimates = np.concatenate([np.zeros(0), *(_x(layer) for layer in panel.layers if layer.kind == "estimates")])
    estimates = estimates[np.isfinite(estimates)]
    return bool(len(estimates) and estimates.max() > _DECADES * estimates.min())


def _could_be_logarithmic(panel: Panel) -> bool:
    plain = all(layer.kind in (*_MARKS, "vertical", "zone") for layer in panel.layers)
    return plain and not any((x <= 0).any() for x in [np.array(panel.x_range), *map(_x, panel.layers)])


@np.errstate(all="ignore")
def _limits(panel: Panel, logged: bool, least: float) -> tuple[float, float]:
    """The values beyond which a mark is wild. Whatever else the panel draws stays within them."""

    def placed(parts: list[np.ndarray]) -> np.ndarray:
        values = np.hstack(parts)
        values = np.log(values) if logged else values
        return np.where(np.isfinite(values), values, np.nan)

    ranges = placed([_x(layer).reshape(2, -1) for layer in panel.layers if layer.kind == "ranges"])
    points = placed([np.zeros(0), *(_x(each).ravel() for each in panel.layers if each.kind in ("estimates", "points"))])
    others = placed([np.array(panel.x_range, float), *(_x(e).ravel() for e in panel.layers if e.kind not in _MARKS)])
    values = ranges if np.isnan(points).all() else points
    floor = np.finfo(float).tiny if logged else -np.inf
    if np.isnan(values).all():
        return floor, np.inf
    middle = np.nanmedian(values)
    reaches = [np.fmax(*np.abs(ranges - middle)), np.abs(points - middle)]
    usual = [np.quantile(own[own > 0], 0.75, method="lower") for own in reaches if (own > 0).any()]
    if not usual:
        return floor, np.inf
    reach = max(_WILD * np.nanmax([*usual, *np.abs(others - middle) / _WILD]), least)
    ends = np.array([middle - reach, middle + reach])
    low, high = np.exp(ends) if logged else ends
    return max(low, floor), high


def _cut(layer: Layer, low: float, high: float) -> Layer:
    x = _x(layer)
    return replace(layer, x=np.where(x < low, -np.inf, np.where(x > high, np.inf, x)))
