"""Learn each subject's part of the objective once, so that every refit can start close to its own minimum.

The sites depend on the original fit alone, so no replicate depends on another, or on the seed.
"""

from dataclasses import dataclass

import numpy as np

from bootwise.compiled.structs import named_zeros
from bootwise.core.streams import Streams
from bootwise.nlme.engine.optimiser.surrogate import Forecasts, Regression, Surrogate, forecast, regress
from bootwise.nlme.engine.watch import sharing_cores
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.optimum import Optimum, evaluate_at, positive_definite
from bootwise.nlme.estimation.strategy import REFIT

_SITES, _TRIALS = 48, 3
"""Each takes one evaluation, so together they cost as much as about ten refits. The first few show any need."""


@dataclass(frozen=True, eq=False)
class Forecaster:
    """The arrays of a `Surrogate`, with the original x and its bounds."""

    arrays: dict[str, np.ndarray]
    x: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def forecast(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row of weights, the x of the expected minimum and the Hessian there. The x is NaN if it is far."""
        count, size = len(weights), len(self.x)
        found = Forecasts(
            weights=weights,
            steps=np.zeros((count, size)),
            hessians=np.zeros((count, size, size)),
            coefficients=np.zeros_like(self.arrays["directions"]),
            **named_zeros(("score", "change"), size),
            **named_zeros(("quadratic", "curvature", "matrix"), size, size),
        )
        forecast(Surrogate(**self.arrays), found)
        return np.clip(self.x + found.steps, self.lower, self.upper), found.hessians


@np.errstate(all="ignore")
def learn(optimum: Optimum) -> Forecaster | None:
    """Fit the polynomials. It is None if quadratics serve as well, or the sites do not determine any."""
    point, hessian = optimum.point, positive_definite(optimum.hessian)
    space = Workspace(point.problem, point.coordinates)
    lower, upper, steps, residuals = space.descent.lower, space.descent.upper, [], []
    with sharing_cores():
        for step in _steps(optimum, hessian):
            site = evaluate_at(space, np.clip(point.x + step, lower, upper), point)
            if site.failed_subject is None:
                steps.append(site.x - point.x)
                residuals.append(site.scores - point.scores - optimum.hessians @ steps[-1])
            if len(steps) == _TRIALS and _misses(optimum, hessian, residuals) < REFIT.tolerance(point.problem) / 3:
                return None
    if len(steps) < _SITES / 2:
        return None
    sites = np.array(steps)
    metric = hessian / np.median(np.einsum("ki,ij,kj->k", sites, hessian, sites))
    regression = Regression(
        metric=metric,
        sites=sites,
        directions=np.einsum("ki,ij->kj", sites, metric),
        gram=np.zeros((sites.size, sites.size)),
        residuals=np.hstack(residuals),
    )
    regress(regression)
    if not regression.solved:
        return None
    arrays = {
        "metric": metric,
        "directions": regression.directions,
        "scores": np.vstack([point.scores, point.gradient - np.einsum("n,ni->i", point.problem.weights, point.scores)]),
        "hessians": np.concatenate([optimum.hessians, point.penalty_hessian[None]]),
        "coefficients": np.einsum("nki,ij->nkj", regression.residuals.reshape(-1, *sites.shape), metric),
        "hessian": hessian,
    }
    return Forecaster({name: np.ascontiguousarray(array) for name, array in arrays.items()}, point.x, lower, upper)


def _misses(optimum: Optimum, hessian: np.ndarray, residuals: list[np.ndarray]) -> float:
    """The greatest fall that the subjects' quadratics have left at any site."""
    gradients = np.einsum("n,kni->ki", optimum.point.problem.weights, residuals)
    return float((gradients * np.linalg.solve(hessian, gradients.T).T).sum(axis=1).max() / 2)


def _steps(optimum: Optimum, hessian: np.ndarray) -> np.ndarray:
    """Newton's steps for random weights, which are spread as the replicates will be. No entry is above 1."""
    scores = optimum.point.weighted_scores
    gradients = np.einsum("kn,ni->ki", Streams(0, range(_SITES), "sites").normal(len(scores)), scores)
    steps = np.einsum("ki,ij->kj", gradients, np.linalg.inv(hessian))
    return np.asarray(steps / np.maximum(np.abs(steps).max(axis=1, keepdims=True), 1))
