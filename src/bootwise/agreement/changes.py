"""Whether the bias or the spread of the differences changes with the level, which is the mean of a pair."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtr

THRESHOLD = 0.025
"""For each of the two tests, so that together they raise a false alarm in about one study of twenty."""
FEWEST = 6
"""The independent subjects that a test needs."""
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Changes:
    """The p-values of the two tests. One is NaN where the data allow no test."""

    p_bias: float = math.nan
    p_spread: float = math.nan

    @property
    def bias(self) -> bool:
        return self.p_bias < THRESHOLD

    @property
    def spread(self) -> bool:
        return self.p_spread < THRESHOLD

    def __bool__(self) -> bool:
        return self.bias or self.spread


@np.errstate(all="ignore")
def changes_in(x: np.ndarray, y: np.ndarray, block: np.ndarray) -> Changes:
    """Test the slope of the differences on the level, and that of the residuals' sizes on the level's rank.

    Pairs that have the same number in `block` may be correlated.
    """
    block = np.unique(block, return_inverse=True)[1]
    if block.max(initial=0) + 1 < FEWEST:
        return Changes()
    level, difference, noise = (x + y) / 2, y - x, _ROUNDING * np.abs([x, y]).max()
    if min(np.ptp(level), np.ptp(difference)) <= noise:
        return Changes()
    level, difference = level - level.mean(), difference - difference.mean()
    leverage = 1 / len(x) + level**2 / (level**2).sum()
    residuals = difference - level * (level * difference).sum() / (level**2).sum()
    if np.abs(residuals).max() <= noise:
        return Changes(0.0)
    residuals /= np.sqrt(1 - leverage)
    # Where the errors are skewed, an error in the line would tilt the plain sizes. The second term cancels that.
    sizes = np.abs(residuals) - np.sign(residuals).mean() * residuals
    ranks = pd.Series(level).rank().to_numpy()
    return Changes(_p_of_slope(level, difference, block), _p_of_slope(ranks, sizes, block))


def _p_of_slope(x: np.ndarray, y: np.ndarray, block: np.ndarray) -> float:
    """Student's test with the jackknife's standard error, which needs no constant variance."""
    x, y = x - x.mean(), y - y.mean()
    n, sx, sy, xx, xy = (part.sum() - np.bincount(block, part) for part in (np.ones(len(x)), x, y, x * x, x * y))
    left_out = (xy - sx * sy / n) / (xx - sx * sx / n)
    error = np.sqrt((len(n) - 1) * left_out.var())
    return float(2 * stdtr(len(n) - 1, -np.abs((x * y).sum() / (x * x).sum() / error)))
