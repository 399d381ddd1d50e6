"""The references that rest on the binomial distribution: those of a proportion, a quantile and a median survival."""

import math

import numpy as np
from scipy.special import betainc, betaincinv, ndtr, ndtri, stdtr

from bootwise.resampling.intervals.reference import DEVIATES, Bounds, Reference, around
from bootwise.statistics.columns import Column

_MOST_KNOTS = 400
_NO_LIMIT = 40.0
"""A pivot beyond any that the data reach. Between the last value and this, a limit is infinite."""


def proportion(share: float, size: float, freedom: float = math.inf, ends: Bounds = (0, 1)) -> Reference:
    """Give Lancaster's mid-P limits for this share of so many independent trials.

    `ends` are the result's values at shares of 0 and 1. `freedom` is that of a size that had to be estimated.
    """
    if ends[0] > ends[1]:
        return proportion(1 - share, size, freedom, ends[::-1])
    (down, lower), (up, upper) = _lower_limits(share * size, size), _lower_limits((1 - share) * size, size)
    pivots, shares = around(np.append(down[::-1], -up), np.append(lower[::-1], 1 - upper), (share, share))
    return Reference("events", pivots, ends[0] + shares * (ends[1] - ends[0]), freedom, bounds=ends)


def _lower_limits(events: float, size: float) -> tuple[np.ndarray, np.ndarray]:
    """Give falling pivots, and the share at each. Jeffreys's limits place the shares near the usual levels."""
    if events < 1e-9:
        return -DEVIATES, np.zeros(len(DEVIATES))
    rest = max(size - events, 0)
    shares = betaincinv(events + 0.5, rest + 0.5, ndtr(-DEVIATES))
    more = betainc(events + 1, rest, shares) if rest > 1e-9 else 0
    pivots = ndtri((betainc(events, rest + 1, shares) + more) / 2)
    return pivots[pivots < 0], shares[pivots < 0]


def order_statistics(
    estimate: float,
    ordered: np.ndarray,
    share: float,
    effect: float = 1.0,
    freedom: float = math.inf,
    most: float = 1.0,
) -> Reference:
    """Give a quantile's limits, interpolated between the order statistics, and infinite beyond the first and the last.

    `effect` is the design effect of rows that go together (Woodruff 1952), estimated with this `freedom`. The `most`
    that it can be needs no estimate, so no limit lies beyond the one that that gives.
    """
    n = len(ordered)
    reach = 9 * math.sqrt(n * share * (1 - share) * effect) + 9
    first, last = max(int(n * share - reach), 0), min(int(n * share + reach), n - 1)
    ranks = np.unique(np.linspace(first, last, _MOST_KNOTS).round()).astype(int)
    before, after = (ranks + 0.5) / effect + 0.5, (n - ranks - 0.5) / effect + 0.5
    below, above = betainc(after, before, 1 - share), betainc(before, after, share)
    lower, tails = below < above, np.minimum(below, above)
    if freedom < math.inf:
        beyond = np.where(lower, ranks, n - 1 - ranks) / most
        sure = betainc(n / most - beyond, beyond + 1, np.where(lower, 1 - share, share))
        tails = np.minimum(stdtr(freedom, ndtri(tails)), sure)
    pivots = (np.where(lower, 1, -1) * ndtri(tails)).clip(1 - _NO_LIMIT, _NO_LIMIT - 1)
    return _ordered(pivots + 1e-12 * np.arange(len(ranks)), ordered[ranks], (estimate, estimate), math.inf)


@np.errstate(all="ignore")
def survival_median(estimate: float, time: Column, event: Column, effect: float, freedom: float) -> Reference:
    """Give the times at which the curve's own interval holds one half (Brookmeyer and Crowley 1982).

    That interval is Greenwood's, on the arcsine scale. A median that is not reached passes the last follow-up.
    """
    times, curve, sizes = kaplan_meier(time, event)
    pivots = 2 * np.sqrt(sizes / effect) * (np.pi / 4 - np.arcsin(np.sqrt(curve)))
    pivots = np.maximum.accumulate(np.append(-math.sqrt(len(time.x) / effect) * np.pi / 2, pivots))
    first, last = max(int(np.searchsorted(pivots, -9)) - 1, 0), min(int(np.searchsorted(pivots, 9)), len(times))
    kept = np.unique(np.linspace(first, last, _MOST_KNOTS).round()).astype(int)
    # The limit steps from one event's time to the next.
    steps = np.column_stack(
        [np.append(0, times)[kept], np.append(times, math.inf if curve[-1:].all() else times[-1])[kept]]
    )
    knots, values = (pivots[kept, None] + [0, 1e-12]).ravel(), steps.ravel()
    found = _ordered(knots, values, (min(estimate, time.distinct[-1]), estimate), freedom)
    return Reference(found.kind, found.pivots, found.values, freedom, bounds=(0, math.inf))


@np.errstate(all="ignore")
def kaplan_meier(time: Column, event: Column) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the events' times, the survival after each, and the binomial sample that has Greenwood's variance there."""
    time = time.tied
    events, at_risk = np.bincount(time.levels, event.x), np.bincount(time.levels)[::-1].cumsum()[::-1]
    times, events, at_risk = (part[events > 0] for part in (time.distinct, events, at_risk))
    curve = np.cumprod(1 - events / at_risk)
    sizes = (1 - curve) / (curve * np.cumsum(events / (at_risk * (at_risk - events))))
    if len(curve) and not curve[-1]:
        sizes[-1] = sizes[-2] if len(sizes) > 1 else at_risk[0]
    return times, curve, sizes


def _ordered(pivots: np.ndarray, values: np.ndarray, centre: Bounds, freedom: float) -> Reference:
    far = np.array([_NO_LIMIT, _NO_LIMIT + 1])
    ends = np.full(2, math.inf)
    table = around(np.concatenate([-far[::-1], pivots, far]), np.concatenate([-ends, values, ends]), centre)
    return Reference("order", *table, freedom)
