"""How the rows scatter about a curve, and what that implies for any linear function of its parameters.

Everything here is of the weighted, linearised fit. `basis` holds orthonormal columns that span its Jacobian. A
*direction* is a row of coefficients on those columns, such as one parameter or the curve at one x.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from bootwise.resampling.intervals.sandwich import Sandwich

_LOG_RATIOS = np.array([sign * size for sign in (-1, 1) for size in (0.4, 0.8, 1.2, 1.6, 2, 2.5, 3, 3.5, 4, 5)])
"""Of the SD at one end of a trend to that at the other."""
_CONSTANT, _RATIO_SD = 0.9, 1.5
"""The prior chance that the spread is constant, and the prior SD of the log ratio if it is not."""
_CELLS = 100_000
"""How many numbers are worked on at once."""


class Scatter(ABC):
    """A model of how the rows scatter, which gives standard errors and their degrees of freedom."""

    covariance: np.ndarray
    """The covariance of the coefficients on the basis."""
    shared = 0.0
    """The share of a new observation's variance that it has in common with the others of its unit."""

    def errors(self, directions: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(((directions @ self.covariance) * directions).sum(axis=1), 0))

    @abstractmethod
    def freedom(self, directions: np.ndarray) -> np.ndarray:
        """The degrees of freedom of each direction's standard error."""

    @abstractmethod
    def noise(self, along: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The SD of a new observation of weight 1, and its degrees of freedom, at each column of `along`."""


class Independent(Scatter):
    """Independent rows, whose SD is constant, or else linear in one of the quantities in the rows of `along`.

    Each such pattern counts by its restricted likelihood times its prior chance. Where they disagree, the result has
    fewer degrees of freedom. With no quantities, this is the textbook covariance.
    """

    def __init__(self, basis: np.ndarray, residuals: np.ndarray, along: np.ndarray) -> None:
        self._low, self._span = along.min(axis=1, keepdims=True), np.ptp(along, axis=1, keepdims=True)
        self._left = len(basis) - basis.shape[1]
        self._trends = np.flatnonzero(self._span > 0)
        prior = np.tile(np.exp(-0.5 * (_LOG_RATIOS / _RATIO_SD) ** 2), len(self._trends))
        prior = np.append(_CONSTANT, (1 - _CONSTANT) * prior / prior.sum())
        parts = [self._fit(sd, basis, residuals) for sd in self._relative_sds(along, basis.shape[1])]
        self._scales, likelihoods, self._covariances = map(np.concatenate, zip(*parts))
        self._chances = softmax(np.log(prior) + likelihoods)
        self.covariance = np.tensordot(self._chances, self._covariances, 1)

    def errors(self, directions: np.ndarray) -> np.ndarray:
        """Student's t is a mixture over the variance, and its scale is the harmonic mean of that."""
        return np.asarray((self._chances @ (1 / self._variances(directions))) ** -0.5)

    def freedom(self, directions: np.ndarray) -> np.ndarray:
        return self._freedom(self._variances(directions))

    def _variances(self, directions: np.ndarray) -> np.ndarray:
        return np.asarray(np.maximum(((directions @ self._covariances) * directions).sum(axis=2), 1e-300))

    def noise(self, along: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        variances = self._scales[:, None] * np.vstack(list(self._relative_sds(along, 1))) ** 2
        return np.sqrt(self._chances @ variances), self._freedom(variances)

    def _relative_sds(self, along: np.ndarray, width: int) -> Iterator[np.ndarray]:
        """Give a row for each pattern, a few at a time. The first is constant. A trend stays level beyond the data."""
        yield np.ones((1, along.shape[1]))
        together = max(_CELLS // max(along.shape[1] * width, 1), 1)
        for k in self._trends:
            place = np.clip((along[k] - self._low[k]) / self._span[k], 0, 1)
            for first in range(0, len(_LOG_RATIOS), together):
                yield 1 + np.expm1(_LOG_RATIOS[first : first + together, None]) * place

    def _fit(self, sd: np.ndarray, basis: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each row of relative SDs: the residual variance, the restricted log likelihood and the covariance."""
        scaled, standard = basis / sd[..., None], (residuals / sd)[..., None]
        information = scaled.mT @ scaled
        rest = (standard - scaled @ np.linalg.solve(information, scaled.mT @ standard))[..., 0]
        scales = np.maximum(np.vecdot(rest, rest) / self._left, 1e-300)
        likelihoods = -np.log(sd).sum(axis=1) - (np.linalg.slogdet(information)[1] + self._left * np.log(scales)) / 2
        return scales, likelihoods, scales[:, None, None] * (basis.T * sd[:, None] ** 2) @ basis

    def _freedom(self, variances: np.ndarray) -> np.ndarray:
        """On d degrees of freedom, a variance's logarithm has a variance of about 2 / d."""
        logs = np.log(np.maximum(variances, 1e-300))
        doubt = self._chances @ (logs - self._chances @ logs) ** 2
        return np.asarray(np.maximum(1 / (1 / self._left + doubt / 2), 1))


class Blocked(Scatter):
    """Rows that go together within a unit or cluster in any way."""

    def __init__(self, basis: np.ndarray, residuals: np.ndarray, along: np.ndarray, block: np.ndarray) -> None:
        (rows, size), sizes = basis.shape, np.bincount(block)
        self._sandwich, self._rows = Sandwich(basis, residuals, block), Independent(basis, residuals, along)
        self._blocks, self.covariance = len(sizes), self._sandwich.covariance
        # The fit absorbs part of what the rows of a block share, so the residuals understate it.
        total = max(residuals @ residuals, 1e-300)
        self._understated = max((total + np.trace(self.covariance)) / rows / (total / (rows - size)), 1)
        self.shared = min((np.bincount(block, residuals) ** 2 / sizes).sum() / total, 1)

    def freedom(self, directions: np.ndarray) -> np.ndarray:
        return self._sandwich.freedom(directions)

    def noise(self, along: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The new observation is of a new block."""
        sd, freedom = self._rows.noise(along)
        return sd * self._understated**0.5, np.maximum(1 / (1 / freedom + self.shared / max(self._blocks - 1, 1)), 1)
