"""One result on the original data, with what the estimator knows of it that bears on its interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bootwise.core.notes import Note
from bootwise.core.reasons import Reason

_LINKS: dict[str, Any] = {
    "identity": lambda x: x,
    "exp": np.exp,
    "tanh": np.tanh,
    "sqrt": np.sqrt,
    "change": lambda x: 100 * np.expm1(np.sqrt(x)),
    "fall": lambda x: 100 * np.expm1(-np.sqrt(x)),
    "cv": lambda x: 100 * np.sqrt(np.expm1(x)),
}


@dataclass(frozen=True)
class Asymptotic:
    """A textbook interval, as plain numbers so that a saved run can give it at any level.

    The limit at probability p is link((a + b q) / (c + d q)), with q the quantile of a pivot.

    The pivot is normal where `freedom` is empty, Student's t where it has one number, and F where it has two.
    """

    se: float | None
    coefficients: Sequence[float]
    freedom: Sequence[float] = ()
    link: str = "identity"

    @classmethod
    def wald(cls, estimate: float, se: float, freedom: Sequence[float] = ()) -> "Asymptotic | None":
        return cls(float(se), (float(estimate), float(se), 1, 0), freedom) if np.isfinite(se) else None

    def limits(self, tails: np.ndarray) -> np.ndarray:
        q = (special.ndtri, special.stdtrit, special.fdtri)[len(self.freedom)](*self.freedom, tails)
        a, b, c, d = self.coefficients
        with np.errstate(all="ignore"):
            return np.asarray(_LINKS[self.link]((a + b * q) / (c + d * q)))


@dataclass(frozen=True)
class Estimate:
    """One result on the original data. Only those whose `reason` is ok are bootstrapped."""

    name: str
    value: float
    reason: int = Reason.ok
    unit: str | None = None
    label: str | None = None
    asymptotic: Asymptotic | None = None
    at_boundary: bool = False
    is_variance: bool = False
    notes: Sequence[Note] = ()
    is_spread: bool = False
    """Whether it measures spread, for which the named intervals are too narrow in small samples."""
    bounds: Sequence[float | None] = (None, None)
    """The least and the greatest values that it can have. The default interval stays within them."""
    selectable: bool = False
    """Whether it is zero wherever a search leaves it out. The default interval then makes no correction for bias."""
    exponential_of: int | None = None
    """For an odds or rate ratio, where its coefficient lies among the results, counted from its own place."""
    naive_of: str | None = None
    """The result that this one repeats, as if the model had been known beforehand. A summary shows the two as one."""
    noisy: bool = False
    """Whether part of its error is not from the units, so that the jackknife cannot see it."""
    prior_share: float = 0.0
    """The share of its variance that a prior gives. That part is known, and takes no degrees of freedom."""
    approach: Sequence[float] | None = None
    """If the fit is best at infinity, its values at two points on the way there."""
    standards: Sequence[float] | None = None
    """For a value that was read from a curve, the least and the greatest standard. One beyond the curve's range is
    known to pass the nearer, and no more."""

    @property
    def range(self) -> tuple[float, float]:
        """The bounds, with ±∞ where there is none."""
        least, most = self.bounds
        return -math.inf if least is None else least, math.inf if most is None else most
