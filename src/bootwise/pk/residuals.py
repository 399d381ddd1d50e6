"""The residual scheme: new responses from the fit's own random effects and residuals, drawn again."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtri_exp

from bootwise.core.streams import Streams
from bootwise.nlme.estimation.diagnostics import Diagnostics
from bootwise.nlme.simulation.responses import Simulator


@dataclass(frozen=True, eq=False)
class Residuals:
    diagnostics: Diagnostics

    def draws(self, streams: Streams) -> tuple[np.ndarray, np.ndarray]:
        """The estimated effects and residuals are shrunk, so they are rescaled first (Carpenter et al. 2003)."""
        problem = self.diagnostics.problem
        u = np.zeros((len(streams.replicates), problem.subjects, problem.effects))
        for block, pool in zip(problem.model.omega, self._effect_pools):
            for copy in block.effects:
                u[..., list(copy)] = pool[streams.of(copy[0]).integers(len(pool), problem.subjects)]
        errors = np.zeros((len(u), len(problem.responses)))
        for index, (rows, pool) in enumerate(self._error_pools):
            errors[:, rows] = pool[streams.of(f"errors {index}").integers(len(pool), len(rows)), 0]
        return u, errors

    @cached_property
    def _effect_pools(self) -> list[np.ndarray]:
        u = self.diagnostics.standardised_effects
        pools = [
            np.vstack([u[:, list(copy)] for copy in block.effects]) for block in self.diagnostics.problem.model.omega
        ]
        return [_whitened(pool[pool.any(axis=1)]) for pool in pools]

    @cached_property
    def _error_pools(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """A residual that cannot pass a LIMIT is taken to the normal one of the same rank."""
        problem = self.diagnostics.problem
        individual, errors = self.diagnostics.individual, self.diagnostics.predictions.IWRES.to_numpy(copy=True)
        rows, side, log_share = Simulator(problem).truncation(individual.mean, individual.variance)
        errors[rows] = -side * ndtri_exp(log_ndtr(-side * errors[rows]) - log_share)
        residuals = pd.Series(errors).where(np.isfinite(errors)).groupby(problem.endpoints)
        return [(own.index.to_numpy(), _whitened(own.dropna().to_numpy()[:, None])) for _, own in residuals]


def _whitened(pool: np.ndarray) -> np.ndarray:
    """With mean zero and unit covariance, in the directions in which it varies at all."""
    if len(pool) < 2:
        return np.zeros((1, pool.shape[1]))
    centred = pool - pool.mean(axis=0)
    sizes, directions = np.linalg.eigh(centred.T @ centred / len(pool))
    kept = sizes > 1e-12 * sizes.max()
    return np.asarray(centred @ (directions[:, kept] / np.sqrt(sizes[kept])) @ directions[:, kept].T)
