"""What a built-in statistic is given, and what it gives."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

Values = tuple[np.ndarray, np.ndarray]
"""By replicate: the statistic, and the reason where it is invalid."""

_TIED = 1.5e-8
"""The share of the mean time by which two times may differ, and still be one. It is that of R's survival package."""


@dataclass(frozen=True, eq=False)
class Column:
    """A column of numbers, sorted once for all the replicates that need its order."""

    x: np.ndarray

    @cached_property
    def order(self) -> np.ndarray:
        return np.argsort(self.x, kind="stable").astype(np.uint32)

    @cached_property
    def ordered(self) -> np.ndarray:
        return np.asarray(self.x[self.order])

    @cached_property
    def distinct(self) -> np.ndarray:
        return np.unique(self.x)

    @cached_property
    def levels(self) -> np.ndarray:
        """Each value's position in `distinct`."""
        return np.unique(self.x, return_inverse=True)[1]

    @cached_property
    def rounding(self) -> float:
        """How far apart two of these times can lie through rounding alone, as 61.3 - 60.1 and 56.5 - 55.3 do."""
        return _TIED * float(np.abs(self.distinct).mean())

    @cached_property
    def tied(self) -> "Column":
        """These times, with each that differs from the one before only by rounding made equal to it."""
        starts = np.diff(self.distinct, prepend=-np.inf) > self.rounding
        return Column(np.maximum(self.distinct[starts], 0)[np.cumsum(starts) - 1][self.levels])

    @cached_property
    def flags(self) -> np.ndarray:
        """A column of 0 and 1, in the form that can index an array."""
        return (self.x != 0).astype(np.uint8)
