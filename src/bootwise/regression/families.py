"""The kinds of response, each with its canonical link."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, gammaln, xlogy

from bootwise.regression.newton import LINEAR, LOGISTIC, POISSON, maximise

_STEPS, _LEAST_PIVOT = 200, 1e-14


@dataclass(frozen=True)
class Family:
    """What differs between linear, logistic and Poisson regression."""

    code: int
    title: str
    mean: Callable[[np.ndarray], np.ndarray]
    """The inverse of the link."""
    ratio: str | None
    """What the exponential of a coefficient is called."""

    def variance(self, eta: np.ndarray) -> np.ndarray:
        """The variance of each response, but for the linear model's common factor."""
        if self.code == LOGISTIC:
            return np.asarray(expit(eta) * expit(-eta))
        return np.exp(eta) if self.code == POISSON else np.ones(len(eta))

    def deviances(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        if self.code == LOGISTIC:
            return np.asarray(2 * np.logaddexp(0, (1 - 2 * y) * eta))
        return np.asarray(2 * (xlogy(y, y) - y * eta - y + np.exp(eta)) if self.code == POISSON else (y - eta) ** 2)

    def objective(self, y: np.ndarray, deviance: float) -> float | None:
        """-2 log likelihood, with its constants, so that AIC is R's."""
        if self.code == LINEAR:
            return float(len(y) * (np.log(2 * np.pi * deviance / len(y)) + 1)) if deviance > 0 else None
        return deviance + (float(2 * (y + gammaln(y + 1) - xlogy(y, y)).sum()) if self.code == POISSON else 0)

    def fit(self, columns: np.ndarray, y: np.ndarray, offset: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Fit with no start given. `columns` has full rank and a row for each coefficient. A failure gives NaN."""
        start = np.zeros(len(columns))
        if self.code != LINEAR:
            guess = np.log(y + 0.5) if self.code == POISSON else 2 * y - 1
            start = _one(LINEAR, columns, guess, offset, weights, start)
        return _one(self.code, columns, y, offset, weights, start)


def _one(
    code: int, columns: np.ndarray, y: np.ndarray, offset: np.ndarray, weights: np.ndarray, start: np.ndarray
) -> np.ndarray:
    columns, free = np.ascontiguousarray(columns), np.empty((0, 0))
    return maximise(code, columns, y, offset, weights[None], start[None], free, free, _STEPS, _LEAST_PIVOT)[0]


FAMILIES = {
    "linear": Family(LINEAR, "linear regression", np.asarray, None),
    "logistic": Family(LOGISTIC, "logistic regression", expit, "odds_ratio"),
    "poisson": Family(POISSON, "Poisson regression", np.exp, "rate_ratio"),
}
