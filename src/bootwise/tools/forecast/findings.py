"""What is found of each patient, and what a reader should be told of the records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import chdtri

from bootwise.core.notes import Note
from bootwise.expressions.nodes import ZERO
from bootwise.nlme.engine.conditionals import Conditionals, Modes
from bootwise.nlme.engine.predictions import linearise, predict
from bootwise.nlme.model.definition import GIVEN
from bootwise.nlme.simulation.patients import IMPLAUSIBLE, surprises
from bootwise.nlme.simulation.regimens import Regimen
from bootwise.nlme.simulation.routes import Routes
from bootwise.resampling.intervals.distribution import Row
from bootwise.tools.dosing.amounts import Goal
from bootwise.tools.forecast.ward import Ward

AS_RECORDED = Regimen("as recorded", "as recorded", [])
MOST_PAGES = 10
"""With more patients than this, there are tables and no page for each."""


@dataclass(frozen=True, eq=False)
class Patient:
    number: int
    label: str
    is_explained: bool
    """Whether a mode was found."""
    etas: Mapping[str, float]
    member: int
    levels: Mapping[str, np.ndarray]
    """The columns of a table with a row for each."""
    notes: Sequence[Note]
    entries: Sequence[Row] = ()
    effective_draws: float = np.nan
    amounts: Mapping[tuple[str, int], float] = field(default_factory=dict)
    """By regimen and case. The next two are in the same order."""
    goals: Sequence[Goal] = ()
    curves: Sequence[tuple[np.ndarray, np.ndarray]] = ()


def patients_of(ward: Ward, modes: Modes, regimens: Sequence[Regimen]) -> list[Patient]:
    """Each with its mode, its levels beside their predictions, and its notes."""
    problem, records = ward.problem, ward.problem.records
    factor, found = problem.layout.omega_factor_at(ward.natural), np.isfinite(modes.inner)
    u = np.where(found[:, None], modes.u, 0)
    space = Conditionals(problem.with_subpopulations(modes.members)).space
    at_mode, typical = linearise(space, ward.natural, u @ factor.T), predict(space, ward.natural[None], 0 * u[None])
    columns = {"time": ward.past.time[records.observed], "dv": problem.measured, "censored": problem.censoring}
    for key, mean in (("pred", typical.mean[0]), ("ipred", at_mode.mean)):
        columns[key] = np.where(at_mode.family == GIVEN, np.nan, problem.on_data_scale(mean))
    notes, patients = _record_notes(ward, regimens), []
    for k, label in enumerate(records.subject_labels.tolist()):
        levels = {key: own[slice(*problem.observation_starts[k : k + 2])] for key, own in columns.items()}
        if found[k]:
            levels["surprise"] = surprises(problem, at_mode, factor, k, u[k])
            own = _level_notes(levels, u[k])
        else:
            levels |= dict.fromkeys(("ipred", "surprise"), levels["dv"] * np.nan)
            own = [Note("patients.unexplained", id=label)]
        etas = dict(zip(problem.model.effect_names, (factor @ u[k] if found[k] else u[k] * np.nan).tolist()))
        patients.append(
            Patient(k, label, bool(found[k]), etas, int(modes.members[k]), levels, [*own, *notes.get(k, ())])
        )
    return patients


def _level_notes(levels: Mapping[str, np.ndarray], u: np.ndarray) -> list[Note]:
    """One wrong level makes its neighbours look odd too, so the farthest is named."""
    if not len(levels["dv"]):
        return [Note("patients.no_level")]
    sizes = np.nan_to_num(np.abs(levels["surprise"]))
    if sizes[k := sizes.argmax()] > IMPLAUSIBLE:
        high, others = levels["surprise"][k] > 0, np.count_nonzero(sizes > IMPLAUSIBLE) - 1
        return [
            Note(
                "patients.implausible",
                level=levels["dv"][k],
                time=levels["time"][k],
                size=sizes[k],
                high=high,
                others=others,
            )
        ]
    return [Note("patients.unlike")] if len(u) and u @ u > chdtri(min(len(u), len(sizes)), 0.001) else []


def _record_notes(ward: Ward, regimens: Sequence[Regimen]) -> dict[int, list[Note]]:
    """By patient: covariates and doses that are unlike the study's, and what a regimen does to the recorded doses."""
    source, records, past = ward.source, ward.problem.records, ward.past
    notes: dict[int, list[Note]] = {}

    def add(rows: np.ndarray, note: Note) -> None:
        for patient in np.unique(records.subject[rows]).tolist():
            notes.setdefault(patient, []).append(note)

    for column in filter(records.table.find, source.acting):
        cells, seen = ward.own_covariates.cells(records.table.column(column)), source.covariates.cells(column)
        if source.covariates.is_numeric(column) and not source.covariates.is_categorical(column):
            own = cells.groupby(records.subject)
            cells = cells.where(
                (cells == own.transform("min")) & (cells < seen.min())
                | (cells == own.transform("max")) & (cells > seen.max())
            )
        for value in (
            cells.dropna().unique().tolist() if source.fits.run or not source.covariates.is_numeric(column) else ()
        ):
            for note in source.covariates.extrapolation(column, value):
                add((cells == value).to_numpy(), note)
    doses = Routes(source.model, ward.problem).rows
    for (into, code), own in doses[doses.amount > 0].groupby(["compartment", "code"]):
        part, given = source.model.compartments[into], source.routes.rows
        modelled = {part.rate, part.duration} != {ZERO}
        if not ((given.compartment == into) & (given.code == code)).any() if source.fits.run else modelled and not code:
            add(own.index.to_numpy(), Note("patients.other_route", into=part.name, bolus=not code))
    if regimens[0].parts:
        cut = past.repeats < ward.problem.doses["additional"]
        add(records.dosed & (cut | ~past.is_before), Note("patients.replaced"))
        doubled = [
            r.name
            for r in regimens
            if any(not part.steady and not part.time and part.amount is not ZERO for part in r.parts)
        ]
        at_start = records.dosed & past.is_current & (past.time == past.starts[records.subject])
        add(at_start & bool(doubled), Note("patients.doubled", regimens=doubled))
    return notes
