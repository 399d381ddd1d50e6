"""`simulate --design`: whole data sets for a table of doses and times, each from one replicate's estimates."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, counted, located
from bootwise.core.keywords import named
from bootwise.core.notes import Note
from bootwise.core.pool import in_batches
from bootwise.core.progress import progress_bar
from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.nlme.data.records import ITEMS, Records
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.timetable import Redrawn, covariates_of
from bootwise.nlme.model.definition import ABOVE, BELOW, EVENT, NORMAL
from bootwise.nlme.simulation.assay import design_limits
from bootwise.nlme.simulation.simulate import PlannedStudy, Simulation
from bootwise.pk.checks.censoring import with_censoring
from bootwise.report.notes import all_worded
from bootwise.report.sections import Section
from bootwise.tables.source import Source
from bootwise.tables.table import Table
from bootwise.tools.dosing.columns import population_notes
from bootwise.tools.dosing.source import ModelSource
from bootwise.tools.fits import Fits, in_turn
from bootwise.tools.follow_up import FollowUp
from bootwise.tools.simulate import FOR_DESIGN, Simulate

MAX_CELLS = 100_000_000
_ADDED = ("simulation", "PRED", "IPRED", "DV")
_ROWS_IN_A_BATCH = 100_000


@dataclass(frozen=True, eq=False)
class _DataSets:
    studies: Sequence[PlannedStudy]
    values: Sequence[np.ndarray]
    """These two are by simulation."""
    seed: int

    def __call__(self, numbers: range) -> list[Simulation]:
        runs = ([*own] for _, own in groupby(numbers, self.studies.__getitem__))
        return [
            self.studies[own[0]].simulate(
                np.array([self.values[k] for k in own]), Streams(self.seed, range(own[0], own[-1] + 1))
            )
            for own in runs
        ]


def data_sets(fits: Fits, options: Simulate) -> FollowUp:
    design = Source(options.design, columns=named("--column", options.column))
    if others := [
        key for key in options.stated if key not in ("design", *FOR_DESIGN, "workers", "scheduler", "client")
    ]:
        raise InputError(f"--design cannot go with --{others[0].replace('_', '-')}. Leave one out.")
    source = ModelSource(fits, options)
    table = design.table([*ITEMS, *source.model.mentions])
    records = fits.pk.text_form.design(design, fits.study.records.table if fits.study else None)
    if (most := MAX_CELLS // (len(table) * (len(table.names) + len(_ADDED)))) < options.simulations:
        raise InputError(f"That would be over the limit of {MAX_CELLS:,} cells. Give --simulations {most} or fewer.")
    parameters, models, values = _parameters(fits, options)
    study = fits.study and with_censoring(fits.study, fits.layout.natural(fits.estimates))
    studies = PlannedStudy.of(source.model, records, study)
    limits = {side: design_limits(records, side, study) for side in (BELOW, ABOVE)}
    limits = {side: np.where(studies.problem.families == NORMAL, own, np.nan) for side, own in limits.items()}
    limits = {side: own for side, own in limits.items() if np.isfinite(own).any()}
    planned = {own: studies if own is fits else _planned(own, design) for own in dict.fromkeys(models)}
    task, parts = _DataSets([planned[own] for own in models], values, options.chosen_seed), []
    with options.machine.pool(holds_gil=False) as pool, progress_bar("Simulating", options.simulations) as advance:
        for batch in in_batches(task, range(options.simulations), pool, max(1, _ROWS_IN_A_BATCH // len(table))):
            parts += batch
            advance(sum(len(part.responses) for part in batch))
    unsolved = np.isnan(np.vstack([part.responses for part in parts])[:, studies.problem.families != EVENT]).any(axis=1)
    redrawn = [each for part in parts if part.redrawn is not None for each in part.redrawn]
    failed = int((unsolved | ([each is None for each in redrawn] or False)).sum())
    replicates = int(parameters.replicate.nunique())
    origin = f"the estimates of one of {counted(replicates, 'bootstrap replicate')}" if replicates else "the estimates"
    notes = all_worded([*records.table.notes, *_notes(source, records, failed, replicates)])
    notes += all_worded([Note("simulation.censored")] if limits else [])
    facts = {
        "Design": f"{counted(len(records.starts) - 1, 'subject')} and {counted(len(records.observed), 'observation')}",
        "Simulations": f"{options.simulations:,}, each from {origin}; seed {options.seed}",
        "Files": "simulated.csv has the data sets, and parameters.csv the values behind each",
    }
    if events := " ".join(dict.fromkeys(line.description() for line in studies.lines)):
        facts["Events"] = f"{events} Each has a row of its own, and rows after the follow-up are left out."
    lead = f"{counted(options.simulations, 'data set')} of {facts['Design']} can be read from simulated.csv."
    about = Section(f"Data sets from {fits.title}", facts, notes=notes, lead=lead)
    sentence = (
        f"From this model, {counted(options.simulations, 'data set')} of {facts['Design']} were simulated (seed "
        f"{options.seed}), each with new random effects and residual errors, and from {origin}."
    )
    content = {"simulations": options.simulations, "failed": failed, "notes": notes, **source.record()}
    content |= {"design": table.title, "design_sha256": design.file.sha256}
    simulated = _stacked(table, records, parts, limits)
    simulated = _with_events(simulated, table, studies.problem, redrawn) if redrawn else simulated
    tables = {"simulated": simulated, "parameters": parameters}
    paragraph = f"{fits.methods()} {sentence} {events}".strip()
    return FollowUp(
        "simulate",
        about.heading,
        content,
        [about],
        fits.numbering(options.show_labels),
        tables,
        paragraph,
        apart=fits.apart("simulate"),
    )


def _parameters(fits: Fits, options: Simulate) -> tuple[pd.DataFrame, list[Fits], list[np.ndarray]]:
    """The table of them, and then each simulation's model and values. After a search, a replicate has its own."""
    count = options.simulations
    known = {int(row): (own, each) for own, rows, values in fits.by_model() for row, each in zip(rows, values)}
    chosen = in_turn(np.array(sorted(known)), count, options.chosen_seed) if known else np.full(count, np.nan)
    models, values = zip(*(known.get(row, (fits, fits.estimates)) for row in chosen.tolist()))
    table = pd.DataFrame([dict(zip(own.layout.names, each)) for own, each in zip(models, values)], range(count))
    keys = pd.DataFrame({"simulation": np.arange(count) + 1, "replicate": chosen + 1})
    return pd.concat([keys, table], axis=1), list(models), list(values)


def _planned(fits: Fits, design: Source) -> PlannedStudy:
    """For a model that some replicates chose."""
    assert fits.study is not None
    with located("A model that some replicates chose"):
        records = fits.pk.text_form.design(design, fits.study.records.table)
        return PlannedStudy.of(fits.model, records, with_censoring(fits.study, fits.layout.natural(fits.estimates)))


def _stacked(table: Table, records: Records, parts: list[Simulation], limits: dict[int, np.ndarray]) -> pd.DataFrame:
    """The design as it was written, once for each simulation. Only its observations get values."""
    stale = {table.find(column) for column in (*_ADDED, "CENS")}
    frame = table.frame(["ID"]).drop(columns=list(stale - {None})).convert_dtypes()
    count = sum(len(part.responses) for part in parts)
    rows = np.searchsorted(table.lines[table.rows], records.table.lines[records.table.rows[records.observed]])
    whole = frame.iloc[np.tile(np.arange(len(frame)), count)].reset_index(drop=True)
    whole.insert(0, "simulation", np.repeat(np.arange(count) + 1, len(frame)))
    for column, attribute in zip(_ADDED[1:], ("typical", "individual", "responses")):
        values = np.full((count, len(frame)), np.nan)
        values[:, rows] = np.vstack([getattr(part, attribute) for part in parts])
        whole[column] = values.ravel()
    for side, own in limits.items():
        limit = np.full(len(frame), np.nan)
        limit[rows] = own
        beyond = side * whole.DV < side * np.tile(limit, count)
        whole["CENS"] = np.where(beyond, side, whole.get("CENS", 0))
        whole["DV"] = whole.DV.mask(beyond, np.tile(limit, count))
    return whole


def _with_events(whole: pd.DataFrame, table: Table, design: Problem, studies: list[Redrawn | None]) -> pd.DataFrame:
    """Each data set on its own records. A row of the design stays for as long as its covariates are needed."""
    records, parts = design.records, []
    places = np.searchsorted(table.lines[table.rows], records.table.lines[records.table.rows])
    covariates = list(filter(None, map(table.find, covariates_of(design))))
    for start, study in zip(range(0, len(whole), len(table)), studies):
        if study is None:
            parts.append(whole.iloc[start : start + len(table)])
            continue
        own, values = study.timetable, np.full(len(study.timetable.rows), np.nan)
        values[own.observed] = study.measured
        frame = whole.iloc[start + places[own.rows]].assign(**{"DV": values, table.column("TIME"): own.time})
        for column in covariates:
            frame[column] = whole[column].array.take(start + places[own.sources])
        needed = pd.Series(own.observed[::-1]).groupby(records.subject[own.rows][::-1]).cummax().to_numpy()[::-1]
        parts.append(frame[needed])
    return pd.concat(parts, ignore_index=True)


def _notes(source: ModelSource, design: Records, failed: int, replicates: int) -> list[Note]:
    fits, covariates, notes = source.fits, source.covariates, []
    for column in covariates.read_by(source.model.roots()):
        notes += covariates.unusual(column, covariates.values_in(design, column))
    if (fits.study.records.dosed.any() if fits.study else fits.model.compartments) and not design.dosed.any():
        notes.append(Note("simulation.no_dose"))
    own = fits.distribution.estimates[: len(fits.estimates)] if fits.distribution else ()
    if doubtful := [estimate.name for estimate in own if estimate.reason != Reason.ok]:
        notes.append(Note("simulation.no_estimate", names=doubtful))
    if failed:
        notes.append(Note("simulation.unsolved", failed=failed))
    if not replicates:
        notes += [Note("simulation.no_uncertainty")] if fits.run else fits.notes()
    return notes + population_notes(source) + fits.choice_notes()
