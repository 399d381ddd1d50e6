"""The kinds of panel that the plots share, and the smoother that shows their trends."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri

from bootwise.resampling.figures import Layer, Panel

ZERO_LINE = Layer("horizontal", y=[0], role="reference")
_SPAN, _LEAST_NEAR, _LEAST_REACH, _POINTS = 0.6, 50, 0.3, 40
_FEWEST, _FEWEST_PLACES = 10, 4


class Variable(NamedTuple):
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


def scatter(
    x: Variable, y: Variable, guides: Sequence[Layer], title: str = "", censored: np.ndarray | None = None
) -> Panel:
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


def residual_panel(x: Variable, y: Variable, title: str = "", censored: np.ndarray | None = None) -> Panel:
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


def local_line(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Local linear regression with tricube weights on the nearest 60% of the points, as in loess of degree 1.

    Lest it follow single points, its window holds at least 50 of them and reaches over 30% of their range, and it is
    read only where there are data, short of the outermost few. It is empty if there are too few points.
    """
    kept = np.isfinite(x) & np.isfinite(y)
    x, y = x[kept], y[kept]
    if len(x) < _FEWEST or len(np.unique(x)) < _FEWEST_PLACES:
        return np.zeros(0), np.zeros(0)
    ordered, outer = np.sort(x), max(len(x) // 100, 1 + (len(x) > 20))
    low, high = ordered[outer], ordered[-1 - outer]
    grid = np.unique(ordered[np.searchsorted(ordered, np.linspace(low, high, _POINTS))])
    return grid, np.array([_height(x - at, y, _LEAST_REACH * (high - low)) for at in grid])


def _height(offsets: np.ndarray, y: np.ndarray, least: float) -> float:
    distances, nearest = np.abs(offsets), min(max(int(_SPAN * len(y)), _LEAST_NEAR), len(y) - 1)
    reach = max(1.001 * np.partition(distances, nearest)[nearest], least)
    if reach == 0:
        return float(y[distances == 0].mean())
    near = distances < reach
    u, y = offsets[near] / reach, y[near]
    weights = 1 - np.abs(u * u * u)
    weights *= weights * weights
    weights /= weights.sum()
    centre, level = weights @ u, weights @ y
    spread = weights @ (u - centre) ** 2
    return float(level - centre * (weights @ ((u - centre) * y)) / spread if spread > 1e-6 else level)
