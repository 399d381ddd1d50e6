"""Each family's likelihood, and fits that say whether a coefficient is finite, infinite or not determined at all."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit, gammaln, xlogy

from bootwise.core.reasons import Reason
from bootwise.regression.model_matrix import ModelMatrix
from bootwise.regression.newton import LINEAR, LOGISTIC, POISSON, maximise

_STEPS, _LEAST_PIVOT = 200, 1e-14
_COLLINEAR = 1e-9
"""The relative singular value under which the model's columns, scaled to one length, count as dependent."""
_NEGLIGIBLE = 1e-7
"""The same for a resample's rows in the orthonormal basis, and the cosine that counts as a right angle."""
_QUICK_STEPS, _QUICK_PIVOT = 14, 1e-8
_HELD_STEPS, _HELD_PIVOT = 40, 1e-14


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


class Maximum(NamedTuple):
    """Where one fit ended, with the reason for any coefficient that is invalid."""

    coefficients: np.ndarray
    reasons: np.ndarray
    point: np.ndarray
    """The fit in the basis. It gives the linear predictor of each row that was drawn and is not separated."""
    span: np.ndarray
    """Orthonormal rows, for the directions in the basis that those rows determine."""
    separated: np.ndarray
    """Which rows are predicted perfectly, in the limit."""


@dataclass(frozen=True, eq=False)
class RegressionModel:
    """A model and its responses, in an orthonormal basis, so that the predictors' units and origins do not matter."""

    family: Family
    matrix: ModelMatrix
    y: np.ndarray
    basis: np.ndarray
    """A row for each direction that the data determine, and a column for each row of the data."""
    back: np.ndarray
    """Takes a point in the basis to coefficients."""
    collinear: np.ndarray
    """Which coefficients the original data cannot tell apart."""

    @classmethod
    def of(cls, family: Family, matrix: ModelMatrix, y: np.ndarray) -> "RegressionModel":
        lengths = np.linalg.norm(matrix.columns, axis=0)
        lengths[lengths == 0] = 1
        _, sizes, directions = np.linalg.svd(matrix.columns / lengths, full_matrices=False)
        kept = sizes > _COLLINEAR * sizes[0]
        back = directions[kept].T / sizes[kept] / lengths[:, None]
        collinear = np.linalg.norm(directions[~kept], axis=0) > _NEGLIGIBLE
        return cls(family, matrix, y, np.ascontiguousarray((matrix.columns @ back).T), back, collinear)

    def quickly(self, weights: np.ndarray, start: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """Give the point for each row of weights, or NaN where the fit needs `carefully`.

        `factor` is Cholesky's, of the information at `start`.
        """
        code, offset, free = self.family.code, self.matrix.offset, np.empty((0, 0))
        factor = free if code == LINEAR else factor
        return maximise(
            code, self.basis, self.y, offset, weights, start[None], free, factor, _QUICK_STEPS, _QUICK_PIVOT
        )

    def holding(self, coefficients: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Fit the original data from each start, with one coefficient held there. A failure gives NaN."""
        code, offset, weights = self.family.code, self.matrix.offset, np.ones((1, len(self.y)))
        starts, held = np.ascontiguousarray(starts), self.back[coefficients]
        return maximise(
            code, self.basis, self.y, offset, weights, starts, held, np.empty((0, 0)), _HELD_STEPS, _HELD_PIVOT
        )

    def without(self, rows: np.ndarray) -> "RegressionModel":
        """Give the problem of the other rows. The coefficients that only these rows determine count as collinear."""
        matrix, kept = self.matrix, ~rows
        cells = [np.unique(cell[kept], return_inverse=True)[1] for cell in matrix.cells]
        matrix = replace(matrix, columns=matrix.columns[kept], offset=matrix.offset[kept], cells=cells)
        return RegressionModel.of(self.family, matrix, self.y[kept])

    def carefully(self, weights: np.ndarray) -> Maximum:
        """Set the separated rows aside, fit the rest, and see what that leaves of each coefficient."""
        drawn = weights > 0
        try:
            separated = self._separated(drawn)
            rest = drawn & ~separated
            span, sizes = _span(self.basis[:, rest].T)
            whitened = span / sizes[:, None]
            point = np.zeros(len(self.basis))
            if len(span):
                columns = whitened @ self.basis[:, rest]
                point = self.family.fit(columns, self.y[rest], self.matrix.offset[rest], weights[rest]) @ whitened
            values = self.back @ point
            reasons = np.where(np.isnan(values), Reason.not_converged, Reason.ok)
            if (free := _outside(self.back, span)).any():
                lost = _outside(self.back, _span(self.basis[:, drawn].T)[0]) if separated.any() else free
                values[free], reasons[free] = np.nan, Reason.separated
                reasons[lost] = Reason.lost_level if self.matrix.lacks_a_level(weights) else Reason.not_identified
                beyond = np.eye(len(point)) - span.T @ span
                edges = _unit(self._signed(separated) @ beyond)
                for k in np.flatnonzero(free & ~lost):
                    values[k] = _limit(edges, _unit(self.back[k] @ beyond))
                reasons[np.isinf(values)] = Reason.ok
        except (RuntimeError, np.linalg.LinAlgError):
            values, point = np.full(len(self.back), np.nan), np.full(len(self.basis), np.nan)
            reasons, span = np.full(len(values), Reason.not_converged), np.empty((0, len(point)))
            separated = np.zeros_like(drawn)
        values[self.collinear], reasons[self.collinear] = np.nan, Reason.not_identified
        return Maximum(values, reasons, point, span, separated)

    def _signed(self, rows: np.ndarray) -> np.ndarray:
        """Each row's predictors, pointing the way in which its response pulls the fit."""
        return np.asarray(self.basis[:, rows].T * np.where(self.y[rows] > 0, 1, -1)[:, None])

    def _separated(self, drawn: np.ndarray) -> np.ndarray:
        """Find the rows that some direction predicts ever better, while it predicts no row worse.

        There is no such direction just when the signed rows sum to zero under positive weights (Stiemke's lemma). The
        shortest such sum is otherwise one of those directions. Its rows are set aside, and the search is repeated.
        """
        separated = np.zeros_like(drawn)
        open_rows = drawn & self.basis.any(axis=0)
        while self.family.code != LINEAR and (rows := open_rows & ~separated).any():
            edges = both = _unit(self._signed(rows))
            if self.family.code == POISSON:
                both = np.vstack([edges, -edges[self.y[rows] > 0]])
            shares = 1 + nnls(both.T, -both.sum(axis=0), maxiter=100 * len(both))[0]
            direction = shares @ both
            gaining = edges @ direction > max(_NEGLIGIBLE * np.linalg.norm(direction), 1e-12 * shares.sum())
            if not gaining.any():
                break
            separated[np.flatnonzero(rows)[gaining]] = True
        return separated


def _unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def _span(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal rows that span these, and the singular value of each."""
    _, sizes, directions = np.linalg.svd(rows, full_matrices=False)
    return directions[sizes > _NEGLIGIBLE], sizes[sizes > _NEGLIGIBLE]


def _outside(vectors: np.ndarray, span: np.ndarray) -> np.ndarray:
    rest = vectors - vectors @ span.T @ span
    return np.asarray(np.linalg.norm(rest, axis=1) > _NEGLIGIBLE * np.linalg.norm(vectors, axis=1))


def _limit(edges: np.ndarray, coefficient: np.ndarray) -> float:
    """±∞ if every separating direction moves the coefficient one way (Farkas's lemma), and otherwise NaN."""
    for sign in (1, -1):
        if nnls(edges.T, sign * coefficient, maxiter=100 * len(edges))[1] < _NEGLIGIBLE:
            return sign * np.inf
    return np.nan
