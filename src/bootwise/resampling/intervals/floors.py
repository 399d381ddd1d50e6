"""How far the default interval reaches at least, where resamples cannot show what the population could hold."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import bdtr, bdtrc, stdtrit

from bootwise.resampling.intervals.sample import Sample, quantiles
from bootwise.resampling.intervals.scales import Scale
from bootwise.resampling.intervals.spreads import Spread

FEW_DEGREES = 7
SKEW_WEIGHT = 4.0
"""The standard error of a mean grows by 3a for each standard error that the mean does. A sample understates a."""
LEAST_STRETCH, LONGEST_STRETCH = 1.1, 3.0
"""The range of the factor by which skew stretches Student's limit. BCa itself gives any smaller stretch."""


@dataclass(frozen=True, eq=False)
class Floor:
    """A lower and an upper limit that the default interval must reach."""

    name: str
    limits: np.ndarray
    """NaN on a side where it sets none."""
    errors: np.ndarray = field(default_factory=lambda: np.zeros(2))
    always_named: bool = True


@np.errstate(all="ignore")
def floors(sample: Sample, tail: float) -> list[Floor]:
    """Give the floors that apply to this result. `tail` is the chance beyond each limit."""
    found = (_student, _chi_square, _skewed, _order_statistics, _unseen_events, _included)
    return [floor for floor in (each(sample, tail) for each in found) if floor is not None]


def _student(sample: Sample, tail: float) -> Floor | None:
    """Give Student's limits, where there are few degrees of freedom or the model has its own standard error."""
    behaviour, signs = sample.behaviour, np.array([-1, 1])
    if sample.spread or behaviour.spread_of or behaviour.counts or behaviour.orders or sample.at_boundary:
        return None
    reach, error = 0.0, 0.0
    if sample.pooled is not None:
        se, freedom = sample.pooled
        reach = -stdtrit(freedom, tail) * se * sample.scale.slope
    elif sample.freedom < FEW_DEGREES and 0 < sample.straight_se < np.inf and not np.isnan(sample.acceleration or 0):
        reach = -stdtrit(sample.freedom, tail) * sample.straight_se
        error = reach / math.sqrt(2 * len(sample.values))
    if not reach > 0:
        return None
    floor = _on_scale("t", sample, signs * reach, error)
    if sample.pooled is None or sample.reading is not None:
        return floor
    # A scale that a few wild replicates chose can end before the model's limit, which would then be infinite.
    farthest = sample.estimate + signs * LONGEST_STRETCH * reach / sample.scale.slope
    return replace(floor, limits=floor.limits.clip(*farthest), errors=np.zeros(2))


def _included(sample: Sample, tail: float) -> Floor | None:
    """A search sets a weak effect to zero in most replicates, which then cannot show how large it could be."""
    if sample.included is None:
        return None
    estimate, se, freedom = sample.included
    least, most = (end if given is None else given for end, given in zip((-math.inf, math.inf), sample.bounds))
    return Floor("included", np.clip(estimate + np.array([1, -1]) * stdtrit(freedom, tail) * se, least, most))


def _skewed(sample: Sample, tail: float) -> Floor | None:
    """Student's limit on the long side, with the standard error that the result would have at that limit.

    The skewness of very few units is mostly chance, and counts for less.
    """
    a, q = sample.straight_acceleration, -stdtrit(sample.freedom, tail)
    if not (sample.behaviour.skewable and sample.behaviour.unexplained < 0.5 and a and 0 < sample.straight_se < np.inf):
        return None
    freedom_share = min(sample.freedom / FEW_DEGREES, 1) ** 2
    stretch = min(1 / max(1 - SKEW_WEIGHT * abs(a) * q * freedom_share, 1e-9), LONGEST_STRETCH)
    if stretch < LEAST_STRETCH:
        return None
    reach = q * sample.straight_se * stretch
    reaches = np.array([np.nan, reach] if a > 0 else [-reach, np.nan])
    floor = _on_scale("skew", sample, reaches, reach / math.sqrt(2 * len(sample.values)))
    return Floor(floor.name, floor.limits, floor.errors, always_named=False)


def _on_scale(name: str, sample: Sample, reaches: np.ndarray, error: float) -> Floor:
    bound = sample.behaviour.bound or math.inf
    ends = (min(-bound, sample.ordered[0]), bound)
    least, most = (end if given is None else given for end, given in zip(ends, sample.bounds))
    limits, moved = (np.clip(sample.scale.inverse(reaches + shift), least, most) for shift in (0, error))
    return Floor(name, limits, np.abs(moved - limits))


def _chi_square(sample: Sample, tail: float) -> Floor | None:
    """Give the chi-square limits, if the result is a variance or a function of one."""
    units, scale = sample.behaviour.spread_of, sample.scale
    if sample.spread is not None:
        upper, error = sample.spread.upper_limit(sample.estimate, sample.values, sample.units, tail)
        return Floor("chi2", np.array([sample.spread.lower_limit(sample.estimate, tail), upper]), np.array([0, error]))
    if not units:
        return None
    ratio, error = Spread(units - 1, units - 1).upper_limit(1.0, _variance_ratios(sample, scale), units, tail)
    reaches = np.array([np.nan, 1.0] if scale.kappa > 0 else [1.0, np.nan]) * (ratio - 1) / scale.kappa
    return _on_scale("chi2", sample, reaches, error / abs(scale.kappa))


def _variance_ratios(sample: Sample, scale: Scale) -> np.ndarray:
    return np.asarray(np.maximum(1 + scale.kappa * scale(sample.values), 0))


def _order_statistics(sample: Sample, tail: float) -> Floor | None:
    """The j-th value from the end is a limit if the binomial gives a chance of `tail` that fewer lie beyond the truth.

    The replicates reach that value as often as a resample holds enough copies of the j values.
    """
    limits = np.full(2, np.nan)
    for side, beyond, units in sample.behaviour.orders:
        share, sign = min((beyond - 0.5) / (units - 1), 0.5), 2 * side - 1
        if (1 - share) ** units > tail:
            limits[side] = sign * math.inf if sample.bounds[side] is None else sample.bounds[side]
        elif beyond < units / 3:
            rank = np.count_nonzero(bdtr(np.arange(beyond), units, share) <= tail)
            passing = bdtrc(beyond, units, rank / units)
            limit = quantiles(sample.ordered, np.array([1 - passing if side else passing]))[0]
            limits[side] = sign * np.fmax(sign * limits[side], sign * limit)
    return None if np.isnan(limits).all() else Floor("binomial", limits, np.full(2, np.nan), always_named=False)


def _unseen_events(sample: Sample, tail: float) -> Floor | None:
    """Give the limits that one event would bring, in a group that had none."""
    pairs = zip(sample.behaviour.unseen, (tail, 1 - tail))
    limits = [quantiles(np.array(values), np.array([level]))[0] if values else np.nan for values, level in pairs]
    return None if np.isnan(limits).all() else Floor("unseen", np.array(limits), np.full(2, np.nan))
