"""The SD of single differences where a subject has several pairs, and its true value varies (Bland and Altman 2007)."""

from typing import NamedTuple

import numpy as np


class Components(NamedTuple):
    """The one-way analysis of variance of the differences by subject, with an entry for each replicate."""

    subjects: np.ndarray
    pairs: np.ndarray
    divisor: np.ndarray
    """The number of pairs that a subject counts as having."""
    between: np.ndarray
    within: np.ndarray
    """The two mean squares."""

    @property
    def sd(self) -> np.ndarray:
        return np.asarray(np.sqrt(self.within + (self.between - self.within) / self.divisor))


class Subjects:
    """Each subject's number of differences, their mean, and their sum of squares about it."""

    def __init__(self, differences: np.ndarray, subject: np.ndarray) -> None:
        shifted = differences - differences[0]
        self.sizes = np.bincount(subject).astype(float)
        self.means = np.bincount(subject, shifted) / self.sizes
        self.squares = np.bincount(subject, (shifted - self.means[subject]) ** 2)
        self.original = Components(*(part[0] for part in self.components(np.ones((1, len(self.sizes))))))

    @np.errstate(all="ignore")
    def components(self, weights: np.ndarray) -> Components:
        """`weights` has a column for each subject. One that is drawn twice counts as two subjects."""
        counts = weights * self.sizes
        subjects, pairs = weights.sum(axis=1), counts.sum(axis=1)
        bias = (counts * self.means).sum(axis=1) / pairs
        between = (counts * (self.means - bias[:, None]) ** 2).sum(axis=1) / (subjects - 1)
        within = np.where(pairs > subjects, (weights * self.squares).sum(axis=1) / (pairs - subjects), 0)
        divisor = (pairs**2 - (counts * self.sizes).sum(axis=1)) / ((subjects - 1) * pairs)
        return Components(subjects, pairs, np.where(subjects > 1, divisor, np.nan), between, within)

    @property
    def freedom(self) -> float:
        """Satterthwaite's degrees of freedom for the variance of a single difference."""
        n, pairs, divisor, between, within = map(float, self.original)
        if not self.original.sd > 0:
            return n - 1
        share = between / (between + (divisor - 1) * within)
        return 1 / (share**2 / (n - 1) + (1 - share) ** 2 / (pairs - n))
