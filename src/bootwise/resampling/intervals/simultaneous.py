"""Intervals and p-values that hold for all of a run's results at once.

Each result keeps its own kind of interval, at a higher level that is common to all. That level is the one at which the
largest standardised deviation, among results with the replicates' correlations, stays inside as often as is asked.

The replicates give the correlations, but not the largest deviations themselves. They are too few to show the tail of
a thousand results, and from n units they fill only n - 1 dimensions, so that they stray less often than studies do.
So a deviation is here an angle to a random direction in those dimensions, as a t statistic is (Langsrud 2005).
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import chdtri, ndtr, ndtri, stdtrit

from bootwise.core.streams import Streams
from bootwise.resampling.intervals.methods import Rule
from bootwise.resampling.intervals.p_values import PValue

_MOST_REPLICATES = 1000
"""As many as the correlations need."""
_DEVIATES = np.append(np.arange(0, 4.6, 0.25), [5, 6, 7, 8])
_CELLS, _DIRECTIONS = 400_000, (1500, 6000)
"""Directions times results that are held at once, and the fewest and the most directions that are tried."""
_STEADY = 10
"""The replicates that must lie beyond a limit for it to be steady."""


@dataclass(frozen=True)
class SharedRule(Rule):
    """Each result's rule within a family. In a tail that few replicates reach, its reference goes on alone."""

    steady_tail: float = 0.0

    @property
    def beside_reference(self) -> Rule:
        level = 1 - self.steady_tail * (2 if self.side == "both" else 1)
        return Rule(self.method, min(self.level, level), self.side, self.min_valid)


@dataclass(frozen=True, eq=False)
class ResultFamily:
    """The results that have estimates, each counted once."""

    values: np.ndarray
    """Their replicates, with NaN for what is invalid."""
    freedom: int
    """The units, less one for each stratum."""
    rule: Rule

    @cached_property
    def shared_rule(self) -> SharedRule:
        own, joint = self._logarithms
        level = max(-math.expm1(np.interp(math.log(1 - self.rule.level), joint, own)), self.rule.level)
        steady = min(_STEADY / len(self.values), self.rule.tail)
        return SharedRule(self.rule.method, level, self.rule.side, self.rule.min_valid, steady)

    def adjusted(self, found: PValue, excluded: bool) -> PValue:
        """Give the chance that some result has so small a p-value of its own. It agrees with `excluded`."""
        p, alpha = math.exp(np.interp(math.log(found.p), *self._logarithms)), 1 - self.rule.level
        p = min(p, alpha * (1 - 1e-9)) if excluded else max(p, alpha, found.p)
        return PValue(p, found.error * p * (1 - p) / found.p, found.is_bound)

    @cached_property
    def _logarithms(self) -> tuple[np.ndarray, np.ndarray]:
        """Rising p-values, and the chance that some result has one so small."""
        ranks = pd.DataFrame(self.values[:_MOST_REPLICATES]).rank().to_numpy()
        scores = np.nan_to_num(ndtri(ranks / (np.isfinite(ranks).sum(axis=0) + 1)))
        varies = np.ptp(scores, axis=0) > 0
        worth = np.count_nonzero(~varies) + _worth(scores[:, varies], max(self.freedom, 3), self.rule.side == "both")
        own = ndtr(-_DEVIATES) * (2 if self.rule.side == "both" else 1)
        joint = np.minimum.accumulate(np.minimum(own * np.maximum(worth, 1), 1))
        return np.log(own[::-1]), np.log(joint[::-1])


def _worth(scores: np.ndarray, freedom: int, both_sides: bool) -> np.ndarray:
    """At each deviate, give the chance that any of the results passes it, over the chance that one does.

    One result at a time is made to pass, and counts 1 / the number that then do (Owen, Maximov and Chertkov 2019).
    That is as precise in the farthest tail as in the middle, and never exceeds Bonferroni's factor.
    """
    count, total = scores.shape[1], np.zeros(len(_DEVIATES))
    if count < 2:
        return total + count
    scores = scores - scores.mean(axis=0)
    axes, sizes, _ = np.linalg.svd(scores / np.linalg.norm(scores, axis=0), full_matrices=False)
    axes = axes[:, : min(freedom, np.count_nonzero(sizes > 1e-6 * sizes[0]))]
    results = axes.T @ scores
    results /= np.maximum(np.linalg.norm(results, axis=0), 1e-300)
    tried, step = int(np.clip(_CELLS // count, *_DIRECTIONS)), max(_CELLS // max(count, len(axes)), 1)
    for first in range(0, tried, step):
        streams = Streams(0, range(first, min(first + step, tried)), "simultaneous")
        passing = np.array(streams.replicates) * count // tried
        # Drawn among the replicates, so that the axes' arbitrary signs do not matter.
        direction = streams.normal(len(axes)) @ axes
        beyond, unseen = streams.of("tail").uniform(2).T[..., None]
        squares = np.vecdot(direction, direction)[:, None]
        squares += chdtri(freedom - len(results), unseen) if freedom > len(results) else 0
        along, correlations = np.vecdot(direction, results.T[passing])[:, None], results.T[passing] @ results
        across = (direction @ results - along * correlations) / np.sqrt(squares - along**2)
        for k, tail in enumerate(ndtr(-_DEVIATES)):
            own = _cosine(tail * beyond, freedom)
            cosines = own * correlations + np.sqrt(1 - own**2) * across
            passed = (np.abs(cosines) if both_sides else cosines) >= _cosine(tail, freedom) - 1e-12
            total[k] += (1 / np.maximum(np.count_nonzero(passed, axis=1), 1)).sum()
    return total * count / tried


def _cosine(tail: np.ndarray, dimensions: int) -> np.ndarray:
    """The cosine that a random direction exceeds with this chance."""
    t = -stdtrit(dimensions - 1, tail)
    return np.asarray(t / np.sqrt(dimensions - 1 + t**2))
