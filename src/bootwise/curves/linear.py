"""The curve near its fit, taken as linear in its parameters: how the rows scatter about it, its errors and its bands.

`basis` holds orthonormal columns that span the weighted Jacobian. A *direction* is a row of coefficients on those
columns, such as one parameter or the curve at one x.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from bootwise.compiled.structs import PerThread
from bootwise.curves.layout import CurveLayout
from bootwise.curves.least_squares import LeastSquares
from bootwise.curves.shapes import Shape
from bootwise.curves.weights import WeightRule
from bootwise.resampling.intervals.bands import Stretch, band
from bootwise.resampling.intervals.distribution import Findings
from bootwise.resampling.intervals.sandwich import Sandwich
from bootwise.resampling.sampling.design import Design
from bootwise.tables.frames import frame_table

_LOG_RATIOS = np.array([sign * size for sign in (-1, 1) for size in (0.4, 0.8, 1.2, 1.6, 2, 2.5, 3, 3.5, 4, 5)])
"""Of the SD at one end of a trend to that at the other."""
_CONSTANT, _RATIO_SD = 0.9, 1.5
"""The prior chance that the spread is constant, and the prior SD of the log ratio if it is not."""
_CELLS = 100_000
"""How many numbers are worked on at once."""
_CHUNK = 500
_COLUMNS = ["fit", *(kind + side for kind in ("", "simultaneous_", "prediction_") for side in ("lower", "upper"))]


class Independent:
    """Independent rows, whose SD is constant, or else linear in one of the quantities in the rows of `along`.

    Each such pattern counts by its restricted likelihood times its prior chance. Where they disagree, the result has
    fewer degrees of freedom. With no quantities, this is the textbook covariance.
    """

    shared = 0.0
    """The share of a new observation's variance that it has in common with the others of its unit."""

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
        """The SD of a new observation of weight 1, and its degrees of freedom, at each column of `along`."""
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


class Blocked:
    """Rows that go together within a unit or cluster in any way."""

    def __init__(self, basis: np.ndarray, residuals: np.ndarray, along: np.ndarray, block: np.ndarray) -> None:
        (rows, size), sizes = basis.shape, np.bincount(block)
        self._sandwich, self._rows = Sandwich(basis, residuals, block), Independent(basis, residuals, along)
        self._blocks, self.covariance = len(sizes), self._sandwich.covariance
        # The fit absorbs part of what the rows of a block share, so the residuals understate it.
        total = max(residuals @ residuals, 1e-300)
        self._understated = max((total + np.trace(self.covariance)) / rows / (total / (rows - size)), 1)
        self.shared = min((np.bincount(block, residuals) ** 2 / sizes).sum() / total, 1)

    def errors(self, directions: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(((directions @ self.covariance) * directions).sum(axis=1), 0))

    def freedom(self, directions: np.ndarray) -> np.ndarray:
        return self._sandwich.freedom(directions)

    def noise(self, along: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The new observation is of a new block."""
        sd, freedom = self._rows.noise(along)
        return sd * self._understated**0.5, np.maximum(1 / (1 / freedom + self.shared / max(self._blocks - 1, 1)), 1)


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

    @np.errstate(all="ignore")
    def at(self, points: pd.DataFrame) -> Tangent:
        ones = np.ones(len(points))
        there = replace(self.problem, table=frame_table(points), responses=ones, weights=ones, _own=PerThread())
        curve, jacobian = there.linearised(self.x)
        noise, freedom = self.noise_model.noise(self._along(points, curve)[: 0 if self.weighting.given else None])
        weights = self.weighting.at(points, curve, self.layout, self.curve, self.problem)
        return Tangent(jacobian, jacobian @ self.directions, weights, noise / np.sqrt(weights), freedom)

    @cached_property
    def _scatter(self) -> Independent | Blocked:
        return self._scatter_along(self._along(self.layout.columns, self.curve))

    @cached_property
    def noise_model(self) -> Independent | Blocked:
        """Weights state how the noise changes, so no trend is put on top of them."""
        return self._scatter_along(np.empty((0, len(self.curve)))) if self.weighting.given else self._scatter

    def _scatter_along(self, along: np.ndarray) -> Independent | Blocked:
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
            curves, at = findings.distribution.transformed(function, linear.x, companions), linear.at(there)
            yield Stretch(curves, *linear.errors(at.directions), at.directions, at.noise, at.noise_freedom)

    for places in linear.layout.parts(points):
        found = band(stretches(places), findings.rule)
        numbers[places] = np.vstack([found.estimates, found.pointwise, found.simultaneous, found.prediction]).T
    named = {f"{name} (predictor)" if name in _COLUMNS else name: points[name] for name in linear.layout.predictors}
    return pd.DataFrame(named | dict(zip(_COLUMNS, numbers.T)))
