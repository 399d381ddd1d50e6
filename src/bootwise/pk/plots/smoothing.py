"""The smoother that shows a trend in a scatter plot."""

import numpy as np

_SPAN, _LEAST_NEAR, _LEAST_REACH, _POINTS = 0.6, 50, 0.3, 40
_FEWEST, _FEWEST_PLACES = 10, 4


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
