"""P-values: the level at which a result's interval just reaches the null value, or its rank among simulated values."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bootwise.resampling.intervals.methods import Interval, Rule
from bootwise.resampling.intervals.reference import FARTHEST, Reference

_TOLERANCE = 1e-5
"""How closely the level is sought, as a normal deviate."""


class PValue(NamedTuple):
    """With `is_bound`, it is known only that the p-value is under `p`."""

    p: float
    error: float = math.nan
    is_bound: bool = False


def p_value(
    interval: Callable[[Rule], Interval],
    rule: Rule,
    null: float,
    replicates: int,
    excluded: bool,
    reference: Reference | None,
) -> PValue:
    """Invert `interval`. `excluded` says whether it excludes the null value under `rule` itself.

    A reference carries the interval on beyond the replicates. A method that falls back on another at some levels may
    cross the null value twice. The crossing that is given is always one that agrees with `excluded`.
    """
    theory = reference is not None and reference.values[0] < reference.values[-1]
    search, alpha = _Inversion(interval, rule, null, replicates), 1 - rule.level
    reach = float(ndtri(1 / (replicates + 1)))
    widest = -FARTHEST if theory else reach
    narrowest = 0.0 if rule.side == "both" else -widest
    if theory and replicates >= rule.least_replicates and max(search.gaps(reach)) <= 0:
        widest = reach  # Farther out the reference stands alone, and its narrower interval could cross again.
    found = search.between(widest, narrowest)
    if (found.p < alpha) == excluded:
        return found
    own = float(ndtri(rule.tail))
    found = search.between(min(widest, own), own) if excluded else search.between(own, narrowest)
    return found._replace(p=min(found.p, alpha * (1 - 1e-9)) if excluded else max(found.p, alpha))


@dataclass
class _Inversion:
    """Levels are given by z, the normal deviate of one tail, in which a limit is nearly a straight line."""

    interval: Callable[[Rule], Interval]
    rule: Rule
    null: float
    replicates: int
    seen: dict[float, Interval] = field(default_factory=dict)

    @property
    def sides(self) -> int:
        return 2 if self.rule.side == "both" else 1

    def alpha(self, z: float) -> float:
        return self.sides * float(ndtr(z))

    def at(self, z: float) -> Interval:
        if z not in self.seen:
            self.seen[z] = self.interval(replace(self.rule, level=1 - self.alpha(z)))
        return self.seen[z]

    def gaps(self, z: float) -> list[float]:
        """How far the null value lies outside the lower limit, and outside the upper."""
        lower, upper = self.at(z).limits.tolist()
        return [-math.inf if math.isnan(gap) else gap for gap in (lower - self.null, self.null - upper)]

    def between(self, wide: float, narrow: float) -> PValue:
        gaps = self.gaps(narrow)
        side = int(gaps[1] > gaps[0])
        if gaps[side] <= 0:
            return PValue(1.0, self._binomial_error(narrow))
        if self.gaps(wide)[side] > 0:
            return PValue(self.alpha(self._reach(wide, narrow, side)), is_bound=True)
        z = _crossing(lambda z: self.gaps(z)[side], wide, narrow)
        return PValue(self.alpha(z), self._error(z, side))

    def _reach(self, wide: float, narrow: float, side: int) -> float:
        """The widest level whose limit is not merely the most extreme replicate."""

        def stuck(z: float) -> bool:
            return self.at(z).tail_limited and math.isnan(self.at(z).errors[side])

        if not stuck(wide + 1e-3):
            return wide
        while narrow - wide > 0.01:
            middle = (wide + narrow) / 2
            wide, narrow = (middle, narrow) if stuck(middle) else (wide, middle)
        return narrow

    def _binomial_error(self, z: float) -> float:
        return self.sides * math.sqrt(ndtr(z) * ndtr(-z) / self.replicates)

    def _error(self, z: float, side: int) -> float:
        """Carry the limit's Monte Carlo error over to the level, and add that of any correction for bias."""
        density, found = math.exp(-z * z / 2) / math.sqrt(2 * math.pi), self.at(z)
        if found.errors[side] == 0 and found.reference:
            return 0.0  # The limit is the reference's.
        step = min(self._binomial_error(z) / self.sides / density, 0.5)
        moved = (self.gaps(z + step)[side] - self.gaps(z - step)[side]) / 2
        error = float(found.errors[side])
        variance = (step * error / moved if 0 < moved < math.inf and 0 < error < math.inf else step) ** 2
        if found.method in ("bc", "bca"):
            # z moves by twice z0, which has the variance of a median and is correlated with the count in the tail.
            shared = float(ndtr(-abs(z))) * math.sqrt(math.pi / 2) / density
            variance += max(2 * math.pi - 4 * shared, 0) / self.replicates
        return self.sides * density * math.sqrt(variance)


def _crossing(gap: Callable[[float], float], low: float, high: float) -> float:
    """Find where a rising function turns positive. It may have steps, and be infinite or zero over a stretch.

    This is false position by the Illinois rule, with halving wherever that is undefined or slow.
    """
    below, above, last, tries = gap(low), gap(high), 0, 0
    while high - low > _TOLERANCE:
        tries += 1
        straight = below < 0 and math.isfinite(above - below) and (tries < 10 or tries % 2)
        z = low + (high - low) * (below / (below - above) if straight else 0.5)
        z = float(np.clip(z, low + _TOLERANCE / 2, high - _TOLERANCE / 2))
        if (value := gap(z)) > 0:
            high, above, below, last = z, value, below / 2 if last > 0 else below, 1
        else:
            low, below, above, last = z, value, above / 2 if last < 0 else above, -1
    return (low + high) / 2


def monte_carlo_p(as_extreme: int, simulations: int) -> float:
    """Give the p-value of one tail. The observed value counts as one more simulation, so this is never 0."""
    return (as_extreme + 1) / (simulations + 1)


def permutation_test(observed: float, values: np.ndarray, exact: bool) -> dict[str, Any]:
    """Double the smaller tail. The data's own arrangement is always counted, so the p-value is never 0."""
    defined = values[~np.isnan(values)]
    found = {"p": math.nan, "monte_carlo_error": math.nan, "undefined": len(values) - len(defined), "constant": False}
    if math.isnan(observed):
        return found | {"undefined": 0}
    if not len(defined):
        return found
    finite = defined[np.isfinite(defined)]
    spread = float(np.ptp(np.quantile(finite, [0.1, 0.9]))) if len(finite) else 0.0
    slack = 1e-13 * abs(observed) + 1e-7 * spread if math.isfinite(observed) else 0.0
    counts = [int((defined <= observed + slack).sum()), int((defined >= observed - slack).sum())]
    tail = max(min(counts), 1) / len(defined) if exact else monte_carlo_p(min(counts), len(defined))
    error = 0.0 if exact else 2 * math.sqrt(tail * (1 - tail) / len(defined))
    return found | {"p": min(2 * tail, 1.0), "monte_carlo_error": error, "constant": min(counts) == len(defined)}
