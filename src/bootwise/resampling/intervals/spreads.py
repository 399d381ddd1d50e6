"""The limits that chi-square gives a variance or a standard deviation.

A small sample seldom holds its population's tails, so its resamples understate how much larger the spread could be.
Here the replicates' variance is pooled with the one that normal theory expects, whose weight fades as units are added.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, lambertw

PRIOR_UNITS = 30
"""Normal theory counts for as much as this many units of data."""


@dataclass(frozen=True)
class Spread:
    """Under normal theory, t^power + offset is its true value times χ²(freedom) / divisor."""

    freedom: float
    divisor: float
    power: float = 1.0
    offset: float = 0.0
    """The noise beneath a model's variance, from its other sources of variation."""
    trust: float = 1.0
    """The weight of each unit against normal theory. Replicates say little of a total that is mostly offset."""
    least: float = 0.0
    most: float | None = None
    """`least` and `most` are bounds that the model sets on t."""
    below: tuple[float, float, float] | None = None
    """Freedom, divisor and offset for the lower limit, if that has a floor too."""

    @classmethod
    def of_sample(cls, freedom: float, power: float) -> "Spread | None":
        return cls(freedom, freedom, power) if freedom >= 1 else None

    @classmethod
    def by_likelihood(cls, estimate: float, se: float, units: int, lost: int = 1) -> "Spread | None":
        """A balanced design's maximum-likelihood variance with this standard error.

        Degrees of freedom are `lost` to the other estimates. That fades where it is measured many times in each unit.
        """
        if not (0 < se < math.inf and estimate >= 0 and units > 1):
            return None
        count = max(units, 2 * (estimate / se) ** 2)
        return cls(max(count - lost * units / count, 1), count, offset=max(se * math.sqrt(count / 2) - estimate, 0))

    @classmethod
    def by_profile(cls, estimate: float, step: float, rise: float, units: int, lost: int = 1) -> "Spread | None":
        """The balanced design whose -2 log likelihood rises as much, at a variance this step from the estimate.

        With n values, and the variance and its offset together at r times their estimate, it rises n (log r + 1/r - 1).
        """
        if not 1e-6 < rise < 100 * units:
            return None
        ratio = -1 / float(lambertw(-math.exp(-1 - rise / units), 0 if step > 0 else -1).real)
        total, count = step / (ratio - 1), float(units)
        if total < estimate:
            total, count = estimate, rise / (math.log1p(step / estimate) - step / (estimate + step))
        return cls.by_likelihood(estimate, total * math.sqrt(2 / count), units, lost)

    def normal_limit(self, variance: float, tail: float) -> float:
        """By normal theory alone, the value that the true t^power exceeds with this chance."""
        return float((variance + self.offset) * self.divisor / chdtri(self.freedom, 1 - tail) - self.offset)

    def lower_limit(self, estimate: float, tail: float) -> float:
        """Give the chi-square lower limit, or NaN if there is no floor on this side. It has no Monte Carlo error."""
        if self.below is None:
            return math.nan
        freedom, divisor, offset = self.below
        variance = Spread(freedom, divisor, offset=offset).normal_limit(estimate**self.power, 1 - tail)
        return max(math.pow(max(variance, 0), 1 / self.power), self.least)

    def upper_limit(self, estimate: float, replicates: np.ndarray, units: int, tail: float) -> tuple[float, float]:
        """Give the chi-square upper limit, and its Monte Carlo error."""
        total = estimate**self.power + self.offset
        if not total > 0:
            return 0.0, 0.0
        squares = (replicates**self.power - np.mean(replicates**self.power)) ** 2 / total**2
        seen = squares.mean() + np.array([0, squares.std() / math.sqrt(len(squares))])
        weight = units * self.trust
        pooled = np.maximum(seen, (weight * seen + PRIOR_UNITS * 2 / self.freedom) / (weight + PRIOR_UNITS))
        freedom = np.maximum(2 / pooled, 1)
        raised = total * self.divisor / self.freedom * freedom / chdtri(freedom, 1 - tail) - self.offset
        limit, moved = np.minimum(np.maximum(raised, 0) ** (1 / self.power), self.most or np.inf)
        return float(limit), float(abs(moved - limit))
