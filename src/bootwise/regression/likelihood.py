"""Each family's likelihood, and fits that say whether a coefficient is finite, infinite or not determined at all."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit, gammaln, ndtri, pdtrik, xlogy

from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.regression.model_matrix import ModelMatrix
from bootwise.regression.newton import COX, LINEAR, LOGISTIC, NO_RISK, POISSON, Risk, maximise

_STEPS, _LEAST_PIVOT = 200, 1e-14
_COLLINEAR = 1e-9
"""The relative singular value under which the model's columns, scaled to one length, count as dependent."""
_NEGLIGIBLE = 1e-7
"""The same for a resample's rows in the orthonormal basis, and the cosine that counts as a right angle."""
_QUICK_STEPS, _QUICK_PIVOT = 14, 1e-8
_HELD_STEPS, _HELD_PIVOT = 40, 1e-14
_CELLS = 2_000_000
"""Fits times rows that are held at once."""


@dataclass(frozen=True)
class Family:
    """What differs between linear, logistic, Poisson and Cox regression."""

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

    def fit(
        self, columns: np.ndarray, y: np.ndarray, offset: np.ndarray, weights: np.ndarray, risk: Risk = NO_RISK
    ) -> np.ndarray:
        """Fit with no start given. `columns` has full rank and a row for each coefficient. A failure gives NaN."""
        columns, start, free = np.ascontiguousarray(columns), np.zeros((1, len(columns))), np.empty((0, 0))
        stages = [(self.code, y)]
        if self.code in (LOGISTIC, POISSON):
            stages.insert(0, (LINEAR, np.log(y + 0.5) if self.code == POISSON else 2 * y - 1))
        for code, responses in stages:
            start = maximise(
                code, columns, responses, offset, weights[None], start, free, free, _STEPS, _LEAST_PIVOT, risk
            )
        return np.asarray(start[0])


FAMILIES = {
    "linear": Family(LINEAR, "linear regression", np.asarray, None),
    "logistic": Family(LOGISTIC, "logistic regression", expit, "odds_ratio"),
    "poisson": Family(POISSON, "Poisson regression", np.exp, "rate_ratio"),
    "cox": Family(COX, "Cox regression", np.exp, "hazard_ratio"),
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

    risk: Risk = NO_RISK

    @classmethod
    def of(cls, family: Family, matrix: ModelMatrix, y: np.ndarray) -> "RegressionModel":
        return RegressionModel(family, matrix, y, *orthonormal(matrix.columns, matrix.columns))

    def predictors(self, points: np.ndarray) -> np.ndarray:
        """Give the linear predictor at a point, or at each of several."""
        return np.asarray(points @ self.basis + self.matrix.offset)

    def deviance(self, points: np.ndarray, separated: np.ndarray | None = None) -> np.ndarray:
        """Give the deviance at each point, in the limit in which these rows are predicted perfectly."""
        rows = slice(None) if separated is None else ~separated
        parts = np.array_split(points, 1 + len(points) * len(self.y) // _CELLS)
        return np.concatenate(
            [self.family.deviances(self.y[rows], self.predictors(part)[:, rows]).sum(axis=1) for part in parts]
        )

    def objective(self, found: Maximum) -> float | None:
        """-2 log likelihood at a fit of the original data, or None if it has none."""
        deviance = float(self.deviance(found.point[None], found.separated)[0])
        return self.family.objective(self.y, deviance) if np.isfinite(deviance) else None

    def root(self, point: np.ndarray, span: np.ndarray, separated: np.ndarray) -> np.ndarray:
        """Give an upper triangular root of the information, along the directions in `span`."""
        weighted = span @ self.basis[:, ~separated] * np.sqrt(self.family.variance(self.predictors(point)[~separated]))
        return np.asarray(np.linalg.qr(weighted.T, mode="r"))

    def simulated(self, point: np.ndarray, streams: Streams) -> np.ndarray:
        """Draw new responses from the fit at this point, for `with_responses`."""
        means, uniform = self.family.mean(self.predictors(point)), streams.uniform(len(self.y))
        if self.family.code == LINEAR:
            return np.asarray(means + np.sqrt(self.deviance(point[None]) / (len(means) - len(point))) * ndtri(uniform))
        return np.asarray(1.0 * (uniform < means) if self.family.code == LOGISTIC else np.ceil(pdtrik(uniform, means)))

    def with_responses(self, responses: np.ndarray) -> "RegressionModel":
        return replace(self, y=np.ascontiguousarray(responses))

    def counting_copies(self, copies: bool) -> Self:
        """Give the model for weights that count copies of rows, or else for fractions."""
        return replace(self, risk=self.risk._replace(copies=copies))

    def take(self, rows: np.ndarray) -> "RegressionModel":
        """Give some rows of a model that has no risk sets, in the same basis."""
        return replace(
            self, matrix=self.matrix.take(rows), y=self.y[rows], basis=np.ascontiguousarray(self.basis[:, rows])
        )

    def quickly(self, weights: np.ndarray, start: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """Give the point for each row of weights, or NaN where the fit needs `carefully`.

        `factor` is Cholesky's, of the information at `start`.
        """
        code, offset, free = self.family.code, self.matrix.offset, np.empty((0, 0))
        factor = free if code == LINEAR else factor
        return maximise(
            code, self.basis, self.y, offset, weights, start[None], free, factor, _QUICK_STEPS, _QUICK_PIVOT, self.risk
        )

    def holding(self, coefficients: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Fit the original data from each start, with one coefficient held there. A failure gives NaN."""
        code, offset, weights = self.family.code, self.matrix.offset, np.ones((1, len(self.y)))
        starts, held = np.ascontiguousarray(starts), self.back[coefficients]
        return maximise(
            code,
            self.basis,
            self.y,
            offset,
            weights,
            starts,
            held,
            np.empty((0, 0)),
            _HELD_STEPS,
            _HELD_PIVOT,
            self.risk,
        )

    def limiting(self, found: Maximum) -> tuple["RegressionModel", np.ndarray, np.ndarray]:
        """Give the model that a separated fit tends to, the rows that it keeps, and the fit in its basis.

        The coefficients that ran off count as collinear in it.
        """
        kept = ~found.separated
        limit = RegressionModel.of(self.family, self.matrix.take(kept), self.y[kept])
        return limit, kept, limit.basis @ (found.point @ self.basis[:, kept])

    def carefully(self, weights: np.ndarray) -> Maximum:
        """Set the separated rows aside, fit the rest, and see what that leaves of each coefficient."""
        drawn = weights > 0
        try:
            pulls, level = self._pulls(drawn)
            separated = np.zeros_like(drawn) if self.family.code == LINEAR else _separated(pulls, level, drawn)
            span, sizes = _span(pulls[drawn & ~separated])
            whitened = span / sizes[:, None]
            point = np.zeros(len(self.basis))
            if len(span):
                point = self._fit_in_limit(whitened @ self.basis, weights, separated) @ whitened
            values = self.back @ point
            reasons = np.where(np.isnan(values), Reason.not_converged, Reason.ok)
            if (free := _outside(self.back, span)).any():
                lost = _outside(self.back, _span(pulls[drawn])[0]) if separated.any() else free
                values[free], reasons[free] = np.nan, Reason.separated
                reasons[lost] = Reason.lost_level if self.matrix.lacks_a_level(weights) else Reason.not_identified
                beyond = np.eye(len(point)) - span.T @ span
                edges = _unit(pulls[separated] @ beyond)
                for k in np.flatnonzero(free & ~lost):
                    values[k] = _limit(edges, _unit(self.back[k] @ beyond))
                reasons[np.isinf(values)] = Reason.ok
        except (RuntimeError, np.linalg.LinAlgError):
            values, point = np.full(len(self.back), np.nan), np.full(len(self.basis), np.nan)
            reasons, span = np.full(len(values), Reason.not_converged), np.empty((0, len(point)))
            separated = np.zeros_like(drawn)
        values[self.collinear], reasons[self.collinear] = np.nan, Reason.not_identified
        return Maximum(values, reasons, point, span, separated)

    def _pulls(self, drawn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the direction in which each row's response pulls the fit, and which rows pull back if it is passed."""
        return self.basis.T * np.where(self.y > 0, 1, -1)[:, None], (self.y > 0) & (self.family.code == POISSON)

    def _fit_in_limit(self, columns: np.ndarray, weights: np.ndarray, separated: np.ndarray) -> np.ndarray:
        rest = (weights > 0) & ~separated
        return self.family.fit(columns[:, rest], self.y[rest], self.matrix.offset[rest], weights[rest])


def orthonormal(columns: np.ndarray, original: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give a model's `basis`, `back` and `collinear`. Rounding is judged by the columns before any centring."""
    lengths = np.linalg.norm(original, axis=0)
    lengths[lengths == 0] = 1
    _, sizes, directions = np.linalg.svd(columns / lengths, full_matrices=False)
    kept = sizes > _COLLINEAR * max(sizes[0], 1)
    back = directions[kept].T / sizes[kept] / lengths[:, None]
    return np.ascontiguousarray((columns @ back).T), back, np.linalg.norm(directions[~kept], axis=0) > _NEGLIGIBLE


def _separated(pulls: np.ndarray, level: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Find the rows that some direction predicts ever better, while it predicts no row worse.

    There is no such direction just when the pulls sum to zero under positive weights (Stiemke's lemma). The shortest
    such sum is otherwise one of those directions. Its rows are set aside, and the search is repeated.
    """
    separated, open_rows = np.zeros_like(drawn), drawn & pulls.any(axis=1)
    while (rows := open_rows & ~separated).any():
        edges = _unit(pulls[rows])
        both = np.vstack([edges, -edges[level[rows]]])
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
