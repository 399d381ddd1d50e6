"""The upper limit that chi-square gives a variance or a standard deviation.

A small sample seldom holds its population's tails, so its resamples understate how much larger the spread could be.
Here the replicates' variance is pooled with the one that normal theory expects, whose weight fades as units are added.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

PRIOR_UNITS = 30
"""The weight of normal theory, in units."""


@dataclass(frozen=True)
class Spread:
    """Under normal theory, t^power + offset is its true value times χ²(freedom) / divisor."""

    freedom: float
    divisor: float
    power: float = 1.0
    offset: float = 0.0
    """The noise beneath a random effect's variance."""

    @classmethod
    def of_sample(cls, freedom: float, power: float) -> "Spread | None":
        return cls(freedom, freedom, power) if freedom >= 1 else None

    @classmethod
    def by_likelihood(cls, estimate: float, se: float, units: int) -> "Spread | None":
        """A balanced design's maximum-likelihood variance with this standard error. One degree goes to the mean."""
        if not (0 < se < math.inf and estimate >= 0 and units > 1):
            return None
        count = max(units, 2 * (estimate / se) ** 2)
        return cls(count - 1, count, offset=max(se * math.sqrt(count / 2) - estimate, 0))

    def freedom_seen(self, estimate: float, replicates: np.ndarray) -> float:
        """The degrees of freedom of a chi-square that varies as the replicates do."""
        variance = float(np.var(replicates**self.power))
        return 2 * (estimate**self.power + self.offset) ** 2 / variance if variance else math.inf

    def upper_limit(self, estimate: float, replicates: np.ndarray, units: int, tail: float) -> tuple[float, float]:
        """The limit, and its Monte Carlo error."""
        total = estimate**self.power + self.offset
        if not total > 0:
            return 0.0, 0.0
        squares = (replicates**self.power - np.mean(replicates**self.power)) ** 2 / total**2
        seen = squares.mean() + np.array([0, squares.std() / math.sqrt(len(squares))])
        pooled = np.maximum(seen, (units * seen + PRIOR_UNITS * 2 / self.freedom) / (units + PRIOR_UNITS))
        freedom = np.maximum(2 / pooled, 1)
        raised = total * self.divisor / self.freedom * freedom / chdtri(freedom, 1 - tail) - self.offset
        limit, moved = np.maximum(raised, 0) ** (1 / self.power)
        return float(limit), float(abs(moved - limit))
