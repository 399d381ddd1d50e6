"""Bins along an axis, which follow the study's sampling times and never split a value."""

import math

import numpy as np

MOST_BINS = 25
_LEAST_IN_BIN = 8
_CANDIDATES = 200
_NEGLIGIBLE = 1e-6
_CLUSTERED = 0.35
"""Values are clustered if bins leave under this share of the scatter that they would leave of evenly spread ones."""


def edges_for(x: np.ndarray, count: int | None = None) -> np.ndarray:
    """Round edges for `count` bins, closed on the left, or for fewer if there are too few different values.

    The bins have the least scatter within them (Fisher 1958), on a scale that is linear near zero and logarithmic
    beyond, as sampling times are. By default there is one for each cluster of values, or else more as the data grow.
    """
    values, sizes = np.unique(x, return_counts=True)
    usual = count or int(np.clip(round(math.sqrt(len(x)) / 2.5), 3, 14))
    least = max(len(x) // (5 * usual), 1 if count else _LEAST_IN_BIN)
    scaled = np.arcsinh(values / (np.quantile(np.abs(x[x != 0]), 0.25) if x.any() else 1))
    scatters, cuts = _partitions(scaled, sizes, min(least, len(x)), count or MOST_BINS)
    if count and len(cuts) < count:
        scatters, cuts = _partitions(scaled, sizes, 1, count)
    chosen = min(usual, len(cuts)) - 1
    if not count:
        counts = np.arange(1, len(cuts) + 1)
        if (scatters * counts**2)[chosen:].min() < _CLUSTERED * scatters[0]:
            # The third power keeps stray samples between two clusters from getting bins of their own.
            chosen += int((np.maximum(scatters, _NEGLIGIBLE * scatters[0]) * counts**3)[chosen:].argmin())
    margin = 0.02 * (np.ptp(values) or abs(values[0]) or 1)
    inner = [_roundest(values[cut - 1], values[cut]) for cut in cuts[chosen]]
    return np.array([values[0], *inner, _roundest(values[-1], values[-1] + margin)])


def without_zigzags(edges: np.ndarray, x: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Join two bins wherever the typical prediction turns at both, which shows who was sampled and not the curve."""
    while True:
        steps = np.diff([np.median(typical[part]) for part in members(x, edges)])
        turns = steps[:-1] * steps[1:] < 0
        zigzags = np.flatnonzero(turns[:-1] & turns[1:]) + 1
        if not len(zigzags):
            return edges
        edges = np.delete(edges, zigzags[np.abs(steps[zigzags]).argmin()] + 1)


def members(x: np.ndarray, edges: np.ndarray) -> list[np.ndarray]:
    """The places in x of each bin's values."""
    index = np.searchsorted(edges, x, "right")
    return [np.flatnonzero(index == k) for k in range(1, len(edges))]


def _partitions(values: np.ndarray, sizes: np.ndarray, least: int, most: int) -> tuple[np.ndarray, list[list[int]]]:
    """For one bin, two and on, the least sum of squares within them, and the values that begin all but the first."""
    widest = np.argsort(-np.diff(values), kind="stable")[:_CANDIDATES] + 1
    even = np.searchsorted(np.cumsum(sizes), np.linspace(0, sizes.sum(), _CANDIDATES))
    bounds = np.unique([0, *widest, *even, len(values)])
    centred = values - values.mean()
    sums = (np.append(0, np.cumsum(sizes * centred**power))[bounds] for power in range(3))
    count, total, squares = (each - each[:, None] for each in sums)
    cost = np.where(count >= least, np.maximum(squares - total**2 / np.maximum(count, 1), 0), np.inf)
    best, paths, scatters, cuts = cost[0], [[] for _ in bounds], [], []  # type: ignore[var-annotated]
    while len(cuts) < most and np.isfinite(best[-1]):
        scatters.append(best[-1])
        cuts.append(paths[-1])
        longer = best[:, None] + cost
        best, paths = longer.min(axis=0), [[*paths[last], int(bounds[last])] for last in longer.argmin(axis=0)]
    return np.array(scatters), cuts


def _roundest(below: float, above: float) -> float:
    """The number of fewest digits between two others."""
    middle, coarsest = float(below + above) / 2, -math.ceil(math.log10(above - below))
    rounded = (round(middle, digits) for digits in range(coarsest, coarsest + 3))
    return next((each + 0 for each in rounded if below < each < above), float(above))
