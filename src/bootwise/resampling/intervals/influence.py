"""What the units' influence says of a smooth statistic: Student's limits, and how far resamples understate it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from bootwise.resampling.intervals.reference import ANYWHERE, LINKS, Bounds, Link, Reference, student
from bootwise.resampling.intervals.sample import FEW, Sample, quantiles
from bootwise.resampling.sampling.jackknife import Jackknife
from bootwise.resampling.sampling.schemes import DRAWING_SCHEMES

_LONG_TAIL = 2.0
"""The skewness of the units' influence that shows a long tail."""


@np.errstate(all="ignore")
def by_jackknife(
    estimate: float, left_out: Jackknife, sizes: Sequence[int], link: Link = "identity", bounds: Bounds = ANYWHERE
) -> Reference | None:
    """`left_out` is of this result alone, and `sizes` count its units by stratum. Give None if a deletion failed."""
    linked = Jackknife(LINKS[link][0](left_out.values), left_out.stratum)
    if not linked.values.size or not np.isfinite(linked.values).all():
        return None if link == "identity" else by_jackknife(estimate, left_out, sizes, bounds=bounds)
    centre, se = float(LINKS[link][0](estimate)), float(linked.standard_errors()[0])
    if link == "atanh":
        # The two agree unless one unit moves the result far. Then the scale that stretches that step overstates it.
        se = float(np.fmin(se, left_out.standard_errors()[0] / (1 - np.square(estimate))))
    found = student(centre, se, welch_freedom(linked, sizes), bounds, "jackknife")
    skew, units = float(np.nan_to_num(linked.acceleration(0))), sum(sizes)
    if link == "atanh":
        # Fisher's scale has taken out most of the skew, and what is left is often chance.
        return found and replace(found, link=link, acceleration=skew)
    long_tail = units < FEW and 6 * abs(skew) * math.sqrt(units) > _LONG_TAIL
    return found and replace(found, skew=skew, link=link, long_tail=long_tail)


def by_replicates(sample: Sample, bounds: Bounds) -> Reference | None:
    """Give Student's limits where no jackknife shows the error. A few wild replicates do not move this one."""
    if len(sample.values) < 2:
        return None
    low, high = quantiles(sample.ordered, ndtr(np.array([-1.0, 1.0]))).tolist()
    found = student(sample.estimate, (high - low) / 2 * math.sqrt(sample.inflation), sample.freedom, bounds)
    return found and replace(found, error=1 / math.sqrt(len(sample.values)))


def welch_freedom(left_out: Jackknife, sizes: Sequence[int]) -> float:
    """Give the degrees of freedom of the first column's jackknife variance.

    Welch's rule understates them where many small strata each have a rough variance. His 1947 form does not, and
    takes over as the strata grow in number.
    """
    variances = left_out.stratum_variances[:, 0]
    units = np.asarray(sizes)[: len(variances)]
    used = variances > 1e-12 * variances.sum()
    if not used.any():
        return max(sum(sizes) - len(sizes), 1)
    shares, freedom = variances[used] / variances.sum(), np.maximum(units[used] - 1, 1)
    extra = 2 * max(1 - 2 / len(shares), 0)
    return float(min(1 / (shares**2 / (freedom + extra)).sum() - extra, freedom.sum()))


def expansion(
    scheme: str, stratum_sizes: Sequence[int], parameters: int, jackknife: Jackknife, result: int
) -> tuple[float, float]:
    """Give n / d and the degrees of freedom d, for one column of the jackknife.

    Only strata that move the result count, by their shares if unequal.
    """
    sizes = np.array(stratum_sizes)
    n = sizes.sum()
    if scheme not in DRAWING_SCHEMES:
        freedom = max(n - parameters, 1)
        already_unbiased = parameters > 1 and scheme != "wild"
        return 1.0 if already_unbiased else n / freedom, freedom
    left = max(n - parameters, 1)
    if len(sizes) == 1:
        return n / left, left
    shares = np.zeros(len(sizes))
    known = jackknife.stratum_variances[:, result]
    shares[: len(known)] = known
    shares = shares / shares.sum() if 0 < shares.sum() < np.inf else (sizes > 1) * sizes / n
    sizes, shares = sizes[shares > 1e-12], shares[shares > 1e-12] / shares.sum()
    if np.ptp(sizes) == 0:
        inflation, freedom = sizes[0] / (sizes[0] - 1), (sizes - 1).sum()
    else:
        inflation, freedom = 1 / (shares * (sizes - 1) / sizes).sum(), 1 / (shares**2 / (sizes - 1)).sum()
    return max(inflation, n / left), min(freedom, left)
