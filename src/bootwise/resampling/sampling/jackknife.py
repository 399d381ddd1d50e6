"""Leave one block out: each block's influence, and from it the acceleration and the degrees of freedom."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bootwise.core.groups import Groups
from bootwise.core.streams import Streams
from bootwise.resampling.sampling.design import Design
from bootwise.resampling.sampling.draws import Draws

MAX_DELETIONS = 1000
_CELLS = 400_000
"""Deletions times rows in one call."""


@dataclass(frozen=True, eq=False)
class Deletions:
    """Which positions of a draw each deletion leaves out. Beyond a limit, they are groups, formed at random."""

    of_position: np.ndarray
    stratum: np.ndarray

    @classmethod
    def plan(cls, design: Design, most: int = MAX_DELETIONS, wanted: np.ndarray | bool = True) -> "Deletions":
        """`wanted` says which strata have any."""
        sizes = design.strata.sizes
        blocks = max(int((sizes * wanted).sum()), 1)
        counts = np.where((sizes > 1) & wanted, np.clip(sizes * most // blocks, 2, sizes), 0)
        of_position = np.full(design.blocks, -1)
        for start, size, first, count in zip(design.strata.starts, sizes, np.cumsum(counts) - counts, counts):
            if count:
                order = np.arange(size)
                if count < size:
                    order = np.argsort(Streams(0, range(1), "jackknife").raw(size)[0], kind="stable")
                of_position[start : start + size] = first + order % count
        return cls(of_position, np.repeat(np.arange(len(sizes)), counts))

    def __len__(self) -> int:
        return len(self.stratum)

    @cached_property
    def _positions(self) -> Groups:
        """Group 0 holds those that no deletion leaves out."""
        return Groups.of(self.of_position + 1)

    def applied(self, whole: Draws, deletions: range) -> np.ndarray:
        """The counts of a single draw, under each of these deletions."""
        starts, counts = self._positions.starts, whole.counts.repeat(len(deletions), axis=0)
        positions = self._positions.members[starts[deletions.start + 1] : starts[deletions.stop + 1]]
        np.subtract.at(counts, (self.of_position[positions] - deletions.start, whole.picks[0, positions]), 1)
        return counts

    def labels(self, design: Design) -> list[str]:
        used = self.of_position >= 0
        if used.sum() > len(self):
            return [f"group {i + 1}" for i in range(len(self))]
        return [str(label) for label in design.block_labels[design.strata.members[used]]]


@dataclass(frozen=True, eq=False)
class Jackknife:
    """The results with each deletion left out.

    A row per deletion and a column per result, with NaN where the result was invalid.
    """

    values: np.ndarray
    stratum: np.ndarray
    labels: Sequence[str] = ()

    @cached_property
    def _ranked(self) -> np.ndarray:
        """An infinite value stands as one that outweighs all the others."""
        infinite = np.isinf(self.values)
        if not infinite.any():
            return self.values
        far = 1e6 * np.where(np.isfinite(self.values), np.abs(self.values), 0).max(axis=0)
        return np.where(infinite, np.sign(self.values) * np.where(far > 0, far, 1), self.values)

    @cached_property
    def influence(self) -> np.ndarray:
        """Each deletion's influence on each result: (the stratum's mean - the value) (n - 1) / n."""
        sizes = np.maximum(np.bincount(self.stratum), 1)[self.stratum, None]
        shifted = self._ranked - self._ranked[:1]
        return np.asarray((self._by_stratum(shifted)[self.stratum] / sizes - shifted) * (sizes - 1) / sizes)

    @cached_property
    def stratum_variances(self) -> np.ndarray:
        """Each stratum's part of the jackknife variance."""
        sizes = np.maximum(np.bincount(self.stratum), 2)[:, None]
        return np.asarray(self._by_stratum(self.influence**2) * sizes / (sizes - 1))

    def standard_errors(self) -> np.ndarray:
        return np.sqrt(self.stratum_variances.sum(axis=0))

    def of(self, result: int) -> "Jackknife":
        return Jackknife(self.values[:, result : result + 1], self.stratum)

    def acceleration(self, result: int) -> float:
        """Give BCa's acceleration. It is NaN if a fit failed, or if no deletion moves the result beyond rounding."""
        u = self.influence[:, result]
        largest = np.abs(u).max(initial=0)
        if not largest > 1e-14 * np.abs(self._ranked[:, result]).max(initial=0):
            return np.nan
        u = u / largest
        return float((u**3).sum() / (6 * (u**2).sum() ** 1.5))

    def _by_stratum(self, values: np.ndarray) -> np.ndarray:
        totals = np.zeros((self.stratum.max(initial=-1) + 1, values.shape[1]))
        np.add.at(totals, self.stratum, values)
        return totals


def jackknife_of(design: Design, function: Callable[[Draws], np.ndarray]) -> Jackknife:
    """Make the jackknife of some quick results, in this thread. `function` gives a row of values for each draw."""
    deletions, whole, step = Deletions.plan(design), Draws.original(design), max(_CELLS // len(design.row_unit), 1)
    batches = (range(start, min(start + step, len(deletions))) for start in range(0, len(deletions), step))
    values = [function(Draws(design, given_counts=deletions.applied(whole, batch))) for batch in batches]
    return Jackknife(np.concatenate(values), deletions.stratum)
