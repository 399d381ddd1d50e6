"""The limits that chi-square gives a variance or a standard deviation.

A small sample seldom holds its population's tails, so its resamples understate how much larger the spread could be.
Here the variance that the data show is pooled with normal theory's, whose weight fades as units are added.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, lambertw, ndtr

from bootwise.resampling.intervals.reference import BOTH_SIDES, DEVIATES, SKEW_WEIGHT, Reference, around
from bootwise.resampling.intervals.sample import FEW
from bootwise.resampling.sampling.jackknife import Jackknife

PRIOR_UNITS = 30
"""Normal theory counts for as much as this many units of data."""
_LONG_TAIL = 2.0
"""The ratio of a variance's variance to a normal sample's that shows a long tail."""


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
    """Freedom, divisor and offset for the lower limit, if they are not those of the upper."""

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

    @np.errstate(all="ignore")
    def reference(self, estimate: float, variance: float, units: int, skew: float) -> Reference:
        """`variance` and `skew` are those of t^power, as the data show them.

        A chi-square allows for some skew already. Only what the data show beyond that is added, on the upper side.
        """
        total = estimate**self.power + self.offset
        if not total > 0:
            return Reference("chi2", (-1, 1), (estimate, estimate))
        seen, weight = float(np.nan_to_num(variance / total**2)), units * self.trust
        freedom = max(2 / max(seen, (weight * seen + PRIOR_UNITS * 2 / self.freedom) / (weight + PRIOR_UNITS)), 1)
        own = (freedom, freedom * self.divisor / self.freedom, self.offset)
        sides = []
        for (count, divisor, offset), deviates in ((self.below or own, -DEVIATES[::-1]), (own, DEVIATES)):
            limits = (estimate**self.power + offset) * divisor / chdtri(count, ndtr(deviates)) - offset
            sides.append(np.maximum(limits, 0) ** (1 / self.power))
        return Reference(
            "chi2",
            *around(BOTH_SIDES, np.concatenate(sides), (estimate, estimate)),
            skew=max(float(np.nan_to_num(skew)) - math.sqrt(2 / freedom) / 6, 0) / SKEW_WEIGHT,
            bounds=(self.least, self.most or math.inf),
            long_tail=self.below is None and seen > max(_LONG_TAIL * 2 / self.freedom, 2 / FEW),
        )

    def by_jackknife(self, estimate: float, left_out: Jackknife, units: int) -> Reference:
        """Give the reference of a sample's spread. `left_out` is of this result alone."""
        powers = Jackknife(left_out.values**self.power, left_out.stratum)
        return self.reference(estimate, float(powers.standard_errors()[0]) ** 2, units, powers.acceleration(0))
