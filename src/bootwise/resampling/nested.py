"""Refits within a replicate: its own jackknife for `studentized`, and its own bootstrap for `double`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bootwise.core.groups import Groups
from bootwise.core.streams import Streams
from bootwise.resampling.drawing.design import Design
from bootwise.resampling.drawing.draws import Draws
from bootwise.resampling.drawing.jackknife import Deletions, Jackknife
from bootwise.resampling.drawing.series import as_draws, circular_blocks, series_of
from bootwise.resampling.intervals.sample import rounding_error

MAX_INNER_DELETIONS = 50


@dataclass(frozen=True, eq=False)
class Nested:
    """Makes the refits within one replicate at a time."""

    design: Design
    deletions: Deletions
    refit: Callable[[Draws], np.ndarray]
    """Gives the values, with NaN where they are invalid."""
    largest_batch: int

    def standard_errors(self, draw: Draws) -> np.ndarray:
        """Give each result's jackknife standard error, within this one draw."""

        def deleted(batch: range) -> Draws:
            if self.design.grouping.block:
                stretches = self.design.unit_block[series_of(self.design).members]
                deletion = self.deletions.of_position[self.design.strata.positions[stretches]]
                return as_draws(self.design, [draw.copies(0).units[deletion != k] for k in batch])
            responses = None if draw.responses is None else np.repeat(draw.responses, len(batch), axis=0)
            return Draws(self.design, given_counts=self.deletions.applied(draw, batch), responses=responses)

        values = self._values(len(self.deletions), deleted)
        endless = np.isinf(values).any(axis=0) & np.isfinite(values).any(axis=0)
        return np.where(endless, np.inf, Jackknife(values, self.deletions.stratum).standard_errors())

    def ranks(self, draw: Draws, estimates: np.ndarray, streams: Streams) -> np.ndarray:
        """The share of the inner replicates below each original estimate, with ties counted as half."""
        positions = Groups(np.arange(self.design.blocks), self.design.strata.starts)

        def inner(batch: range) -> Draws:
            if self.design.grouping.block:
                return circular_blocks(self.design, replace(streams, replicates=batch), draw.copies(0).units)
            return Draws(self.design, draw.picks[0, replace(streams, replicates=batch).with_replacement(positions)])

        values = self._values(len(streams.replicates), inner)
        shifts = np.subtract(values, estimates, out=np.zeros(values.shape), where=values != estimates)
        slack = rounding_error(_finite(estimates), np.abs(_finite(shifts)).mean(axis=0))
        valid = np.count_nonzero(~np.isnan(shifts), axis=0)
        balance = (shifts < -slack).sum(axis=0) - (shifts > slack).sum(axis=0)
        return np.where(valid > 0, (1 + balance / np.maximum(valid, 1)) / 2, np.nan)

    def _values(self, count: int, draws: Callable[[range], Draws]) -> np.ndarray:
        batches = (range(count)[start : start + self.largest_batch] for start in range(0, count, self.largest_batch))
        return np.concatenate([self.refit(draws(batch)) for batch in batches])


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0)
