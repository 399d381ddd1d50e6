"""The results that are bootstrapped. Each is a function of weights, with a row for each unit and a column a draw.

Sums are products with sparse matrices since, unlike BLAS's, those do not depend on the other draws of a batch.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bootwise.pk.nca.parameters import back_extrapolated
from bootwise.resampling.intervals.estimate import Asymptotic


class Exposure(ABC):
    """A summary of some units' profiles."""

    @abstractmethod
    def values(self, weights: np.ndarray) -> np.ndarray:
        """Give its value for each draw, or NaN where the draw lacks what it needs."""

    @abstractmethod
    def parts(self) -> list[np.ndarray]:
        """Give the units behind each mean that it takes. Their variation can be seen only if each has two."""

    def textbook(self) -> "LogStudent | None":
        return None


class LogStudent(NamedTuple):
    """Student's interval on the scale of logarithms. `variance` is that of one value."""

    centre: float
    se: float
    freedom: float
    variance: float = math.nan

    @property
    def asymptotic(self) -> Asymptotic:
        return Asymptotic(math.exp(self.centre) * self.se, (self.centre, self.se, 1, 0), (self.freedom,), "exp")


@dataclass(frozen=True, eq=False)
class GeometricMean(Exposure):
    units: np.ndarray
    logs: np.ndarray

    @cached_property
    def _terms(self) -> sparse.csr_array:
        return sparse.csr_array([self.logs, np.ones(len(self.logs))])

    def values(self, weights: np.ndarray) -> np.ndarray:
        total, count = self._terms @ weights[self.units]
        return np.asarray(np.exp(total / count))

    def parts(self) -> list[np.ndarray]:
        return [self.units]

    def textbook(self) -> LogStudent | None:
        if (n := len(self.logs)) < 2 or len(np.unique(self.units)) < n:
            return None
        variance = float(self.logs.var(ddof=1))
        return LogStudent(float(self.logs.mean()), math.sqrt(variance / n), n - 1, variance)


@dataclass(frozen=True, eq=False)
class Median(Exposure):
    units: np.ndarray
    ordered: np.ndarray

    def values(self, weights: np.ndarray) -> np.ndarray:
        running = weights[self.units].cumsum(axis=0)
        half = running[-1] / 2
        middle = (self.ordered[(running >= half).argmax(axis=0)] + self.ordered[(running > half).argmax(axis=0)]) / 2
        return np.where(half > 0, middle, np.nan)

    def parts(self) -> list[np.ndarray]:
        return [self.units]


@dataclass(frozen=True, eq=False)
class Quotient(Exposure):
    """The ratio of two summaries, as of parallel arms."""

    test: Exposure
    reference: Exposure

    def values(self, weights: np.ndarray) -> np.ndarray:
        return np.asarray(self.test.values(weights) / self.reference.values(weights))

    def parts(self) -> list[np.ndarray]:
        return [*self.test.parts(), *self.reference.parts()]

    def textbook(self) -> LogStudent | None:
        """The one-way ANOVA, which pools the arms' variances. A subject with several profiles counts as their mean."""
        if not isinstance(self.test, GeometricMean) or not isinstance(self.reference, GeometricMean):
            return None
        a, b = (pd.Series(arm.logs).groupby(arm.units).mean() for arm in (self.test, self.reference))
        if min(len(a), len(b)) < 2:
            return None
        freedom = len(a) + len(b) - 2
        variance = ((len(a) - 1) * a.var() + (len(b) - 1) * b.var()) / freedom
        return LogStudent(a.mean() - b.mean(), math.sqrt(variance * (1 / len(a) + 1 / len(b))), freedom, variance)


@dataclass(frozen=True, eq=False)
class Crossover(Exposure):
    """The ratio by least squares on the logarithms, with fixed effects of subject, period and treatment.

    That is the regulators' ANOVA (the EMA's method A), in which the subjects' effects take in the sequences'.
    """

    units: np.ndarray
    logs: np.ndarray
    tested: np.ndarray
    periods: np.ndarray

    @cached_property
    def _within(self) -> np.ndarray:
        """The columns of the treatment, the periods and the logarithms, each less its subject's mean."""
        periods = self.periods[:, None] == np.unique(self.periods)[1:]
        columns = pd.DataFrame(np.column_stack([self.tested, periods, self.logs]), dtype=float)
        return np.asarray(columns - columns.groupby(self.units).transform("mean"))

    @cached_property
    def _products(self) -> sparse.csr_array:
        """Each profile's terms in the normal equations."""
        return sparse.csr_array((self._within[:, :-1, None] * self._within[:, None, :]).reshape(len(self.logs), -1).T)

    def values(self, weights: np.ndarray) -> np.ndarray:
        width = self._within.shape[1]
        sums = (self._products @ weights[self.units]).T.reshape(-1, width - 1, width)
        solved = (np.linalg.pinv(sums[..., :-1], 1e-10, hermitian=True)[:, 0, :, None] * sums).sum(axis=1)
        # The first entry is 1 just where the treatment can be told from the periods.
        return np.where(np.abs(solved[:, 0] - 1) < 1e-6, np.exp(solved[:, -1]), np.nan)

    def parts(self) -> list[np.ndarray]:
        return [self.units[self._within[:, 0] != 0]]

    def textbook(self) -> LogStudent | None:
        x, y = self._within[:, :-1], self._within[:, -1]
        effects, _, rank, _ = np.linalg.lstsq(x, y, rcond=1e-8)
        if (freedom := len(y) - len(np.unique(self.units)) - int(rank)) < 1:
            return None
        variance = float(np.sum((y - x @ effects) ** 2)) / freedom
        se = math.sqrt(variance * np.linalg.pinv(x.T @ x, 1e-10)[0, 0])
        return LogStudent(float(effects[0]), se, freedom, variance)

    @property
    def is_confounded(self) -> bool:
        """Whether the periods alone tell the treatment, as when everyone has them in one order."""
        x = self._within[:, :-1]
        return x.shape[1] > 1 and bool(np.linalg.matrix_rank(x, 1e-8) == np.linalg.matrix_rank(x[:, 1:], 1e-8))


@dataclass(frozen=True, eq=False)
class MeanCurve:
    """The mean level at each time of a sparse design. A level below the limit counts as 0."""

    units: np.ndarray
    times: np.ndarray
    levels: np.ndarray
    bolus: bool = False
    repeated: bool = False

    @cached_property
    def grid(self) -> np.ndarray:
        return np.unique(self.times)

    @cached_property
    def _at_times(self) -> sparse.csr_array:
        places = np.searchsorted(self.grid, self.times), np.arange(len(self.times))
        return sparse.csr_array((np.ones(len(self.times)), places))

    def means(self, weights: np.ndarray) -> np.ndarray:
        own = weights[self.units]
        return np.asarray((self._at_times @ (own * self.levels[:, None])) / (self._at_times @ own))

    def area(self, weights: np.ndarray, end: float) -> np.ndarray:
        """Bailer's linear trapezoids. With no sample at time 0, the curve starts as a profile's would."""
        times, means = self.grid[self.grid <= end], self.means(weights)[self.grid <= end]
        if times[0] > 0:
            start = means.min(axis=0) if self.repeated else 0 * means[0]
            if self.bolus:
                start = back_extrapolated(times, means) if len(times) > 1 else means[0]
            times, means = np.append(0, times), np.vstack([start, means])
        return np.asarray(sum(step * (a + b) / 2 for step, a, b in zip(np.diff(times), means, means[1:])))


@dataclass(frozen=True, eq=False)
class OfMeanCurve(Exposure):
    """The area to `end` or, with none, the peak."""

    curve: MeanCurve
    end: float | None = None

    def values(self, weights: np.ndarray) -> np.ndarray:
        return self.curve.means(weights).max(axis=0) if self.end is None else self.curve.area(weights, self.end)

    def parts(self) -> list[np.ndarray]:
        curve = self.curve
        means = pd.Series(curve.levels).groupby(curve.times).mean()
        used = [means.idxmax()] if self.end is None else means.index[(means > 0) & (means.index <= self.end)]
        return [curve.units[curve.times == time] for time in used]
