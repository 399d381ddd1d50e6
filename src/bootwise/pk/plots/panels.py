"""The kinds of panel that the plots share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri

from bootwise.pk.plots.smoothing import local_line
from bootwise.resampling.figures import Layer, Panel

ZERO_LINE = Layer("horizontal", y=[0], role="reference")


class Axis(NamedTuple):
    """Values to plot, with their title and scale."""

    title: str
    values: np.ndarray
    logged: bool = False
    rooted: bool = False

    @property
    def places(self) -> np.ndarray:
        """Where the values lie along the axis, which is nowhere for those that its scale cannot show."""
        if self.rooted:
            return np.asarray(np.sign(self.values) * np.sqrt(np.abs(self.values)))
        return np.log(np.where(self.values > 0, self.values, np.nan)) if self.logged else self.values

    def at(self, places: np.ndarray) -> np.ndarray:
        return np.exp(places) if self.logged else places * np.abs(places) if self.rooted else places


def is_crowded(values: np.ndarray) -> bool:
    """Whether a linear axis would crowd half of the values into its first eighth."""
    values = values[np.isfinite(values)]
    return bool(len(values) and values.max() > 8 * np.median(values) >= 0)


def scatter(x: Axis, y: Axis, guides: Sequence[Layer], title: str = "", censored: np.ndarray | None = None) -> Panel:
    """Points with a smoother. Those that are `censored` are marked, and count in it: the rest are a biased sample."""
    shown = np.isfinite(x.places) & np.isfinite(y.places)
    marked = shown & (False if censored is None else censored)
    plain = shown & ~marked
    layers = [*guides, Layer("points", x.values[plain], y.values[plain])]
    if marked.any():
        layers.append(Layer("points", x.values[marked], y.values[marked], "second", "Censored"))
    along, heights = local_line(x.places, y.places)
    layers.append(Layer("line", x.at(along), y.at(heights), "trend"))
    return Panel(x.title, y.title, layers, title, x.logged, y.logged, root_x=x.rooted)


def residual_panel(x: Axis, y: Axis, title: str = "", censored: np.ndarray | None = None) -> Panel:
    """A scatter plot of what should be standard normal, on an axis that is symmetric about zero."""
    reach = np.abs(y.values[np.isfinite(y.values)]).max(initial=3)
    guides = [Layer("strip", y=[-1.96, 1.96], role="reference"), ZERO_LINE]
    return replace(scatter(x, y, guides, title, censored), y_range=[-reach, reach])


def quantile_panel(name: str, values: np.ndarray, title: str = "", sd: float = 1.0) -> Panel:
    """A QQ plot against a normal with this SD. Each point of a sample from it lies in the band 95% of the time."""
    values = np.sort(values[np.isfinite(values)])
    count = len(values)
    expected = ndtri((np.arange(1, count + 1) - 0.375) / (count + 0.25))
    ranks = np.unique(np.searchsorted(expected, np.linspace(expected[0], expected[-1], 80)).clip(max=count - 1))
    band = sd * ndtri(betaincinv(ranks + 1, count - ranks, [[0.025], [0.975]]))
    layers = [
        Layer("band", expected[ranks], band, "faint"),
        Layer("line", expected[[0, -1]], sd * expected[[0, -1]], "reference"),
        Layer("points", expected, values),
    ]
    return Panel("Standard normal quantile", name, layers, title)
