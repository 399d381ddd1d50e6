"""The files that a control stream's $TABLE records ask for, at the estimates and each subject's mode."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.nlme.data.records import Records
from bootwise.nlme.engine.predictions import Linearisation
from bootwise.nlme.engine.residual_groups import residual_correlation, whitened
from bootwise.nlme.engine.variables import States, Tabulation
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.diagnostics import Diagnostics, decorrelated
from bootwise.nlme.formats.nonmem.items import supply
from bootwise.nlme.formats.nonmem.tables import Tabled
from bootwise.nlme.simulation.npde import Discrepancies, discrepancies, simulate_uncensored
from bootwise.nlme.simulation.responses import simulation_obstacle
from bootwise.resampling.estimator import Exports

NOTES = "tables_notes.txt"
_RESERVED = re.compile(r"(?P<about>N?I?|CI?)(?P<kind>PRED|RES|WRES)(?P<interaction>I?)")
"""At the mode (C), or else at η = 0. With a leading I, a residual is weighted by the residual error alone."""
_ALIASES = {"IPRD": "NIPRED", "IRS": "NIRES", "IWRS": "NIWRES", "IPRED": "CIPRED", "IRES": "CIRES", "IWRES": "CIWRES"}
_SLOPE = re.compile(r"G([0-9]{1,3})1")
_STEP = 1e-5
_SEED, _SIMULATIONS, _FEWEST = 11456, 300, 100
"""For NPDE: NONMEM's default seed and number, and how many of them must be solved."""


def table_notes(tabled: Tabled) -> list[Note]:
    """What can be said before any table is computed."""
    if not tabled.requests:
        return []
    notes = [note for request in tabled.requests for note in request.notes]
    if lacking := [item for item in tabled.items if item not in tabled.model.variables and not _is_ours(tabled, item)]:
        notes.append(Note("pk.table_items", items=lacking))
    return notes


def table_files(tabled: Tabled, diagnostics: Diagnostics, all_records: Callable[[], Records]) -> Exports:
    """By path in the run folder. `all_records` has those that took no part in the fit too."""
    if not tabled.requests:
        return {}
    notes = table_notes(tabled)
    try:
        columns = _Columns(tabled, diagnostics, all_records())
        columns.of("PRED")
    except InputError as error:
        notes.append(Note("pk.fitted_records", error=str(error)))
        columns = _Columns(tabled, diagnostics, diagnostics.problem.records)
    shown, values = columns.shown, {}
    for item in tabled.items:
        try:
            values[item] = columns.of(item)[shown]
        except InputError as error:
            values[item] = np.full(shown.sum(), np.nan)
            notes.append(Note("pk.item_failed", item=item, error=str(error)))
            continue
        if (item in tabled.model.variables or _is_ours(tabled, item)) and (count := (~np.isfinite(values[item])).sum()):
            notes.append(Note("pk.item_not_finite", item=item, records=count))
    files: dict[str, str] = {}
    for number, request in enumerate(tabled.requests, 1):
        path = f"tables/{request.file}"
        files[path] = files.get(path, "") + request.text(number, values, columns.records.subject[shown], path in files)
    return {**files, NOTES: notes} if notes else files


def _is_ours(tabled: Tabled, item: str) -> bool:
    """Whether it is one of NONMEM's own items that is computed here."""
    if tabled.defines(item):
        return False
    if slope := _SLOPE.fullmatch(item):
        return 1 <= int(slope[1]) <= len(tabled.declared.effect_names)
    return item in ("OBJI", "NPDE", "NPD") or bool(_RESERVED.fullmatch(_ALIASES.get(item, item)))


@dataclass(frozen=True, eq=False)
class _Columns:
    """A residual is 0 on a record that has none, as in NONMEM's tables."""

    tabled: Tabled
    diagnostics: Diagnostics
    records: Records

    @np.errstate(all="ignore")
    def of(self, item: str) -> np.ndarray:
        if item in self.tabled.model.variables:
            return self._tabulation.value(item, self._states)
        if not _is_ours(self.tabled, item):
            return np.full(len(self.records.table), np.nan)
        if item == "OBJI":
            shares = np.append(self.diagnostics.point.reported_subject_ofv, 0)
            return np.asarray(shares[self._fitted[self.records.subject]])
        if item in ("NPDE", "NPD"):
            return self._placed(self._discrepancies.npde if item == "NPDE" else self._discrepancies.npd, 0.0)
        if slope := _SLOPE.fullmatch(item):
            return self._slope(f"ETA{int(slope[1])}")
        match = _RESERVED.fullmatch(_ALIASES.get(item, item))
        assert match is not None
        about = match["about"]
        if match["kind"] == "PRED":
            return self._prediction(about)
        own = self._individual if "C" in about else self.diagnostics.typical
        errors = self.diagnostics.problem.responses - own.mean + (self._shift if about == "C" else 0)
        if match["kind"] == "WRES":
            errors = self._weighted(errors, own, about, bool(match["interaction"]))
        return self._placed(np.where(own.has_residual, errors, 0), 0.0)

    @cached_property
    def shown(self) -> np.ndarray:
        """Not the additional doses that were given rows, nor what --where left out."""
        records, fitted = self.records, self._placed(np.ones(len(self._observed)), 0.0) > 0
        left_out = records.observable & ~fitted
        gone = np.isin(records.subject, records.subject[left_out]) & (self._fitted[records.subject] < 0)
        return np.asarray(~pd.Index(records.table.row_lines).duplicated() & ~left_out & ~gone)

    @cached_property
    def _typical(self) -> np.ndarray:
        return self._y(0 * self._effects)

    def _prediction(self, about: str) -> np.ndarray:
        if "C" not in about:
            return self._typical
        individual = self._tabulation.value("Y", self._states)
        if about != "C":
            return individual
        return np.asarray(individual - self._placed(self._shift, self._difference(self._effects)))

    def _slope(self, effect: str) -> np.ndarray:
        names = list(self.diagnostics.problem.model.effect_names)
        if effect not in names:
            return np.zeros(len(self.records.table))
        elsewhere = self._difference(np.eye(len(names))[names.index(effect)])
        return self._placed(self._individual.mean_slopes[:, names.index(effect)], elsewhere)

    def _difference(self, direction: np.ndarray) -> np.ndarray:
        """The slope of Y along a direction of η, for the records on which the fit has none."""
        above, below = (self._tabulation.value("Y", self._stepped(step * direction)) for step in (_STEP, -_STEP))
        return np.asarray((above - below) / (2 * _STEP))

    def _weighted(self, errors: np.ndarray, own: Linearisation, about: str, interaction: bool) -> np.ndarray:
        problem = self.diagnostics.problem
        spread = own if interaction or problem.method.interaction else self.diagnostics.typical
        variance = spread.variance
        if "I" in about:
            return np.asarray(errors / np.sqrt(variance))
        crossed = interaction or not about and problem.method.interaction
        if crossed and np.any(own.variance_slopes[:, : problem.effects]):
            variance = self._crossed_variance(self._effects * (about == "C"))
        loadings = own.mean_slopes[:, : problem.effects] @ self.diagnostics.factor
        by_cholesky = any("WRESCHOL" in request.flags for request in self.tabled.requests)
        found, plain = np.full(len(errors), np.nan), own.has_residual
        for rows in np.split(np.arange(len(errors)), problem.observation_starts[1:-1]):
            rows = rows[plain[rows]]
            if (correlation := residual_correlation(problem, spread.arguments, rows)) is not None:
                found[rows] = whitened(errors[rows], variance[rows], loadings[rows], correlation, by_cholesky)
            elif np.isfinite(loadings[rows]).all() and np.all((variance[rows] > 0) & (variance[rows] < np.inf)):
                found[rows] = (_in_turn if by_cholesky else decorrelated)(errors[rows], variance[rows], loadings[rows])
        return found

    @cached_property
    def _discrepancies(self) -> Discrepancies:
        problem, point = self.diagnostics.problem, self.diagnostics.point
        if obstacle := simulation_obstacle(problem):
            raise InputError(obstacle)
        simulated = simulate_uncensored(Workspace(problem, point.coordinates), point.natural, _SEED, _SIMULATIONS)
        if len(simulated) < _FEWEST:
            raise InputError("Too few simulations could be solved.")
        return discrepancies(problem, simulated, _SEED)

    def _crossed_variance(self, effects: np.ndarray) -> np.ndarray:
        """Each observation's residual variance over all η, with each error term taken as linear about these."""
        names = list(self.tabled.error_terms)
        stepped = self._tabulation.around(effects, names)

        def terms(step: np.ndarray) -> np.ndarray:
            states = stepped(step)
            return np.array([self._tabulation.value(name, states)[self._observed] for name in names])

        def slopes(direction: np.ndarray) -> np.ndarray:
            return np.asarray(terms(_STEP * direction) - terms(-_STEP * direction)) / (2 * _STEP)

        at_zero = terms(0 * effects) - slopes(effects)
        return np.asarray(np.square([at_zero, *map(slopes, self.diagnostics.factor.T)]).sum(axis=(0, 1)))

    @property
    def _at_zero(self) -> bool:
        """After FO, NONMEM leaves every η at zero unless POSTHOC is given."""
        return not self.diagnostics.problem.method.conditional and not self.tabled.posthoc

    @property
    def _modes(self) -> np.ndarray:
        return self.diagnostics.effects * (not self._at_zero)

    @property
    def _individual(self) -> Linearisation:
        return self.diagnostics.typical if self._at_zero else self.diagnostics.individual

    def _y(self, effects: np.ndarray) -> np.ndarray:
        return self._tabulation.value("Y", self._tabulation.states(effects, ["Y"]))

    def _placed(self, by_observation: np.ndarray, elsewhere: np.ndarray | float) -> np.ndarray:
        values = np.zeros(len(self.records.table)) + elsewhere
        values[self._observed] = by_observation
        return values

    @cached_property
    def _shift(self) -> np.ndarray:
        """Give Gη for each observation: its prediction's slopes by η, times the subject's mode."""
        problem, slopes = self.diagnostics.problem, self._individual.mean_slopes
        return np.asarray((slopes[:, : problem.effects] * self._modes[problem.observation_subject]).sum(1))

    @cached_property
    def _observed(self) -> np.ndarray:
        """Where each of the fit's observations is among the records."""
        fitted, rows = self.diagnostics.problem.records, np.flatnonzero(self.records.observable)
        return rows[np.searchsorted(self.records.table.row_lines[rows], fitted.table.row_lines[fitted.observed])]

    @cached_property
    def _fitted(self) -> np.ndarray:
        """Each subject's place in the fit, or -1."""
        fitted = pd.Index(self.diagnostics.problem.records.subject_labels)
        return np.asarray(fitted.get_indexer(pd.Index(self.records.subject_labels)))

    @cached_property
    def _effects(self) -> np.ndarray:
        """A subject with no observation has its mode at zero."""
        effects = self._modes
        return np.asarray(np.vstack([effects, np.zeros(effects.shape[1])])[self._fitted])

    @cached_property
    def _tabulation(self) -> Tabulation:
        model = self.tabled.model
        supply(self.records, [*model.roots(), *model.variables.values()])
        members = np.append(self.diagnostics.problem.subpopulations, 1)[self._fitted]
        return Tabulation(model, self.records, self.diagnostics.point.natural, members)

    @cached_property
    def _stepped(self) -> Callable[[np.ndarray], States]:
        return self._tabulation.around(self._effects, ["Y"])

    @cached_property
    def _states(self) -> States:
        return self._tabulation.states(self._effects, list(self.tabled.model.variables))


def _in_turn(errors: np.ndarray, variance: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """L⁻¹ e, where L L' = diag(variance) + U U': each error given those before it, over its standard deviation."""
    mean, covariance, found = np.zeros(loadings.shape[1]), np.eye(loadings.shape[1]), np.zeros(len(errors))
    for j, row in enumerate(loadings):
        spread = np.sqrt(variance[j] + row @ covariance @ row)
        found[j], gain = (errors[j] - row @ mean) / spread, covariance @ row / spread
        mean, covariance = mean + gain * found[j], covariance - np.outer(gain, gain)
    return found
