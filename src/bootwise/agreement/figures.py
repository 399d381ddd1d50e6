"""The figures of an agreement study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bootwise.agreement.limits import RATIO_NAMES, SIDES, MovingLimits, brief, equation
from bootwise.agreement.metrics import Z
from bootwise.core.numbers import precision, rounded
from bootwise.resampling.binning import Bins
from bootwise.resampling.figures import Figure, Layer, Panel, Role
from bootwise.resampling.intervals.distribution import Row

_MOST_NAMED = 40
_ROLES: dict[str, Role] = {
    "bias": "fit",
    "lower_limit": "interval",
    "upper_limit": "interval",
    "Deming": "fit",
    "Passing-Bablok": "second",
}


@dataclass(frozen=True, eq=False)
class FittedLine:
    """A regression of the second method on the first."""

    name: str
    slope: float
    intercept: float
    band: pd.DataFrame | None
    """Its `lower` and `upper` limits at each `x`."""


@dataclass(frozen=True, eq=False)
class PairFigures:
    """The figures of two methods. With `log`, x and y are logarithms, and are shown on the scale of the data."""

    x: np.ndarray
    y: np.ndarray
    names: Sequence[str]
    log: bool
    sd: float
    """The SD of a single difference."""

    def bland_altman(self, rows: Mapping[str, Row], moving: tuple[MovingLimits, pd.DataFrame] | None) -> Figure:
        """`rows` are the results by metric. `moving` are any limits that follow the level, with their table."""
        levels, differences = self._shown((self.x + self.y) / 2), self.y - self.x
        points, layers = Layer("points", levels, self._shown(differences)), []
        plain = {name: differences.mean() + side * Z * self.sd for name, side in SIDES.items()}
        values = self._shown(np.array([rows[name]["estimate"] if name in rows else plain[name] for name in SIDES]))
        margin = 0.5 if moving else 0.25
        low, high = levels.min(), levels.max()
        right = high * (high / low) ** margin if self.log else high + margin * (high - low)
        for name, value in zip(SIDES, values.tolist()):
            if np.isfinite(value) and (name == "bias" or not self._constant):
                own = rows.get(RATIO_NAMES[name] if self.log else name)
                number = rounded(value, precision(own)) if own else brief(value, np.ptp(values))
                text = f"{self._title(name)} {number}"
                layers.append(Layer("horizontal", [right], [value], _ROLES[name], text))
            if name in rows and not np.isnan(limits := [rows[name]["lower"], rows[name]["upper"]]).any():
                layers.append(Layer("strip", y=self._shown(np.array(limits)), role=_ROLES[name]))
        across = "Geometric mean of the two" if self.log else "Mean of the two"
        panels = [Panel(across, self._contrast, [points, *layers], log_x=self.log, log_y=self.log)]
        caption = (
            f"The limits of agreement should hold about 95% of single {'ratios' if self.log else 'differences'}. The "
            "shading is the bootstrap interval of each line."
        )
        if moving:
            following = replace(
                panels[0], layers=[points, *self._moving(*moving)], title="Limits that follow the level"
            )
            panels = [replace(panels[0], title="Constant limits"), following]
            caption += " On the right are Bland and Altman's regression-based limits, with an interval at each level."
        title = "Ratio against geometric mean" if self.log else "Difference against mean"
        return Figure("bland-altman", title, caption, panels, leading=True)

    def scatter(self, lines: Sequence[FittedLine]) -> Figure:
        ends = self._shown(np.array([min(self.x.min(), self.y.min()), max(self.x.max(), self.y.max())]))
        layers = [
            Layer("line", ends, ends, "reference", "Identity"),
            Layer("points", self._shown(self.x), self._shown(self.y)),
        ]
        reach, caption = np.array([self.x.min(), self.x.max()]), "Points on the line of identity agree exactly."
        for line in lines:
            left, right = ("log y", "log x") if self.log else "yx"
            label, role = f"{line.name}: {left} = {equation(line.intercept, line.slope, right)}", _ROLES[line.name]
            layers.append(
                Layer("line", self._shown(reach), self._shown(line.intercept + line.slope * reach), role, label)
            )
            if line.band is not None:
                x, *limits = self._shown(line.band[["x", "lower", "upper"]].to_numpy().T)
                layers.append(Layer("band", x, limits, role))
        if any(line.band is not None for line in lines):
            caption += " The shading is the bootstrap interval of a fitted line at each value."
        panel = Panel(self.names[0], self.names[1], layers, log_x=self.log, log_y=self.log)
        return Figure("scatter", "One against the other", caption, [panel], leading=True)

    def histogram(self) -> Figure:
        differences = self.y - self.x
        bins = Bins.of(differences, min(30, int(np.sqrt(len(self.x))) + 2), [differences.mean()])
        middle = self._shown(np.array(bins.placed([differences.mean()])))
        layers = [
            Layer("bars", self._shown(bins.edges), bins.counts, "faint"),
            Layer(
                "vertical", np.where(self.log & (middle == 0), -np.inf, middle), role="fit", label=self._title("bias")
            ),
        ]
        unseen = bins._replace(fences=tuple(self._shown(np.array(bins.fences))), beyond=self._shown(bins.beyond))
        panel = Panel(self._contrast, "Pairs", layers, unseen.off_the_scale, log_x=self.log)
        caption = (
            f"The limits of agreement assume that these are roughly normal{' on this log scale' if self.log else ''}."
        )
        return Figure("differences", "The ratios" if self.log else "The differences", caption, [panel], leading=True)

    def _moving(self, limits: MovingLimits, table: pd.DataFrame) -> list[Layer]:
        levels, layers = self._shown(table["mean"].to_numpy()), []
        for name in SIDES:
            line, *band = self._shown(table[[name, f"{name}_lower", f"{name}_upper"]].to_numpy().T)
            text = f"exp({limits.equation(name, 'log mean')})" if self.log else limits.equation(name, "mean")
            layers.append(Layer("line", levels, line, _ROLES[name], f"{self._title(name)}: {text}"))
            layers.append(Layer("band", levels, band, _ROLES[name]))
        return layers

    @property
    def _constant(self) -> bool:
        return not (self.y - self.x).std() > 1e-9 * abs((self.y - self.x).mean())

    @property
    def _contrast(self) -> str:
        return f"{self.names[1]} {'/' if self.log else '−'} {self.names[0]}"

    def _title(self, name: str) -> str:
        return (RATIO_NAMES[name] if self.log else name).replace("_", " ").capitalize()

    def _shown(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(values) if self.log else values


def raters_figure(measured: np.ndarray, names: Sequence[str], log: bool) -> Figure:
    """Show how each rater departs from the mean of all. `measured` is by rater and subject."""
    departures, places = measured - measured.mean(axis=0), np.arange(len(names))
    departures = np.exp(departures) if log else departures
    across = places[:, None] + np.linspace(-0.25, 0.25, measured.shape[1])
    layers = [
        Layer("horizontal", y=[float(log)], role="reference"),
        Layer("points", across.ravel(), departures.ravel()),
        Layer("boxes", places, np.quantile(departures, [0.25, 0.5, 0.75], axis=1), "fit"),
    ]
    label = "Rating / the subject's geometric mean" if log else "Rating − the subject's mean"
    caption = (
        "Each point is one rating, and each box has a rater's quartiles. A box away from the line is a rater who reads "
        "high or low, which lowers agreement but not consistency."
    )
    panel = Panel("Rater", label, layers, log_y=log, column_labels=names)
    return Figure("raters", "Each rater against the mean of all", caption, [panel], leading=True)


def ranking_figure(metric: str, rows: Mapping[str, Row], bounds: Sequence[float]) -> list[Figure]:
    """Show the features in order, with their intervals. `rows` are one metric's results, by feature."""
    ranked = sorted((row["estimate"], name) for name, row in rows.items() if not np.isnan(row["estimate"]))
    if not ranked:
        return []
    estimates, names = zip(*ranked)
    limits = [[rows[name][side] for name in names] for side in ("lower", "upper")]
    named = len(names) <= _MOST_NAMED
    places = np.arange(len(names)) + (not named)
    layers = [
        Layer("ranges", limits, places, "faint", "Interval"),
        Layer("points", estimates, places, "fit", "Estimate"),
    ]
    if bounds:
        layers.append(Layer("vertical", bounds, role="interval", label="Required"))
    panel = Panel(metric, "" if named else "Features, from the lowest", layers, row_labels=names if named else ())
    caption = "Where two features' intervals overlap widely, their order could easily change in another study."
    if np.isinf([estimates, *limits]).any():
        caption += " An arrowhead marks an infinite limit or estimate."
    return [Figure("ranking", f"The features, ranked by {metric}", caption, [panel], leading=True)]
