"""Carry the floors of a model's variances into a result that depends on them.

Resamples of a few units understate how large a variance could be, and so they understate what follows from it. MOVER,
the method of variance estimates recovery, adds the squared distances from an estimate to the limits that each of its
parts allows. Here the replicates already hold every part, so only what a floor adds to each square is added.
"""

from collections.abc import Callable, Sequence

import numpy as np

_Map = Callable[[np.ndarray], np.ndarray]


@np.errstate(all="ignore")
def carried_limits(
    estimate: float, limits: np.ndarray, moved: np.ndarray, bounds: Sequence[float | None]
) -> np.ndarray:
    """Widen a result's limits. A side that no floor moves keeps its limit exactly.

    `moved[k, 0]` is the result with variance k at each of its limits before the floor, and `moved[k, 1]` after it.
    """
    forward, back = _scale(np.concatenate([[estimate], limits, moved.ravel()]), bounds)
    centre, outward = forward(np.array(estimate)), np.array([-1, 1])
    own = np.maximum((forward(limits) - centre) * outward, 0)
    reaches = np.fmax((forward(moved)[..., None] - centre) * outward, 0).max(axis=2)
    added = np.fmax(reaches[:, 1] ** 2 - reaches[:, 0] ** 2, 0).sum(axis=0)
    return np.where(added > 1e-6 * own**2, back(centre + outward * np.sqrt(own**2 + added)), limits)


def _scale(seen: np.ndarray, bounds: Sequence[float | None]) -> tuple[_Map, _Map]:
    """A rising map and its inverse, which keep a share within its bounds and a result of one sign to that sign."""
    seen, (least, most) = seen[~np.isnan(seen)], bounds
    if least is not None and most is not None:
        return (
            lambda x: np.arcsin(np.sqrt((x - least) / (most - least))),
            lambda angle: least + (most - least) * np.sin(np.clip(angle, 0, np.pi / 2)) ** 2,
        )
    sign = np.sign(seen[0])
    if (sign * seen > 0).all():
        return lambda x: sign * np.log(sign * x), lambda y: np.clip(sign * np.exp(sign * y), least, most)
    ends = (0 if (seen >= 0).all() else least, 0 if (seen <= 0).all() else most)
    return lambda x: x, lambda y: np.clip(y, *ends)
