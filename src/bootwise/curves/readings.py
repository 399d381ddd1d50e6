"""Unknowns as results: each sample's x, with the curve's uncertainty and the sample's own error."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.curves.groups import within
from bootwise.curves.layout import spans_decades
from bootwise.curves.linear import Linearised
from bootwise.curves.shapes import Shape
from bootwise.curves.unknowns import Unknowns
from bootwise.resampling.intervals.distribution import Findings
from bootwise.resampling.intervals.estimate import Asymptotic, Estimate
from bootwise.resampling.intervals.reference import BOTH_SIDES, Reference, around, pivots_at
from bootwise.resampling.ledger import Ledger

_DISCORDANT = 0.001
"""The p under which a sample's rows are said to disagree."""
GREATEST_CV = 20
"""The imprecision, in percent, up to which a reading counts as quantified. It is ICH M10's for binding assays."""
_STEP = 1e-3
"""For differences in x, as a share of the cell of the grid that it lies in."""
_MARGIN = 0.5
"""A curve is followed beyond each end of its standards by this share of their range, on its own axis."""
_CELLS, _HALVINGS = 32, 22


@dataclass(frozen=True, eq=False)
class Inverse:
    """One curve's inverse, over the values of x in `grid`, along which the fit only rises or only falls."""

    shape: Shape
    predictor: str
    grid: np.ndarray
    sign: float = 1.0

    @classmethod
    def of(cls, shape: Shape, fit: np.ndarray, predictor: str, standards: np.ndarray) -> "Inverse":
        """`fit` holds the parameters, and `standards` the observed values of x."""
        grid = _grid(standards, shape.of_dose)
        curve = cls(shape, predictor, grid).curves(np.tile(fit, (len(grid), 1)), grid[:, None])[:, 0]
        first, last = np.searchsorted(grid, [standards.min(), standards.max()])
        sign = np.sign(curve[last] - curve[first])
        onward = (sign * np.diff(curve) >= -1e-12 * abs(curve[last] - curve[first])) & np.isfinite(np.diff(curve))
        if not sign or not onward[first:last].all():
            turn = grid[first + onward[first:last].argmin()]
            raise InputError(
                f"The fitted curve does not keep rising, or keep falling, near {predictor} = {turn:.3g}, so a response "
                f"would not give one {predictor}. Keep the standards on one side with --where, or use another curve."
            )
        breaks = np.flatnonzero(~onward)
        start, stop = max(breaks[breaks < first] + 1, default=0), min(breaks[breaks >= last], default=len(onward))
        return cls(shape, predictor, grid[start : stop + 1], float(sign))

    def curves(self, parameters: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Give the curve of each row of parameters, at that row of x."""
        return self.shape.along(parameters, self.predictor, x)

    @np.errstate(all="ignore")
    def __call__(self, parameters: np.ndarray, responses: np.ndarray) -> np.ndarray:
        """Find where each curve first reaches each of its row of responses. One that it never meets is at ±∞."""
        target = self.sign * responses
        heights = self.sign * self.curves(parameters, np.broadcast_to(self.grid, (len(parameters), len(self.grid))))
        highest = np.maximum.accumulate(np.nan_to_num(heights, nan=-np.inf), axis=1)
        cell = np.count_nonzero(highest[:, None, :] < target[:, :, None], axis=2)
        inner = cell.clip(1, len(self.grid) - 1)
        low, high = self.grid[inner - 1], self.grid[inner]
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            reached = self.sign * self.curves(parameters, middle) >= target
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        below, above = (self.sign * self.curves(parameters, end) for end in (low, high))
        x = low + (high - low) * np.nan_to_num((target - below) / (above - below)).clip(0, 1)
        x = np.where(cell == len(self.grid), np.inf, np.where(target < highest[:, :1], -np.inf, x))
        return np.where(np.isnan(heights).all(axis=1, keepdims=True) | np.isnan(target), np.nan, x)


def result_names(unknowns: Unknowns, grouped: bool) -> list[str]:
    pairs = zip(unknowns.samples["level"], unknowns.samples["sample"])
    return [(f"{level}:" if grouped else "") + f"x:{sample}" for level, sample in pairs]


@dataclass(frozen=True, eq=False)
class Readings:
    """The unknowns of one valid fit."""

    unknowns: Unknowns
    linear: Linearised

    def extended(self, fits: Ledger, streams: Streams | None = None) -> Ledger:
        """Add each sample's x to fits of the parameters. With `streams`, each fit's samples are measured afresh."""
        size = len(self.linear.x)
        responses = np.broadcast_to(self.measured(streams), (len(fits), len(self._names)))
        reasons = np.broadcast_to(fits.joint_reasons(slice(size))[:, None], responses.shape)
        values = np.hstack([fits.values[:, :size], self._inverted(fits.values[:, :size], responses)])
        return Ledger.of(values, np.hstack([fits.reasons[:, :size], reasons]), fits.flags, **fits.extras)

    def measured(self, streams: Streams | None) -> np.ndarray:
        """Give the samples' mean responses, with a new error for each replicate of `streams`."""
        errors = 0.0 if streams is None else self._errors.own * streams.normal(len(self._names))
        return np.asarray(self.unknowns.responses + errors)

    @cached_property
    def x(self) -> np.ndarray:
        return np.asarray(self._inverted(self.linear.x[None], self.unknowns.responses[None])[0])

    def covariance(self, parameters: np.ndarray, usual: bool) -> np.ndarray:
        """Extend the parameters' covariance to the samples, by the delta method. `usual` takes one spread for all."""
        errors, known = self._errors, np.isfinite(self.x) & (self._errors.slopes != 0)
        per_response = np.divide(1, errors.slopes, out=np.zeros(len(known)), where=known)
        moves = np.vstack([np.eye(len(parameters)), -errors.jacobian * per_response[:, None]])
        own = np.append(np.zeros(len(parameters)), (errors.usual if usual else errors.own) * per_response)
        return np.asarray(moves @ parameters @ moves.T + np.diag(own**2))

    def estimates(self, usual: np.ndarray) -> list[Estimate]:
        """`usual` is the textbook covariance of all the results."""
        size, found = len(self.linear.x), []
        for k, (name, x) in enumerate(zip(self._names, self.x.tolist())):
            estimate = Estimate(name, x, notes=self._notes(k), noisy=True, standards=self._standards(k))
            if 0 < (se := math.sqrt(usual[size + k, size + k])) < math.inf:
                estimate = replace(estimate, asymptotic=Asymptotic.wald(x, se, [self.linear.problem.freedom]))
            found.append(replace(estimate, reason=Reason.non_finite) if math.isnan(x) else estimate)
        return found

    def references(self) -> list[Reference | None]:
        """Read each sample back from the curve at the two ends of Student's interval for its response."""
        errors, found = self._errors, list[Reference | None]()
        pivots = np.column_stack([pivots_at(BOTH_SIDES, freedom) for freedom in errors.freedom.tolist()])
        responses = self.unknowns.responses + pivots * np.copysign(errors.whole, errors.slopes)
        limits = self._inverted(np.tile(self.linear.x, (len(pivots), 1)), responses)
        for k, x in enumerate(self.x.tolist()):
            grid, centre = self._curve_of(k)[0].grid, (x, x)
            if math.isinf(x):
                centre = (min(x, self._standards(k)[1]), max(x, self._standards(k)[0]))
            table = around(pivots[:, k], limits[:, k], centre)
            bounds = (0 if grid[0] == 0 and x > 0 else -math.inf, math.inf)
            found.append(
                Reference("t", *table, float(errors.freedom[k]), bounds=bounds) if errors.whole[k] >= 0 else None
            )
        return found

    @cached_property
    def cvs(self) -> np.ndarray:
        """Give the standard error of each sample's x, in percent of that x."""
        with np.errstate(all="ignore"):
            return np.asarray(100 * np.abs(self._errors.whole / self._errors.slopes / self.x))

    def table(self, findings: Findings) -> pd.DataFrame:
        """Give a row for each sample, with its x, its limits and where it lies beside the standards."""
        rows, by = list(findings.rows.values())[len(self.linear.x) :][: len(self._names)], self.linear.layout.by
        table = self.unknowns.samples[["sample", "rows", "response"]].assign(
            **{key: [row[key] for row in rows] for key in ("estimate", "lower", "upper", "status")},
            range=[self._place(k) for k in range(len(rows))],
        )
        if self._are_amounts:
            table["cv_percent"] = np.where(np.isfinite(self.x), self.cvs, np.nan)
            table["quantifiable"] = [self._is_quantifiable(k) for k in range(len(rows))]
        if by is not None:
            table.insert(0, f"{by} (group)" if by in table else by, self.unknowns.samples["level"])
        return table

    @property
    def _are_amounts(self) -> bool:
        """A CV means nothing where x can be negative, as a logarithm can."""
        return all(standards.min() >= 0 for _, _, standards in self._curves)

    def _is_quantifiable(self, k: int) -> bool:
        """Whether a sample lies among the standards, and is read precisely enough."""
        least, most = self._standards(k)
        return bool(least <= self.x[k] <= most and self.cvs[k] <= GREATEST_CV)

    def _standards(self, k: int) -> list[float]:
        """The least and the greatest of a sample's standards. A blank is none."""
        inverse, standards = self._curve_of(k)
        least = standards[standards != 0].min() if inverse.grid[0] == 0 else standards.min()
        return [float(least), float(standards.max())]

    def _place(self, k: int) -> str:
        standards, x = self._curve_of(k)[1], self.x[k]
        if standards.min() <= x <= standards.max():
            return "within the standards"
        return f"{'above' if x > standards.max() else 'below'} the {'curve' if math.isinf(x) else 'standards'}"

    @cached_property
    def _names(self) -> list[str]:
        return result_names(self.unknowns, self.linear.layout.by is not None)

    @cached_property
    def _curves(self) -> list[tuple[np.ndarray, Inverse, np.ndarray]]:
        """For each group that has samples: their places, its inverse and its standards."""
        layout, levels, found = self.linear.layout, self.unknowns.samples["level"].to_numpy(), []
        assert layout.lone is not None
        for level, rows in layout.rows.items():
            places = np.flatnonzero(levels == level) if layout.by else np.arange(len(levels))
            standards, shape = layout.columns[layout.lone][rows], self.linear.problem.shape
            if len(places):
                inverse = Inverse.of(within(shape, layout.by, level), self.linear.x, layout.lone, standards)
                found.append((places, inverse, standards))
        return found

    def _curve_of(self, k: int) -> tuple[Inverse, np.ndarray]:
        return next((inverse, standards) for places, inverse, standards in self._curves if k in places)

    def _inverted(self, parameters: np.ndarray, responses: np.ndarray) -> np.ndarray:
        x = np.empty(responses.shape)
        for places, inverse, _ in self._curves:
            x[:, places] = inverse(parameters, responses[:, places])
        return x

    @cached_property
    @np.errstate(all="ignore")
    def _errors(self) -> "_Errors":
        """A sample beyond the curve has the errors of the end at which it lies."""
        linear, layout, (x, slopes) = self.linear, self.linear.layout, np.empty((2, len(self.x)))
        for places, inverse, _ in self._curves:
            grid = inverse.grid
            widths = np.diff(grid)[np.searchsorted(grid, self.x[places]).clip(1, len(grid) - 1) - 1]
            step = _STEP * widths
            x[places] = at = self.x[places].clip(grid[0] + step, grid[-1] - step)
            before, after = inverse.curves(np.tile(linear.x, (2, 1)), np.array([at - step, at + step]))
            slopes[places] = (after - before) / (2 * step)
        points = pd.DataFrame(({layout.by: self.unknowns.samples["level"]} if layout.by else {}) | {layout.lone: x})
        tangent, rows = linear.at(points), self.unknowns.samples["rows"].to_numpy()
        curve, freedom = linear.errors(tangent.directions)
        own = tangent.noise * np.sqrt(linear.noise_model.shared + (1 - linear.noise_model.shared) / rows)
        # Both errors rest on the same residuals, so their degrees of freedom do not add.
        share = np.nan_to_num(own**2 / (own**2 + curve**2))
        freedom = 1 / (share / tangent.noise_freedom + (1 - share) / freedom)
        usual = linear.spread / np.sqrt(tangent.weights * rows)
        scatter = self.unknowns.samples["squares"].to_numpy() / (rows - 1) / tangent.noise**2
        discordant = (rows > 1) & (fdtrc(rows - 1, tangent.noise_freedom, scatter) < _DISCORDANT)
        return _Errors(tangent.jacobian, slopes, own, np.hypot(own, curve), usual, freedom, discordant)

    def _notes(self, k: int) -> list[Note]:
        (inverse, standards), x, notes = self._curve_of(k), self.x[k], []
        if math.isinf(x):
            notes.append(Note("curves.beyond_the_curve", predictor=inverse.predictor, above=x > 0))
        elif not standards.min() <= x <= standards.max():
            notes.append(Note("curves.outside_the_standards", low=standards.min(), high=standards.max()))
        elif self._are_amounts and not self._is_quantifiable(k):
            notes.append(Note("curves.not_quantifiable", most=GREATEST_CV))
        if self._errors.discordant[k]:
            notes.append(Note("curves.discordant_rows"))
        return notes


@dataclass(frozen=True, eq=False)
class _Errors:
    """The curve's derivatives at each sample, by its parameters and by x, and the error of the mean response."""

    jacobian: np.ndarray
    slopes: np.ndarray
    own: np.ndarray
    """With the spread that the prediction band takes."""
    whole: np.ndarray
    """That, with the curve's own error."""
    usual: np.ndarray
    """With the one residual SD."""
    freedom: np.ndarray
    discordant: np.ndarray
    """Whether the sample's rows disagree."""


def _grid(standards: np.ndarray, of_dose: bool) -> np.ndarray:
    low, high = standards.min(), standards.max()
    if spans_decades(standards):
        least = standards[standards > 0].min()
        beyond = (high / least) ** _MARGIN
        return np.union1d(np.geomspace(least / beyond, high * beyond, _CELLS), [low, high])
    beyond = _MARGIN * (high - low)
    grid = np.union1d(np.linspace(low - beyond, high + beyond, _CELLS), [low, high])
    grid = np.union1d(grid, [0.0] if grid[0] < 0 < grid[-1] else [])
    return grid[grid >= 0] if of_dose and low >= 0 else grid
