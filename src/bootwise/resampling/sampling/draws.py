"""A batch of replicates, as weights on the units and as the copies that were drawn."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bootwise.compiled.kernels import entry
from bootwise.core.streams import Streams
from bootwise.resampling.sampling.design import Design

_CACHED_BLOCKS = 200_000
"""Beyond this many, their sums do not fit the processor's cache, and are quicker to read in order than as picked."""


def _cached(method: Callable[[Any], np.ndarray]) -> "cached_property[np.ndarray]":
    """Python 3.11's `cached_property` has one lock for all instances, at which the workers would queue."""
    cached = cached_property(method)
    vars(cached)["lock"] = nullcontext()
    return cached


class Copies(NamedTuple):
    """The units in one replicate, once for each time drawn, and the number of the drawn block that each came in."""

    units: np.ndarray
    blocks: np.ndarray


class UnitSums(NamedTuple):
    """A column, summed within each unit and within each block."""

    units: np.ndarray
    blocks: np.ndarray
    uniform: bool

    @classmethod
    def of(cls, design: Design, column: np.ndarray) -> "UnitSums":
        units = np.bincount(design.row_unit, column)
        blocks = np.bincount(design.unit_block, units)
        return cls(units, blocks, bool(np.ptp(blocks) == 0))


@dataclass(frozen=True, eq=False)
class Draws:
    """A batch of replicates. An estimator usually reads `weights` or `row_weights`.

    Give one of `given_picks`, `streams` to draw them from, `given_counts`, and `given_weights`.
    """

    design: Design
    given_picks: np.ndarray | None = None
    given_counts: np.ndarray | None = None
    given_weights: np.ndarray | None = None
    given_copies: Sequence[Copies] | None = None
    """The copies of units that `given_weights` count, unless those are fractions."""
    responses: Any = None
    """What the estimator simulated for each replicate, to use in place of the observed responses."""
    streams: Streams | None = None
    own_errors: Streams | None = None
    """For what a fit rests on beside the units, such as a prior. A jackknife has none, and so holds that fixed."""

    @classmethod
    def original(cls, design: Design, count: int = 1, responses: Any = None) -> "Draws":
        """Give draws that hold every unit once, as the original data do."""
        return cls(design, np.tile(design.strata.members, (count, 1)), responses=responses)

    def __len__(self) -> int:
        if self.streams is not None:
            return len(self.streams.replicates)
        return next(len(part) for part in (self.given_picks, self.given_counts, self.given_weights) if part is not None)

    @_cached
    def picks(self) -> np.ndarray:
        """The blocks drawn, stratum by stratum: a row per replicate."""
        picks = self.given_picks if self.streams is None else self.streams.with_replacement(self.design.strata)
        assert picks is not None, "counts and weights have no order"
        return picks

    @_cached
    def counts(self) -> np.ndarray:
        """How often each block was drawn, in bytes where they suffice."""
        if self.given_counts is not None:
            return self.given_counts
        if self.streams is not None:
            return self.streams.counts(self.design.strata)
        counts = _count(np.ascontiguousarray(self.picks, dtype=np.int32))
        return counts.astype(np.min_scalar_type(counts.max()))

    @_cached
    def weights(self) -> np.ndarray:
        """The weight of each unit, with a row per replicate."""
        if self.given_weights is not None:
            return np.ascontiguousarray(self.given_weights, dtype=float)
        return self.counts.take(self.design.unit_block, axis=1) if self.design.clustered else self.counts

    @_cached
    def row_weights(self) -> np.ndarray:
        """The weight of each row of the data, with a row per replicate."""
        rows = self.design.row_unit
        return self.weights if len(rows) == self.design.units else self.weights.take(rows, axis=1)

    def one(self, row: int) -> "Draws":
        """Give one replicate of the batch, as a batch of its own."""

        def own(part: Any) -> Any:
            if isinstance(part, Streams):
                return replace(part, replicates=part.replicates[row : row + 1])
            return None if part is None else part[row : row + 1]

        return replace(self, **{f.name: own(getattr(self, f.name)) for f in fields(self) if f.name != "design"})

    def totals(self, sums: UnitSums) -> np.ndarray:
        """The weighted sum of a column. Picks are added up as they are drawn, which saves counting them."""
        if self.given_weights is not None:
            return _add_weighted(self.weights, sums.units)
        if sums.uniform:
            drawn = self.design.blocks if self.given_counts is None else self.counts.sum(axis=1, dtype=np.uint32)
            return np.full(len(self), sums.blocks[0]) * drawn
        if self.streams is not None and self.design.blocks <= _CACHED_BLOCKS:
            return self.streams.sums(self.design.strata, sums.blocks)
        return _add_weighted(self.counts, sums.blocks)

    @property
    def fractional(self) -> bool:
        return self.given_weights is not None and self.given_copies is None

    def copies(self, replicate: int) -> Copies:
        if self.given_copies is not None:
            return self.given_copies[replicate]
        if self.given_counts is None:
            blocks = self.picks[replicate]
        else:
            members = self.design.strata.members
            blocks = members.repeat(self.given_counts[replicate, members])
        return Copies(*self.design.block_units.expand(blocks)) if self.design.clustered else Copies(blocks, blocks)


@entry
def _count(picks: np.ndarray) -> np.ndarray:
    counts = np.zeros_like(picks)
    for row in range(len(picks)):
        for pick in picks[row]:
            counts[row, np.uint32(pick)] += 1
    return counts


@entry
def _add_weighted(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Sum each row's weighted values, in four strands so that one addition need not wait for the last."""
    sums = np.zeros(len(weights))
    for row in range(len(weights)):
        w, a, b, c, d = weights[row], 0.0, 0.0, 0.0, 0.0
        for quarter in range(len(values) // 4):
            i = 4 * quarter
            a, b = a + w[i] * values[i], b + w[i + 1] * values[i + 1]
            c, d = c + w[i + 2] * values[i + 2], d + w[i + 3] * values[i + 3]
        for i in range(len(values) // 4 * 4, len(values)):
            a += w[i] * values[i]
        sums[row] = (a + b) + (c + d)
    return sums
