"""A fitted regression, as the bootstrap sees it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NotRequired

import numpy as np
import pandas as pd
from scipy.special import chdtrc, xlogy

from bootwise.core.errors import listing
from bootwise.core.groups import Groups
from bootwise.core.notes import Note
from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.expressions.algebra import derivative
from bootwise.expressions.evaluation import evaluate
from bootwise.expressions.nodes import Node
from bootwise.regression.cox import CoxModel
from bootwise.regression.likelihood import RegressionModel
from bootwise.regression.model_matrix import Category
from bootwise.regression.newton import COX, LINEAR, POISSON, TOLERANCE, products
from bootwise.regression.references import LocalFit, RegressionLikelihood
from bootwise.regression.validation import Validation
from bootwise.resampling.estimator import FitSummary, Fitted
from bootwise.resampling.figures import Figure
from bootwise.resampling.intervals.distribution import Distribution, Findings
from bootwise.resampling.intervals.estimate import Asymptotic, Estimate
from bootwise.resampling.intervals.propagation import by_covariance
from bootwise.resampling.intervals.reference import ONE_UNIT, Reference
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.sampling.design import Design
from bootwise.resampling.sampling.draws import Draws
from bootwise.resampling.survival import KaplanMeier, kaplan_meier_figure

_OVERDISPERSED = 1.5
_PLAINLY = 0.01
"""The p under which hazards are said not to be proportional, once it is multiplied by the number of terms."""


@dataclass(frozen=True)
class Annotations:
    """What a fit is told of its data, beside the numbers of its model."""

    title: str
    response: str
    """For a Cox model, the time."""
    groups: Category | None = None
    """The groups of the Kaplan-Meier plot, if some term makes a few."""
    lines: np.ndarray | None = None
    """With --trials, the row of the file that each trial comes from."""


class RegressionSummary(FitSummary):
    """What a regression adds to the summary's `fit`."""

    deviance: float
    degrees_of_freedom: int
    proportional_hazards: NotRequired[dict[str, float]]


class RegressionFit(Fitted):
    """The coefficients, and then any odds, rate or hazard ratios. Every replicate starts from this fit."""

    fit: RegressionSummary
    has_figures = corrects_for_leverage = True

    def __init__(self, problem: RegressionModel, design: Design, labels: Annotations, validate: bool) -> None:
        self.problem, self.labels, self.title = problem, labels, labels.title
        self.solution = solution = problem.carefully(np.ones(len(problem.y)))
        self.design, self.independent, self.rank = design, design.blocks == len(problem.y), len(problem.basis)
        self.ratios = np.flatnonzero(~problem.matrix.baseline & (problem.family.ratio is not None))
        self.freedom, self.converged = len(problem.y) - self.rank, bool(np.isfinite(solution.point).all())
        deviance = float(problem.deviance(solution.point[None], solution.separated)[0])
        self.estimates = self._estimates(deviance)
        self.finite = [k for k in range(len(problem.back)) if self.estimates[k].reason == Reason.ok]
        validated = validate and self.converged and not solution.separated.any()
        self.validator = Validation(problem, solution.point) if validated else None
        self.rest, self.errors, self.parameters = np.ones(len(problem.y), bool), None, self.rank
        if self.finite:
            limit, point = problem, solution.point
            if solution.separated.any():
                limit, self.rest, point = problem.limiting(solution)
            self.errors = LocalFit(limit, point, design.unit_block[design.row_unit[self.rest]])
            self.parameters = max(len(point) - self.errors.absorbed, 1)
            self.likelihood = RegressionLikelihood(problem, self.errors, self.finite, self.covariance)
        self._describe(deviance)
        self.notes = self._notes(validate)
        if self.validator is not None and self.errors is not None:
            self.scores = list(self.refit(Draws.original(design)).extras)

    def refit(self, draws: Draws) -> Ledger:
        """Rows that the original fit predicts perfectly are so in every resample, and are left out of each."""
        assert self.errors is not None
        problem, weights = self.errors.problem.counting_copies(not draws.fractional), None
        if draws.responses is not None and draws.given_counts is None:
            points = self.errors.point + products(draws.responses, self._pulls)
        else:
            weights = draws.row_weights if self.rest.all() else draws.row_weights.compress(self.rest, axis=1)
            if self.labels.lines is not None:
                problem, starts = self._merged
                weights = np.add.reduceat(weights, starts, axis=1, dtype=float)
            weights = np.ascontiguousarray(weights, dtype=float)
            if draws.responses is not None:
                # The deletions within one wild replicate, which all have its signs.
                signs = draws.responses[0, self.errors.block]
                problem = replace(problem, y=self.errors.fitted + signs * self.errors.wild_residuals)
            points = problem.quickly(weights, self.errors.point, self.errors.factor)
        values = products(points, self._back)
        reasons = np.zeros(values.shape, np.uint8)
        values[:, problem.collinear], reasons[:, problem.collinear] = np.nan, Reason.not_identified
        for k in np.flatnonzero(np.isnan(points[:, 0])):
            assert weights is not None
            found = problem.carefully(weights[k])
            values[k], reasons[k] = found.coefficients, found.reasons
            if len(found.span) == len(problem.basis):
                points[k] = found.point
        extras = {}
        if self.validator is not None:
            extras = self.validator.optimism(
                points, np.ascontiguousarray(draws.row_weights, float), not draws.fractional
            )
        return Ledger.of(self._with_ratios(values), np.hstack([reasons, reasons[:, self.ratios]]), 0, **extras)

    def simulate(self, scheme: str, streams: Streams) -> np.ndarray:
        """For the wild scheme, give only each unit's sign. Least squares is linear in those, and needs no responses."""
        if scheme == "parametric":
            return self.problem.simulated(self.solution.point, streams)
        return np.asarray(2.0 * streams.integers(2, self.design.blocks) - 1)

    def simulation_obstacle(self) -> str | None:
        if not self.independent:
            return "The regression does not say how the rows of one unit go together."
        return None if self.converged and not self.solution.separated.any() else "The regression has no finite fit."

    def simulated_study(self, streams: Streams) -> "RegressionFit | None":
        problem = self.problem.with_responses(self.simulate("parametric", streams)[0])
        return RegressionFit(problem, self.design, self.labels, False) if len(problem.basis) else None

    def references(self, run: Distribution) -> list[Reference | None]:
        assert self.errors is not None
        found = dict(zip(self.finite, self.errors.references(np.array(self.finite), run)))
        return [found.get(k) for k in range(len(self.estimates))]

    def reference_of(self, formula: Node, parts: Mapping[Node, int], run: Distribution) -> Reference | None:
        """The coefficients move within their joint ellipsoid, so a ratio such as an LD50 has Fieller's limits."""
        assert self.errors is not None
        if self.errors.by_jackknife:
            return run.reference_of(formula, parts)
        used = list(parts.values())
        values, contrasts = np.array([self.estimates[k].value for k in used]), np.eye(len(self.problem.back))[used]
        known = {node: np.float64(value) for node, value in zip(parts, values)}
        slopes = np.array([evaluate(derivative(formula, node), known=known) for node in parts])
        (linear,) = self.errors.students((slopes @ contrasts)[None], np.zeros(1))
        if linear is None or linear is ONE_UNIT:
            return linear
        return by_covariance(
            formula, list(parts), values, self.errors.covariance(contrasts), linear.freedom, linear.kind
        )

    @cached_property
    def _merged(self) -> tuple[RegressionModel, np.ndarray]:
        """Give the model in which trials that are alike are one row, and where each such run of them starts."""
        assert self.errors is not None
        whole = self.errors.problem
        cells = np.column_stack([whole.y, whole.matrix.offset, whole.matrix.columns])
        starts = np.flatnonzero(np.append(True, np.diff(cells, axis=0).any(axis=1)))
        return whole.take(starts), starts

    @cached_property
    def _pulls(self) -> np.ndarray:
        """How far each unit's residuals move the fit."""
        assert self.errors is not None
        rows = Groups.of(self.errors.block)
        pulls = (self.problem.basis * self.errors.wild_residuals).T[rows.members]
        return np.ascontiguousarray(np.add.reduceat(pulls, rows.starts[:-1]))

    @cached_property
    def _back(self) -> np.ndarray:
        assert self.errors is not None
        return np.ascontiguousarray(self.errors.problem.back.T)

    def summary_entries(self, ledger: Ledger) -> dict[str, dict[str, Any]]:
        found = None if self.validator is None else self.validator.summary(ledger)
        return {} if found is None else {"validation": found}

    def tables(self, findings: Findings) -> dict[str, pd.DataFrame]:
        ledger = findings.distribution.ledger
        return {} if self.validator is None else {"calibration": pd.DataFrame(self.validator.curves(ledger))}

    def figures(self, findings: Findings) -> list[Figure]:
        ledger = findings.distribution.ledger
        found = [] if self.validator is None else [self.validator.figure(ledger, self.labels.response)]
        return self._survival_figure() + found

    def _survival_figure(self) -> list[Figure]:
        problem, groups = self.problem, self.labels.groups
        if not isinstance(problem, CoxModel) or groups is None and not self.converged:
            return []
        remark = " The curves are not adjusted for the other terms, or for any strata."
        if groups is None:
            risks = problem.matrix.columns @ (problem.back @ self.solution.point) + problem.matrix.offset
            thirds = np.searchsorted(np.quantile(risks, [1 / 3, 2 / 3]), risks)
            groups = Category(["Lowest risk", "Middle risk", "Highest risk"], thirds)
            remark = " The groups are thirds of the fitted risk, so they differ more than they would in new data."
        rows = {level: groups.codes == k for k, level in enumerate(groups.levels)}
        curves = {level: KaplanMeier(problem.time[own], problem.y[own]) for level, own in rows.items() if own.any()}
        return [kaplan_meier_figure(curves, self.labels.response, remark)]

    @np.errstate(over="ignore")
    def _with_ratios(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate([values, np.exp(values[..., self.ratios])], axis=-1)

    @np.errstate(all="ignore")
    def _estimates(self, deviance: float) -> list[Estimate]:
        """Also sets the covariance. Textbook errors are given only where the rows are independent, as they assume."""
        problem, solution, family = self.problem, self.solution, self.problem.family
        reasons = np.where(np.isinf(solution.coefficients), Reason.separated, solution.reasons)
        values = self._with_ratios(np.where(reasons == Reason.ok, solution.coefficients, np.nan))
        errors, count = np.full(len(values), np.nan), len(reasons)
        if self.converged and self.independent and len(solution.span):
            root = (
                problem.back
                @ solution.span.T
                @ np.linalg.inv(problem.root(solution.point, solution.span, solution.separated))
            )
            root *= np.sqrt(deviance / self.freedom) if family.code == LINEAR else 1
            root[reasons != Reason.ok] = np.nan
            root = np.vstack([root, root[self.ratios] * values[count:, None]])
            self.covariance, errors = root @ root.T, np.linalg.norm(root, axis=1)
            self.influence_covariance = self.covariance[:count, :count]  # the ratios only repeat the coefficients
        freedom = [self.freedom] if family.code == LINEAR else []
        found = [
            Estimate(name, value, reason, asymptotic=Asymptotic.wald(value, se, freedom))
            for name, value, reason, se in zip(problem.matrix.names, values.tolist(), reasons.tolist(), errors)
        ]
        for at, k in enumerate(self.ratios.tolist(), count):
            own = found[k].asymptotic
            wald = own and replace(own, se=float(errors[at]), link="exp")
            name = f"{family.ratio}({found[k].name})"
            found.append(Estimate(name, float(values[at]), found[k].reason, asymptotic=wald, exponential_of=k - at))
        return found

    def _describe(self, deviance: float) -> None:
        family, y, references = self.problem.family, self.problem.y, self.problem.matrix.references
        linear = family.code == LINEAR
        self.fit = {
            "method": family.title,
            "ofv": self.problem.objective(self.solution),
            "deviance": deviance,
            "degrees_of_freedom": self.freedom,
            "parameters": self.rank + linear,
            "observations": len(y),
            "observations_sha256": hashlib.sha256(y.astype("<f8").tobytes()).hexdigest(),
            "converged": self.converged,
            "convergence": "Least squares is solved directly."
            if linear
            else f"A fit has converged when Newton's step moves no linear predictor by {TOLERANCE:g}.",
        }
        size = f"residual SD {(deviance / self.freedom) ** 0.5:.4g}" if linear else f"deviance {deviance:.5g}"
        facts = {"Fit": f"{family.title}, " + (f"{size} on {self.freedom:,} df" if self.converged else "NOT converged")}
        if family.ratio == "odds_ratio":
            facts["Events"] = f"{int(y.sum()):,} of {len(y):,} ({self.labels.response})"
        if self.labels.lines is not None and self.converged:
            among, freedom, _ = self._among_rows()
            facts["Fit"] = f"{family.title}, deviance {among:.5g} on {freedom:,} df among the rows"
        self.responses = y
        if isinstance(self.problem, CoxModel):
            facts = self._of_hazards(self.problem)
        against = ", ".join(f"{column} = {level}" for column, level in references.items())
        self.coding = f"the reference levels {against}"
        self.facts = facts | ({"Reference": against} if against else {})
        methods = {LINEAR: "least squares", COX: "maximum partial likelihood, with Efron's method for ties"}
        method = methods.get(family.code, "maximum likelihood")
        self.procedure = f"The {family.title} {self.title} was fitted by {method}"
        self.procedure += f", with the reference levels {against}." if against else "."
        if self.validator is not None:
            self.procedure += (
                " Its performance was corrected for optimism by the bootstrap (Harrell, Lee and Mark 1996)."
            )

    def _of_hazards(self, problem: CoxModel) -> dict[str, str]:
        """Give a Cox model's facts. Its objective is of the risk sets, and its events count as its observations."""
        data, events = np.array([problem.y, problem.time, problem.stratum], "<f8"), int(problem.y.sum())
        self.responses, self.fit["observations"] = None, events
        self.fit["observations_sha256"] = hashlib.sha256(data.tobytes()).hexdigest()
        size = f"-2 log partial likelihood {self.fit['deviance']:.6g}" if self.converged else "NOT converged"
        strata = f", in {count:,} strata" if (count := problem.stratum.max() + 1) > 1 else ""
        facts = {"Fit": f"Cox regression, Efron's ties, {size}", "Events": f"{events:,} of {len(problem.y):,}{strata}"}
        if self.errors is not None and isinstance(limit := self.errors.problem, CoxModel):
            self.fit["proportional_hazards"] = tests = limit.proportionality(self.errors.point)
            cells = [f"{term} {p:.2g}" for term, p in sorted(tests.items(), key=lambda test: test[1])]
            if cells:
                caveat = "" if self.independent else ", as if the rows were independent"
                facts["Hazards"] = f"p for a ratio that changes with time{caveat}: {listing(cells)}"
        return facts

    def _among_rows(self) -> tuple[float, int, float]:
        """With --trials, give the deviance among the file's rows, its degrees of freedom and Pearson's chi-square."""
        assert self.labels.lines is not None
        rest = ~self.solution.separated
        row, y = np.unique(self.labels.lines[rest], return_inverse=True)[1], self.problem.y[rest]
        chances = self.problem.family.mean(self.problem.predictors(self.solution.point)[rest])
        seen, expected = (np.array([np.bincount(row, p), np.bincount(row, 1 - p)]) for p in (y, chances))
        expected, freedom = np.maximum(expected, 1e-300), seen.shape[1] - len(self.solution.span)
        deviance = max(2 * float(xlogy(seen, seen / expected).sum()), 0) if freedom else 0.0
        return deviance, freedom, float(((seen - expected) ** 2 / expected).sum())

    def _notes(self, validate: bool) -> list[Note]:
        problem, solution, notes = self.problem, self.solution, []
        names = np.array(problem.matrix.names)
        if problem.collinear.any():
            notes.append(Note("regression.collinear", names=names[problem.collinear]))
        if solution.separated.any():
            ends = [
                Note("regression.runs_off", name=name, either=np.isnan(value), sign="+" if value > 0 else "-")
                for name, value, reason in zip(names, solution.coefficients, solution.reasons)
                if np.isinf(value) or reason == Reason.separated
            ]
            rows = solution.separated
            if problem.family.code == COX:
                notes.append(Note("regression.monotone", ends=ends))
            else:
                notes.append(Note("regression.separated", complete=rows.all(), rows=rows.sum(), ends=ends))
        tests = self.fit.get("proportional_hazards", {})
        if changing := [term for term, p in tests.items() if p * len(tests) < _PLAINLY]:
            notes.append(Note("regression.not_proportional", terms=changing))
        if validate and self.validator is None:
            notes.append(Note("regression.not_validated"))
        if not self.independent:
            notes.append(Note("regression.dependent"))
        elif problem.family.code == POISSON and self.converged:
            rest = ~solution.separated
            y, means = problem.y[rest], np.exp(problem.predictors(solution.point)[rest])
            dispersion = ((y - means) ** 2 / means).sum() / self.freedom
            if dispersion > _OVERDISPERSED:
                notes.append(Note("regression.overdispersed", times=dispersion))
        elif self.labels.lines is not None and self.converged:
            _, freedom, pearson = self._among_rows()
            if freedom > 0 and pearson > _OVERDISPERSED * freedom and chdtrc(freedom, pearson) < 0.05:
                notes.append(Note("regression.not_binomial", times=pearson / freedom))
        return notes
