"""`forecast`: each patient's mode and posterior, and from those the exposures and amounts under new regimens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from bootwise.core.errors import InputError, suggestion
from bootwise.core.keywords import named
from bootwise.core.notes import Note
from bootwise.core.pool import Pool, Threads, all_batches
from bootwise.nlme.data.records import ITEMS, Records
from bootwise.nlme.engine.conditionals import Modes
from bootwise.nlme.engine.predictions import linearise
from bootwise.nlme.simulation.patients import (
    check_records,
    new_records,
    refuse_early_levels,
    refuse_missing_codes,
    subjects_of,
)
from bootwise.nlme.simulation.population import model_columns
from bootwise.nlme.simulation.posterior import Posterior, effective_size
from bootwise.nlme.simulation.regimen_columns import is_formula
from bootwise.nlme.simulation.regimens import Regimen, chosen_regimens
from bootwise.resampling.intervals.distribution import Row
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.tables.source import Source
from bootwise.tables.table import fold
from bootwise.tools.dosing import wording
from bootwise.tools.dosing.amounts import DoseResponse, Goal, chosen_reach
from bootwise.tools.dosing.predictors import Predictor, predicted
from bootwise.tools.dosing.source import ModelSource
from bootwise.tools.dosing.summaries import result_names
from bootwise.tools.fits import Fits
from bootwise.tools.follow_up import FollowUp
from bootwise.tools.forecast import Forecast
from bootwise.tools.forecast.findings import AS_RECORDED, MOST_PAGES, Patient, patients_of
from bootwise.tools.forecast.record import follow_up
from bootwise.tools.forecast.ward import (
    CARRIED,
    PatientAmounts,
    PatientExposures,
    PatientResults,
    Ward,
    sampling_errors,
)

_MOST_WORK = 1e11
"""The work is in records solved by one worker, of which this many take hours."""


def forecast(fits: Fits, options: Forecast) -> FollowUp:
    """Find each patient's posterior, and take it through each regimen at every fit of the run."""
    if options.patients is None:
        raise InputError("Give the patients' records, as a file or a table.")
    if options.start is not None and not abs(options.start) < 1e15:
        raise InputError("--from is a time on the patients' own clock, as in --from 48.")
    regimens = chosen_regimens(options.regimen, False) if options.regimen else [AS_RECORDED]
    reach = chosen_reach(options.reach, regimens, options.target)
    source = ModelSource(fits, options, options.regimen, options.target, patients=_records(fits, options, regimens))
    if several := [column for column, values in source.set.columns.items() if len(values) > 1]:
        raise InputError(f"--set {several[0]} takes one value, since a patient has one. Forecast each in turn.")
    ward = Ward(source, options.start, options.draws)
    problem = ward.problem
    refuse_early_levels(
        problem, linearise(ward.conditionals.space, ward.natural, np.zeros((problem.subjects, problem.effects)))
    )
    with options.machine.pool(holds_gil=False) as pool:
        batches = all_batches("Modes", partial(_best_modes, ward), problem.subjects, pool, 500)
        patients = patients_of(
            ward, Modes(*map(np.array, zip(*(each for batch in batches for each in batch)))), regimens
        )
        if not any(patient.is_explained for patient in patients):
            raise wording.refusal(patients[0].notes[:1])
        if options.regimen or options.of or options.target:
            _refuse_too_large(ward, regimens, pool)
            # The workers share the replicates if there are any, and otherwise the patients.
            outer, inner = (Threads(1), pool) if len(fits.ledger) else (pool, None)
            work = _Forecaster(ward, regimens, reach, inner)
            if work.sought:
                patients = _for_all("Amounts", work.with_amounts, patients, outer)
                work = work.given(patients)
                if len(work.sought) == len(regimens) and np.isnan(list(work.amounts.values())).all():
                    raise wording.refusal(next(patient for patient in patients if patient.is_explained).notes[-1:])
            patients = _for_all("Forecasts", work.with_exposures, patients, outer)
    return follow_up(ward, patients, regimens, options)


def _records(fits: Fits, options: Forecast, regimens: Sequence[Regimen]) -> Records:
    """The chosen patients' records. What is --set stands for a column that the file lacks."""
    text, read = fits.pk.text_form, [column for regimen in regimens for column in regimen.columns]
    columns = {
        fold(column): column
        for column in [*read, *(c for each in (fits, *fits.choices) for c in model_columns(each.pk.text_form))]
    }
    given = {columns[fold(key)]: own for key, own in named("--set", options.set).items() if fold(key) in columns}
    filled = {column: own for column, own in given.items() if np.ndim(own) == 0 and not is_formula(column, str(own))}
    source = Source(options.patients, columns=named("--column", options.column))
    records = new_records(text, source, filled, unobserved=True)
    labels = records.subject_labels.tolist()
    if unknown := [each for each in options.patient if each not in labels]:
        raise InputError(f"{records.table.source} has no ID {unknown[0]}. {suggestion(unknown[0], labels)}")
    if options.patient:
        records = subjects_of(text, records, np.isin(records.subject_labels, options.patient))
    for each in (fits, *fits.choices):
        for column in (c for c in each.model.mentions if c.upper() not in ITEMS and not records.provides(c)):
            raise InputError(
                f"{records.table.source} has no {column}, which the model reads. Add it, or give --set {column}=..."
            )
        check_records(each.model, records, each.study.records if each.study else None)
        refuse_missing_codes(each.model, records)
    return records


def _best_modes(ward: Ward, patients: range) -> list[tuple[Any, ...]]:
    return list(zip(*ward.modes(patients).best()))


def _for_all(title: str, step: Callable[[Patient], Patient], patients: Sequence[Patient], pool: Pool) -> list[Patient]:
    def some(numbers: range) -> list[Patient]:
        return [step(patients[k]) if patients[k].is_explained else patients[k] for k in numbers]

    if len(patients) == 1:  # Its replicates then show their own progress.
        return some(range(1))
    return [patient for batch in all_batches(title, some, len(patients), pool, 50) for patient in batch]


def _refuse_too_large(ward: Ward, regimens: Sequence[Regimen], pool: Pool) -> None:
    problem = ward.problem
    end = max(measure.end for measure in ward.source.quantities.measures)
    records = len(problem.records) + problem.doses["additional"].sum()
    records += problem.subjects * sum(part.count_until(end) for regimen in regimens for part in regimen.parts)
    work = (ward.draws + CARRIED * len(ward.source.fits.ledger)) * float(records) * problem.record_cost
    if work > _MOST_WORK * pool.workers:
        raise InputError(
            "That is too much to forecast at once. Give fewer patients or doses, or the model for the run."
        )


@dataclass(frozen=True, eq=False)
class _Forecaster:
    """Gives each patient's results, with the run's intervals."""

    ward: Ward
    regimens: Sequence[Regimen]
    reach: float
    pool: Pool | None
    """For the replicates. With none, it is the patients who share the workers."""
    amounts: dict[tuple[str, int], np.ndarray] = field(default_factory=dict)
    """By regimen and case, each patient's."""
    _wards: dict[ModelSource, Ward] = field(default_factory=dict)

    @property
    def sought(self) -> list[Regimen]:
        return [regimen for regimen in self.regimens if regimen.has_unknown]

    def given(self, patients: Sequence[Patient]) -> "_Forecaster":
        keys = product((regimen.name for regimen in self.sought), range(len(self.ward.source.set.cases)))
        return replace(self, amounts={key: np.array([p.amounts.get(key, np.nan) for p in patients]) for key in keys})

    def with_amounts(self, patient: Patient) -> Patient:
        for regimen in self.sought:
            patient = self._with_amount(patient, regimen)
        return patient

    def with_exposures(self, patient: Patient) -> Patient:
        source = self.ward.source
        arms = [(r, [k for k in cases if not np.isnan(patient.amounts.get((r.name, k), 0))]) for r, cases in self._arms]
        arms = [(regimen, cases) for regimen, cases in arms if cases]
        names = result_names(source.quantities.listed, "mode")
        keys = [
            self._key(r, k, each.name, summary) for r, cases in arms for k, (each, summary) in product(cases, names)
        ]
        are_shares = np.array([key["summary"] == "share" for key in keys])

        def predictor(ward: Ward, posterior: Posterior) -> PatientResults:
            trials = [(ward.trial(r, self.amounts.get((r.name, cases[0]), 0.0)), cases) for r, cases in arms]
            reduce = PatientExposures(ward.source.quantities, patient.number, trials)
            measured = reduce.measured(ward.natural[None], posterior.draws)
            found = reduce.of(measured, np.vstack([posterior.weights, posterior.by_block]))
            errors, ordering = sampling_errors(found[1:]), np.hstack([each[0, 1:] for each in measured])
            # Blocks that all agree on 0 or 1 cannot show a share of less than one draw.
            errors = np.where(are_shares & (errors == 0), 1 / effective_size(posterior.weights), errors)
            return PatientResults(ward, posterior, reduce, found[0], ordering, are_shares, errors)

        if not keys:
            return patient
        own = predictor(self.ward, self._posterior(self.ward, patient))
        entries, size = self._entries(patient, keys, own, predictor), effective_size(own.posterior.weights)
        notes = [Note("patients.uneven", draws=round(size))] if size < self.ward.draws / 5 else []
        lost = dict.fromkeys(each["regimen"] for each in entries if np.isnan(each["estimate"]))
        notes += [Note("patients.unsolved", regimens=lost)] if lost else []
        return replace(
            patient, entries=[*patient.entries, *entries], notes=[*patient.notes, *notes], effective_draws=size
        )

    @property
    def _arms(self) -> list[tuple[Regimen, list[int]]]:
        """Each regimen with the cases that share its trial. A found amount is for one case alone."""
        cases = list(range(len(self.ward.source.set.cases)))
        return [(r, own) for r in self.regimens for own in ([[k] for k in cases] if r.has_unknown else [cases])]

    def _with_amount(self, patient: Patient, regimen: Regimen) -> Patient:
        source, posterior = self.ward.source, self._posterior(self.ward, patient)
        first = source.quantities.targets[0]
        goals = [Goal(case[first].node, slice(1, None), self.reach) for case in source.quantities.cases]
        measure = PatientAmounts(self.ward, patient.number, regimen, goals).measuring(
            self.ward.natural, posterior.draws
        )
        response, target = DoseResponse.scanned(measure, goals), source.quantities.listed[first].name
        goals = [goal.settled(response, posterior.weights) for goal in goals]
        near = min(response.known, key=lambda step: abs(step - np.nan_to_num(goals[0].found.step)))
        by_block = [[goal.amount_for(response, weights) for goal in goals] for weights in posterior.by_block]
        reduce, none = (
            PatientAmounts(self.ward, patient.number, regimen, goals, response.linear),
            np.zeros(len(goals), bool),
        )
        amounts, errors = np.array([goal.amount for goal in goals]), sampling_errors(np.array(by_block))
        own = PatientResults(self.ward, posterior, reduce, amounts, response.known[near][1:], none, errors)

        def predictor(ward: Ward, other: Posterior) -> PatientResults:
            """A replicate's own model is not taken to be linear, though the final one is."""
            aims = [replace(goal, target=case[first].node) for goal, case in zip(goals, ward.source.quantities.cases)]
            reduce = PatientAmounts(ward, patient.number, regimen, aims)
            ordering = reduce.measuring(ward.natural, other.draws)(near)[1:]
            return PatientResults(
                ward, other, reduce, reduce(ward.natural[None], other.draws)[0], ordering, none, errors
            )

        keys = [self._key(regimen, k, target, "dose") for k in range(len(goals))]
        entries = self._entries(patient, keys, own, predictor)
        notes = [note for goal in goals for note in goal.notes(regimen, target, "reach" in source.options.stated)]
        drawn = self.ward.problem.subjects <= MOST_PAGES
        return replace(
            patient,
            entries=[*patient.entries, *entries],
            notes=[*patient.notes, *dict.fromkeys(notes)],
            amounts={**patient.amounts, **{(regimen.name, k): goal.amount for k, goal in enumerate(goals)}},
            goals=[*patient.goals, *goals],
            curves=[*patient.curves, *(goal.curve(response, posterior.weights) for goal in goals if drawn)],
        )

    def _entries(
        self,
        patient: Patient,
        keys: Sequence[dict[str, Any]],
        own: PatientResults,
        predictor: Callable[[Ward, Posterior], PatientResults],
    ) -> list[Row]:
        """`own` is for the final model, and `predictor` makes the same for one that replicates chose."""
        source = self.ward.source

        def for_model(other: ModelSource) -> Predictor:
            if other is source:
                return own
            ward = self._wards.setdefault(other, replace(self.ward, source=other))
            return predictor(ward, self._posterior(ward, patient))

        shares = dict.fromkeys(np.flatnonzero(own.are_shares).tolist(), int(effective_size(own.posterior.weights)))
        bounds = {"share": (0, 1), "dose": (0, None)}
        results = [Estimate(key["name"], np.nan, bounds=bounds.get(key["summary"], (None, None))) for key in keys]
        rows = source.rows(predicted(source, for_model, results, self.pool, shares=shares))
        return [
            wording.entry(key, row) | {"sampling_error": error}
            for key, row, error in zip(keys, rows, own.errors.tolist())
        ]

    @staticmethod
    def _posterior(ward: Ward, patient: Patient) -> Posterior:
        if (found := ward.posterior(patient.number)) is None:
            raise wording.refusal([Note("patients.unexplained", id=patient.label)])
        return found

    def _key(self, regimen: Regimen, case: int, name: str, summary: str) -> dict[str, Any]:
        return {
            "regimen": regimen.name,
            "group": self.ward.source.set.case_levels[case],
            "name": name,
            "summary": summary,
        }
