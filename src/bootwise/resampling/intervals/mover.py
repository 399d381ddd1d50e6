"""Carry the limits of a model's variances into a prediction that depends on them.

Resamples of a few units understate how large a variance could be, and so they understate what follows from it. MOVER,
the method of variance estimates recovery, adds the squared distances from an estimate to the limits that each of its
parts allows. Student's limits already hold every part, so only the excess of a variance's reference is added.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bootwise.resampling.intervals.reference import OUTWARD, Reference


class Scale(NamedTuple):
    """A rising map on which a prediction is nearly normal, and its inverse."""

    forward: Callable[[np.ndarray], np.ndarray]
    back: Callable[[np.ndarray], np.ndarray]
    cases: int | None = None
    """For a share, the number of simulated cases."""

    @classmethod
    def of(cls, seen: np.ndarray, cases: int | None) -> "Scale":
        """Give probits for a share, and logarithms for a result of which all that was `seen` has one sign."""
        if cases is not None:
            return cls(lambda x: ndtri(np.clip(x, 0.5 / cases, 1 - 0.5 / cases)), ndtr, cases)
        seen = seen[~np.isnan(seen)]
        sign = np.sign(seen[0])
        if (sign * seen > 0).all():
            return cls(
                lambda x: sign * np.log(np.where(sign * x > 0, sign * x, np.nan)), lambda y: sign * np.exp(sign * y)
            )
        ends = (0 if (seen >= 0).all() else None, 0 if (seen <= 0).all() else None)
        return cls(np.asarray, lambda y: np.clip(y, *ends) if ends != (None, None) else y)


@np.errstate(all="ignore")
def carried(student: Reference, scale: Scale, moved: np.ndarray, deviate: float, resampled: np.ndarray) -> Reference:
    """Give the prediction's reference at one normal deviate. `student` is on the scale.

    `moved[k, 0]` is the prediction with variance k at each limit of its replicates, and `moved[k, 1]` at the default's.
    `resampled` holds the limits of the prediction's own replicates.
    """
    lower, centre, upper = student.limits(deviate * np.array([-1, 0, 1]))
    own = np.array([centre - lower, upper - centre])
    if scale.cases is not None and (resampled[0] <= 0 or resampled[1] >= 1):
        # Replicates that pile up at one end have little spread, and only their other tail shows the error.
        own = np.fmax(own, (scale.forward(resampled) - centre) * OUTWARD)
    reaches = np.fmax((scale.forward(moved)[..., None] - centre) * OUTWARD, 0).max(axis=2)
    added = np.fmax(reaches[:, 1] ** 2 - reaches[:, 0] ** 2, 0).sum(axis=0)
    limits = scale.back(centre + OUTWARD * np.sqrt(own**2 + added))
    if scale.cases is not None:
        # A share this small could have been missed by every simulated case, which no weights on them can show.
        unseen = 1 - ndtr(-deviate) ** (1 / scale.cases)
        limits = np.clip(OUTWARD * np.maximum(OUTWARD * limits, OUTWARD * ndtr(centre) + unseen), 0, 1)
    kind = "mover" if (added > 1e-6 * own**2).any() else student.kind
    return Reference(kind, deviate * OUTWARD, limits, error=student.error)
