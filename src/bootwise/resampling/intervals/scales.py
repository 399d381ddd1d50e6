"""The scale on which a result is most nearly a mean of its units, whatever scale it was written on."""

import math
from dataclasses import dataclass

import numpy as np

from bootwise.resampling.drawing.jackknife import Jackknife

EXACT = 1e-9
"""The share of the replicates' variance that rounding error can leave unexplained."""
_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class Scale:
    """The rising map (exp(κ x) - 1) / κ, which is 0 at the estimate (Box and Cox 1964).

    x is t minus the estimate or, given an origin, the logarithm of their distances from it, in ratio.
    """

    estimate: float
    kappa: float = 0.0
    origin: float | None = None

    @np.errstate(all="ignore")
    def __call__(self, values: np.ndarray) -> np.ndarray:
        x = values - self.estimate
        if self.origin is not None:
            x = np.sign(self._reach) * np.log(np.maximum((values - self.origin) / self._reach, 0))
        return np.asarray(np.expm1(self.kappa * x) / self.kappa if self.kappa else x)

    @np.errstate(all="ignore")
    def inverse(self, mapped: np.ndarray) -> np.ndarray:
        """What lies past the map's range is the origin, or is infinite."""
        x = np.log1p(np.maximum(self.kappa * mapped, -1)) / self.kappa if self.kappa else mapped
        if self.origin is None:
            return np.asarray(self.estimate + x)
        return np.asarray(self.origin + self._reach * np.exp(np.sign(self._reach) * x))

    @property
    def slope(self) -> float:
        """The map's derivative at the estimate."""
        return 1.0 if self.origin is None else 1 / abs(self._reach)

    @property
    def _reach(self) -> float:
        return self.estimate - (self.origin or 0.0)


@np.errstate(all="ignore")
def straightest_scales(
    estimates: np.ndarray, values: np.ndarray, weights: np.ndarray, jackknife: Jackknife
) -> tuple[list[Scale], np.ndarray]:
    """For each result, the scale on which its jackknife best predicts its replicates, and the share that it misses.

    `weights` has a row for each row of `values`, and a column for each deletion. A power or an exponential is taken
    only if it halves what the result's own scale misses.
    """
    both = np.vstack([values, jackknife.values])
    sizes = np.bincount(jackknife.stratum)[jackknife.stratum]
    predictor = (1 - weights) * (sizes - 1) / sizes
    plain = both - estimates
    least = _unexplained(np.ascontiguousarray(plain.T), predictor)
    scales, best = [Scale(estimate) for estimate in estimates.tolist()], least / 2
    logged = np.where(both / estimates > 0, np.sign(estimates) * np.log(both / estimates), np.nan)
    x, count = np.vstack([logged.T, plain.T]), len(estimates)
    usable = np.flatnonzero(np.tile(least > EXACT, 2) & np.isfinite(x[:, len(values) :]).all(axis=1))
    kappa, missed = _best_kappa(np.ascontiguousarray(x[usable]), predictor) if len(usable) else (usable, usable)
    for row, power, share in zip(usable.tolist(), kappa.tolist(), missed):
        k, origin = row % count, 0.0 if row < count else None
        if least[k] > EXACT and share < best[k]:
            scales[k], least[k], best[k] = Scale(float(estimates[k]), power, origin), share, share / 2
    return scales, least


def _unexplained(mapped: np.ndarray, predictor: np.ndarray) -> np.ndarray:
    """1 - R² for each row, over the replicates that are finite. The columns after theirs are the jackknife's."""
    pair = np.array([mapped[:, : len(predictor)], mapped[:, len(predictor) :] @ predictor.T])
    if (finite := np.isfinite(pair[0])).all():
        pair -= pair.sum(axis=2, keepdims=True) / len(predictor)
    else:
        pair = np.where(finite, pair, 0)
        pair = np.where(finite, pair - pair.sum(axis=2, keepdims=True) / finite.sum(axis=1, keepdims=True), 0)
    pair /= np.abs(pair).max(axis=2, keepdims=True)
    fit = np.vecdot(*pair) ** 2 / np.vecdot(pair, pair).prod(axis=0)
    return np.where(np.isnan(fit), 1.0, 1 - fit)


def _best_kappa(x: np.ndarray, predictor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find κ by golden section, for all rows at once. Over one SD of x, the slope may change up to e²-fold."""
    seen = x[:, : len(predictor)]
    spread = seen.std(axis=1, where=np.isfinite(seen) | ~np.isfinite(seen).any(axis=1, keepdims=True))
    standard = x / spread[:, None]

    def missed(kappa: np.ndarray) -> np.ndarray:
        return _unexplained(np.expm1(kappa[:, None] * standard), predictor)

    near, far = np.full(len(x), -2.0), np.full(len(x), 2.0)
    inner = far + _GOLDEN * (near - far)
    lowest = missed(inner)
    for _ in range(28):
        trial = near + _GOLDEN * (far - near)
        level = missed(trial)
        better = level < lowest
        near, far = np.where(better, inner, trial), np.where(better, far, near)
        inner, lowest = np.where(better, trial, inner), np.minimum(level, lowest)
    return inner / spread, lowest
