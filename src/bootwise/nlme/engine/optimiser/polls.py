"""Try one coordinate at a time, where the gradient cannot say whether a point is a minimum."""

import math

from bootwise.compiled.kernels import kernel
from bootwise.compiled.matrices import copy
from bootwise.nlme.engine.optimiser.descent import Descent, accept, standard_error, try_point, try_step
from bootwise.nlme.engine.optimiser.objective import WARM

_NEGLIGIBLE = 1e-5


@kernel
def poll(d: Descent) -> bool:
    """At a corner the gradient does not vanish, so try each coordinate alone."""
    before = d.ofv
    for k in range(len(d.x)):
        for distance in (0.2, -0.2, 0.02, -0.02):
            if (
                d.lower[k] < d.upper[k]
                and _try_along(d, k, d.x[k] + distance * standard_error(d, k), True) < d.ofv - _NEGLIGIBLE
            ):
                accept(d)
                break
    return d.ofv < before - 100 * d.tolerance


@kernel
def leave_boundaries(d: Descent) -> bool:
    """Put on its boundary each coordinate that is as good there. Gives whether going inward is better after all.

    A variance of zero is a stationary point whether or not it is a minimum, so the slope just inside decides.
    """
    before, total, count = d.ofv, d.objective.total, 0
    for k in range(len(d.x)):
        edge, d.inward[k] = d.lower[k] if d.x[k] - d.lower[k] < d.upper[k] - d.x[k] else d.upper[k], 0.0
        edge = 0.0 if d.through_zero[k] else edge
        if d.lower[k] == d.upper[k] or abs(d.x[k] - edge) > 0.3 * standard_error(d, k):
            continue
        if d.x[k] != edge:
            if not _try_along(d, k, edge, False) <= d.ofv + _NEGLIGIBLE:
                continue
            accept(d)
        d.inward[k], count = (-0.02 if edge == d.upper[k] else 0.02) * standard_error(d, k), count + 1
    if count > 1:
        _try_all_inside(d)
    for k in range(len(d.x)):
        edge, distance = d.x[k], d.inward[k]
        for _ in range(8 if distance else 0):
            if _try_along(d, k, edge + distance, False) < d.ofv - 2 * _NEGLIGIBLE:
                accept(d)
            if not total.ofv < math.inf or not total.gradient[k] * distance < 0:
                break
            distance *= 3
    return d.ofv < before - 10 * d.tolerance


@kernel
def _try_all_inside(d: Descent) -> None:
    """One evaluation shows which of several boundaries slope upward, and so need no more."""
    for k in range(len(d.x)):
        d.objective.x[k] = min(max(d.x[k] + d.inward[k], d.lower[k]), d.upper[k])
    for k in range(len(d.x) if try_point(d, WARM, 0.0) < math.inf else 0):
        if d.objective.total.gradient[k] * d.inward[k] >= 0:
            d.inward[k] = 0.0


@kernel
def _try_along(d: Descent, k: int, position: float, polling: bool) -> float:
    """The objective with coordinate k moved to a position, or as near it as the bounds allow."""
    copy(d.x, d.objective.x)
    d.objective.x[k] = min(max(position, d.lower[k]), d.upper[k])
    return try_step(d, 0.0, True) if polling else try_point(d, WARM, 0.0)
