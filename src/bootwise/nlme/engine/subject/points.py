"""The fixed points at which a subject's likelihood is taken: Gauss-Hermite's for a few effects, and else Sobol's.

A set's weights w make Σ w g(z) the integral of g(z) over (2π)^(q/2). That is exact for g(z) = exp(-z'z / 2).
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
from scipy.special import chdtri, logsumexp, ndtri, roots_hermitenorm

from bootwise.core.streams import Streams

_NODES = {0: (1, 1), 1: (15, 31, 63, 127, 255), 2: (7, 11, 17, 27, 43, 67), 3: (5, 7, 10, 14, 20, 28)}
"""Along each axis, by the number of effects and then the level. The last only checks the one before it."""
_SOBOL_POINTS = (256, 512, 1024, 2048, 4096)
SETS = 32
"""Subjects take so many different sets of Sobol points in turn, so that their errors do not add up."""
_FREEDOM, _WIDTH = 8, 1.4
"""Of the multivariate t that Sobol's points follow. A likelihood can reach much farther than its curvature says."""


@dataclass(frozen=True)
class Sampling:
    """Which points are used. Each level has about twice as many as the last, and each shift other Sobol points."""

    level: int = 0
    shift: int = 0


def is_quadrature(effects: int) -> bool:
    return effects in _NODES


def levels(effects: int) -> int:
    """How many levels a fit may use."""
    return len(_NODES[effects]) - 1 if is_quadrature(effects) else len(_SOBOL_POINTS)


@lru_cache(maxsize=4)
def sampling_points(effects: int, sampling: Sampling) -> tuple[np.ndarray, np.ndarray]:
    """Give the points by set, point and effect, and the logarithms of their weights by set and point."""
    if is_quadrature(effects):
        points, log_weights = _gauss_hermite(effects, _NODES[effects][sampling.level])
    else:
        points, log_weights = _sobol(effects, _SOBOL_POINTS[sampling.level], sampling.shift)
    normal = logsumexp(log_weights - (points**2).sum(axis=2) / 2, axis=1, keepdims=True)
    return np.ascontiguousarray(points), log_weights - normal


def _gauss_hermite(effects: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The product rule, without the corners that weigh far less than the ends of its axes."""
    nodes, weights = roots_hermitenorm(count)
    logs, places = np.log(weights), np.array([*product(range(count), repeat=effects)], int)
    log_weights = logs[places].sum(axis=1)
    kept = log_weights >= log_weights.max() - np.ptp(logs) - 4
    points = nodes[places[kept]]
    return points[None], (log_weights[kept] + (points**2).sum(axis=1) / 2)[None]


def _sobol(effects: int, count: int, shift: int) -> tuple[np.ndarray, np.ndarray]:
    """Each set is scrambled by a digital shift, and holds every point with its mirror image."""
    from scipy.stats import qmc

    digits = (qmc.Sobol(effects + 1, scramble=False, bits=32).random(count // 2) * 2.0**32).astype(np.uint64)
    masks = Streams(shift, range(SETS), "sobol").raw(effects + 1) >> np.uint64(32)
    uniform = ((digits ^ masks[:, None]) + 0.5) / 2.0**32
    half = ndtri(uniform[..., 1:]) * np.sqrt(_FREEDOM / chdtri(_FREEDOM, uniform[..., :1]))
    points = np.concatenate([half, -half], axis=1)
    return _WIDTH * points, (_FREEDOM + effects) / 2 * np.log1p((points**2).sum(axis=2) / _FREEDOM)
