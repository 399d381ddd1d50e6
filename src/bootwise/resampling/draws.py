"""A batch of replicates, as weights on the units and as the copies that were drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bootwise.compiled.kernels import entry
from bootwise.resampling.design import Design

LEFT_OUT = -1


class Copies(NamedTuple):
    """The units in one replicate, once for each time drawn, and the number of the drawn block that each came in."""

    units: np.ndarray
    blocks: np.ndarray


@dataclass(frozen=True, eq=False)
class Draws:
    """Give `picks`, or else `given_weights`, with `given_copies` where whole copies were drawn."""

    design: Design
    picks: np.ndarray | None = None
    """The blocks drawn, stratum by stratum, or `LEFT_OUT`: a row per replicate."""
    given_weights: np.ndarray | None = None
    given_copies: Sequence[Copies] | None = None
    responses: Any = None
    """What the estimator simulated for each replicate, to use in place of the observed responses."""

    @classmethod
    def original(cls, design: Design, count: int = 1, responses: Any = None) -> "Draws":
        return cls(design, np.tile(design.strata.members, (count, 1)), responses=responses)

    def __len__(self) -> int:
        return len(self.weights if self.picks is None else self.picks)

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

    def copies(self, replicate: int) -> Copies:
        if self.given_copies is not None:
            return self.given_copies[replicate]
        assert self.picks is not None, "fractional weights have no copies"
        blocks = self.picks[replicate]
        blocks = blocks if blocks.min() > LEFT_OUT else blocks[blocks > LEFT_OUT]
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
