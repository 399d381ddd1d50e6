"""A fitted regression, as the bootstrap sees it."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import counted, listing
from bootwise.core.reasons import Reason
from bootwise.regression.newton import LINEAR, POISSON, TOLERANCE
from bootwise.regression.solving import Problem
from bootwise.regression.validation import Validation
from bootwise.resampling.capabilities import Described, FitSummary, Illustrated, Modelled
from bootwise.resampling.drawing.design import Design
from bootwise.resampling.drawing.draws import Draws
from bootwise.resampling.figures import Figure
from bootwise.resampling.intervals.asymptotic import Asymptotic
from bootwise.resampling.intervals.distribution import Findings
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.validating import Validated

_OVERDISPERSED = 1.5


class RegressionSummary(FitSummary):
    """What a regression adds to the summary's `fit`."""

    deviance: float
    degrees_of_freedom: int


class RegressionFit(Described, Modelled, Illustrated, Validated):
    """The coefficients, and then any odds or rate ratios. Every replicate starts from this fit."""

    fit: RegressionSummary

    def __init__(self, problem: Problem, design: Design, title: str, response: str, validate: bool) -> None:
        self.problem, self.title, self.response = problem, title, response
        self.solution = solution = problem.carefully(np.ones(len(problem.y)))
        self.independent, self.parameters = design.blocks == len(problem.y), len(problem.basis)
        self.ratios = np.flatnonzero(~problem.matrix.baseline & (problem.family.ratio is not None))
        self.freedom, self.converged = len(problem.y) - self.parameters, bool(np.isfinite(solution.point).all())
        rest = ~solution.separated
        y, eta = problem.y[rest], (solution.point @ problem.basis + problem.matrix.offset)[rest]
        deviance = float(problem.family.deviances(y, eta).sum())
        self.estimates = self._estimates(eta, deviance)
        self.validator = Validation(problem, solution.point) if validate and self.converged and rest.all() else None
        self._describe(deviance)
        self.notes = self._notes(y, eta, validate)

    @property
    def influence_covariance(self) -> np.ndarray | None:
        """That of the coefficients alone, since the ratios only repeat them."""
        count = len(self.problem.back)
        return None if self.covariance is None else self.covariance[:count, :count]

    def refit(self, draws: Draws) -> Ledger:
        problem, weights = self.problem, np.ascontiguousarray(draws.row_weights, dtype=float)
        points = np.full((len(weights), self.parameters), np.nan)
        if not self.solution.separated.any():
            points = problem.quickly(weights, self.solution.point)
        # A matrix product could round a row differently in batches of other sizes.
        values = (points[:, None, :] * problem.back).sum(axis=2)
        reasons = np.zeros(values.shape, np.uint8)
        values[:, problem.collinear], reasons[:, problem.collinear] = np.nan, Reason.not_identified
        for k in np.flatnonzero(np.isnan(points[:, 0])):
            found = problem.carefully(weights[k])
            values[k], reasons[k] = found.coefficients, found.reasons
            if len(found.span) == self.parameters:
                points[k] = found.point
        extras = {} if self.validator is None else self.validator.optimism(points, weights)
        return Ledger.of(self._with_ratios(values), np.hstack([reasons, reasons[:, self.ratios]]), 0, **extras)

    def validation(self, ledger: Ledger) -> dict[str, Any] | None:
        return None if self.validator is None else self.validator.summary(ledger)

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
        freedom = [self.freedom] * (family.code == LINEAR)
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
            "parameters": self.parameters + linear,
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
        self.procedure = (
            f"The {family.title} {self.title} was fitted by {'least squares' if linear else 'maximum likelihood'}"
            + (f", with the reference levels {against}." if against else ".")
            + " Its performance was corrected for optimism by the bootstrap (Harrell, Lee and Mark 1996)."
            * (self.validator is not None)
        )

    def _notes(self, y: np.ndarray, eta: np.ndarray, validate: bool) -> list[str]:
        problem, solution, notes = self.problem, self.solution, []
        names = np.array(problem.matrix.names)
        if problem.collinear.any():
            notes.append(
                f"The data cannot determine {listing(names[problem.collinear])}: the columns are collinear, or a "
                "combination of levels has no rows. No value is given for those. Remove a term, or merge levels."
            )
        if solution.separated.any():
            ends = [
                f"{name} ({'either way' if np.isnan(value) else 'to +∞' if value > 0 else 'to -∞'})"
                for name, value, reason in zip(names, solution.coefficients, solution.reasons)
                if np.isinf(value) or reason == Reason.separated
            ]
            notes.append(
                f"There is {'complete' if solution.separated.all() else 'quasi-complete'} separation: the model "
                f"predicts {counted(int(solution.separated.sum()), 'row')} perfectly, so the likelihood keeps rising "
                f"as these run off: {listing(ends)}. No value is given for those. Remove a term, or merge levels."
            )
        if validate and self.validator is None:
            notes.append("The model has no finite fit, so it was not validated.")
        if not self.independent:
            notes.append(
                "The intervals allow for rows that are drawn together. The likelihood does not, so the p and AIC of "
                "bootwise compare would mislead."
            )
        elif problem.family.code == POISSON and self.converged:
            dispersion = ((y - np.exp(eta)) ** 2 / np.exp(eta)).sum() / self.freedom
            if dispersion > _OVERDISPERSED:
                notes.append(
                    f"The counts vary {dispersion:.1f} times as much as Poisson counts do. The bootstrap's intervals "
                    "allow for that. The asymptotic ones, and the p and AIC of bootwise compare, do not."
                )
        return notes
