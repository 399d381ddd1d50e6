"""A finished PK run, as the source of predictions and of their intervals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from bootwise.core.errors import InputError, counted
from bootwise.core.keywords import named
from bootwise.core.pool import Pool
from bootwise.core.reasons import Reason
from bootwise.expressions.nodes import leaves
from bootwise.nlme.model.definition import Model
from bootwise.nlme.simulation.covariates import Covariates
from bootwise.nlme.simulation.quantities import Measure, Quantities
from bootwise.nlme.simulation.regimens import Regimen
from bootwise.nlme.simulation.schedule import Scheduler
from bootwise.nlme.simulation.trial import Subjects, Trial, tracing_model
from bootwise.pk.estimator import PKModel
from bootwise.pk.fitted import PKFit
from bootwise.resampling.consequences import Consequence, Extended, extended
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.methods import DEFAULT, NESTED, Method, Rule
from bootwise.resampling.ledger import Ledger
from bootwise.runs.planning.estimators import WHO_HAS
from bootwise.runs.planning.settings import Texts, UnitsOf
from bootwise.runs.results.follow_up import Seeded
from bootwise.runs.results.outcome import Outcome

_CELLS = 300_000
"""Sets of parameters, times subjects, times measures, in one batch."""
_PRECISION = 1e-4
"""More than the relative error of any exposure."""


class Options(Seeded):
    """The options that `simulate` and `forest` share."""

    of: Texts = []
    set: Annotated[dict[str, str | float], BeforeValidator(lambda given: named("--set", given))] = {}
    unit_of: UnitsOf = {}
    show_labels: bool | None = None
    interval: Method | None = None
    level: float | None = None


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
class Source:
    """The run, with the options that say how to predict from it."""

    result: Outcome
    options: Options

    @cached_property
    def estimator(self) -> PKModel:
        estimator = self.result.analysis.plan.estimator if self.result.has_fit else None
        if not isinstance(estimator, PKModel):
            raise InputError(f"{WHO_HAS['subjects']} Make one with bootwise pk.")
        return estimator

    @property
    def model(self) -> Model:
        """As it was declared, and not yet joined to any records."""
        return self.estimator.form

    @property
    def fitted(self) -> PKFit:
        fitted = self.result.analysis.fitted
        assert isinstance(fitted, PKFit)
        return fitted

    @cached_property
    def scheduler(self) -> Scheduler:
        return Scheduler(self.estimator.text_form, self.fitted.problem)

    @cached_property
    def covariates(self) -> Covariates:
        return Covariates(self.model, self.scheduler.study.records)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The covariates that are --set, by their columns."""
        given = {self.column(key): value for key, value in self.options.set.items()}
        return {column: self.covariates.value(column, value) for column, value in given.items()}

    @cached_property
    def rule(self) -> Rule:
        """The run's, unless that needs refits within each replicate."""
        rule = self.result.settings.under({"interval": self.options.interval, "level": self.options.level}).rule
        if self.options.interval in NESTED:
            raise InputError(f"Predictions have no {rule.method} interval. Choose another, such as {DEFAULT}.")
        return rule.unnested

    @property
    def estimates(self) -> np.ndarray:
        own = self.result.distribution.estimates[: len(self.scheduler.study.layout.names)]
        return np.array([estimate.value for estimate in own])

    @property
    def ranks(self) -> int:
        """How many random numbers make a subject."""
        return len(self.model.effect_names) + bool(self.model.mixture)

    def column(self, given: str) -> str:
        return self.scheduler.study.records.table.column(given)

    def quantities(self, targets: Sequence[str] = ()) -> Quantities:
        if not self.options.of and not targets:
            example = next((name for name, node in self.model.variables.items() if leaves([node], "amount")), "A(1)")
            raise InputError(f'Say what to compute, as in --of "area = auc({example}, 0, 24)".')
        return Quantities.read(self.model, self.scheduler.study.records, self.options.of, targets)

    def columns_read(self, quantities: Quantities, regimens: Sequence[Regimen]) -> list[str]:
        """The covariates on which these quantities can depend, under these regimens."""
        read = self.covariates.read_by(tracing_model(self.model, quantities.curves).roots())
        dosing = (self.covariates.covariate(self.column(used)) for regimen in regimens for used in regimen.columns)
        return list(dict.fromkeys([*read, *dosing]))

    def trial(self, measures: Sequence[Measure], regimen: Regimen, subjects: Subjects) -> Trial:
        return Trial.of(self.scheduler, self.model, measures, regimen, subjects)

    def typical(self, covariates: Sequence[Mapping[str, Any]]) -> Subjects:
        """Subjects with these covariates, and random effects of zero."""
        return Subjects.typical(pd.DataFrame(covariates, range(len(covariates))), self.ranks)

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
        prediction, units = (
            _Prediction(trial, summarise),
            None if lenders is None else self.fitted.subject_unit[lenders],
        )
        consequence = Consequence(
            results, prediction, trial.uses(), largest, _PRECISION, self._covariances, units, shares or {}
        )
        return extended(self.result.analysis.bootstrap, self.result.distribution, consequence, pool, "Simulating")

    @cached_property
    def _covariances(self) -> list[tuple[int, int, int]]:
        """Where each covariance lies among the estimates, and then its two variances."""
        layout = self.scheduler.study.layout
        place = layout.names.index
        return [
            (k, place(entry.block.names[entry.row, entry.row]), place(entry.block.names[entry.column, entry.column]))
            for k, entry in enumerate(layout.entries, len(layout.parameters))
            if entry.row != entry.column
        ]

    def unit(self, key: str) -> str | None:
        """The unit of a variable, a column or a quantity: from the options, or else from the model."""
        known = {p.name: p.unit for p in self.model.parameters} | dict(self.model.units) | self.options.unit_of
        folded = {"".join(name.split()).casefold(): unit for name, unit in known.items()}
        return known.get(key) or folded.get("".join(key.split()).casefold())

    def notes(self) -> list[str]:
        """What the reader should know of the run behind the predictions."""
        run, notes = self.result.distribution, []
        if not len(run.ledger):
            notes.append("There are no intervals, because the run has no replicates. Run it again without -B 0.")
        elif failed := int(np.count_nonzero(run.ledger.statuses())):
            notes.append(f"The run has {counted(failed, 'failed replicate')} of {len(run.ledger):,}, left out here.")
        if self.model.mixture:
            notes.append(
                "The typical subject is in the subpopulation of the middle rank. The others are in all, by share."
            )
        if self.options.interval is None and (own := self.result.settings.interval) in NESTED:
            notes.append(f"The run's {own} interval is not available for predictions, so they have the default one.")
        return [*notes, "The intervals take the model as right. Look at bootwise check before relying on them."]
