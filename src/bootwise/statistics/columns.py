"""What a built-in statistic is given, and what it gives."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

Values = tuple[np.ndarray, np.ndarray]
"""By replicate: the statistic, and the reason where it is invalid."""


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
    def flags(self) -> np.ndarray:
        """A column of 0 and 1, in the form that can index an array."""
        return (self.x != 0).astype(np.uint8)
