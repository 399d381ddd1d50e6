"""The smoother that shows a trend in a scatter plot."""

import numpy as np

_SPAN, _POINTS = 0.6, 60
_FEWEST, _FEWEST_PLACES = 10, 4


def local_line(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Local linear regression with tricube weights on the nearest 60% of the points, as in loess of degree 1.

    It is empty if there are too few points. It stops short of the outermost 1% on each side, where it would follow
    single points.
    """
    kept = np.isfinite(x) & np.isfinite(y)
    x, y = x[kept], y[kept]
    if len(x) < _FEWEST or len(np.unique(x)) < _FEWEST_PLACES:
        return np.zeros(0), np.zeros(0)
    places = np.quantile(x, np.linspace(0.01, 0.99, _POINTS // 2), method="nearest")
    grid = np.unique([*places, *np.linspace(places[0], places[-1], _POINTS // 2)])
    return grid, np.array([_height(x - at, y) for at in grid])


def _height(offsets: np.ndarray, y: np.ndarray) -> float:
    distances, nearest = np.abs(offsets), int(_SPAN * len(y))
    reach = 1.001 * np.partition(distances, nearest)[nearest]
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
