"""The visual predictive check, prediction-corrected where doses differ (Bergstrand et al. 2011)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bootwise.resampling.checking import Check
from bootwise.resampling.figures import Figure, Layer, Panel

_MOST_BINS, _LEAST_IN_BIN, _MOST_PANELS = 25, 10, 12
_PERCENTILES = [10, 50, 90]


@dataclass(frozen=True, eq=False)
class Observations:
    """On the scale of DV. `values` has the observed row first, and then a row for each simulation."""

    times: np.ndarray
    values: np.ndarray
    typical: np.ndarray
    groups: Mapping[str, np.ndarray]
    """The observations of each endpoint and stratum."""


def visual_check(data: Observations, corrected: bool) -> Check:
    bins: list[dict[str, Any]] = []
    panels = []
    for label, rows in data.groups.items():
        parts, values = _binned(data.times, rows), data.values.copy()
        for part in parts if corrected else ():
            values[:, part] = _corrected(values[:, part], data.typical[part])
        found = np.array([np.percentile(values[:, part], _PERCENTILES, axis=1) for part in parts])
        observed, (lower, upper) = found[..., 0], np.percentile(found[..., 1:], [2.5, 97.5], axis=-1)
        x = [float(np.median(data.times[part])) for part in parts]
        for i, part in enumerate(parts):
            bins.append(
                {
                    "group": label,
                    "time": x[i],
                    "observations": len(part),
                    "observed": observed[i],
                    "lower": lower[i],
                    "upper": upper[i],
                }
            )
        layers = [Layer("points", data.times[rows], values[0, rows], "reference")]
        for k in range(3):
            which = "median" if k == 1 else "10th and 90th percentiles"
            layers.append(
                Layer("band", x, [lower[:, k], upper[:, k]], "interval" if k == 1 else "fit", f"Simulated {which}")
            )
            layers.append(Layer("line", x, observed[:, k], "data" if k == 1 else "fit", f"Observed {which}"))
        logged = bool(lower.min() > 0 and observed.min() > 0 and observed.max() > 50 * observed.min())
        panels.append(_over_time(x, "Corrected DV" if corrected else "DV", layers, label, logged))
    outside = float(np.mean([(each["observed"] < each["lower"]) | (each["observed"] > each["upper"]) for each in bins]))
    verdict = (
        f"{outside:.0%} of the {3 * len(bins)} observed percentiles lie outside their simulated 95% intervals, where "
        "about 5% would under the right model."
    )
    caption = (
        "The bands hold 95% of the simulations' percentiles."
        + corrected * " Values are scaled by their typical predictions."
    )
    caption += f" These are the first {_MOST_PANELS} groups." * (len(panels) > _MOST_PANELS)
    figure = Figure("vpc", "Visual predictive check", caption, panels[:_MOST_PANELS])
    content = {"outside": outside, "prediction_corrected": corrected, "percentiles": _PERCENTILES, "bins": bins}
    return Check("vpc", figure.title, content | {"simulations": len(data.values) - 1}, verdict, figures=[figure])


def prediction_error(data: Observations) -> Check:
    """The median of 100 (PRED - DV) / DV in each bin, over the observations that are positive."""
    with np.errstate(all="ignore"):
        errors = np.where(data.values > 0, 100 * (data.typical - data.values) / data.values, np.inf)
    content: list[dict[str, Any]] = []
    panels = []
    for label, rows in data.groups.items():
        parts = _binned(data.times, rows[(data.values[0, rows] > 0) & (data.typical[rows] > 0)])
        if parts:
            x = [float(np.median(data.times[part])) for part in parts]
            medians = np.array([np.median(errors[:, part], axis=1) for part in parts])
            lower, upper = np.percentile(medians[:, 1:], [2.5, 97.5], axis=1, method="nearest")
            content += [
                dict(zip(("group", "time", "percent", "lower", "upper"), (label, *row)))
                for row in zip(x, medians[:, 0], lower, upper)
            ]
            band = Layer("band", x, np.where(np.isfinite(upper), [lower, upper], np.nan), "fit", "95% of simulations")
            layers = [
                Layer("horizontal", y=[0], role="reference"),
                band,
                Layer("line", x, medians[:, 0], label="Observed"),
            ]
            panels.append(_over_time(x, "Prediction error, %", layers, label))
    if not content:
        return Check(
            "prediction_error", "Prediction error", [], "No observation is positive, so there is no percent error."
        )
    worst = max(content, key=lambda each: abs(each["percent"]))
    verdict = (
        f"The typical prediction misses the median observation by at most {worst['percent']:+.0f}%, near time "
        f"{worst['time']:.3g}."
    )
    caption = "The median of 100 (PRED − DV) / DV in each bin of time. Above zero, the model predicts too much."
    figure = Figure("prediction-error", "Prediction error over time", caption, panels[:_MOST_PANELS])
    return Check("prediction_error", figure.title, content, verdict, figures=[figure])


def _over_time(times: list[float], y_label: str, layers: list[Layer], title: str, log_y: bool = False) -> Panel:
    """Time is on a log scale where most bins would otherwise crowd into its first tenth."""
    crowded = times[0] > 0 and np.median(times) < 0.1 * times[-1]
    return Panel("Time from the first dose", y_label, layers, title, bool(crowded), log_y)


def _binned(times: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """Bins of about equal counts, which never split one time."""
    if not len(rows):
        return []
    ordered = rows[np.argsort(times[rows], kind="stable")]
    count = min(_MOST_BINS, max(len(rows) // _LEAST_IN_BIN, 1))
    gaps = np.flatnonzero(np.diff(times[ordered])) + 1
    if len(gaps) < count:
        return np.split(ordered, gaps)
    width, cuts = len(rows) / count, set()
    for target in width * np.arange(1, count):
        near = gaps[np.abs(gaps - target) <= width / 2]
        later, earlier = times[ordered[near]], times[ordered[near - 1]]
        cuts.update(near[np.argsort((earlier - later) / (np.abs(later) + np.abs(earlier)))[:1]].tolist())
    return np.split(ordered, sorted(cuts))


def _corrected(values: np.ndarray, typical: np.ndarray) -> np.ndarray:
    middle = np.median(typical)
    return np.asarray(values * middle / typical if typical.min() > 0 else values + middle - typical)
