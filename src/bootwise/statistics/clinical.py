"""The area under the ROC curve, Cohen's kappa and Kaplan and Meier's curve, from a row of weights per replicate."""

import numpy as np

from bootwise.compiled.kernels import entry, kernel
from bootwise.core.reasons import Reason
from bootwise.statistics.columns import Column, Values, products

_HALF_TOLERANCE = 1.5e-8
"""How near to one half a product of fractions must lie to count as one half. It is R's."""


def roc_auc(weights: np.ndarray, score: Column, label: Column) -> Values:
    """The chance that a case scores above a control, with ties as half."""
    areas = _areas(weights, score.levels, label.flags)
    return areas, _invalid_where(np.isnan(areas), Reason.empty_group)


def kappa(weights: np.ndarray, first: Column, second: Column) -> Values:
    """One minus the ratio of the disagreement to that which chance would give."""
    categories = np.union1d(first.distinct, second.distinct)
    a, b = (np.searchsorted(categories, column.distinct)[column.levels] for column in (first, second))
    n, observed, expected = _disagreements(weights, a, b, len(categories))
    return 1 - observed / expected, _agreement_reasons(n, expected)


def weighted_kappa(weights: np.ndarray, first: Column, second: Column) -> Values:
    """Kappa in which a disagreement counts by the square of the ratings' difference, which needs only moments."""
    n, _, xx, yy, xy = products(weights, first.x[None], second.x[None])
    difference = (first.x - second.x)[None]
    expected = xx + yy + n * products(weights, difference, difference)[1] ** 2
    return np.clip(2 * xy / expected, -1, 1), _agreement_reasons(n, expected)


def survival(weights: np.ndarray, time: Column, event: Column, t: float) -> Values:
    """The share that outlives t. A resample whose own follow-up ends sooner than the data's keeps its last value."""
    passed = int(np.searchsorted(time.tied.distinct, t + time.rounding, "right"))
    shares = _survivals(weights, time.tied.levels, event.flags, passed)
    reasons = _invalid_where(np.isnan(shares), Reason.empty_group)
    return (np.full(len(shares), np.nan) if is_past_follow_up(time, event, t) else shares), reasons


def restricted_mean(weights: np.ndarray, time: Column, event: Column, tau: float) -> Values:
    """The area under the curve up to tau. As for `survival`, a resample that ends sooner keeps its last value."""
    widths = np.diff(np.minimum(np.append(time.tied.distinct, tau), tau))
    areas = np.maximum(tau - _times_lost(weights, time.tied.levels, event.flags, widths), 0)
    reasons = _invalid_where(np.isnan(areas), Reason.empty_group)
    return (np.full(len(areas), np.nan) if is_past_follow_up(time, event, tau) else areas), reasons


def median_survival(weights: np.ndarray, time: Column, event: Column) -> Values:
    """The time at which the curve falls to one half, which is infinite if it never does."""
    medians = _medians(weights, time.tied.levels, event.flags, time.tied.distinct)
    return medians, _invalid_where(np.isnan(medians), Reason.empty_group)


def is_past_follow_up(time: Column, event: Column, t: float) -> bool:
    """Say whether the curve ends before t without having reached zero, so that nothing is known of it at t."""
    last = time.tied.x == time.tied.distinct[-1]
    return bool(not at_risk(time, t).any() and not event.flags[last].all())


def at_risk(time: Column, t: float) -> np.ndarray:
    """Mark the rows that are followed up until t."""
    return time.x >= t - time.rounding


def _invalid_where(invalid: np.ndarray, reason: Reason) -> np.ndarray:
    return np.where(invalid, reason, Reason.ok)


def _agreement_reasons(n: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return np.where(n > 0, _invalid_where(~(expected > 0), Reason.no_variation), Reason.empty_group)


@kernel
def _tally(w: np.ndarray, levels: np.ndarray, flags: np.ndarray, tally: np.ndarray) -> None:
    """Sum the weights at each level, apart for the flags 0 and 1."""
    tally[:] = 0
    for i in range(len(levels)):
        tally[np.uint32(levels[i]), flags[i]] += w[i]


@entry
def _areas(weights: np.ndarray, levels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Pairs in the wrong order are summed too, so that perfect separation gives exactly 0 or 1 with any weights."""
    out, tally = np.empty(len(weights)), np.empty((levels.max() + 1, 2))
    for row in range(len(weights)):
        _tally(weights[row], levels, labels, tally)
        controls = cases = right = wrong = 0.0
        for level in range(len(tally)):
            right += tally[level, 1] * (controls + tally[level, 0] / 2)
            wrong += tally[level, 0] * (cases + tally[level, 1] / 2)
            controls, cases = controls + tally[level, 0], cases + tally[level, 1]
        out[row] = right / (right + wrong) if right + wrong > 0 else np.nan
    return out


@entry
def _disagreements(weights: np.ndarray, first: np.ndarray, second: np.ndarray, categories: int) -> np.ndarray:
    """Σw, the weight of the rows whose ratings differ, and that weight if the raters were independent."""
    out, margins = np.empty((3, len(weights))), np.empty((2, categories))
    for row in range(len(weights)):
        margins[:] = 0
        n = observed = expected = 0.0
        for i in range(len(first)):
            w = weights[row, i]
            margins[0, first[i]] += w
            margins[1, second[i]] += w
            n, observed = n + w, observed + w * (first[i] != second[i])
        for category in range(categories):
            expected += margins[0, category] * (n - margins[1, category])
        out[0, row], out[1, row], out[2, row] = n, observed, expected / n if n > 0 else 0.0
    return out


@kernel
def _kaplan_meier(w: np.ndarray, levels: np.ndarray, events: np.ndarray, tally: np.ndarray, curve: np.ndarray) -> bool:
    """Fill `curve` with the survival just after each distinct time, and say whether any row was drawn.

    Those who are censored at a time are still at risk of its events.
    """
    _tally(w, levels, events, tally)
    at_risk = 0.0
    for level in range(len(tally) - 1, -1, -1):
        surviving = at_risk + tally[level, 0]
        at_risk = surviving + tally[level, 1]
        curve[level] = surviving / at_risk if at_risk > 0 else 1.0
    for level in range(1, len(tally)):
        curve[level] *= curve[level - 1]
    return at_risk > 0


@entry
def _survivals(weights: np.ndarray, levels: np.ndarray, events: np.ndarray, passed: int) -> np.ndarray:
    """The survival once the first `passed` distinct times are over."""
    out, tally, curve = np.full(len(weights), np.nan), np.empty((levels.max() + 1, 2)), np.empty(levels.max() + 1)
    for row in range(len(weights)):
        if _kaplan_meier(weights[row], levels, events, tally, curve):
            out[row] = curve[passed - 1] if passed else 1.0
    return out


@entry
def _times_lost(weights: np.ndarray, levels: np.ndarray, events: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The area above the curve, which is exactly 0 if there is no event. Each time is followed by one of `widths`."""
    out, tally, curve = np.full(len(weights), np.nan), np.empty((len(widths), 2)), np.empty(len(widths))
    for row in range(len(weights)):
        if _kaplan_meier(weights[row], levels, events, tally, curve):
            lost = 0.0
            for level in range(len(widths)):
                lost += (1 - curve[level]) * widths[level]
            out[row] = lost
    return out


@entry
def _medians(weights: np.ndarray, levels: np.ndarray, events: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Where the curve rests at one half until a later event, the median is midway between the two events."""
    out, tally, curve = np.full(len(weights), np.nan), np.empty((len(times), 2)), np.empty(len(times))
    for row in range(len(weights)):
        if _kaplan_meier(weights[row], levels, events, tally, curve):
            reached = np.inf
            for level in range(len(times)):
                if curve[level] < 0.5 + _HALF_TOLERANCE:
                    reached = min(reached, times[level])
                if curve[level] < 0.5 - _HALF_TOLERANCE:
                    reached = (reached + times[level]) / 2
                    break
            out[row] = reached
    return out
