"""What a model offers for questions about its likelihood: fits with one value held, and fits of simulated studies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc, chdtri, fdtrc

from bootwise.core.reasons import Reason
from bootwise.resampling.ledger import Ledger

Values = Mapping[str, float]
"""A value for each of an estimator's own results, by name."""
ROUNDING = 0.01
"""Objectives that differ by less than this are the same."""


def likelihood_ratio_p(fall: float, freedom: int) -> float:
    """Test the fall in the objective that this many more parameters gave, against chi-square. A rise counts as none."""
    return float(chdtrc(freedom, max(fall, 0)))


def f_test(restricted: float, full: float, extra: int, freedom: int) -> tuple[float, float]:
    """Give F and its p, from two residual sums of squares. `freedom` is the full model's. A rise counts as none."""
    f = max(float((restricted - full) / extra / (full / freedom)), 0.0)
    return f, float(fdtrc(extra, freedom, f))


def critical_rise(level: float) -> float:
    """Give the rise in the objective at which a likelihood interval of this level ends."""
    return float(chdtri(1, 1 - level))


@dataclass(frozen=True, eq=False)
class Held:
    """Where a fit ended with one value held."""

    rise: float
    """The objective above the original fit's. It is infinite where it is undefined."""
    converged: bool
    values: np.ndarray
    """Every estimate there."""
    state: Any = None
    """Whatever else the estimator needs to start from here."""


@dataclass(frozen=True)
class Axis:
    """One estimate, as something to hold at other values."""

    estimate: float
    se: float
    """A rough standard error, or NaN. It only places the first step."""
    least: float
    most: float
    hold: Callable[[float, Held | None], Held]
    """Fits the rest at this value, starting from another held fit or else from the original one."""


@dataclass(frozen=True, eq=False)
class Objectives:
    """A fit of each of some studies: its objective on the scale of the data, and why it is invalid if it is."""

    ofv: np.ndarray
    reasons: np.ndarray

    @classmethod
    def lowest(cls, *attempts: "Objectives") -> "Objectives":
        """Give each study's best attempt. A minimum is no success if an attempt that failed had passed below it."""
        ofv, reasons = np.array([each.ofv for each in attempts]), np.array([each.reasons for each in attempts])
        reasons = np.where(np.isfinite(ofv) | (reasons != Reason.ok), reasons, Reason.non_finite)
        ranks = np.where(np.isfinite(ofv), ofv + ROUNDING * (reasons != Reason.ok), np.inf)
        best, studies = ranks.argmin(axis=0), np.arange(ofv.shape[1])
        return cls(ofv[best, studies], reasons[best, studies])


PairOfFits = Callable[[np.ndarray], tuple[Objectives, Objectives]]
"""Fits a smaller model and then a larger to studies that the smaller simulated. Each depends on its own study alone."""


class Likelihood(ABC):
    """A model's objective about its fit."""

    @property
    @abstractmethod
    def holdable(self) -> Sequence[str]:
        """The names of the estimates that can be held while the others are fitted again. They come before the rest."""

    @abstractmethod
    def axis(self, k: int) -> Axis:
        """Give estimate k, for use by one thread."""

    @abstractmethod
    def paired_with(self, smaller: Any) -> PairOfFits:
        """Give what fits a smaller model of its kind and this one, which also starts from the smaller's solution."""

    def promising_starts(self, ledger: Ledger) -> list[Values]:
        """Where there may be several minima, choose the replicates' values likeliest to lead to a better one."""
        return []

    def starts_from(self, other: "Likelihood | None") -> list[Values]:
        """Give values for this model that follow from the fit of a larger or smaller one."""
        return []


@dataclass(frozen=True, eq=False)
class SumOfSquares:
    """A weighted least-squares fit, within which a smaller model has an F test."""

    weights: np.ndarray
    freedom: int
    """The residual degrees of freedom."""
    rss_under: Callable[[np.ndarray], float]
    """Gives the least residual sum of squares that it can have with these weights."""
