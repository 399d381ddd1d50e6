"""A finished PK run, as the source of predictions and of their intervals."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, counted, located
from bootwise.core.keywords import named
from bootwise.core.notes import Note
from bootwise.core.pool import Pool
from bootwise.core.progress import showing
from bootwise.core.reasons import Reason
from bootwise.expressions.nodes import Node, leaves
from bootwise.nlme.model.definition import Model
from bootwise.nlme.simulation.covariates import StudyCovariates
from bootwise.nlme.simulation.quantities import Measure, Quantities
from bootwise.nlme.simulation.regimen_columns import RegimenColumns, is_formula
from bootwise.nlme.simulation.regimens import Regimen
from bootwise.nlme.simulation.routes import Routes
from bootwise.nlme.simulation.schedule import Scheduler
from bootwise.nlme.simulation.trial import Trial, VirtualSubjects, tracing_model
from bootwise.pk.estimator import PKModel
from bootwise.pk.fitted import PKFit
from bootwise.resampling.consequences import Consequence, Extended, extended
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.methods import DEFAULT, NESTED, Rule
from bootwise.resampling.ledger import Ledger
from bootwise.runs.results.outcome import Outcome
from bootwise.tools.dosing import Dosing
from bootwise.tools.tool import NOT_PK

_CELLS = 300_000
"""Sets of parameters, times subjects, times measures, in one batch."""
_MOST_WORK, _MOST_WORK_EACH = 1e8, 1e10
"""The work of a trial at one set of parameters, and that of one worker at all of them: minutes, and hours."""


@dataclass(frozen=True, eq=False)
class _Prediction:
    trial: Trial
    summarise: Callable[..., np.ndarray]

    def __call__(self, values: np.ndarray, *weights: np.ndarray) -> Ledger:
        measured, failures = self.trial.measure(values)
        with np.errstate(all="ignore"):
            found = self.summarise(measured, *weights)
        return Ledger.of(found, np.where(np.isnan(found), failures[:, None], Reason.ok))


@dataclass(frozen=True, eq=False)
class ModelSource:
    """The run, with the options that say how to predict from it."""

    result: Outcome
    options: Dosing

    def __post_init__(self) -> None:
        """Refuse a wrong interval or level before any work."""
        self.result.settings.under({"interval": self.options.interval, "level": self.options.level})

    @cached_property
    def estimator(self) -> PKModel:
        estimator = self.result.analysis.plan.estimator if self.result.has_fit else None
        if not isinstance(estimator, PKModel):
            raise InputError(NOT_PK)
        return estimator

    @property
    def model(self) -> Model:
        """As it was declared, and not yet joined to any records."""
        return self.estimator.form

    @property
    def fitted(self) -> PKFit:
        fitted = self.result.analysis.fitted if self.result.has_fit else None
        if not isinstance(fitted, PKFit):
            raise InputError(NOT_PK)
        return fitted

    @cached_property
    def routes(self) -> Routes:
        return Routes(self.model, self.fitted.problem)

    @cached_property
    def covariates(self) -> StudyCovariates:
        return StudyCovariates(self.model, self.fitted.problem.records, self.routes.usual_rows)

    @cached_property
    def scheduler(self) -> Scheduler:
        following = RegimenColumns(self.covariates, self.routes)
        for column, text in self._formulas.items():
            with located(f"--set {column}"):
                following.given[column] = following.read(column, text)
        return Scheduler(self.estimator.text_form, self.fitted.problem, following)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The covariates that are --set to one value, by their columns."""
        return {c: self.covariates.value(c, value) for c, value in self._set.items() if c not in self._formulas}

    @cached_property
    def _formulas(self) -> dict[str, str]:
        """The columns of numbers that are --set to a formula."""
        texts = {column: str(value) for column, value in self._set.items() if self.covariates.is_numeric(column)}
        return {self.covariates.covariate(column): text for column, text in texts.items() if is_formula(column, text)}

    @cached_property
    def _set(self) -> dict[str, Any]:
        return {self.column(key): value for key, value in named("--set", self.options.set).items()}

    @cached_property
    def rule(self) -> Rule:
        """The run's, unless that needs refits within each replicate."""
        rule = self.result.settings.under({"interval": self.options.interval, "level": self.options.level}).rule
        if self.options.interval in NESTED:
            raise InputError(f"Predictions have no {rule.method} interval. Choose another, such as {DEFAULT}.")
        return rule.unnested

    @property
    def estimates(self) -> np.ndarray:
        own = self.result.distribution.estimates[: len(self.fitted.problem.layout.names)]
        return np.array([estimate.value for estimate in own])

    @property
    def ranks(self) -> int:
        """How many random numbers make a subject."""
        return len(self.model.effect_names) + bool(self.model.mixture)

    def column(self, given: str) -> str:
        return self.fitted.problem.records.table.column(given)

    def quantities(self, targets: Sequence[str] = ()) -> Quantities:
        if not self.options.of and not targets:
            example = next((name for name, node in self.model.variables.items() if leaves([node], "amount")), "A(1)")
            raise InputError(f'Say what to compute, as in --of "area = auc({example}, 0, 24)".')
        return Quantities.read(self.model, self.fitted.problem.records, self.options.of, targets)

    def columns_read(
        self, quantities: Quantities, regimens: Sequence[Regimen], varied: Collection[str] = ()
    ) -> list[str]:
        """The covariates on which these quantities can depend under these regimens, with any that are `varied`."""
        following, dosed, found = self.scheduler.following, bool(regimens[0].parts), list(varied)
        roots = tracing_model(self.model, quantities.curves).roots()
        items = list(map(str.upper, self.covariates.columns_in(roots)))
        if "AMT" in items and not dosed:
            remedy = "Give --regimen." if self.model.compartments else "With no compartment to dose, give --design."
            raise InputError(f"What is asked depends on AMT. {remedy}")
        if "DV" in items:
            raise InputError(
                "What is asked depends on DV, as through an observed baseline, and simulated subjects have none. Put "
                "that value in a column of its own, and fit the model again."
            )
        for column in self.covariates.read_by(roots):
            rule = None if column in (*self.settings, *varied) else following.rule(column, dosed)
            if rule is None:
                if column not in (*self.settings, *varied) and (obstacle := following.obstacle(column, dosed)):
                    raise InputError(obstacle)
                found.append(column)
            elif isinstance(rule, Node):
                found += leaves([rule], "name")
        found += [self.covariates.covariate(self.column(used)) for regimen in regimens for used in regimen.columns]
        return list(dict.fromkeys(found))

    def subject_notes(
        self, quantities: Quantities, regimens: Sequence[Regimen], study: pd.DataFrame, varied: Collection[str] = ()
    ) -> list[Note]:
        """Say how the simulated subjects, who are like those of `study`, were made, dosed and observed."""
        covariates, following, dosed = self.covariates, self.scheduler.following, bool(regimens[0].parts)
        roots = tracing_model(self.model, quantities.curves).roots()
        lent, notes = [c for c in self.columns_read(quantities, regimens, varied) if c not in varied], []
        for column in (c for c in covariates.read_by(roots) if c not in (*self.settings, *varied)):
            if column not in lent:
                notes.append(following.description(column, dosed))
            elif dosed:
                notes += following.warnings(column)
        observed = [column for column in covariates.columns_in(roots) if column.upper() == "CMT"]
        notes = covariates.notes(study, [*lent, *observed], self.settings, varied) + notes
        notes += [note for regimen in regimens for note in self.routes.notes(regimen)]
        return list(dict.fromkeys(self.population_notes() + notes))

    def population_notes(self) -> list[Note]:
        """Say that a run on a patient's own levels does not make the simulated subjects that patient."""
        if self.fitted.problem.subjects == 1:
            return [Note("simulation.one_patient")]
        return [Note("simulation.evaluated")] if self.fitted.found.evaluated else []

    def trial(self, measures: Sequence[Measure], regimen: Regimen, subjects: VirtualSubjects) -> Trial:
        return Trial.of(self.scheduler, self.model, measures, regimen, subjects)

    def checked_trial(
        self, measures: Sequence[Measure], regimen: Regimen, subjects: VirtualSubjects, pool: Pool
    ) -> Trial:
        """A trial that can be solved at the estimates, and at every fit of the run in a time that one could wait."""
        run, count = self.result.distribution, len(subjects.ranks)
        fits = 1 + len(run.ledger) + len(run.jackknife.values)
        with showing("Simulating", lambda: f"'{regimen.name}' at the estimates"):
            trial = self.trial(measures, regimen, subjects)
            if (share := min(_MOST_WORK, _MOST_WORK_EACH * pool.workers / fits) / trial.work) < 1:
                raise InputError(
                    f"The regimen '{regimen.name}' is too large to simulate, with {counted(trial.doses, 'dose')} for "
                    f"each subject at {counted(fits, 'set')} of parameters. Ask for earlier times, use ss for a long "
                    f"regimen, or simulate at most {counted(int(share * count), 'subject')} over all groups."
                )
            trial.refuse_unsolved(self.estimates, regimen)
        return trial

    def typical(self, covariates: Sequence[Mapping[str, Any]]) -> VirtualSubjects:
        """Subjects with these covariates, and random effects of zero."""
        return VirtualSubjects.typical(pd.DataFrame(covariates, range(len(covariates))), self.ranks)

    def predicted(
        self,
        trial: Trial,
        summarise: Callable[..., np.ndarray],
        results: Sequence[Estimate],
        pool: Pool,
        lenders: np.ndarray | None = None,
        shares: Mapping[int, int] | None = None,
    ) -> Extended:
        """Summarise a trial's measures at every fit of the run.

        `lenders` are some of the study's subjects, whose weights in each fit `summarise` then takes as well.
        `shares` is as in a `Consequence`.
        """
        largest = max(1, _CELLS // (len(trial.draws) * len(trial.columns)))
        prediction = _Prediction(trial, summarise)
        units = None if lenders is None else self.fitted.subject_unit[lenders]
        consequence = Consequence(results, prediction, trial.uses(), largest, self._covariances, units, shares or {})
        return extended(self.result.analysis.bootstrap, self.result.distribution, consequence, pool, "Simulating")

    @cached_property
    def _covariances(self) -> list[tuple[int, int, int]]:
        """Where each covariance lies among the estimates, and then its two variances."""
        layout = self.fitted.problem.layout
        place = layout.names.index
        return [
            (k, place(entry.block.names[entry.row, entry.row]), place(entry.block.names[entry.column, entry.column]))
            for k, entry in enumerate(layout.entries, len(layout.parameters))
            if entry.row != entry.column
        ]

    def unit(self, key: str) -> str | None:
        """The unit of a variable, a column or a quantity: from the options, or else from the model."""
        known = {p.name: p.unit for p in self.model.parameters} | dict(self.model.units)
        known |= named("--unit-of", self.options.unit_of)
        folded = {"".join(name.split()).casefold(): unit for name, unit in known.items()}
        return known.get(key) or folded.get("".join(key.split()).casefold())

    def notes(self) -> list[Note]:
        """What the reader should know of the run behind the predictions."""
        run, notes = self.result.distribution, []
        if not len(run.ledger):
            notes.append(Note("simulation.no_replicates"))
        elif failed := int(np.count_nonzero(run.ledger.statuses())):
            notes.append(Note("simulation.failed_replicates", failed=failed, attempts=len(run.ledger)))
        if self.model.mixture:
            notes.append(Note("simulation.mixture"))
        if self.options.interval is None and (own := self.result.settings.interval) in NESTED:
            notes.append(Note("simulation.unnested", method=own))
        return [*notes, Note("simulation.model_trusted")]
