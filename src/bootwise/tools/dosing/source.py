"""A run or a model, with the options that say which subjects to predict for, and how they are dosed."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, counted, located, suggestion
from bootwise.core.keywords import named
from bootwise.core.notes import Note
from bootwise.core.pool import Pool
from bootwise.core.progress import progress_bar, showing
from bootwise.core.reasons import Reason
from bootwise.expressions.nodes import Node, leaves, walk
from bootwise.nlme.data.records import Records
from bootwise.nlme.engine.binding import bind
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.model.definition import Model
from bootwise.nlme.simulation.covariates import MAX_GROUPS, StudyCovariates
from bootwise.nlme.simulation.population import model_columns, stand_in, with_an_observation
from bootwise.nlme.simulation.quantities import Measure, Quantities, model_names, names_read
from bootwise.nlme.simulation.regimen_columns import RegimenColumns, is_formula
from bootwise.nlme.simulation.regimens import Regimen
from bootwise.nlme.simulation.routes import Routes
from bootwise.nlme.simulation.schedule import Scheduler
from bootwise.nlme.simulation.trial import Trial, VirtualSubjects, tracing_model
from bootwise.resampling.consequences import Consequence, Extended
from bootwise.resampling.intervals.distribution import Row
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.methods import DEFAULT, NESTED, Rule
from bootwise.resampling.ledger import Ledger
from bootwise.tables.frames import label
from bootwise.tables.numbers import read_number
from bootwise.tables.source import Source
from bootwise.tables.table import Table, fold
from bootwise.tools.dosing import Dosing
from bootwise.tools.fits import Fits

_CELLS = 300_000
"""Sets of parameters, times subjects, times measures, in one batch."""
_MOST_WORK, _MOST_WORK_EACH = 1e8, 1e10
"""The work of a trial at one set of parameters, and that of one worker at all of them: minutes, and hours."""


MOST_SETTINGS = 2 * MAX_GROUPS
"""The groups that several values of --set may make."""


class Predictor(Protocol):
    """Gives further results from rows of one model's values, and perhaps from the weights of the study's subjects."""

    def __call__(self, values: np.ndarray, /, *weights: np.ndarray) -> Ledger: ...

    def uses(self) -> np.ndarray:
        """For each of the model's estimated values, whether the results can depend on it."""

    @property
    def cells(self) -> int:
        """How many numbers it holds for each row."""


@dataclass(frozen=True, eq=False)
class Summarised:
    """A `Predictor` that reduces the measures of a trial."""

    trial: Trial
    summarise: Callable[..., np.ndarray]

    def __call__(self, values: np.ndarray, /, *weights: np.ndarray) -> Ledger:
        measured, failures = self.trial.measure(values)
        with np.errstate(all="ignore"):
            found = self.summarise(measured, *weights)
        return Ledger.of(found, np.where(np.isnan(found), failures[:, None], Reason.ok))

    def uses(self) -> np.ndarray:
        return self.trial.uses()

    @property
    def cells(self) -> int:
        return len(self.trial.draws) * len(self.trial.columns)


@dataclass(frozen=True, eq=False)
class _OfReplicates:
    """A predictor for the replicates that chose one model, whose values may not all be valid."""

    predictor: Predictor
    estimates: np.ndarray
    absent: np.ndarray
    """Which results that model lacks."""

    def __call__(self, values: np.ndarray, /, *weights: np.ndarray) -> Ledger:
        found = self.predictor(np.where(np.isnan(values), self.estimates, values), *weights)
        if np.isnan(values).any():
            found.reasons[np.isnan(values[:, self.predictor.uses()]).any(axis=1)] = Reason.not_identified
        found.reasons[:, self.absent] = Reason.absent
        return found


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
        return bind(self.model, stand_in(text, columns, self._population), "focei")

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
        if self._population is None or self.fits.run is None:
            return self.covariates
        records = stand_in(self.fits.pk.text_form, filter(None, self.study.records.table.names), self._population)
        return StudyCovariates(self.model, records, is_fitted=False)

    @property
    def lends_weights(self) -> bool:
        """Whether those are the subjects that the run's replicates drew."""
        return self.fits.run is not None and self._population is None

    @cached_property
    def _population(self) -> Table | None:
        wanted = ["ID", *model_columns(self.fits.pk.text_form)]
        source = Source(self.subjects, columns=named("--column", self.options.column))
        return None if self.subjects is None else source.table(wanted)

    @cached_property
    def scheduler(self) -> Scheduler:
        following = RegimenColumns(self.covariates, self.routes)
        for column, text in self._formulas.items():
            with located(f"--set {column}"):
                following.given[column] = following.read(column, text)
        return Scheduler(self.fits.pk.text_form, self.study, following)

    @cached_property
    def set_values(self) -> dict[str, list[Any]]:
        """The values of each covariate that is --set, but for formulas."""
        given = {
            column: self._several(column, value) for column, value in self._set.items() if column not in self._formulas
        }
        return {
            column: [*dict.fromkeys(self.covariates.value(column, v) for v in own)] for column, own in given.items()
        }

    @property
    def settings(self) -> dict[str, Any]:
        """The first value of each."""
        return {column: values[0] for column, values in self.set_values.items()}

    @cached_property
    def constants(self) -> dict[str, list[float]]:
        """What is --set, and is no column. Only --of and --target can read it."""
        if self.final:
            return self.final.constants
        found, table = {}, self.study.records.table
        for key, given in named("--set", self.options.set).items():
            if table.find(key) or any(fold(key) == fold(used) for used in self._dose_columns if self.patients):
                continue
            if fold(key) in map(fold, model_names(self.model)):
                raise InputError(
                    f"--set {key}: the model computes {key}, so it cannot be set. Change the model itself."
                )
            if fold(key) not in map(fold, names_read([*self.options.of, *self.targets])):
                hint = suggestion(key, filter(None, table.names if self.fits.run else self.covariates.acting))
                raise InputError(f"{table.source} has no column '{key}', and no --of or --target reads it. {hint}")
            numbers = [read_number(label(value), ".") for value in self._several(None, given)]
            found[key] = [*dict.fromkeys(number for number in numbers if number is not None and abs(number) < 1e30)]
            if not numbers or not set(numbers) <= set(found[key]):
                raise InputError(f"--set {key} takes numbers, as in {key}=0.5,1,2.")
        return found

    @cached_property
    def case_levels(self) -> list[str | None]:
        """The name of each case, in the JSON."""
        several = [key for key, values in self.constants.items() if len(values) > 1]
        return [level_of({key: case[key] for key in several}) for case in self.cases]

    @cached_property
    def cases(self) -> list[dict[str, float]]:
        """Each combination of the constants."""
        return combinations(self.constants)

    def refuse_several(self, remedy: str) -> None:
        if several := [key for key, values in (self.set_values | self.constants).items() if len(values) > 1]:
            raise InputError(f"--set {several[0]} takes one value here. {remedy}")

    def _several(self, column: str | None, given: Any) -> list[Any]:
        """Commas part the values, unless they belong to a label."""
        if not isinstance(given, str):
            return list(np.ravel(given).tolist())
        whole = column and not self.covariates.is_numeric(column) and given in self.study.records.table.levels(column)
        return [given] if whole else [part.strip() for part in given.split(",")]

    @cached_property
    def _formulas(self) -> dict[str, str]:
        """The columns of numbers that are --set to a formula."""
        texts = {column: str(value) for column, value in self._set.items() if self.covariates.is_numeric(column)}
        return {self.covariates.covariate(column): text for column, text in texts.items() if is_formula(column, text)}

    @cached_property
    def _set(self) -> dict[str, Any]:
        given, _ = named("--set", self.options.set), self.constants
        return {self.column(key): value for key, value in given.items() if self.study.records.table.find(key)}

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
        return Quantities.read(self.model, records, self.options.of, self.targets, self.cases, lenient)

    def lenders(self, columns: Sequence[str]) -> pd.DataFrame:
        """A row for each subject of the population, with these columns and those that are set."""
        frame = self.covariates.study(columns, self.settings, self.population)
        for column in frame if self._population else ():
            if column not in (*self.settings, *self.covariates.endpoint_columns):
                with located(self.population.records.table.source):
                    read = {cell: self.covariates.value(column, cell) for cell in frame[column].dropna().unique()}
                frame[column] = frame[column].map(read)
        return frame

    def columns_read(
        self, regimens: Sequence[Regimen], varied: Collection[str] = (), quantities: Quantities | None = None
    ) -> list[str]:
        """The covariates on which the quantities can depend under these regimens, with any that are `varied`."""
        following, dosed, found = self.scheduler.following, bool(regimens[0].parts), list(varied)
        roots = tracing_model(self.model, (quantities or self.quantities).curves).roots()
        items = list(map(str.upper, self.covariates.columns_in(roots)))
        if "AMT" in items and not dosed and not self.patients:
            remedy = "Give --regimen." if self.model.compartments else "With no compartment to dose, give --design."
            raise InputError(f"What is asked depends on AMT. {remedy}")
        if "DV" in items:
            raise InputError(
                "What is asked depends on DV, as through an observed baseline, and simulated subjects have none. Put "
                "that value in a column of its own, and fit the model again."
            )
        if self._observes_nothing(roots):
            raise InputError("What is asked depends on CMT, and no data show which is observed. Give --set CMT=...")
        for column in self.covariates.read_by(roots):
            rule = None if column in (*self.settings, *varied) else following.rule(column, dosed)
            if rule is None:
                if column not in (*self.settings, *varied) and (obstacle := following.obstacle(column, dosed)):
                    raise InputError(obstacle)
                found.append(column)
            elif isinstance(rule, Node):
                found += leaves([rule], "name")
        found += [self.covariates.covariate(self.column(used)) for regimen in regimens for used in regimen.columns]
        found += (
            [column for each in self.choices for column in each.columns_read(regimens, varied)]
            if quantities is None
            else []
        )
        return list(dict.fromkeys(found))

    def _observes_nothing(self, roots: Sequence[Node]) -> bool:
        """With no data, CMT is 0. A stream's F knows what that means, and the user's own tests of it do not."""
        if self.fits.study or "CMT" in self.settings or self.study.records.compartment_numbers(self.model).any():
            return False
        own = walk(roots, stop=[node for key, node in self.model.variables.items() if key == "F"])
        return not (self.patients and len(self.patients.observed)) and any(
            node.op == "name" and node.value.upper().startswith("CMT") for node in own
        )

    def subject_notes(
        self, regimens: Sequence[Regimen], study: pd.DataFrame, varied: Collection[str] = ()
    ) -> list[Note]:
        """Say how the simulated subjects, who are like those of `study`, were made, dosed and observed."""
        covariates, roots = self.covariates, tracing_model(self.model, self.quantities.curves).roots()
        lent = [column for column in self.columns_read(regimens, varied) if column not in varied]
        observed = [column for column in covariates.columns_in(roots) if column.upper() == "CMT"]
        given = {c: sorted(study[c].dropna().unique()) for c in lent if self._population} | self.set_values
        notes = self.population_notes() + [
            note for column, values in given.items() for note in covariates.unusual(column, values)
        ]
        notes += covariates.notes(study, [*lent, *observed], self.settings, varied)
        return list(dict.fromkeys(notes + self.dosing_notes(regimens, varied)))

    def dosing_notes(self, regimens: Sequence[Regimen], varied: Collection[str] = ()) -> list[Note]:
        """Say how the regimens are given, and which columns follow them."""
        following, dosed = self.scheduler.following, bool(regimens[0].parts)
        read = self.covariates.read_by(tracing_model(self.model, self.quantities.curves).roots())
        notes = []
        for column in (column for column in read if column not in (*self.settings, *varied)):
            if following.rule(column, dosed) is not None:
                notes.append(following.description(column, dosed))
            elif dosed:
                notes += following.warnings(column)
        return list(dict.fromkeys(notes + [note for regimen in regimens for note in self.routes.notes(regimen)]))

    def population_notes(self) -> list[Note]:
        """Say that a run on a patient's own levels does not make the simulated subjects that patient."""
        if (fitted := self.fits.fitted) and fitted.problem.subjects == 1:
            return [Note("simulation.one_patient")]
        return [Note("simulation.evaluated")] if fitted and fitted.found.evaluated else []

    def trial(self, measures: Sequence[Measure], regimen: Regimen, subjects: VirtualSubjects) -> Trial:
        places = list(map((self.final or self)._ranked.index, _random_names(self.model)))
        return Trial.of(
            self.scheduler, self.model, measures, regimen, replace(subjects, ranks=subjects.ranks[:, places])
        )

    def checked_trial(
        self, measures: Sequence[Measure], regimen: Regimen, subjects: VirtualSubjects, pool: Pool
    ) -> Trial:
        """A trial that can be solved at the estimates, and at every fit of the run in a time that one could wait."""
        if self.final:
            return self.trial(measures, regimen, subjects)
        run, count = self.fits.distribution, len(subjects.ranks)
        fits = 1 + len(run.ledger) + len(run.jackknife.values) if run else 1
        with showing("Simulating", lambda: f"'{regimen.name}' at the estimates"):
            trial = self.trial(measures, regimen, subjects)
            if (share := min(_MOST_WORK, _MOST_WORK_EACH * pool.workers / fits) / trial.work) < 1:
                raise InputError(
                    f"The regimen '{regimen.name}' is too large to simulate, with {counted(trial.doses, 'dose')} for "
                    f"each subject at {counted(fits, 'set')} of parameters. Ask for earlier times, use ss for a long "
                    f"regimen, or simulate at most {counted(int(share * count), 'subject')} over all groups."
                )
            trial.refuse_unsolved(self.fits.estimates, regimen)
        return trial

    def typical(self, covariates: Sequence[Mapping[str, Any]]) -> VirtualSubjects:
        """Subjects with these covariates, and random effects of zero."""
        return VirtualSubjects.typical(pd.DataFrame(covariates, range(len(covariates))), self.ranks)

    def predicted(
        self,
        predictor: "Callable[[ModelSource], Predictor]",
        results: Sequence[Estimate],
        pool: Pool | None,
        lenders: np.ndarray | None = None,
        shares: Mapping[int, int] | None = None,
    ) -> Extended:
        """Compute some results at every fit. `predictor` makes their function for one model.

        `lenders` are some of the study's subjects, whose weights in each fit that function then takes as well.
        `shares` is as in a `Consequence`. With no `pool`, only the estimates are used.
        """
        own, fitted = predictor(self), self.fits.fitted
        units = fitted.subject_unit[lenders] if fitted and lenders is not None and self.lends_weights else None
        consequence = Consequence(results, own, own.uses(), max(1, _CELLS // own.cells), (), units, shares or {})
        if pool is None:
            return self.fits.at_estimates(consequence)
        others = []
        with (
            progress_bar("Preparing the replicates' models", len(self.choices))
            if self.choices
            else nullcontext(int) as advance
        ):
            for each in self.choices:
                with located("A model that some replicates chose"):
                    lacking = np.isin([result.name for result in results], each.quantities.absent)
                    others.append(_OfReplicates(predictor(each), each.fits.estimates, lacking))
                advance(1)
        return self.fits.extended(consequence, pool, "Simulating", others)

    @np.errstate(invalid="ignore")
    def rows(self, found: Extended) -> list[Row]:
        """With their intervals. An amount is infinite in a replicate where none is enough."""
        return found.rows(self.rule)

    def unit(self, key: str) -> str | None:
        """The unit of a variable, a column or a quantity: from the options, or else from the model."""
        known = {p.name: p.unit for p in self.model.parameters} | dict(self.model.units)
        known |= named("--unit-of", self.options.unit_of)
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
        if self._population:
            record |= {"population": self._population.title, "population_sha256": self._population.sha256()}
        return record


def combinations(values: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    if np.prod([len(own) for own in values.values()], dtype=float) > MOST_SETTINGS:
        raise InputError(f"The values of --set make over {MOST_SETTINGS} groups. Give fewer at a time.")
    return [dict(zip(values, each)) for each in product(*values.values())]


def level_of(values: Mapping[str, Any]) -> str | None:
    """Name a group by its value or, if several tell it from the others, by each with its name."""
    if len(values) == 1:
        return label(*values.values())
    return ", ".join(f"{key} {label(value)}" for key, value in values.items()) or None


def _random_names(model: Model) -> list[str]:
    return [*model.effect_names, *(["the subpopulation"] if model.mixture else [])]
