"""Circular blocks of consecutive units, for a series (Politis and Romano 1992). Each stratum is a series of its own.

The design cuts a series into *stretches* of about a block's length, which do not overlap. They stand where clusters
would, so the jackknife leaves out a stretch, and the degrees of freedom count stretches.
"""

from collections.abc import Sequence

import numpy as np

from bootwise.core.groups import Groups
from bootwise.core.streams import Streams
from bootwise.resampling.drawing.design import Design
from bootwise.resampling.drawing.draws import Copies, Draws


def series_of(design: Design) -> Groups:
    """Give the units of each stratum, in the order of the data."""
    return Groups.of(design.block_stratum[design.unit_block])


def circular_blocks(design: Design, streams: Streams, within: np.ndarray | None = None) -> Draws:
    """Join blocks that start anywhere and wrap round the end, and cut the last so that each series keeps its size.

    `within` lists the units of a replicate, to draw from in place of the original series.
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
