"""A fitted curve, as the bootstrap sees it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.curves.figures import (
    BUNDLE,
    GroupCurve,
    band_figures,
    group_figures,
    pairs_figure,
    residual_figure,
    unknowns_figure,
)
from bootwise.curves.layout import CurveLayout
from bootwise.curves.least_squares import LeastSquares
from bootwise.curves.likelihood import CurveLikelihood, Profiles
from bootwise.curves.linear import Linearised, band_table, curves_at
from bootwise.curves.readings import Readings, result_names
from bootwise.curves.saved import SavedCurve
from bootwise.curves.search import CurveSolution, upright
from bootwise.curves.shapes import Opaque
from bootwise.curves.standards import StandardCurve
from bootwise.curves.summary import CurveSummary, Wording, summary_of
from bootwise.curves.unknowns import Unknowns
from bootwise.curves.weights import GIVING_UP, WeightRule, refitted, settled
from bootwise.expressions.nodes import Node
from bootwise.resampling.estimator import Fitted
from bootwise.resampling.figures import SERIES, Figure
from bootwise.resampling.intervals.distribution import Distribution, Findings
from bootwise.resampling.intervals.estimate import Asymptotic, Estimate
from bootwise.resampling.intervals.likelihood import SumOfSquares
from bootwise.resampling.intervals.methods import NESTED
from bootwise.resampling.intervals.reference import Reference
from bootwise.resampling.ledger import FLAGS, Ledger
from bootwise.resampling.sampling.design import Design
from bootwise.resampling.sampling.draws import Draws

_TOLERANCE = 1e-7
"""A replicate's squared distance from its minimum, in standard errors, from which one last step is taken unchecked."""
_AMPLE_BATCH = 64


class CurveFit(Fitted):
    """A curve at its least-squares fit. Every replicate starts from there. Any unknowns follow the parameters."""

    fit: CurveSummary
    has_figures = views_follow_rule = True

    def __init__(
        self,
        problem: LeastSquares,
        solution: CurveSolution,
        design: Design,
        layout: CurveLayout,
        wording: Wording,
        weighting: WeightRule,
        unknowns: Unknowns | None,
    ) -> None:
        self.problem, self.solution, self.design, self.layout = problem, solution, design, layout
        self.wording, self.weighting, self.unknowns, self.shape = wording, weighting, unknowns, problem.shape
        self.responses = problem.responses
        self.parameters, self.holds_gil = len(solution.x), isinstance(problem.shape, Opaque)
        self.least_batch = 1 if self.holds_gil else _AMPLE_BATCH
        self.curve, jacobian = problem.linearised(solution.x)
        self.roots, self.spread = np.sqrt(problem.weights), (solution.rss / problem.freedom) ** 0.5
        self.fit = summary_of(problem, solution, layout, wording.fixed, design.blocks == len(self.curve))
        self.title, self.procedure = wording.title(layout), wording.procedure(layout, weighting, unknowns)
        self.facts = wording.facts(self.fit, layout)
        values = dict(zip(self.shape.parameters, solution.x.tolist()))
        self.notes = [*solution.notes, *wording.notes(self.fit, layout, values), *(unknowns.notes if unknowns else ())]
        self.linear: Linearised | None = None
        self.readings: Readings | None = None
        self.estimates = self._decompose(jacobian * self.roots[:, None])
        self.profiles = self.linear and Profiles(self.linear, solution)
        # The model's covariance follows the spread of the residuals, which an outlier would inflate.
        self.influence_covariance = self.covariance
        self.likelihood = own = CurveLikelihood(problem, solution, self.covariance, weighting.follows_fit)
        self.squares = SumOfSquares(problem.weights, problem.freedom, own.rss_under)
        if unknowns is not None:
            self.estimates += self._read(unknowns)
        self.standards: StandardCurve | None = None
        if wording.of_standards and self.linear and layout.lone and (layout.columns[layout.lone] >= 0).all():
            self.standards = StandardCurve(self.linear, unknowns)
            self.fit["quantifiable"] = self.standards.ranges
            self.facts, self.notes = self.facts | self.standards.facts(), [*self.notes, *self.standards.notes()]

    def to_save(self) -> SavedCurve:
        weights = self.problem.weights if self.weighting.follows_fit else None
        return SavedCurve(**vars(self.solution), weights=weights, set_aside=list(self.wording.set_aside))

    def refit(self, draws: Draws) -> Ledger:
        problem, weights, flags = self.problem, draws.row_weights, np.zeros(len(draws), int)
        solve = partial(refitted, problem, self.weighting, tolerance=_TOLERANCE, steps=2000, least_progress=GIVING_UP)
        first = self.solution.x if self.solution.limit is None else self.solution.limit.nearby
        fits, ran_off = solve(first, weights=weights, responses=draws.responses)
        for start in self.restarts:
            again = np.flatnonzero((fits.reasons != 0) & (fits.reasons != int(Reason.not_identified)))
            if len(again):
                responses = None if draws.responses is None else draws.responses[again]
                other, far = solve(start, weights=weights[again], responses=responses)
                won = other.reasons == 0
                fits.x[again[won]], fits.reasons[again[won]], flags[again] = other.x[won], 0, FLAGS["restarted"]
                ran_off[again[won]] = far[won]
        upright(problem, fits.x, ran_off)
        ran_off &= fits.reasons[:, None] == Reason.ok
        flags += FLAGS["at_boundary"] * ((fits.x <= problem.lower) | (fits.x >= problem.upper)).any(axis=1)
        ledger = Ledger.of_fits(fits.x, fits.reasons, flags)
        ledger.reasons[ran_off] = Reason.ran_off
        return ledger if self.readings is None else self.readings.extended(ledger)

    def references(self, run: Distribution) -> list[Reference | None]:
        assert self.profiles is not None
        return self.profiles.references() + ([] if self.readings is None else self.readings.references())

    def reference_of(self, formula: Node, parts: Mapping[Node, int], run: Distribution) -> Reference | None:
        assert self.profiles is not None and self.model_covariance is not None
        values = np.append(self.solution.x, [] if self.readings is None else self.readings.x)
        return self.profiles.of_formula(formula, parts, values, self.model_covariance)

    def with_own_errors(self, ledger: Ledger, streams: Streams) -> Ledger:
        return ledger if self.readings is None else self.readings.extended(ledger, streams)

    def simulate(self, scheme: str, streams: Streams) -> np.ndarray:
        design, residuals = self.design, self.problem.responses - self.curve
        if scheme == "wild":
            signs = 2.0 * streams.integers(2, design.blocks) - 1
            return np.asarray(self.curve + residuals * signs[:, design.unit_block[design.row_unit]])
        if scheme == "parametric":
            return np.asarray(self.curve + self.spread * streams.normal(len(residuals)) / self.roots)
        assert self.linear is not None
        drawn = self.linear.residual_pool[streams.with_replacement(design.strata)][:, design.strata.positions]
        return np.asarray(self.curve + drawn / self.roots)

    def simulation_obstacle(self) -> str | None:
        dependent = self.design.blocks < len(self.curve)
        return "The curve does not say how the rows of one unit go together." if dependent else None

    def simulated_study(self, streams: Streams) -> "CurveFit | None":
        problem, unknowns = self.problem.with_responses(self.simulate("parametric", streams)[0]), self.unknowns
        if unknowns is not None and self.readings is not None:
            measured = self.readings.measured(streams.of("own errors"))[0]
            unknowns = replace(unknowns, samples=unknowns.samples.assign(response=measured))
        fits = problem.solve(self.solution.x[None], 1e-12, 3000)
        try:
            found = settled(problem, self.weighting, CurveSolution(fits.x[0], fits.rss[0], fits.reasons[0]))
            return CurveFit(
                *found, self.design, self.layout, replace(self.wording, of_standards=False), self.weighting, unknowns
            )
        except InputError:
            return None

    def companions(self, values: np.ndarray) -> np.ndarray:
        return curves_at(self.shape, values, self.layout.points)

    def predict(self, findings: Findings, new: Any) -> pd.DataFrame:
        points = self.layout.new_points(new)
        both = pd.concat([points, self.layout.points], ignore_index=True)
        return self._bands(findings, both, standard=False).iloc[: len(points)]

    def tables(self, findings: Findings) -> dict[str, pd.DataFrame]:
        return self._tables(findings, self.layout.points)

    def brief_tables(self, findings: Findings) -> dict[str, pd.DataFrame]:
        """The bands are at a few of the observed x. A nested interval exists only at the usual points."""
        return self._tables(findings, self.layout.points if findings.rule.method in NESTED else self.layout.few_points)

    def _tables(self, findings: Findings, points: pd.DataFrame) -> dict[str, pd.DataFrame]:
        found = {"bands": self._bands(findings, points, points is self.layout.points)} if self.linear else {}
        found |= {"standards": self.standards.table()} if self.standards else {}
        return found | ({"unknowns": self.readings.table(findings)} if self.readings else {})

    def figures(self, findings: Findings) -> list[Figure]:
        if self.solution.reason == Reason.not_converged or not np.isfinite(self.curve).all():
            return []
        layout, response, ledger = self.layout, self.wording.response, findings.distribution.ledger
        valid, found = ledger.values[ledger.joint_reasons(slice(self.parameters)) == Reason.ok], []
        if layout.lone and self.linear:
            traces = self._traces(findings, banded=len(layout.rows) <= SERIES)
            if layout.by:
                found = group_figures(layout.by, traces, layout.lone, response, findings.rule.level)
            else:
                bundle = curves_at(self.shape, valid[:BUNDLE], layout.points)
                found = band_figures(traces[""], layout.lone, response, bundle, findings.rule.level)
            if self.readings:
                found += unknowns_figure(traces, layout.lone, response, self.readings.table(findings))
            if self.standards:
                found.append(self.standards.figure())
        residuals = (self.problem.responses - self.curve) * self.roots / (self.spread or 1)
        found.append(residual_figure(layout, response, self.problem.responses, self.curve, residuals))
        finite = ledger.values[~ledger.reasons[:, : self.parameters].any(axis=1)]
        if self.solution.limit is None:
            found += pairs_figure(self.shape.parameters, finite, self.solution.x)
        return found

    def figures_of_groups(self, column: str, groups: Mapping[str, tuple[Any, Findings]]) -> list[Figure]:
        if self.layout.lone is None:
            return []
        banded, level = len(groups) <= SERIES, next(iter(groups.values()))[1].rule.level
        traces = {label: fit._traces(findings, banded)[""] for label, (fit, findings) in groups.items()}
        return group_figures(column, traces, self.layout.lone, self.wording.response, level)

    def _traces(self, findings: Findings, banded: bool) -> dict[str, GroupCurve]:
        """Give each group's data and curve. The curve has its bands if they are wanted and the fit is valid."""
        layout, points, found = self.layout, self.layout.points, {}
        assert layout.lone is not None
        if banded and self.linear:
            table = self._bands(findings, points)
        else:
            fit = self.companions(self.solution.x[None])[0] if self.linear else np.full(len(points), np.nan)
            table = pd.DataFrame({"fit": fit})
        for (level, rows), places in zip(layout.rows.items(), layout.parts(points)):
            x, grid = layout.columns[layout.lone][rows], points[layout.lone].to_numpy()[places]
            found[level] = GroupCurve(x, self.problem.responses[rows], grid, table.iloc[places])
        return found

    def _bands(self, findings: Findings, points: pd.DataFrame, standard: bool = True) -> pd.DataFrame:
        if self.linear is None:
            raise InputError("The curve has no valid fit, and so no bands. The result's notes say why.")
        if points is not self.layout.points or not standard:
            return band_table(self.linear, findings, points, standard)
        if "bands" not in findings.kept:
            findings.kept["bands"] = band_table(self.linear, findings, points, standard)
        return findings.kept["bands"].copy()

    def _decompose(self, jacobian: np.ndarray) -> list[Estimate]:
        """Set what follows from the weighted Jacobian, and give the parameters' estimates."""
        problem, x, reason = self.problem, self.solution.x, self.solution.reason
        on_bound, self.restarts = (x <= problem.lower) | (x >= problem.upper), np.empty((0, len(x)))
        ends = np.column_stack([problem.lower, problem.upper])
        bounds, values = np.where(np.isfinite(ends), ends, np.array(None)).tolist(), self.solution.estimates.tolist()
        estimates = [
            Estimate(name, value, reason, at_boundary=bound, bounds=own)
            for name, value, bound, own in zip(self.shape.parameters, values, on_bound.tolist(), bounds)
        ]
        if not np.isfinite(jacobian).all():
            return estimates
        free = np.flatnonzero(~on_bound)
        lengths = np.linalg.norm(jacobian[:, free], axis=0)
        left, sizes, right = np.linalg.svd(jacobian[:, free] / np.where(lengths > 0, lengths, 1), full_matrices=False)
        if reason != Reason.ok:
            tangled = [self.shape.parameters[k] for k in free[np.abs(right[-1]) > 0.01]] if len(free) else []
            self.notes = [*self.notes, Note("curves.tangled", names=tangled)]
            return estimates
        directions = np.zeros((len(x), len(free)))
        directions[free] = right.T / sizes / lengths[:, None]
        root = self.spread * directions
        if self.solution.limit is None:
            self.restarts = np.array([x + root.sum(axis=1), x - root.sum(axis=1)])
        else:
            on_bound |= self.solution.runs != 0
            approaches = zip(x.tolist(), self.solution.limit.onward.tolist())
            estimates = [replace(e, approach=approach) for e, approach in zip(estimates, approaches)]
            running = np.array(self.shape.parameters)[self.solution.runs != 0]
            self.notes = [*self.notes, Note("curves.at_a_limit", names=running)]
        self.linear = Linearised(
            problem, x, self.curve, left, directions, self.design, self.weighting, self.layout, self.spread
        )
        self.covariance, self.model_covariance = root @ root.T, self.linear.covariance
        usual = np.where(on_bound, np.nan, np.linalg.norm(root, axis=1))
        return [
            replace(e, asymptotic=Asymptotic.wald(e.value, se, [problem.freedom])) for e, se in zip(estimates, usual)
        ]

    def _read(self, unknowns: Unknowns) -> list[Estimate]:
        """Give the unknowns' estimates, and extend the covariances to them."""
        if self.linear is None or self.covariance is None or self.model_covariance is None:
            names = result_names(unknowns, self.layout.by is not None)
            return [Estimate(name, math.nan, self.solution.reason or Reason.non_finite) for name in names]
        self.readings = Readings(unknowns, self.linear)
        self.covariance = self.readings.covariance(self.covariance, usual=True)
        self.model_covariance = self.readings.covariance(self.model_covariance, usual=False)
        return self.readings.estimates(self.covariance)
