"""A monotone function of another result keeps that one's ranks, and takes its limits, transformed."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bootwise.resampling.intervals.methods import Interval, Rule, Side, interval
from bootwise.resampling.intervals.sample import Sample

_SCREENED = 64
_FEWEST_VALUES = 3
_OPPOSITE: dict[Side, Side] = {"both": "both", "lower": "upper", "upper": "lower"}


def followed_interval(sample: Sample, leader: Sample | None, rule: Rule) -> tuple[Interval, Sample]:
    """Give a result's interval, and the sample that it came from.

    By default that is `leader`, the sample of the result that this one follows, if there is one.
    """
    if sample.behaviour.exponential and leader is not None:
        found = interval(leader, rule)
        with np.errstate(over="ignore", invalid="ignore"):
            limits = np.exp(found.limits)
            return replace(found, limits=limits, errors=limits * found.errors), leader
    own = interval(sample, rule)
    if rule.method != "auto" or leader is None:
        return own, sample
    rising = sample.values[leader.values.argmax()] > sample.values[leader.values.argmin()]
    order = slice(None, None, 1 if rising else -1)
    found = interval(leader, replace(rule, side=rule.side if rising else _OPPOSITE[rule.side]))
    limits, moved = (
        transformed_limits(leader.values, sample.values, found.limits + shift)[order]
        for shift in (0, np.nan_to_num(found.errors, posinf=0) * [1, -1])
    )
    if np.isnan(limits[rule.wanted]).any():
        return own, sample
    with np.errstate(invalid="ignore"):
        errors = np.where(np.isnan(found.errors[order]), np.nan, np.abs(moved - limits))
    return replace(found, limits=limits, errors=errors), leader


def leaders(values: np.ndarray, preferred: Sequence[int], free: Sequence[int], precision: float = 0) -> dict[int, int]:
    """For each of the `free` results, the first one before it in `preferred` whose replicates have the same order.

    `precision` is the relative error of values that come from a numerical method.
    """
    ranks = np.argsort(np.argsort(values[:_SCREENED, preferred], axis=0, kind="stable"), axis=0).astype(float)
    ranks -= ranks.mean(axis=0)
    found: dict[int, int] = {}
    for result in free:
        at = preferred.index(result)
        alike = np.abs(ranks[:, at] @ ranks[:, :at]) > 0.6 * ranks[:, at] @ ranks[:, at]
        for leader in (preferred[k] for k in np.flatnonzero(alike).tolist()):
            if leader not in found and _same_order(values[:, leader], values[:, result], precision):
                found[result] = leader
                break
    return found


def _same_order(x: np.ndarray, y: np.ndarray, precision: float) -> bool:
    if not _rises_with(x[:200], y[:200], precision) or not np.array_equal(np.isnan(x), np.isnan(y)):
        return False
    return _rises_with(x, y, precision) and _rises_with(y, x, precision)


@np.errstate(all="ignore")
def _rises_with(x: np.ndarray, y: np.ndarray, precision: float) -> bool:
    """Whether y only rises, or only falls, as x rises."""
    y = y[np.argsort(x)[: np.count_nonzero(~np.isnan(x))]]
    finite = y[np.isfinite(y)]
    if len(np.unique(finite)) < _FEWEST_VALUES:
        return False
    steps, slack = np.diff(y), 1e-9 * np.ptp(finite) + 1e-13 * np.abs(finite).max()
    slack += precision * np.nan_to_num(np.minimum(np.abs(y[1:]), np.abs(y[:-1])), posinf=0)
    return not ((steps > slack).any() and (steps < -slack).any())


@np.errstate(all="ignore")
def transformed_limits(x: np.ndarray, y: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The function that takes each x to its y, at each limit. It is NaN where the pairs do not show it."""
    x, first = np.unique(x, return_index=True)
    y, found = y[first], np.full(len(limits), np.nan)
    for k, limit in enumerate(limits.tolist()):
        above = int(np.searchsorted(x, limit))
        if above < len(x) and x[above] == limit:
            found[k] = y[above]
        elif 0 < above < len(x):
            ends = y[above - 1 : above + 1]
            share = (limit - x[above - 1]) / (x[above] - x[above - 1])
            found[k] = ends[0] + share * (ends[1] - ends[0]) if np.isfinite(ends).all() else ends.sum()
        elif not math.isnan(limit):
            finite = np.isfinite(x) & np.isfinite(y)
            found[k] = _extrapolated(x[finite], y[finite], limit)
    return found


def _extrapolated(x: np.ndarray, y: np.ndarray, limit: float) -> float:
    """The pairs are exact, so a rational function through them holds well beyond them, if two such agree."""
    from scipy.interpolate import AAA

    slope = (y[-1] - y[0]) / (x[-1] - x[0])
    if np.allclose(y, y[0] + slope * (x - x[0]), rtol=0, atol=1e-9 * np.ptp(y)):
        return float(y[0] + slope * (limit - x[0]))
    end, rising = y[-1] if limit > x[-1] else y[0], (limit > x[-1]) == (slope > 0)
    for log_x, log_y in ((True, True), (False, False), (True, False), (False, True)):
        kept = (x > 1e-6 * x[-1] if log_x else x == x) & (y > 0 if log_y else y == y)
        if np.count_nonzero(kept) < max(0.9 * len(x), 8) or log_x and not limit > 0 or not math.isfinite(limit):
            continue
        u, v = np.log(x[kept]) if log_x else x[kept], np.log(y[kept]) if log_y else y[kept]
        spaced = np.unique(np.searchsorted(u, np.linspace(u[0], u[-1], 160)).clip(0, len(u) - 1))
        with warnings.catch_warnings(action="ignore"):
            fits = [AAA(u[spaced[k::2]], v[spaced[k::2]], rtol=1e-12, max_terms=12) for k in (0, 1)]
        a, b = (float(fit(math.log(limit) if log_x else limit)) for fit in fits)
        a, b = np.exp([a, b]) if log_y else (a, b)
        if abs(a - b) < 2e-3 * (abs(a - end) + np.ptp(y)) and (a > end) == rising:
            return float(a + b) / 2
    if limit == 0 and x[0] > 0 and y[0] > 0 and slope > 0 and y[0] / y[len(y) // 2] < (x[0] / x[len(x) // 2]) ** 0.3:
        return 0.0
    return math.nan
