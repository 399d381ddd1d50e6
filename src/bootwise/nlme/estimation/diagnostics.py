"""The fit, observation by observation and subject by subject."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bootwise.expressions.evaluation import evaluate_by_row
from bootwise.expressions.nodes import Node, leaves, walk
from bootwise.nlme.engine.predictions import Linearisation, linearise
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.residual_groups import residual_correlation, whitened
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.mixtures import probabilities
from bootwise.nlme.estimation.optimum import Point, evaluate_at
from bootwise.nlme.model.definition import EVENT, GIVEN, NORMAL, SUBPOPULATION, eta
from bootwise.nlme.model.methods import Method


@dataclass(frozen=True, eq=False)
class Diagnostics:
    problem: Problem
    point: Point

    @cached_property
    def factor(self) -> np.ndarray:
        return self.problem.layout.omega_factor_at(self.point.natural)

    @cached_property
    def effects(self) -> np.ndarray:
        """The random effects η, with a row for each subject."""
        return np.asarray(self.standardised_effects @ self.factor.T)

    @cached_property
    def standardised_effects(self) -> np.ndarray:
        """FO needs no modes, so they are found afterwards, as by NONMEM's POSTHOC."""
        point = self.point
        if self.problem.method is Method.FO:
            conditional = self.problem.computed_as(replace(self.problem, method=Method.FOCE))
            posthoc = evaluate_at(Workspace(conditional, point.coordinates), point.x, whole=False)
            point = posthoc if posthoc.failed_subject is None else point
        return np.asarray(point.modes["u"][self._rows])

    @property
    def _rows(self) -> np.ndarray:
        """Where each subject's mode lies, among those of every subpopulation."""
        members = len(self.problem.model.mixture) or 1
        return np.arange(self.problem.subjects) * members + self.problem.subpopulations - 1

    @cached_property
    def individual(self) -> Linearisation:
        return linearise(Workspace(self.problem, self.point.coordinates), self.point.natural, self.effects)

    @cached_property
    def typical(self) -> Linearisation:
        return linearise(Workspace(self.problem, self.point.coordinates), self.point.natural, 0 * self.effects)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """Censored observations have no residuals. A discrete one has its expected value, and Pearson's IWRES.

        An event's expected value is its summed hazard, and it has no residual.
        """
        problem, records, plain = self.problem, self.problem.records, self.individual.has_residual
        table = {"ID": records.subject_labels[problem.observation_subject]}
        table["TIME"] = records.time[records.observed] if records.table.find("TIME") else np.nan
        table["DV"] = problem.measured
        for name, mean in (("PRED", self.typical.mean), ("IPRED", self.individual.mean)):
            table[name] = np.where(self.individual.family == GIVEN, np.nan, problem.on_data_scale(mean))
        counted = ~np.isin(problem.families, (NORMAL, EVENT))
        with np.errstate(all="ignore"):
            standardised = (problem.responses - self.individual.mean) / np.sqrt(self.individual.variance)
        table["IWRES"] = np.where(plain | counted & np.isfinite(standardised), standardised, np.nan)
        table["CWRES"] = np.full(len(plain), np.nan)
        for subject, rows in enumerate(np.split(np.arange(len(plain)), problem.observation_starts[1:-1])):
            table["CWRES"][rows[plain[rows]]] = self._conditional_residuals(subject, rows[plain[rows]])
        return pd.DataFrame(table)

    @np.errstate(all="ignore")
    def individuals(self) -> pd.DataFrame:
        """The model's own variables that vary with η are given as at each subject's first record."""
        problem, records = self.problem, self.problem.records
        table = {"ID": records.subject_labels} | dict(zip(problem.model.effect_names, self.effects.T))
        known = {eta(a): column[records.subject] for a, column in enumerate(self.effects.T)}
        known |= {Node("natural", value=k): item for k, item in enumerate(self.point.natural)}
        known |= {Node("carried", value=i): 0.0 for i in range(len(problem.model.carried))}
        known[SUBPOPULATION] = problem.subpopulations[records.subject]
        if problem.model.mixture:
            chances = probabilities(self.point.modes["part"], problem.subjects)
            table |= {"MIX": problem.subpopulations} | {f"p(MIX={k})": own for k, own in enumerate(chances.T, 1)}
        for name, node in problem.model.replacing(problem.layout.inputs()).variables.items():
            kinds = {part.op for part in walk([node])}
            individual = kinds & {"eta", "natural", "subpopulation"} and not kinds & {"amount", "clock"}
            if individual and all(map(records.provides, leaves([node], "name"))):
                table.setdefault(name, evaluate_by_row(node, records, known)[records.first])
        return pd.DataFrame(table | {"ofv": self.point.reported_subject_ofv})

    def shrinkage(self) -> dict[str, float]:
        """1 - SD(η) / ω for each effect, and 1 - SD(IWRES), as NONMEM gives them. An effect that is exactly zero
        had no data, and is left out. Occasions are pooled. Several endpoints have a residual shrinkage each, as well.
        """
        spreads = np.linalg.norm(self.factor, axis=1)
        pairs = zip(self.problem.model.effect_names, self.effects.T, spreads)
        standardised: dict[str, list[float]] = {}
        for name, column, spread in pairs:
            if spread > 0:
                standardised.setdefault(name.partition("[")[0], []).extend(column[column != 0] / spread)
        found = {name: 1 - pd.Series(values, dtype=float).std() for name, values in standardised.items()}
        measured = self.problem.families == NORMAL
        residuals = self.predictions.IWRES[measured]
        own = residuals.groupby(self.problem.endpoints[measured]).std()
        found |= {"residual": 1 - residuals.std()} if measured.any() else {}
        return found | {f"residual ({label})": 1 - spread for label, spread in own.items() if label}

    def _conditional_residuals(self, subject: int, rows: np.ndarray) -> np.ndarray:
        """C^(-1/2) e, with C = GΩG' + R and e = y - f + Gη (Hooker, Staatz and Karlsson 2007)."""
        problem, own = self.problem, self.individual
        slopes = own.mean_slopes[rows, : problem.effects]
        variance = (own if problem.method.interaction else self.typical).variance[rows]
        loadings = slopes @ self.factor
        if not (np.isfinite(loadings).all() and np.all((variance > 0) & (variance < np.inf))):
            return np.full(len(rows), np.nan)
        errors = problem.responses[rows] - own.mean[rows] + slopes @ self.effects[subject]
        terms = (own if problem.method.interaction else self.typical).arguments
        if (correlation := residual_correlation(problem, terms, rows)) is not None:
            return whitened(errors, variance, loadings, correlation)
        return decorrelated(errors, variance, loadings)


def decorrelated(errors: np.ndarray, variance: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """C^(-1/2) e for C = diag(variance) + U U', with the symmetric root, in time and memory linear in the rows.

    For many rows, or a C that is nearly singular, it is 2/π times the integral over t of (C + t²)⁻¹ e, which the
    trapezoid rule in log t gives to about 12 digits. Each (C + t²)⁻¹ e is the residual of a ridge regression on U.
    """
    if not len(errors):
        return errors
    step, effects = 0.35, loadings.shape[1]
    ends = np.log([variance.min(), variance.max() + (loadings**2).sum()]) / 2
    if len(errors) <= 100 and ends[1] - ends[0] < 7:
        return whitened(errors, variance, loadings, np.eye(len(errors)))
    roots, total = np.exp(np.arange(ends[0] - 25, ends[1] + 25, step)), np.zeros(len(errors))
    for t in np.array_split(roots[:, None], min(1 + len(roots) * loadings.size // 500_000, len(roots))):
        scale = np.hypot(np.sqrt(variance), t)
        ridge = np.broadcast_to(np.eye(effects), (len(t), effects, effects))
        basis = np.linalg.qr(np.concatenate([loadings / scale[..., None], ridge], axis=1)).Q[:, : len(errors)]
        scaled = (errors / scale)[..., None]
        total += (t * (scaled - basis @ (basis.mT @ scaled))[..., 0] / scale).sum(axis=0)
    return np.asarray(2 / np.pi * step * total)
