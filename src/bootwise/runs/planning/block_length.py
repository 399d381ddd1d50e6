"""A length for circular blocks, from the data (Politis and White 2004, corrected by Patton, Politis and White 2009)."""

import math
from typing import NamedTuple

import numpy as np

from bootwise.core.streams import Streams
from bootwise.resampling.drawing.design import FEWEST_STRETCHES, Design
from bootwise.resampling.drawing.series import as_draws, series_of
from bootwise.resampling.estimator import Fitted

LENGTHENING = 2
"""The rule's length is best for a variance, but leaves it too small. Intervals cover better with twice that."""
_SHUFFLES = 9
_MOST_DELETIONS = 2000
"""In a longer series, runs of consecutive units are left out together."""


def optimal_length(series: np.ndarray) -> float:
    """Give the length that minimises the mean squared error of the variance of this series' mean."""
    n, centred = len(series), series - series.mean()
    run = max(5, math.ceil(math.log10(n)))
    most_lags = math.ceil(math.sqrt(n)) + run
    covariances = np.array([centred[lag:] @ centred[: max(n - lag, 0)] for lag in range(most_lags + 1)]) / n
    large = np.abs(covariances[1:]) >= 2 * math.sqrt(math.log10(n) / n) * covariances[0]
    quiet = (lag for lag in range(most_lags - run + 1) if not large[lag : lag + run].any())
    window = min(2 * max(next(quiet, most_lags), 1), most_lags)
    lags = np.arange(1, window + 1)
    tapered = np.minimum(2 * (1 - lags / window), 1) * covariances[lags]
    bias, variance = 2 * tapered @ lags, covariances[0] + 2 * tapered.sum()
    longest = math.ceil(min(3 * math.sqrt(n), n / 3))
    return min(float(1.5 * n * (bias / variance) ** 2) ** (1 / 3), longest) if variance else longest


class Suggestion(NamedTuple):
    """The lengths that a series calls for."""

    by_rule: int
    by_order: int
    """What keeps the bias from the joins between blocks under a standard error. It is 0 if order plays no part."""
    longest: int

    @property
    def length(self) -> int:
        return min(max(LENGTHENING * self.by_rule, self.by_order), self.longest)


def suggest_length(fitted: Fitted, design: Design) -> Suggestion | None:
    """Give the longest that any result needs in any stratum, or None if no unit's influence can be found.

    The rule is for a mean. Any result is nearly the mean of its units' influences, so it is applied to those.
    """
    series, lengths, variances = series_of(design), [], np.zeros(len(fitted.estimates))
    for start, size in zip(series.starts.tolist(), series.sizes.tolist()):
        step = -(-size // _MOST_DELETIONS)
        cuts = [slice(first, first + step) for first in range(start, start + size - step + 1, step)]
        for result, values in enumerate(_left_out(fitted, design, series.members, cuts).T):
            known = np.isfinite(values)
            if known.mean() > 0.9 and np.ptp(values[known]) > 1e-13 * np.abs(values[known]).max():
                influence = np.where(known, values - values[known].mean(), 0)
                variances[result] += influence @ influence
                lengths.append(step * max(optimal_length(influence / np.abs(influence).max()), 1))
    if not lengths:
        return None
    by_order = _length_for_order(fitted, design, np.sqrt(variances))
    return Suggestion(math.ceil(max(lengths)), by_order, int(series.sizes.min()) // FEWEST_STRETCHES)


@np.errstate(all="ignore")
def _length_for_order(fitted: Fitted, design: Design, errors: np.ndarray) -> int:
    """Shuffling parts every unit from its neighbour. Blocks of N part one in N, and so have 1 / N of that effect."""
    series = series_of(design)
    keys = Streams(0, range(_SHUFFLES), "order").uniform(design.units) + series.starts[:-1].repeat(series.sizes)
    values = fitted.refit(as_draws(design, [series.members, *series.members[np.argsort(keys)]])).valid_values()
    shifts = np.abs(np.median(values[1:], axis=0) - values[0]) / errors
    return round(shifts[np.isfinite(shifts)].max(initial=0))


def _left_out(fitted: Fitted, design: Design, units: np.ndarray, cuts: list[slice]) -> np.ndarray:
    step = max(1, fitted.batch_cells // len(design.row_unit))
    batches = ([np.delete(units, cut) for cut in cuts[first : first + step]] for first in range(0, len(cuts), step))
    return np.vstack([fitted.refit(as_draws(design, batch)).valid_values() for batch in batches])
