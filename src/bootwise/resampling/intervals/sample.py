"""One result's replicates, with all that its intervals are made from. t is the estimate, and t* the replicates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

FEW = 40
"""Under this many units, the intervals that are not expanded fall short, and a long tail may have been missed."""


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
    units: int = 0
    selectable: bool = False
    standards: Sequence[float] | None = None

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
