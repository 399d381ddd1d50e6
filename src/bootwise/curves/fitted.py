"""A fitted curve, as the bootstrap sees it."""

import hashlib
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from bootwise.core.errors import InputError, listing
from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.curves.bands import band_points, band_table, curves_at
from bootwise.curves.figures import BUNDLE, Axis, band_figures, pairs_figure, residual_figure
from bootwise.curves.likelihood import NestedCurves, axis_of, objective
from bootwise.curves.linear import Linearised
from bootwise.curves.shapes import Opaque
from bootwise.curves.solving import REPLICATE_TOLERANCE, LeastSquares
from bootwise.curves.starts import Solution
from bootwise.curves.weighting import Weighting
from bootwise.expressions.nodes import ONE
from bootwise.resampling.capabilities import (
    Banded,
    Described,
    FitSummary,
    Illustrated,
    Modelled,
    Scheduled,
    SimulatesStudies,
)
from bootwise.resampling.drawing.design import Design
from bootwise.resampling.drawing.draws import Draws
from bootwise.resampling.figures import Figure
from bootwise.resampling.intervals import likelihood
from bootwise.resampling.intervals.asymptotic import Asymptotic
from bootwise.resampling.intervals.distribution import Findings
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.ledger import FLAGS, Ledger
from bootwise.tables.frames import as_frame, frame_table

_MISFIT = (
    "The curve misses the means at each x by more than their replicates explain, so the formula may be wrong. A narrow "
    "band does not show that it is right."
)


class CurveSummary(FitSummary):
    """What a curve adds to the summary's `fit`."""

    rss: float
    residual_sd: float
    degrees_of_freedom: int
    lack_of_fit: dict[str, Any] | None


class CurveFit(
    Described, Modelled, SimulatesStudies, Illustrated, Banded, Scheduled, likelihood.Profiled, likelihood.Nesting
):
    """A curve at its least-squares fit. Every replicate starts from there."""

    fit: CurveSummary
    views_follow_rule = True

    def __init__(
        self, problem: LeastSquares, solution: Solution, design: Design, title: str, response: str, weighting: Weighting
    ) -> None:
        self.problem, self.solution, self.design, self.shape = problem, solution, design, problem.shape
        self.title, self.response, self.weighting, self.responses = title, response, weighting, problem.responses
        self.parameters, self.holds_gil = len(solution.x), isinstance(problem.shape, Opaque)
        self.curve, jacobian = problem.linearised(solution.x)
        self.roots, self.spread = np.sqrt(problem.weights), (solution.rss / problem.freedom) ** 0.5
        self.notes = list(solution.notes)
        self.linear: Linearised | None = None
        on_bound = (solution.x <= problem.lower) | (solution.x >= problem.upper)
        errors = self._decompose(jacobian * self.roots[:, None], on_bound)
        self.estimates = [
            Estimate(
                name,
                x,
                solution.reason,
                asymptotic=Asymptotic.wald(x, se, [problem.freedom]),
                at_boundary=bound,
                pooled=pooled,
                bounds=[end if math.isfinite(end) else None for end in ends],
            )
            for name, x, se, bound, pooled, ends in zip(
                self.shape.parameters,
                solution.x.tolist(),
                errors,
                on_bound.tolist(),
                self._pooled(),
                zip(problem.lower.tolist(), problem.upper.tolist()),
            )
        ]
        self.procedure = f"The curve {title} was fitted by {'weighted ' * (weighting.node != ONE)}least squares."
        self._describe()

    @property
    def influence_covariance(self) -> np.ndarray | None:
        """The model's covariance follows the spread of the residuals, which an outlier would inflate."""
        return self.covariance

    def refit(self, draws: Draws) -> Ledger:
        problem, weights, x = self.problem, draws.row_weights, self.solution.x
        fits = problem.solve(x[None], REPLICATE_TOLERANCE, 200, weights=weights, responses=draws.responses)
        flags = np.zeros(len(weights), int)
        for start in self.restarts:
            again = np.flatnonzero((fits.reasons != 0) & (fits.reasons != int(Reason.not_identified)))
            if len(again):
                responses = None if draws.responses is None else draws.responses[again]
                other = problem.solve(
                    start[None], REPLICATE_TOLERANCE, 2000, weights=weights[again], responses=responses
                )
                won = other.reasons == 0
                fits.x[again[won]], fits.reasons[again[won]], flags[again] = other.x[won], 0, FLAGS["restarted"]
        flags += FLAGS["at_boundary"] * ((fits.x <= problem.lower) | (fits.x >= problem.upper)).any(axis=1)
        return Ledger.of_fits(fits.x, fits.reasons, flags)

    def simulate(self, scheme: str, streams: Streams) -> np.ndarray:
        design, residuals = self.design, self.problem.responses - self.curve
        if scheme == "wild":
            signs = 2.0 * streams.integers(2, design.blocks) - 1
            return np.asarray(self.curve + residuals * signs[:, design.unit_block[design.row_unit]])
        if scheme == "parametric":
            return np.asarray(self.curve + self.spread * streams.normal(len(residuals)) / self.roots)
        assert self.linear is not None
        pool = pd.Series(self.linear.residuals / np.sqrt(np.maximum(1 - self.linear.leverage, 1e-8)))
        centred = (pool - pool.groupby(design.block_stratum).transform("mean")).to_numpy()
        drawn = centred[streams.with_replacement(design.strata)][:, design.strata.positions]
        return np.asarray(self.curve + drawn / self.roots)

    def simulation_obstacle(self) -> str | None:
        dependent = self.design.blocks < len(self.curve)
        return "The curve does not say how the rows of one unit go together." if dependent else None

    def with_responses(self, responses: np.ndarray) -> "CurveFit":
        problem = self.problem.with_responses(responses)
        fits = problem.solve(self.solution.x[None], 1e-12, 3000)
        solution = Solution(fits.x[0], fits.rss[0], fits.reasons[0])
        return CurveFit(problem, solution, self.design, self.title, self.response, self.weighting)

    def axis(self, k: int) -> likelihood.Axis:
        se = math.nan if self.covariance is None else math.sqrt(self.covariance[k, k])
        return axis_of(self.problem, self.solution, k, se)

    def paired_with(self, smaller: "CurveFit") -> likelihood.PairOfFits:
        return NestedCurves(smaller.problem, smaller.solution.x, self.problem, self.solution.x)

    def companions(self, values: np.ndarray) -> np.ndarray:
        return curves_at(self.shape, values, self.points)

    def predict(self, findings: Findings, new: Any) -> pd.DataFrame:
        predictors, frame = list(self.shape.predictors), as_frame(np.atleast_1d(new) if np.isscalar(new) else new)
        if (
            not isinstance(new, Mapping | pd.DataFrame)
            and not hasattr(new, "columns")
            and frame.shape[1] == len(predictors)
        ):
            frame = frame.set_axis(predictors, axis=1)
        table = frame_table(frame, "The new values")
        numeric = {name: self.observed[name].dtype.kind == "f" for name in predictors}
        points = pd.DataFrame({n: table.numbers(n) if numeric[n] else table.labels(n) for n in predictors})
        both = pd.concat([points, self.points], ignore_index=True)
        return self._bands(findings, both, standard=False).iloc[: len(points)]

    def tables(self, findings: Findings) -> dict[str, pd.DataFrame]:
        return {"bands": self._bands(findings, self.points)} if self.linear else {}

    def figures(self, findings: Findings) -> list[Figure]:
        if not np.isfinite(self.curve).all():
            return []
        ledger, y = findings.distribution.ledger, self.problem.responses
        valid = ledger.values[ledger.reasons[:, 0] == Reason.ok]
        axes = [Axis(name, column.to_numpy()) for name, column in self.observed.items() if column.dtype.kind == "f"]
        figures = []
        if len(axes) == len(self.shape.predictors) == 1 and self.linear:
            bundle, level = curves_at(self.shape, valid[:BUNDLE], self.points), f"{100 * findings.rule.level:g}%"
            figures = band_figures(axes[0], self.response, y, self._bands(findings, self.points), bundle, level)
        residuals = (y - self.curve) * self.roots / (self.spread or 1)
        figures.append(residual_figure(axes[: len(self.shape.predictors)], self.response, y, self.curve, residuals))
        return figures + pairs_figure(self.shape.parameters, valid, self.solution.x)

    @cached_property
    def observed(self) -> pd.DataFrame:
        """The predictors, or a column of zeros if there are none."""
        table = self.problem.table
        read = {
            n: table.numbers(n) if table.share_of_numbers(n) == 1 else table.labels(n) for n in self.shape.predictors
        }
        return pd.DataFrame(read or {"": np.zeros(len(table))})

    @cached_property
    def points(self) -> pd.DataFrame:
        return band_points(self.observed)

    def _bands(self, findings: Findings, points: pd.DataFrame, standard: bool = True) -> pd.DataFrame:
        if self.linear is None:
            raise InputError("The curve has no valid fit, and so no bands. The result's notes say why.")
        return band_table(self.linear, findings, points, standard)

    def _pooled(self) -> list[tuple[float, float] | None]:
        if self.linear is None:
            return [None] * self.parameters
        errors, freedom = self.linear.errors(self.linear.directions)
        return [(se, left) if se > 0 else None for se, left in zip(errors.tolist(), freedom.tolist())]

    def _decompose(self, jacobian: np.ndarray, on_bound: np.ndarray) -> np.ndarray:
        """Sets what follows from the weighted Jacobian, and gives the standard errors."""
        x, free, errors = self.solution.x, np.flatnonzero(~on_bound), np.full(len(on_bound), np.nan)
        self.restarts = np.array([x])
        if not np.isfinite(jacobian).all():
            return errors
        lengths = np.linalg.norm(jacobian[:, free], axis=0)
        left, sizes, right = np.linalg.svd(jacobian[:, free] / np.where(lengths > 0, lengths, 1), full_matrices=False)
        if self.solution.reason != Reason.ok:
            tangled = [self.shape.parameters[k] for k in free[np.abs(right[-1]) > 0.01]] if len(free) else []
            self.notes = [
                *self.notes,
                f"The data say least about {listing(tangled)}. Fix or bound one, or give starts.",
            ]
            return errors
        directions = np.zeros((len(x), len(free)))
        directions[free] = right.T / sizes / lengths[:, None]
        root = self.spread * directions
        self.covariance, errors[free] = root @ root.T, np.linalg.norm(root[free], axis=1)
        self.restarts = np.array([x, x + root.sum(axis=1), x - root.sum(axis=1)])
        self.linear = Linearised(
            self.problem, x, self.curve, left, directions, self.design, self.weighting, self.observed
        )
        self.model_covariance = self.linear.covariance
        return errors

    def _describe(self) -> None:
        rss, freedom, converged = self.solution.rss, self.problem.freedom, bool(self.solution.reason == Reason.ok)
        n = len(self.curve)
        self.fit = {
            "method": "least squares",
            "rss": rss,
            "ofv": float(objective(self.problem, rss)) if rss > 0 else None,
            "parameters": self.parameters + 1,
            "observations": n,
            "observations_sha256": hashlib.sha256(self.problem.responses.astype("<f8").tobytes()).hexdigest(),
            "converged": converged,
            "residual_sd": self.spread,
            "degrees_of_freedom": freedom,
            "lack_of_fit": (test := self._lack_of_fit() if converged else None),
            "convergence": "A fit has converged when its Jacobian has full rank, and the next Gauss-Newton step is "
            "under a thousandth of a standard error.",
        }
        state = "converged" if converged else "NOT converged"
        facts = {"Fit": f"residual sum of squares {rss:.5g}, SD {self.spread:.3g} on {freedom:,} df, {state}"}
        if test is not None:
            facts["Lack of fit"] = f"F = {test['f']:.3g} on {test['df'][0]} and {test['df'][1]} df, p = {test['p']:.2g}"
        self.facts = facts
        if test is not None and test["p"] < 0.01:
            self.notes = [*self.notes, _MISFIT]

    def _lack_of_fit(self) -> dict[str, Any] | None:
        """Pure error is the scatter among independent rows at one x."""
        if any(column.is_unique for _, column in self.observed.items()):
            return None
        y, weights = self.problem.responses, self.problem.weights
        group = self.observed.groupby(list(self.observed)).ngroup().to_numpy()
        pure = weights @ (y - (np.bincount(group, weights * y) / np.bincount(group, weights))[group]) ** 2
        freedom = [int(group.max()) + 1 - self.parameters, len(y) - int(group.max()) - 1]
        if min(freedom) < 1 or not pure > 1e-20 * self.solution.rss or self.design.blocks < len(y):
            return None
        f = max(self.solution.rss - pure, 0) / freedom[0] / (pure / freedom[1])
        return {"f": f, "df": freedom, "p": float(fdtrc(*freedom, f))}
