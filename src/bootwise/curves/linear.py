"""The curve near its fit, taken as linear in its parameters: its standard errors, its noise and its bands."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from bootwise.compiled.structs import PerThread
from bootwise.curves.layout import CurveLayout
from bootwise.curves.least_squares import LeastSquares
from bootwise.curves.scatter import Blocked, Independent, Scatter
from bootwise.curves.shapes import Shape
from bootwise.curves.weights import WeightRule
from bootwise.resampling.intervals.bands import Stretch, band
from bootwise.resampling.intervals.distribution import Distribution, Findings
from bootwise.resampling.sampling.design import Design
from bootwise.tables.frames import frame_table

_CHUNK = 500
_COLUMNS = ["fit", *(kind + side for kind in ("", "simultaneous_", "prediction_") for side in ("lower", "upper"))]


class Tangent(NamedTuple):
    """The linearised fit at some points, and a new observation at each."""

    jacobian: np.ndarray
    directions: np.ndarray
    weights: np.ndarray
    noise: np.ndarray
    noise_freedom: np.ndarray


@dataclass(frozen=True, eq=False)
class Linearised:
    """The fit at the parameters `x`, with its tangent plane."""

    problem: LeastSquares
    x: np.ndarray
    curve: np.ndarray
    basis: np.ndarray
    """Orthonormal columns that span the weighted Jacobian of the parameters that are not on a bound."""
    directions: np.ndarray
    """A row for each parameter: how it moves with the coefficients on the basis."""
    design: Design
    weighting: WeightRule
    layout: CurveLayout
    spread: float
    """The residual SD, at a weight of 1."""

    @cached_property
    def residuals(self) -> np.ndarray:
        return np.asarray((self.problem.responses - self.curve) * np.sqrt(self.problem.weights))

    @cached_property
    def free_directions(self) -> np.ndarray:
        """What `directions` would be if no parameter were held on a bound."""
        if self.directions.shape[0] == self.directions.shape[1]:
            return self.directions
        jacobian = self.problem.linearised(self.x)[1] * np.sqrt(self.problem.weights)[:, None]
        lengths = np.maximum(np.linalg.norm(jacobian, axis=0), 1e-300)
        return np.asarray(np.linalg.pinv(np.linalg.qr(jacobian / lengths, mode="r")) / lengths[:, None])

    @cached_property
    def leverage(self) -> np.ndarray:
        return np.asarray((self.basis**2).sum(axis=1))

    @cached_property
    def residual_pool(self) -> np.ndarray:
        """The residuals that the residual scheme draws: corrected for leverage, and centred within each stratum."""
        pool, stratum = self.residuals / np.sqrt(np.maximum(1 - self.leverage, 1e-8)), self.design.block_stratum
        return np.asarray(pool - (np.bincount(stratum, pool) / np.bincount(stratum))[stratum])

    @property
    def covariance(self) -> np.ndarray:
        """The parameters' covariance about their true values, and so with the square of any bias."""
        bias = self.directions @ self._bias
        return np.asarray(self.directions @ self._scatter.covariance @ self.directions.T + np.outer(bias, bias))

    @np.errstate(all="ignore")
    def errors(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The standard error of each direction, and its degrees of freedom."""
        return np.hypot(self._scatter.errors(directions), directions @ self._bias), self._scatter.freedom(directions)

    @property
    def shared_noise(self) -> float:
        """The share of a new observation's variance that repeating it on the same unit does not reduce."""
        return self._noise.shared

    def stretch(self, distribution: Distribution, points: pd.DataFrame) -> Stretch:
        """Gather what a band needs. `distribution` is that of the curve at these points."""
        there = self.at(points)
        return Stretch(distribution, *self.errors(there.directions), there.directions, there.noise, there.noise_freedom)

    @np.errstate(all="ignore")
    def at(self, points: pd.DataFrame) -> Tangent:
        ones = np.ones(len(points))
        there = replace(self.problem, table=frame_table(points), responses=ones, weights=ones, _own=PerThread())
        curve, jacobian = there.linearised(self.x)
        noise, freedom = self._noise.noise(self._along(points, curve)[: 0 if self.weighting.given else None])
        weights = self.weighting.at(points, curve, self.layout, self.curve, self.problem)
        return Tangent(jacobian, jacobian @ self.directions, weights, noise / np.sqrt(weights), freedom)

    @cached_property
    def _scatter(self) -> Scatter:
        return self._scatter_along(self._along(self.layout.columns, self.curve))

    @cached_property
    def _noise(self) -> Scatter:
        """Weights state how the noise changes, so no trend is put on top of them."""
        return self._scatter_along(np.empty((0, len(self.curve)))) if self.weighting.given else self._scatter

    def _scatter_along(self, along: np.ndarray) -> Scatter:
        if self.design.blocks == len(self.curve):
            return Independent(self.basis, self.residuals, along)
        return Blocked(self.basis, self.residuals, along, self.design.unit_block[self.design.row_unit])

    def _along(self, points: pd.DataFrame | Mapping[str, np.ndarray], curve: np.ndarray) -> np.ndarray:
        """What the spread may change with: the fit, and the rank of a lone numeric predictor."""
        if (lone := self.layout.lone) is None:
            return curve[None]
        levels = np.unique(self.layout.columns[lone])
        return np.array([curve, np.interp(points[lone], levels, np.arange(len(levels)))])

    @cached_property
    def _bias(self) -> np.ndarray:
        """Weights such as 1 / y^2 favour low responses. This is the step to the fit with weights from the curve."""
        if not self.weighting.reads_response(self.problem):
            return np.zeros(self.basis.shape[1])
        ratio = self.weighting.at(self.layout.observed, self.curve, self.layout, self.curve, self.problem)
        weighted = self.basis.T * (ratio / self.problem.weights)
        return np.asarray(np.linalg.lstsq(weighted @ self.basis, weighted @ self.residuals, rcond=None)[0])


def curves_at(shape: Shape, values: np.ndarray, points: pd.DataFrame) -> np.ndarray:
    """Compute curves at these points. `values` has a row of results for each curve, the parameters first."""
    return shape.values(values[:, : len(shape.parameters)], frame_table(points), len(points))


def band_table(linear: Linearised, findings: Findings, points: pd.DataFrame, standard: bool) -> pd.DataFrame:
    """Give the fit and its three bands. Each group's simultaneous band is for its own curve.

    `standard` says whether the points are those for which the nested intervals were computed.
    """
    shape, numbers = linear.problem.shape, np.empty((len(points), len(_COLUMNS)))

    def stretches(places: np.ndarray) -> Iterator[Stretch]:
        for part in np.split(places, range(_CHUNK, len(places), _CHUNK)):
            there, companions = points.iloc[part], slice(part[0], part[-1] + 1) if standard else None
            function = partial(curves_at, shape, points=there)
            yield linear.stretch(findings.distribution.transformed(function, linear.x, companions), there)

    for places in linear.layout.parts(points):
        found = band(stretches(places), findings.rule)
        numbers[places] = np.vstack([found.estimates, found.pointwise, found.simultaneous, found.prediction]).T
    named = {f"{name} (predictor)" if name in _COLUMNS else name: points[name] for name in linear.layout.predictors}
    return pd.DataFrame(named | dict(zip(_COLUMNS, numbers.T)))
