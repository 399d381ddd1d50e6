"""A fitted regression, as the bootstrap sees it."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.groups import Groups
from bootwise.core.notes import Note
from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.expressions.algebra import derivative
from bootwise.expressions.evaluation import evaluate
from bootwise.expressions.nodes import Node
from bootwise.regression.likelihood import RegressionModel
from bootwise.regression.newton import LINEAR, POISSON, TOLERANCE, products
from bootwise.regression.references import LocalFit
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

_OVERDISPERSED = 1.5


class RegressionSummary(FitSummary):
    """What a regression adds to the summary's `fit`."""

    deviance: float
    degrees_of_freedom: int


class RegressionFit(Fitted):
    """The coefficients, and then any odds or rate ratios. Every replicate starts from this fit."""

    fit: RegressionSummary
    has_figures = corrects_for_leverage = True

    def __init__(self, problem: RegressionModel, design: Design, title: str, response: str, validate: bool) -> None:
        self.problem, self.title, self.response = problem, title, response
        self.solution = solution = problem.carefully(np.ones(len(problem.y)))
        self.design, self.independent, self.rank = design, design.blocks == len(problem.y), len(problem.basis)
        self.ratios = np.flatnonzero(~problem.matrix.baseline & (problem.family.ratio is not None))
        self.freedom, self.converged = len(problem.y) - self.rank, bool(np.isfinite(solution.point).all())
        rest = ~solution.separated
        y, eta = problem.y[rest], (solution.point @ problem.basis + problem.matrix.offset)[rest]
        deviance = float(problem.family.deviances(y, eta).sum())
        self.estimates = self._estimates(eta, deviance)
        self.validator = Validation(problem, solution.point) if validate and self.converged and rest.all() else None
        self._describe(deviance)
        self.rest, self.errors = rest, self._errors(rest)
        self.parameters = self.rank if self.errors is None else max(len(self.errors.point) - self.errors.absorbed, 1)
        self.notes = self._notes(y, eta, validate)
        if self.validator is not None and self.errors is not None:
            self.scores = list(self.refit(Draws.original(design)).extras)

    def refit(self, draws: Draws) -> Ledger:
        """Rows that the original fit predicts perfectly are so in every resample, and are left out of each."""
        assert self.errors is not None
        problem, weights = self.errors.problem, None
        if draws.responses is not None and draws.given_counts is None:
            points = self.errors.point + products(draws.responses, self._pulls)
        else:
            weights = draws.row_weights if self.rest.all() else draws.row_weights.compress(self.rest, axis=1)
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
        extras = {} if self.validator is None or weights is None else self.validator.optimism(points, weights)
        return Ledger.of(self._with_ratios(values), np.hstack([reasons, reasons[:, self.ratios]]), 0, **extras)

    def simulate(self, scheme: str, streams: Streams) -> np.ndarray:
        """Give only each unit's sign. Least squares is linear in the signs, so no responses need be made."""
        return np.asarray(2.0 * streams.integers(2, self.design.blocks) - 1)

    def references(self, run: Distribution) -> list[Reference | None]:
        assert self.errors is not None
        count = len(self.problem.back)
        wanted = np.flatnonzero([estimate.reason == Reason.ok for estimate in self.estimates[:count]])
        found = dict(zip(wanted.tolist(), self.errors.references(wanted)))
        return [found.get(k) for k in range(len(self.estimates))]

    def reference_of(self, formula: Node, parts: Mapping[Node, int], run: Distribution) -> Reference | None:
        """The coefficients move within their joint ellipsoid, so a ratio such as an LD50 has Fieller's limits."""
        assert self.errors is not None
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

    def _errors(self, rest: np.ndarray) -> LocalFit | None:
        if not any(estimate.reason == Reason.ok for estimate in self.estimates):
            return None
        problem, point = self.problem, self.solution.point
        if not rest.all():
            problem = self.problem.without(~rest)
            point = problem.basis @ (point @ self.problem.basis[:, rest])
        return LocalFit(problem, point, self.design.unit_block[self.design.row_unit[rest]])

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
        return [] if self.validator is None else [self.validator.figure(findings.distribution.ledger, self.response)]

    @np.errstate(over="ignore")
    def _with_ratios(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate([values, np.exp(values[..., self.ratios])], axis=-1)

    @np.errstate(all="ignore")
    def _estimates(self, eta: np.ndarray, deviance: float) -> list[Estimate]:
        """Also sets the covariance. Textbook errors are given only where the rows are independent, as they assume."""
        problem, solution, family = self.problem, self.solution, self.problem.family
        reasons = np.where(np.isinf(solution.coefficients), Reason.separated, solution.reasons)
        values = self._with_ratios(np.where(reasons == Reason.ok, solution.coefficients, np.nan))
        errors, count = np.full(len(values), np.nan), len(reasons)
        if self.converged and self.independent and len(solution.span):
            weighted = solution.span @ problem.basis[:, ~solution.separated] * np.sqrt(family.variance(eta))
            root = problem.back @ solution.span.T @ np.linalg.inv(np.linalg.qr(weighted.T, mode="r"))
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
            "ofv": family.objective(y, deviance) if self.converged else None,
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
            facts["Events"] = f"{int(y.sum()):,} of {len(y):,} ({self.response})"
        against = ", ".join(f"{column} = {level}" for column, level in references.items())
        self.coding, self.responses = f"the reference levels {against}", y
        self.facts = facts | ({"Reference": against} if against else {})
        method = "least squares" if linear else "maximum likelihood"
        self.procedure = f"The {family.title} {self.title} was fitted by {method}"
        self.procedure += f", with the reference levels {against}." if against else "."
        if self.validator is not None:
            self.procedure += (
                " Its performance was corrected for optimism by the bootstrap (Harrell, Lee and Mark 1996)."
            )

    def _notes(self, y: np.ndarray, eta: np.ndarray, validate: bool) -> list[Note]:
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
            notes.append(Note("regression.separated", complete=rows.all(), rows=rows.sum(), ends=ends))
        if validate and self.validator is None:
            notes.append(Note("regression.not_validated"))
        if not self.independent:
            notes.append(Note("regression.dependent"))
        elif problem.family.code == POISSON and self.converged:
            dispersion = ((y - np.exp(eta)) ** 2 / np.exp(eta)).sum() / self.freedom
            if dispersion > _OVERDISPERSED:
                notes.append(Note("regression.overdispersed", times=dispersion))
        return notes
