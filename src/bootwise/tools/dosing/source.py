"""A run or a model, with the options that say which subjects to predict for, and how they are dosed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, located, suggestion
from bootwise.core.keywords import named
from bootwise.core.notes import Note
from bootwise.expressions.nodes import leaves
from bootwise.nlme.data.records import Records
from bootwise.nlme.engine.binding import bind
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.model.definition import Model
from bootwise.nlme.simulation.covariates import StudyCovariates
from bootwise.nlme.simulation.population import model_columns, stand_in, with_an_observation
from bootwise.nlme.simulation.quantities import Quantities, model_names, names_read
from bootwise.nlme.simulation.regimen_columns import RegimenColumns
from bootwise.nlme.simulation.regimens import Regimen
from bootwise.nlme.simulation.routes import Routes
from bootwise.nlme.simulation.schedule import Scheduler
from bootwise.nlme.simulation.trial import VirtualSubjects
from bootwise.resampling.consequences import Extended
from bootwise.resampling.intervals.distribution import Row
from bootwise.resampling.intervals.methods import DEFAULT, NESTED, Rule
from bootwise.tables.source import Source
from bootwise.tables.table import Table, fold
from bootwise.tools.dosing import Dosing
from bootwise.tools.dosing.set_values import SetValues, read_constant
from bootwise.tools.fits import Fits


@dataclass(frozen=True, eq=False)
class ModelSource:
    fits: Fits
    options: Dosing
    regimens: Sequence[str] = ()
    targets: Sequence[str] = ()
    subjects: Any = None
    """The table of --population, as it was given."""
    patients: Records | None = field(default=None, kw_only=True)
    """The records of those who are forecast. For a model with no run, they show how doses are given."""
    final: "ModelSource | None" = field(default=None, kw_only=True)
    """For a model that some replicates chose, the source that has the final one."""

    def __post_init__(self) -> None:
        """Refuse a wrong interval or level before any work."""
        _ = self.rule

    @property
    def model(self) -> Model:
        return self.fits.model

    @cached_property
    def choices(self) -> "list[ModelSource]":
        """After a search, the same for each model that its replicates chose."""
        return [replace(self, fits=fits, final=self) for fits in self.fits.choices]

    @cached_property
    def acting(self) -> list[str]:
        """The covariates of any of those models."""
        return list(dict.fromkeys(column for each in (self, *self.choices) for column in each.covariates.acting))

    @cached_property
    def study(self) -> Problem:
        """With no data, it is a stand-in that has the columns which the model and the regimens read."""
        if self.fits.study:
            return self.fits.study
        text = self.fits.pk.text_form
        if self.patients:
            return bind(self.model, with_an_observation(text, self.patients), "focei")
        columns = [*model_columns(text), *self._dose_columns]
        return bind(self.model, stand_in(text, columns, self.population_table), "focei")

    @cached_property
    def _dose_columns(self) -> list[str]:
        return [used for each in self.regimens for used in Regimen.read(each).columns]

    @cached_property
    def routes(self) -> Routes:
        return Routes(self.model, self.study)

    @cached_property
    def covariates(self) -> StudyCovariates:
        return StudyCovariates(self.model, self.study.records, self.routes.usual_rows, self.fits.study is not None)

    @cached_property
    def population(self) -> StudyCovariates:
        """The subjects who lend their covariates."""
        if self.population_table is None or self.fits.run is None:
            return self.covariates
        records = stand_in(self.fits.pk.text_form, filter(None, self.study.records.table.names), self.population_table)
        return StudyCovariates(self.model, records, is_fitted=False)

    @property
    def lends_weights(self) -> bool:
        """Whether those are the subjects that the run's replicates drew."""
        return self.fits.run is not None and self.population_table is None

    @cached_property
    def population_table(self) -> Table | None:
        wanted = ["ID", *model_columns(self.fits.pk.text_form)]
        source = Source(self.subjects, columns=named("--column", self.options.column))
        return None if self.subjects is None else source.table(wanted)

    @cached_property
    def scheduler(self) -> Scheduler:
        following = RegimenColumns(self.covariates, self.routes)
        for column, text in self.set.formulas.items():
            with located(f"--set {column}"):
                following.given[column] = following.read(column, text)
        return Scheduler(self.fits.pk.text_form, self.study, following)

    @cached_property
    def set(self) -> SetValues:
        given = named("--set", self.options.set)
        return SetValues(given, self.covariates, self.final.set.constants if self.final else self._constants(given))

    def _constants(self, given: Mapping[str, Any]) -> dict[str, list[float]]:
        """Refuse any name that is neither a column nor read by what is asked."""
        found, table = {}, self.study.records.table
        for key in given:
            if table.find(key) or any(fold(key) == fold(used) for used in self._dose_columns if self.patients):
                continue
            if fold(key) in map(fold, model_names(self.model)):
                raise InputError(
                    f"--set {key}: the model computes {key}, so it cannot be set. Change the model itself."
                )
            if fold(key) not in map(fold, names_read([*self.options.of, *self.targets])):
                hint = suggestion(key, filter(None, table.names if self.fits.run else self.covariates.acting))
                raise InputError(f"{table.source} has no column '{key}', and no --of or --target reads it. {hint}")
            found[key] = read_constant(key, given[key])
        return found

    @cached_property
    def rule(self) -> Rule:
        """The run's, unless that needs refits within each replicate."""
        rule = self.fits.settings.under({"interval": self.options.interval, "level": self.options.level}).rule
        if self.options.interval in NESTED:
            raise InputError(f"Predictions have no {rule.method} interval. Choose another, such as {DEFAULT}.")
        return rule.unnested

    @property
    def ranks(self) -> int:
        """How many random numbers make a subject."""
        return len(self._ranked)

    @property
    def own_ranks(self) -> list[int]:
        """Which of them this model takes, if it is one of several."""
        return list(map((self.final or self)._ranked.index, _random_names(self.model)))

    @cached_property
    def _ranked(self) -> list[str]:
        """What each of them is for. An effect has the same one in every model."""
        return list(dict.fromkeys(name for each in (self, *self.choices) for name in _random_names(each.model)))

    def column(self, given: str) -> str:
        """As the study spells it, or else the patients."""
        table = self.study.records.table
        return table.find(given) or (self.patients.table if self.patients else table).column(given)

    @cached_property
    def quantities(self) -> Quantities:
        if not self.options.of and not self.targets:
            example = next((name for name, node in self.model.variables.items() if leaves([node], "amount")), "A(1)")
            raise InputError(f'Say what to compute, as in --of "area = auc({example}, 0, 24)".')
        records, lenient = self.patients or self.study.records, self.final is not None
        return Quantities.read(self.model, records, self.options.of, self.targets, self.set.cases, lenient)

    def typical(self, covariates: Sequence[Mapping[str, Any]]) -> VirtualSubjects:
        """Subjects with these covariates, and random effects of zero."""
        return VirtualSubjects.typical(pd.DataFrame(covariates, range(len(covariates))), self.ranks)

    @np.errstate(invalid="ignore")
    def rows(self, found: Extended) -> list[Row]:
        """With their intervals. An amount is infinite in a replicate where none is enough."""
        return found.rows(self.rule)

    def unit(self, key: str) -> str | None:
        """The unit of a variable, a column or a quantity: from the options, the run's, or else the model."""
        known = {p.name: p.unit for p in self.model.parameters} | dict(self.model.units)
        known |= {**self.fits.settings.unit_of, **named("--unit-of", self.options.unit_of)}
        folded = {"".join(name.split()).casefold(): unit for name, unit in known.items()}
        return known.get(key) or folded.get("".join(key.split()).casefold())

    def notes(self) -> list[Note]:
        """What the reader should know of the run or the model behind the predictions."""
        notes = self.fits.notes() + self.fits.choice_notes()
        if self.model.mixture:
            notes.append(Note("simulation.mixture"))
        if self.options.interval is None and (own := self.fits.settings.interval) in NESTED:
            notes.append(Note("simulation.unnested", method=own))
        return [*notes, Note("simulation.model_trusted")] if self.fits.run else notes

    def record(self) -> dict[str, Any]:
        """What it takes to make the same again, with the hash of each file that no run folder holds."""
        record = self.options.record() | self.fits.record()
        if self.population_table:
            record |= {"population": self.population_table.title, "population_sha256": self.population_table.sha256()}
        return record


def _random_names(model: Model) -> list[str]:
    return [*model.effect_names, *(["the subpopulation"] if model.mixture else [])]
