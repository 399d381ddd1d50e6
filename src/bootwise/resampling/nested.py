"""Refits within a replicate: its own jackknife for `studentized`, and its own bootstrap for `double`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bootwise.resampling.design import Design, Groups
from bootwise.resampling.draws import Draws
from bootwise.resampling.intervals import rounding_error
from bootwise.resampling.jackknife import Deletions, Jackknife
from bootwise.resampling.streams import Streams

MAX_INNER_DELETIONS = 50


@dataclass(frozen=True, eq=False)
class Nested:
    design: Design
    deletions: Deletions
    refit: Callable[[Draws], np.ndarray]
    """Gives the values, with NaN where they are invalid."""
    largest_batch: int

    def standard_errors(self, draws: Draws, row: int) -> np.ndarray:
        picks = self._picks(draws, row)
        responses = draws.one(row).responses
        values = self._values(len(self.deletions), lambda batch: self.deletions.applied(picks, batch), responses)
        return Jackknife(values, self.deletions.stratum).standard_errors()

    def ranks(self, draws: Draws, row: int, estimates: np.ndarray, streams: Streams) -> np.ndarray:
        """The share of the inner replicates below each original estimate, with ties counted as half."""
        picks, positions = self._picks(draws, row), Groups(np.arange(self.design.blocks), self.design.strata.starts)

        def inner(batch: range) -> np.ndarray:
            return np.asarray(picks[Streams(streams.seed, batch, streams.purpose).with_replacement(positions)])

        shifts = self._values(len(streams.replicates), inner) - estimates
        slack = rounding_error(estimates, np.abs(np.nan_to_num(shifts)).mean(axis=0))
        valid = np.isfinite(shifts).sum(axis=0)
        balance = (shifts < -slack).sum(axis=0) - (shifts > slack).sum(axis=0)
        return np.where(valid > 0, (1 + balance / np.maximum(valid, 1)) / 2, np.nan)

    def _picks(self, draws: Draws, row: int) -> np.ndarray:
        assert draws.picks is not None
        return np.asarray(draws.picks[row])

    def _values(
        self, count: int, picks: Callable[[range], np.ndarray], responses: np.ndarray | None = None
    ) -> np.ndarray:
        parts = []
        for start in range(0, count, self.largest_batch):
            batch = range(start, min(start + self.largest_batch, count))
            repeated = None if responses is None else np.repeat(responses, len(batch), axis=0)
            parts.append(self.refit(Draws(self.design, picks(batch), responses=repeated, gaps=True)))
        return np.concatenate(parts)
