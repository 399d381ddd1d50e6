"""A batch of replicates, as weights on the units and as the copies that were drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bootwise.compiled.kernels import entry
from bootwise.resampling.design import Design
from bootwise.resampling.streams import Streams, sum_picked

LEFT_OUT = -1


class Copies(NamedTuple):
    """The units in one replicate, once for each time drawn, and the number of the drawn block that each came in."""

    units: np.ndarray
    blocks: np.ndarray


class UnitSums(NamedTuple):
    """A column, summed within each unit and within each block. The blocks begin with a zero for `LEFT_OUT`."""

    units: np.ndarray
    blocks: np.ndarray
    uniform: bool

    @classmethod
    def of(cls, design: Design, column: np.ndarray) -> "UnitSums":
        units = np.bincount(design.row_unit, column)
        blocks = np.bincount(design.unit_block + 1, units)
        return cls(units, blocks, bool(np.ptp(blocks[1:]) == 0))


@dataclass(frozen=True, eq=False)
class Draws:
    """Give `given_picks`; or `streams` to draw them from; or `given_weights`, with any `given_copies`."""

    design: Design
    given_picks: np.ndarray | None = None
    given_weights: np.ndarray | None = None
    given_copies: Sequence[Copies] | None = None
    responses: Any = None
    """What the estimator simulated for each replicate, to use in place of the observed responses."""
    gaps: bool = False
    """Whether any pick is `LEFT_OUT`."""
    streams: Streams | None = None

    @classmethod
    def original(cls, design: Design, count: int = 1, responses: Any = None) -> "Draws":
        return cls(design, np.tile(design.strata.members, (count, 1)), responses=responses)

    def __len__(self) -> int:
        if self.streams is not None:
            return len(self.streams.replicates)
        return len(self.weights if self.picks is None else self.picks)

    @cached_property
    def picks(self) -> np.ndarray | None:
        """The blocks drawn, stratum by stratum, or `LEFT_OUT`: a row per replicate."""
        return self.given_picks if self.streams is None else self.streams.with_replacement(self.design.strata)

    @cached_property
    def weights(self) -> np.ndarray:
        """A row per replicate, and a column per unit."""
        if self.picks is None:
            return np.ascontiguousarray(self.given_weights, dtype=float)
        counts = np.empty((len(self.picks), self.design.blocks))
        _count(np.ascontiguousarray(self.picks, dtype=np.int32), counts)
        return counts.take(self.design.unit_block, axis=1) if self.design.clustered else counts

    @cached_property
    def row_weights(self) -> np.ndarray:
        rows = self.design.row_unit
        return self.weights if len(rows) == self.design.units else self.weights.take(rows, axis=1)

    def one(self, row: int) -> "Draws":
        parts = (self.picks, self.given_weights, self.given_copies, self.responses)
        picks, weights, copies, responses = (None if part is None else part[row : row + 1] for part in parts)
        return Draws(self.design, picks, weights, copies, responses, self.gaps)  # type: ignore[arg-type]

    def totals(self, sums: UnitSums) -> np.ndarray:
        """The weighted sum of a column. Picks are added up directly, which saves counting them."""
        if self.given_weights is not None:
            return np.asarray((self.weights * sums.units).sum(axis=1))
        if sums.uniform and not self.gaps:
            return np.full(len(self), sums.blocks[1] * self.design.blocks)
        if self.streams is not None:
            return self.streams.sums_with_replacement(self.design.strata, sums.blocks)
        return _add_picked(np.ascontiguousarray(self.picks, dtype=np.int32), sums.blocks)

    @property
    def fractional(self) -> bool:
        return self.given_weights is not None and self.given_copies is None

    def copies(self, replicate: int) -> Copies:
        if self.given_copies is not None:
            return self.given_copies[replicate]
        assert self.picks is not None, "fractional weights have no copies"
        blocks = self.picks[replicate]
        blocks = blocks[blocks > LEFT_OUT] if self.gaps else blocks
        return Copies(*self.design.block_units.expand(blocks)) if self.design.clustered else Copies(blocks, blocks)


@entry
def _count(picks: np.ndarray, counts: np.ndarray) -> None:
    tally = np.empty(counts.shape[1] + 1, np.int32)
    for row in range(len(picks)):
        tally[:] = 0
        for pick in picks[row]:
            tally[np.uint32(pick - LEFT_OUT)] += 1
        for block in range(counts.shape[1]):
            counts[row, block] = tally[block + 1]


@entry
def _add_picked(picks: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    return np.array([sum_picked(row, blocks) for row in picks])
