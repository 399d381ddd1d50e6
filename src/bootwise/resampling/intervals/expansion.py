"""How far resamples understate a result's variance, and the degrees of freedom of that variance."""

from collections.abc import Sequence

import numpy as np

from bootwise.resampling.drawing.jackknife import Jackknife
from bootwise.resampling.drawing.schemes import DRAWING_SCHEMES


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
