"""One result's replicates, with all that its intervals are made from. t is the estimate, and t* the replicates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bootwise.resampling.drawing.jackknife import Jackknife
from bootwise.resampling.intervals.behaviour import Behaviour
from bootwise.resampling.intervals.estimate import Reading
from bootwise.resampling.intervals.scales import Scale
from bootwise.resampling.intervals.spreads import Spread


@dataclass(frozen=True, eq=False)
class Sample:
    """The valid replicates, among which some may be infinite."""

    estimate: float
    values: np.ndarray
    acceleration: float | None = None
    """None under a scheme that draws no units, and NaN where the jackknife cannot give it."""
    inflation: float = 1.0
    """n / d: by how much the replicates' variance falls short."""
    freedom: float = math.inf
    at_boundary: bool = False
    standard_error: float = math.nan
    errors: np.ndarray | None = None
    """Each replicate's own standard error."""
    ranks: np.ndarray | None = None
    """For each replicate, the share of its inner bootstrap that lay below t."""
    spread: Spread | None = None
    units: int = 0
    pooled: tuple[float, float] | None = None
    behaviour: Behaviour = Behaviour()
    jackknife: Jackknife | None = None
    """The leave-one-out values of this result alone."""
    bounds: Sequence[float | None] = (None, None)
    moved: np.ndarray | None = None
    """Its values at the limits of the variances that it follows from, as `carried_limits` takes them."""
    selectable: bool = False
    censored: bool = False
    included: tuple[float, float, float] | None = None
    reading: Reading | None = None

    @cached_property
    def ordered(self) -> np.ndarray:
        return np.sort(self.values)

    @cached_property
    @np.errstate(all="ignore")
    def bias(self) -> float:
        return float((self.values - self.estimate).sum()) / len(self.values)

    @cached_property
    @np.errstate(all="ignore")
    def se(self) -> float:
        if len(self.values) < 2:
            return math.nan
        if not math.isfinite(self.bias):
            return math.inf
        centred = self.values - self.estimate - self.bias
        return math.sqrt(np.einsum("i,i", centred, centred) / (len(centred) - 1))

    @cached_property
    def shares(self) -> tuple[float, float]:
        """The shares of t* below t and above it, by more than rounding error."""
        finite = self.ordered[np.searchsorted(self.ordered, -np.inf, "right") : np.searchsorted(self.ordered, np.inf)]
        typical = abs(finite[len(finite) * 9 // 10] - finite[len(finite) // 10]) if len(finite) else 0.0
        slack = rounding_error(self.estimate, typical) if math.isfinite(self.estimate) else 0.0
        below = np.searchsorted(self.ordered, self.estimate - slack)
        beyond = np.searchsorted(self.ordered, self.estimate + slack, "right")
        return below / len(self.ordered), 1 - beyond / len(self.ordered)

    @cached_property
    def scale(self) -> Scale:
        """The scale on which the result is most nearly a mean."""
        if self.reading is not None:
            return Scale(self.estimate, self.reading.kappa, self.reading.origin)
        return self.behaviour.scale or Scale(self.estimate)

    @cached_property
    @np.errstate(all="ignore")
    def straight_se(self) -> float:
        """The standard error on `scale`, inflated by what the replicates' variance falls short."""
        return float(np.std(self.scale(self.values), ddof=1)) * math.sqrt(self.inflation)

    @cached_property
    def straight_acceleration(self) -> float | None:
        if self.jackknife is None or self.acceleration is None or self.scale == Scale(self.estimate):
            return self.acceleration
        return Jackknife(self.scale(self.jackknife.values), self.jackknife.stratum).acceleration(0)

    @cached_property
    def straightened(self) -> "Sample":
        """The sample with the acceleration that it has on `scale`."""
        return replace(self, acceleration=self.straight_acceleration)


def rounding_error(estimate: np.ndarray | float, spread: np.ndarray | float) -> np.ndarray | float:
    """How near to the estimate a replicate must lie to count as a tie."""
    return 1e-14 * np.abs(estimate) + 1e-10 * spread


@np.errstate(invalid="ignore")
def quantiles(ordered: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Give quantiles at rank (B + 1) p: linear between ranks, the extreme value beyond them, and ±∞ next to ±∞."""
    rank = np.clip((len(ordered) + 1) * levels, 1, len(ordered)) - 1
    low = rank.astype(int)
    below, above = ordered[low], ordered[np.minimum(low + 1, len(ordered) - 1)]
    return np.where((rank == low) | np.isinf(below), below, below + (rank - low) * (above - below))
