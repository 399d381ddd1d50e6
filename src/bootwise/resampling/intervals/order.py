"""The reference of a quantile: the limits that the binomial distribution gives from the ordered values."""

import math

import numpy as np
from scipy.special import betainc, ndtri, stdtr

from bootwise.resampling.intervals.reference import Bounds, Reference, around

MOST_KNOTS = 400
NO_LIMIT = 40.0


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
    ranks = np.unique(np.linspace(first, last, MOST_KNOTS).round()).astype(int)
    before, after = (ranks + 0.5) / effect + 0.5, (n - ranks - 0.5) / effect + 0.5
    below, above = betainc(after, before, 1 - share), betainc(before, after, share)
    lower, tails = below < above, np.minimum(below, above)
    if freedom < math.inf:
        beyond = np.where(lower, ranks, n - 1 - ranks) / most
        sure = betainc(n / most - beyond, beyond + 1, np.where(lower, 1 - share, share))
        tails = np.minimum(stdtr(freedom, ndtri(tails)), sure)
    pivots = (np.where(lower, 1, -1) * ndtri(tails)).clip(1 - NO_LIMIT, NO_LIMIT - 1)
    return from_ordered(pivots + 1e-12 * np.arange(len(ranks)), ordered[ranks], (estimate, estimate), math.inf)


def from_ordered(pivots: np.ndarray, values: np.ndarray, centre: Bounds, freedom: float) -> Reference:
    far = np.array([NO_LIMIT, NO_LIMIT + 1])
    ends = np.full(2, math.inf)
    table = around(np.concatenate([-far[::-1], pivots, far]), np.concatenate([-ends, values, ends]), centre)
    return Reference("order", *table, freedom)
