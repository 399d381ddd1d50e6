"""The schemes: from a replicate's number to its draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bootwise.compiled.kernels import entry, kernel
from bootwise.core.groups import Groups
from bootwise.core.streams import Streams, mix
from bootwise.resampling.sampling.design import Design
from bootwise.resampling.sampling.draws import Copies, Draws

SchemeName = Literal["case", "balanced", "bayesian", "two-stage", "parametric", "residual", "wild"]
DRAWING_SCHEMES = ("case", "balanced", "bayesian", "two-stage")
"""The schemes that weight the units. The others keep every unit, and ask the estimator for new responses."""
_FEISTEL_ROUNDS = 8


@dataclass(frozen=True, eq=False)
class Scheme:
    """How a run draws. A replicate's draw follows from this and from its number alone."""

    name: str
    design: Design
    seed: int
    replicates: int
    given: np.ndarray | None = None
    """The blocks that each replicate holds, where --resamples lists them."""

    def draw(self, replicates: range, fitted: Any) -> Draws:
        """Draw these replicates. `fitted` is used only by a scheme that simulates."""
        design, streams = self.design, Streams(self.seed, replicates)
        if self.given is not None:
            return Draws(design, self.given[replicates.start : replicates.stop])
        if design.grouping.block:
            return circular_blocks(design, streams)
        if self.name == "case":
            return Draws(design, streams=streams)
        if self.name == "balanced":
            return self._balanced(replicates)
        if self.name == "bayesian":
            return _bayesian(design, streams)
        if self.name == "two-stage":
            return _two_stage(design, streams)
        return Draws.original(design, len(replicates), fitted.simulate(self.name, streams.of(self.name)))

    def _balanced(self, replicates: range) -> Draws:
        """In each stratum, B copies of its blocks are shuffled and dealt out in turn (Davison et al. 1986)."""
        strata = self.design.strata
        keys = Streams(self.seed, range(len(strata.sizes)), "balanced").raw(_FEISTEL_ROUNDS)
        positions = np.empty((len(replicates), self.design.blocks), np.int32)
        _deal(keys, strata.starts, replicates.start, self.replicates, positions)
        return Draws(self.design, strata.members[positions])


def _bayesian(design: Design, streams: Streams) -> Draws:
    """Dirichlet(1, ..., 1) within each stratum, times its size (Rubin 1981)."""
    strata, stratum = design.strata, design.block_stratum
    gaps = np.log(streams.uniform(design.blocks))
    one = len(strata.sizes) == 1
    scales = strata.sizes / np.add.reduceat(
        gaps if one else gaps.take(strata.members, axis=1), strata.starts[:-1], axis=1
    )
    gaps *= scales if one else scales.take(stratum, axis=1)
    return Draws(design, given_weights=gaps.take(design.unit_block, axis=1) if design.clustered else gaps)


def _two_stage(design: Design, streams: Streams) -> Draws:
    groups, copies = design.block_units, []
    for replicate, clusters in zip(streams.replicates, streams.with_replacement(design.strata)):
        copy = np.repeat(np.arange(len(clusters)), groups.sizes[clusters])
        within = Streams(streams.seed, range(replicate, replicate + 1), "within")
        offsets = within.integers(groups.sizes[clusters[copy]], len(copy))[0]
        copies.append(Copies(groups.members[groups.starts[clusters[copy]] + offsets], copy))
    weights = np.array([np.bincount(drawn.units, minlength=design.units) for drawn in copies])
    return Draws(design, given_weights=weights, given_copies=copies)


@entry
def _deal(keys: np.ndarray, starts: np.ndarray, first: int, replicates: int, out: np.ndarray) -> None:
    for stratum in range(len(keys)):
        start, size = starts[stratum], starts[stratum + 1] - starts[stratum]
        half = 2
        while 1 << 2 * half < size * replicates:
            half += 1
        for row in range(len(out)):
            for i in range(size):
                place = _shuffled((first + row) * size + i, size * replicates, half, keys[stratum])
                out[row, start + i] = start + place % size


@kernel
def _shuffled(index: int, total: int, half: int, keys: np.ndarray) -> int:
    """A permutation of range(total) that needs no memory: a Feistel cipher, applied until it lands in the range."""
    mask = (1 << half) - 1
    while True:
        left, right = index >> half, index & mask
        for turn in range(len(keys)):
            left, right = right, left ^ (np.int64(mix(keys[turn] + np.uint64(right))) & mask)  # type: ignore[assignment]
        index = left << half | right
        if index < total:
            return index


def series_of(design: Design) -> Groups:
    """Give the units of each stratum, in the order of the data."""
    return Groups.of(design.block_stratum[design.unit_block])


def circular_blocks(design: Design, streams: Streams, within: np.ndarray | None = None) -> Draws:
    """Join blocks that start anywhere and wrap round the end, and cut the last so that each series keeps its size.

    This is Politis and Romano's (1992) scheme. Each stratum is a series of its own. `within` lists the units of a
    replicate, to draw from in place of the original series.
    """
    series, length = series_of(design), design.grouping.block or 1
    counts = -(-series.sizes // length)
    stratum = np.repeat(np.arange(len(counts)), series.sizes)
    first, size = series.starts[stratum], series.sizes[stratum]
    block, step = np.divmod(np.arange(design.units) - first, length)
    block += (np.cumsum(counts) - counts)[stratum]
    places = streams.integers(series.sizes.repeat(counts), int(counts.sum())).take(block, axis=1) + step
    places += np.where(places >= size, first - size, first)
    return as_draws(design, list((series.members if within is None else within)[places]))


def as_draws(design: Design, replicates: Sequence[np.ndarray]) -> Draws:
    """Give the draws that hold these units, in this order."""
    weights = np.array([np.bincount(units, minlength=design.units) for units in replicates])
    copies = [Copies(units, design.unit_block[units]) for units in replicates]
    return Draws(design, given_weights=weights, given_copies=copies)
