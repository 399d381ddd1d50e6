"""From a response back to x, on many curves at once."""

from dataclasses import dataclass

import numpy as np

from bootwise.core.errors import InputError
from bootwise.curves.layout import spans_decades
from bootwise.curves.shapes import Shape

_MARGIN = 0.5
"""A curve is followed beyond each end of its standards by this share of their range, on its own axis."""
_CELLS, _HALVINGS = 32, 22


@dataclass(frozen=True, eq=False)
class Inverse:
    """One curve's inverse, over the values of x in `grid`, along which the fit only rises or only falls."""

    shape: Shape
    predictor: str
    grid: np.ndarray
    sign: float = 1.0

    @classmethod
    def of(cls, shape: Shape, fit: np.ndarray, predictor: str, standards: np.ndarray) -> "Inverse":
        """`fit` holds the parameters, and `standards` the observed values of x."""
        grid = _grid(standards, shape.of_dose)
        curve = cls(shape, predictor, grid).curves(np.tile(fit, (len(grid), 1)), grid[:, None])[:, 0]
        first, last = np.searchsorted(grid, [standards.min(), standards.max()])
        sign = np.sign(curve[last] - curve[first])
        onward = (sign * np.diff(curve) >= -1e-12 * abs(curve[last] - curve[first])) & np.isfinite(np.diff(curve))
        if not sign or not onward[first:last].all():
            turn = grid[first + onward[first:last].argmin()]
            raise InputError(
                f"The fitted curve does not keep rising, or keep falling, near {predictor} = {turn:.3g}, so a response "
                f"would not give one {predictor}. Keep the standards on one side with --where, or use another curve."
            )
        breaks = np.flatnonzero(~onward)
        start, stop = max(breaks[breaks < first] + 1, default=0), min(breaks[breaks >= last], default=len(onward))
        return cls(shape, predictor, grid[start : stop + 1], float(sign))

    def curves(self, parameters: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Give the curve of each row of parameters, at that row of x."""
        return self.shape.along(parameters, self.predictor, x)

    @np.errstate(all="ignore")
    def __call__(self, parameters: np.ndarray, responses: np.ndarray) -> np.ndarray:
        """Find where each curve first reaches each of its row of responses. One that it never meets is at ±∞."""
        target = self.sign * responses
        heights = self.sign * self.curves(parameters, np.broadcast_to(self.grid, (len(parameters), len(self.grid))))
        highest = np.maximum.accumulate(np.nan_to_num(heights, nan=-np.inf), axis=1)
        cell = np.count_nonzero(highest[:, None, :] < target[:, :, None], axis=2)
        inner = cell.clip(1, len(self.grid) - 1)
        low, high = self.grid[inner - 1], self.grid[inner]
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            reached = self.sign * self.curves(parameters, middle) >= target
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        below, above = (self.sign * self.curves(parameters, end) for end in (low, high))
        x = low + (high - low) * np.nan_to_num((target - below) / (above - below)).clip(0, 1)
        x = np.where(cell == len(self.grid), np.inf, np.where(target < highest[:, :1], -np.inf, x))
        return np.where(np.isnan(heights).all(axis=1, keepdims=True) | np.isnan(target), np.nan, x)


def _grid(standards: np.ndarray, of_dose: bool) -> np.ndarray:
    low, high = standards.min(), standards.max()
    if spans_decades(standards):
        least = standards[standards > 0].min()
        beyond = (high / least) ** _MARGIN
        return np.union1d(np.geomspace(least / beyond, high * beyond, _CELLS), [low, high])
    beyond = _MARGIN * (high - low)
    grid = np.union1d(np.linspace(low - beyond, high + beyond, _CELLS), [low, high])
    grid = np.union1d(grid, [0.0] if grid[0] < 0 < grid[-1] else [])
    return grid[grid >= 0] if of_dose and low >= 0 else grid
