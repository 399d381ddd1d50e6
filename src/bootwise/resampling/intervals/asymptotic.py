"""Textbook intervals, held as plain numbers so that a saved run can give them at any level."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

_LINKS: dict[str, Any] = {
    "identity": lambda x: x,
    "exp": np.exp,
    "tanh": np.tanh,
    "sqrt": np.sqrt,
    "change": lambda x: 100 * np.expm1(np.sqrt(x)),
    "cv": lambda x: 100 * np.sqrt(np.expm1(x)),
}


@dataclass(frozen=True)
class Asymptotic:
    """The limit at probability p is link((a + b q) / (c + d q)), with q the quantile of a pivot.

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
