"""Two columns of one feature, and the metrics that need more of them than sums of squares."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from bootwise.agreement.changes import Changes, changes_in
from bootwise.agreement.lines import LINES, fit_lines
from bootwise.agreement.metrics import PASSING_BABLOK, Metric
from bootwise.agreement.passing_bablok import MOST_POINTS, passing_bablok, slopes_of
from bootwise.core.errors import InputError

DemingWeights = Literal["auto", "equal", "cv"]
_CLEARLY = 6.0
"""The fall in -2 log likelihood at which errors in proportion to the level are preferred: odds of 20 to 1."""


class Deming(NamedTuple):
    """The user's choices for Deming's line."""

    error_ratio: float
    weights: DemingWeights


class Comparison:
    """The complete pairs of one feature. `block` says which of them are drawn together."""

    def __init__(self, measured: np.ndarray, block: np.ndarray, deming: Deming) -> None:
        self.kept = np.flatnonzero(np.isfinite(measured).all(axis=0))
        self.x, self.y = np.ascontiguousarray(measured[:, self.kept])
        self.block, self.error_ratio = block[self.kept], deming.error_ratio
        positive = len(self.kept) > 2 and bool((self.levels > 0).all())
        if deming.weights == "cv" and not positive:
            raise InputError("--deming-weights cv needs pairs whose means are all positive. Give equal instead.")
        self.proportional = deming.weights == "cv" or deming.weights == "auto" and positive and self._has_one_cv()
        """Whether Deming's line takes the errors to be in proportion to the level."""

    @cached_property
    def changes(self) -> Changes:
        return changes_in(self.x, self.y, self.block)

    @property
    def levels(self) -> np.ndarray:
        return np.asarray((self.x + self.y) / 2)

    @np.errstate(all="ignore")
    def _has_one_cv(self) -> bool:
        """Whether a constant CV describes the distances from the line clearly better than a constant SD does."""
        objectives = []
        for sizes, proportional in ((np.ones(len(self.x)), False), (self.levels, True)):
            slope, intercept = fit_lines(self.x, self.y, np.ones((1, len(self.x))), self.error_ratio, proportional)[
                0, -2:
            ]
            distances = (self.y - intercept - slope * self.x) / np.sqrt(1 + self.error_ratio * slope**2)
            objectives.append(len(sizes) * np.log(np.mean((distances / sizes) ** 2)) + 2 * np.log(sizes).sum())
        return bool(objectives[1] < objectives[0] - _CLEARLY)

    def sort_slopes(self) -> None:
        """Prepare for Passing and Bablok's line."""
        self._slopes = slopes_of(self.x, self.y)

    def measure(self, weights: np.ndarray, metrics: Collection[Metric], fractional: bool) -> dict[Metric, np.ndarray]:
        """Give at least these metrics for each row of weights, with NaN where they are undefined."""
        own, found = np.ascontiguousarray(weights[:, self.kept], dtype=float), dict[Metric, np.ndarray]()
        if fractional and own.size:
            own *= len(self.kept) / own.sum(axis=1, keepdims=True)
        if not set(metrics).isdisjoint(LINES):
            found.update(zip(LINES, fit_lines(self.x, self.y, own, self.error_ratio, self.proportional).T))
        if not set(metrics).isdisjoint(PASSING_BABLOK):
            found.update(zip(PASSING_BABLOK, passing_bablok(self._slopes, own).T))
        return found

    def estimates(self, names: Sequence[str]) -> dict[str, float]:
        """Give these metrics for the original data."""
        found = self.measure(np.ones((1, self.kept.max(initial=0) + 1)), [Metric[name] for name in names], False)
        return {name: float(found[Metric[name]][0]) for name in names}


def refuse_too_many_slopes(comparisons: Sequence[Comparison]) -> None:
    """Raise an error if the slopes between all points would not fit in memory."""
    counts = [len(np.unique(each.x + 1j * each.y)) for each in comparisons]
    if sum(count**2 for count in counts) > MOST_POINTS**2:
        many = len(counts) > 1
        raise InputError(
            f"Passing-Bablok regression holds the slopes between all points, and takes as many as {MOST_POINTS:,} "
            f"different pairs give. Here there are "
            f"{f'{len(counts):,} features of up to ' if many else ''}{max(counts):,}. "
            f"Use deming_slope and deming_intercept, or choose {'fewer --features' if many else 'rows with --where'}."
        )
