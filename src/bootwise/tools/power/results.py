"""What the simulated studies show: each result's bias and precision, the power, and the least size that reaches one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, chndtr, chndtrinc

from bootwise.resampling.intervals.sample import quantiles
from bootwise.resampling.studies import SIZE, Falls

_SATURATED = 0.99
"""Beyond this power, too few studies miss to show how far beyond it is."""


@dataclass(frozen=True)
class Precision:
    """One result, over the studies in which it is valid. What is relative is in percent of the truth."""

    truth: float
    valid: int
    large_sample_rse: float
    bias: float = math.nan
    bias_error: float = math.nan
    relative_bias: float = math.nan
    sd: float = math.nan
    rse: float = math.nan
    rse_error: float = math.nan
    low: float = math.nan
    median: float = math.nan
    high: float = math.nan
    """`low` and `high` are the 2.5th and 97.5th percentiles of the estimates."""

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, truth: float, estimates: np.ndarray, large_sample_se: float) -> "Precision":
        valid, percent = np.sort(estimates[~np.isnan(estimates)]), 100 / abs(truth) if truth else math.nan
        found = cls(truth, len(valid), large_sample_se * percent)
        if len(valid) < 2:
            return found
        bias, sd = float(valid.mean() - truth), float(valid.std(ddof=1))
        kurtosis = float(np.mean(((valid - valid.mean()) / valid.std()) ** 4)) if sd else 1.0
        low, median, high = quantiles(valid, np.array([0.025, 0.5, 0.975])).tolist()
        found = replace(found, bias=bias, bias_error=sd / len(valid) ** 0.5, relative_bias=bias * percent, sd=sd)
        error = sd * percent * np.sqrt(max(kurtosis - 1, 0) / (4 * len(valid)))
        return replace(found, rse=sd * percent, rse_error=float(error), low=low, median=median, high=high)


@dataclass(frozen=True, eq=False)
class Rejections:
    """The likelihood-ratio test of some studies, against those under the null. A failed study does not reject."""

    falls: Falls
    null: Falls
    studies: int

    def share_at(self, errors: float = 0) -> float:
        critical = self.null.critical(errors)
        return math.nan if math.isnan(critical) else self.falls.passing(critical) / self.studies

    @cached_property
    def share(self) -> float:
        return self.share_at()

    @cached_property
    def error(self) -> float:
        """From these studies, by a rule that is not zero at 0 or 100%, and from the critical fall's own error."""
        share = (self.share * self.studies + 1) / (self.studies + 2)
        return math.hypot(math.sqrt(share * (1 - share) / self.studies), (self.share_at(-1) - self.share_at(1)) / 2)

    def noncentrality(self, freedom: int, errors: float = 0) -> float:
        """That of the chi-square test which has this power, or one that is some simulation errors above it."""
        saturated = self.share > _SATURATED
        power = self.share + (errors - 1 if saturated else errors) * self.error
        found = noncentrality_for(min(power, 1 - 0.5 / self.studies), freedom)
        if not saturated:
            return found
        # The share then only sets a floor. The mean of a chi-square is its degrees of freedom plus its noncentrality.
        falls, scale = self.falls.ordered, chdtri(freedom, SIZE) / max(self.null.critical(-errors), 1)
        mean = scale * (falls.mean() + errors * falls.std() / len(falls) ** 0.5)
        return max(float(mean - freedom), found)


def noncentrality_for(power: float, freedom: int) -> float:
    return float(chndtrinc(chdtri(freedom, SIZE), freedom, 1 - power)) if power > SIZE else 0.0


class LeastSize(NamedTuple):
    subjects: int | None
    error: float = math.nan
    extrapolated: bool = False


@dataclass(frozen=True, eq=False)
class PowerCurve:
    """One design's power at any size. The noncentrality is linear between the sizes, and proportional beyond them."""

    sizes: Sequence[int]
    """In rising order."""
    powers: Sequence[Rejections]
    freedom: int

    def at(self, subjects: np.ndarray) -> np.ndarray:
        known = self._noncentralities()
        found = np.interp(subjects, [0, *self.sizes], known) * np.maximum(subjects / self.sizes[-1], 1)
        return np.asarray(1 - chndtr(chdtri(self.freedom, SIZE), self.freedom, found))

    def least(self, power: float) -> LeastSize:
        """There is none where the largest size is no better than chance, or where too many of its fits fail."""
        last = self.powers[-1]
        if not last.share - 2 * last.error > SIZE or len(last.falls) < power * last.studies:
            return LeastSize(None)
        wanted = noncentrality_for(power, self.freedom)
        found = self._crossing(self._noncentralities(), wanted)
        ends = [[self._crossing(self._noncentralities(k, e), wanted) for e in (-1, 1)] for k in range(len(self.sizes))]
        error = math.hypot(*((high - low) / 2 for high, low in ends))
        return LeastSize(max(math.ceil(found), 2), error, not self.sizes[0] <= found <= self.sizes[-1])

    def _noncentralities(self, moved: int | None = None, errors: float = 0) -> list[float]:
        """At no subjects, and then at each size. One of them may be moved by some simulation errors."""
        return [0, *(own.noncentrality(self.freedom, errors if k == moved else 0) for k, own in enumerate(self.powers))]

    def _crossing(self, known: Sequence[float], wanted: float) -> float:
        """The size from which on the curve stays above this noncentrality."""
        sizes, k = [0, *self.sizes], max(k for k, own in enumerate(known) if own < wanted)
        if k == len(self.sizes):
            return sizes[k] * wanted / known[k]
        return sizes[k] + (sizes[k + 1] - sizes[k]) * (wanted - known[k]) / (known[k + 1] - known[k])
