"""What the curvature at the optimum says: the asymptotic covariance, and what the data cannot identify."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bootwise.nlme.engine.predictions import Linearisation
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.estimation.optimum import Optimum
from bootwise.nlme.model.coordinates import Layout
from bootwise.nlme.model.definition import Matrix

_FLAT = 1e-6
"""The least eigenvalue of the Hessian, scaled to a unit diagonal, that differencing can tell from zero."""


@dataclass(frozen=True, eq=False)
class Curvature:
    """The Hessian at an optimum, and what follows from it. Coordinates on a boundary are held there."""

    layout: Layout
    optimum: Optimum

    @property
    def subjects(self) -> int:
        """How many different subjects count in the fit."""
        return int(np.count_nonzero(self.optimum.point.problem.weights))

    @cached_property
    def free(self) -> np.ndarray:
        return ~self.optimum.point.on_boundary

    @cached_property
    def prior_hessian(self) -> np.ndarray:
        """The priors' expected part of the Hessian. The observed part can be negative far from a prior's mode."""
        values, hessian = self.layout.results(self.optimum.point.natural), np.zeros((self.free.sum(),) * 2)
        for prior in self.optimum.point.problem.priors:
            own = [self.layout.names.index(name) for name in prior.names]
            hessian += self.jacobian[own].T @ prior.information(values[own]) @ self.jacobian[own]
        return hessian

    @cached_property
    def inverse(self) -> np.ndarray:
        """The inverse of the Hessian, in the directions along which the objective rises."""
        curvatures, directions = self.spectrum
        kept = (curvatures > 0) & ~self.flat
        return np.asarray((directions[:, kept] / curvatures[kept]) @ directions[:, kept].T)

    @cached_property
    def jacobian(self) -> np.ndarray:
        """The derivatives of the results by the free coordinates."""
        point = self.optimum.point
        natural, steps = point.natural, np.diag(point.coordinates.slope(point.x))[self.free]
        return (self.layout.results(natural + steps) - self.layout.results(natural - steps)).T / 2

    @cached_property
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """The scaled Hessian's eigenvalues, and its eigenvectors as directions in x.

        A positive parameter that has grown from its start is scaled as if it were known to about 15%, so that one
        that is running off to infinity counts as flat.
        """
        point = self.optimum.point
        hessian = self.optimum.hessian[np.ix_(self.free, self.free)]
        growing = point.coordinates.curved & ~point.coordinates.through_zero & (point.natural > self.layout.start())
        scale = np.sqrt(np.maximum(np.abs(np.diag(hessian)), np.where(growing, 100, 1e-4)[self.free]))
        curvatures, directions = np.linalg.eigh(hessian / np.outer(scale, scale))
        return curvatures, directions / scale[:, None]

    @cached_property
    def flat(self) -> np.ndarray:
        """Which eigenvectors the objective is flat along.

        A bent ridge shows a little curvature just off its crest. But there no single subject's part has a slope,
        and no prior a curvature.
        """
        curvatures, directions = self.spectrum
        slopes = ((self.optimum.point.weighted_scores[:, self.free] @ directions) ** 2).sum(axis=0)
        slopes += 2 * np.diag(directions.T @ self.prior_hessian @ directions)
        ridge = (np.abs(curvatures) < 0.01) & (slopes < 0.01 * np.abs(curvatures)) & (self.subjects > 3)
        return np.asarray((np.abs(curvatures) < _FLAT) | ridge)

    def unidentified(self) -> np.ndarray:
        """The results that move along a direction in which the objective is flat."""
        directions = self.spectrum[1]
        moves = np.abs(self.jacobian @ directions[:, self.flat])
        return np.asarray((moves > 0.03 * np.linalg.norm(self.jacobian @ directions, axis=1)[:, None]).any(axis=1))

    def covariance(self, matrix: Matrix) -> np.ndarray:
        """The asymptotic covariance of the results.

        The sandwich is A⁻¹ (Σ w s s') A⁻¹, with A the Hessian, and s and w a subject's score and weight. There is none
        from one subject, whose gradient at the optimum is zero whatever the uncertainty. With a prior it is always
        2 A⁻¹, as in NONMEM, since the scores know nothing of the prior's uncertainty.
        """
        matrix, inverse = "R" if self.optimum.point.problem.priors else matrix, self.inverse
        if self.spectrum[0].min(initial=1) < -1e-3 or self.subjects < 2:
            return np.full((len(self.free),) * 2, np.nan)
        scores = self.optimum.point.weighted_scores[:, self.free]
        products = scores.T @ scores
        of_x = {"sandwich": inverse @ products @ inverse, "R": 2 * inverse, "S": 4 * np.linalg.pinv(products)}[matrix]
        return np.asarray(self.jacobian @ of_x @ self.jacobian.T)

    def prior_shares(self) -> np.ndarray:
        """The share of each result's variance that is the prior's, and so is not seen by drawing subjects again.

        With P the priors' part of the Hessian A, that part of A⁻¹ is A⁻¹ P A⁻¹.
        """
        moves = self.jacobian @ self.inverse
        shares = np.diag(moves @ self.prior_hessian @ moves.T) / np.diag(moves @ self.jacobian.T)
        return np.asarray(np.clip(np.nan_to_num(shares), 0, 1))


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """Finds the parameters that can move together without changing any prediction for the subjects in a replicate.

    A warm refit would leave those where they started, and their interval would be narrow for no good reason.
    """

    products: np.ndarray
    """For each subject, Σ of the outer products of the predictions' standardised slopes."""

    @classmethod
    def of(cls, problem: Problem, at_modes: Linearisation, free: np.ndarray) -> "Sensitivity":
        """A parameter that has a prior cannot move at no cost, so it does not count as `free`."""
        count = len(problem.layout.parameters)
        free = free & ~np.isin(problem.layout.names, [name for prior in problem.priors for name in prior.names])
        own = slice(problem.effects, problem.effects + count)
        variance = at_modes.variance[:, None]
        with np.errstate(all="ignore"):
            parts = [at_modes.mean_slopes[:, own] / np.sqrt(variance), at_modes.variance_slopes[:, own] / variance]
            plain = np.where(variance > 0, 0, at_modes.mean_slopes[:, own])
        # A score's mean and variance cannot tell its thresholds apart, and its probabilities can.
        slopes = np.hstack([np.stack([*parts, plain], axis=1), at_modes.argument_slopes[..., own]])
        slopes = np.nan_to_num(slopes, posinf=0, neginf=0) * free[:count]
        slopes = np.clip(slopes, -1e100, 1e100)
        by_subject = np.split(slopes, problem.observation_starts[1:-1])
        return cls(np.array([np.einsum("jck,jcl->kl", rows, rows) + np.diag(~free[:count]) for rows in by_subject]))

    @cached_property
    def always_identified(self) -> bool:
        return not _in_null_space(self.products).any()

    def unidentified(self, weights: np.ndarray) -> np.ndarray:
        """Which parameters are not identified, with a row for each row of weights and a column for each parameter."""
        if self.always_identified:
            return np.zeros((len(weights), self.products.shape[1]), bool)
        return _in_null_space(np.einsum("bi,ikl->bkl", weights, self.products))


def _in_null_space(matrices: np.ndarray) -> np.ndarray:
    diagonals = np.einsum("bkk->bk", matrices)
    scale = np.sqrt(np.where(diagonals > 0, diagonals, 1))
    sizes, directions = np.linalg.eigh(matrices / scale[:, :, None] / scale[:, None, :])
    return np.asarray(((np.abs(directions) > 1e-3) & (sizes < 1e-12)[:, None, :]).any(axis=2))
