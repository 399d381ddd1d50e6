"""A result's reference: the limits that small-sample theory gives it, at every level.

The default interval reaches as far as the farther of this and the resampling interval.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from bootwise.core.notes import Note

Kind = Literal[
    "jackknife", "t", "sandwich", "profile", "chi2", "events", "order", "combined", "mover", "included", "unseen",
    "one unit", "unpaired",
]  # fmt: skip
"""Where a reference comes from. `report/references.py` has the words for each. The last two set no limits."""
STUDENTS = ("jackknife", "t", "sandwich")
Link = Literal["identity", "log", "atanh"]
Bounds = Sequence[float]
ANYWHERE = (-math.inf, math.inf)
OUTWARD = np.array([-1, 1])

FARTHEST = 7.0
DEVIATES = np.union1d(np.arange(0.25, FARTHEST + 0.1, 0.25), ndtri([0.9, 0.95, 0.975, 0.9875, 0.99, 0.995, 0.9995]))
"""The normal deviates at which a reference with no closed form is computed. They include the usual levels."""
BOTH_SIDES = np.append(-DEVIATES[::-1], DEVIATES)
SKEW_WEIGHT = 1.5
"""The multiple of Edgeworth's term that is allowed for skew. A sample that has missed the long tail understates it."""
_BESIDE_ZERO = 1e-9
LINKS: dict[str, tuple[Callable[..., np.ndarray], Callable[..., np.ndarray]]] = {
    "identity": (np.asarray, np.asarray),
    "log": (np.log, np.exp),
    "atanh": (np.arctanh, np.tanh),
}


@dataclass(frozen=True, eq=False)
class Reference:
    """The limit at which a pivot takes each value. It is linear between `pivots` and beyond them, on the link's scale.

    The pivot is Student's t on `freedom`. It is plain numbers, so that a saved run can give any level.
    """

    kind: Kind
    pivots: Sequence[float] | np.ndarray
    values: Sequence[float] | np.ndarray
    freedom: float = math.inf
    skew: float = 0.0
    """The result's acceleration, as in BCa. It moves the limit on the side of the long tail outward."""
    link: Link = "identity"
    bounds: Bounds = ANYWHERE
    alone: bool = False
    """Whether the theory is exact, so that resamples have nothing to add."""
    positive: bool = False
    """Whether it averages values of which none is negative. As a divisor, it then stays above zero."""
    error: float = 0.0
    """If it rests on the replicates, a limit's Monte Carlo error as a share of its distance from the estimate."""
    long_tail: bool = False
    """Whether a few extreme values decide the result, so that no interval is sure to cover."""
    acceleration: float = 0.0
    """The skew that it leaves for the resampling interval to allow for."""

    def limits(self, deviates: np.ndarray) -> np.ndarray:
        """Give the limit at each normal deviate: a lower limit for a negative one, and an upper for a positive."""
        return self.at(pivots_at(deviates, self.freedom, self.skew))

    @np.errstate(all="ignore")
    def at(self, pivots: np.ndarray) -> np.ndarray:
        """Give the limit at each value of the pivot."""
        x, y = self.pivots, self.values
        found = np.interp(pivots, x, y)
        for end, inner, beyond in ((0, 1, pivots < x[0]), (-1, -2, pivots > x[-1])):
            if beyond.any() and math.isfinite(rise := y[end] - y[inner]):
                found = np.where(beyond, y[end] + (pivots - x[end]) * rise / (x[end] - x[inner]), found)
        return np.asarray(np.minimum(np.maximum(LINKS[self.link][1](found), self.bounds[0]), self.bounds[1]))


ONE_UNIT, UNPAIRED = Reference("one unit", (-1, 1), ANYWHERE), Reference("unpaired", (-1, 1), ANYWHERE)
WITHHELD = {"one unit": Note("intervals.one_unit"), "unpaired": Note("intervals.unpaired")}
"""Why a result with such a reference has no default interval."""


def pivots_at(deviates: np.ndarray, freedom: float, skew: float = 0.0) -> np.ndarray:
    """Give Student's quantile at each normal deviate, with the second-order term of Johnson (1978) on the long side.

    A sample's skew is often chance, so the limit on the short side is not drawn in.
    """
    sizes = np.abs(deviates)
    quantiles = sizes if math.isinf(freedom) else -stdtrit(freedom, ndtr(-sizes))
    if skew:
        # The constant part of the term fades in, so that the two limits meet at the estimate.
        term = SKEW_WEIGHT * abs(skew) * (2 * sizes**2 + np.minimum(sizes, 1))
        quantiles = quantiles + np.where(deviates * skew > 0, term, 0)
    return np.asarray(np.sign(deviates) * quantiles)


def student(
    estimate: float, se: float, freedom: float, bounds: Bounds = ANYWHERE, kind: Kind = "t"
) -> Reference | None:
    """Give Student's limits, or None if the standard error is undefined."""
    if not math.isfinite(estimate + se):
        return None
    return Reference(kind, (-1, 0, 1), (estimate - se, estimate, estimate + se), freedom, bounds=bounds)


def around(pivots: np.ndarray, values: np.ndarray, centre: Bounds) -> tuple[np.ndarray, np.ndarray]:
    """Make a table of limits rise, and keep each side to its own side of the estimate.

    `centre` is the estimate twice. For an infinite estimate, the nearer is the value that it is known to pass.
    """
    below, above = pivots < -_BESIDE_ZERO, pivots > _BESIDE_ZERO
    lower = np.fmin.accumulate(np.append(centre[0], values[below][::-1]))[::-1]
    upper = np.fmax.accumulate(np.append(centre[1], values[above]))
    return np.concatenate([pivots[below], _BESIDE_ZERO * OUTWARD, pivots[above]]), np.append(lower, upper)
