"""`simulate --design`: whole data sets for a table of doses and times, each from one replicate's estimates."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, counted
from bootwise.core.notes import Note
from bootwise.core.pool import in_batches
from bootwise.core.progress import progress_bar
from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.nlme.data.records import ITEMS, Records
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.timetable import Redrawn, covariates_of
from bootwise.nlme.model.definition import EVENT
from bootwise.nlme.simulation.simulate import PlannedStudy, Simulation
from bootwise.report.methods import bootstrap_sentences
from bootwise.report.notes import all_worded
from bootwise.report.sections import Section
from bootwise.runs.results.outcome import Outcome
from bootwise.tables.source import Source as DataSource
from bootwise.tables.table import Table
from bootwise.tools.dosing.source import ModelSource
from bootwise.tools.follow_up import FollowUp
from bootwise.tools.simulate import FOR_DESIGN, Simulate

MAX_CELLS = 100_000_000
_ADDED = ("simulation", "PRED", "IPRED", "DV")
_ROWS_IN_A_BATCH = 100_000


@dataclass(frozen=True, eq=False)
class _DataSets:
    studies: PlannedStudy
    values: np.ndarray
    seed: int

    def __call__(self, numbers: range) -> Simulation:
        return self.studies.simulate(self.values[numbers.start : numbers.stop], Streams(self.seed, numbers))


def data_sets(result: Outcome, options: Simulate) -> FollowUp:
    design = DataSource(options.design)
    if others := [
        key for key in options.stated if key not in ("design", *FOR_DESIGN, "workers", "scheduler", "client")
    ]:
        raise InputError(f"--design cannot go with --{others[0].replace('_', '-')}. Leave one out.")
    source = ModelSource(result, options)
    table = design.table([*ITEMS, *source.model.mentions])
    records = source.estimator.text_form.design(design, source.fitted.problem.records.table)
    if (most := MAX_CELLS // (len(table) * (len(table.names) + len(_ADDED)))) < options.simulations:
        raise InputError(f"That would be over the limit of {MAX_CELLS:,} cells. Give --simulations {most} or fewer.")
    parameters = _parameters(source, options)
    studies = PlannedStudy.of(source.model, records, source.fitted.problem)
    task, parts = _DataSets(studies, parameters.iloc[:, 2:].to_numpy(), options.chosen_seed), []
    with options.machine.pool(holds_gil=False) as pool, progress_bar("Simulating", options.simulations) as advance:
        for part in in_batches(task, range(options.simulations), pool, max(1, _ROWS_IN_A_BATCH // len(table))):
            parts.append(part)
            advance(len(part.responses))
    unsolved = np.isnan(np.vstack([part.responses for part in parts])[:, studies.problem.families != EVENT]).any(axis=1)
    redrawn = [study for part in parts if part.redrawn is not None for study in part.redrawn]
    failed = int((unsolved | ([study is None for study in redrawn] or False)).sum())
    replicates = int(parameters.replicate.nunique())
    origin = f"the estimates of one of {counted(replicates, 'bootstrap replicate')}" if replicates else "the estimates"
    notes = all_worded([*records.table.notes, *_notes(source, records, failed, replicates)])
    facts = {
        "Design": f"{counted(len(records.starts) - 1, 'subject')} and {counted(len(records.observed), 'observation')}",
        "Simulations": f"{options.simulations:,}, each from {origin}; seed {options.seed}",
        "Files": "simulated.csv has the data sets, and parameters.csv the values behind each",
    }
    if events := " ".join(dict.fromkeys(line.description() for line in studies.lines)):
        facts["Events"] = f"{events} Each has a row of its own, and rows after the follow-up are left out."
    about = Section(f"Data sets from {result.description['title']}", facts, notes=notes)
    sentence = (
        f"From this model, {counted(options.simulations, 'data set')} of {facts['Design']} were simulated (seed "
        f"{options.seed}), each with new random effects and residual errors, and from {origin}."
    )
    content = {"simulations": options.simulations, "failed": failed, "notes": notes, **options.record()}
    content |= {"design": table.title, "design_sha256": design.file.sha256}
    simulated = _stacked(table, records, parts)
    simulated = _with_events(simulated, table, studies.problem, redrawn) if redrawn else simulated
    tables = {"simulated": simulated, "parameters": parameters}
    paragraph = f"{bootstrap_sentences(result.summary())} {sentence} {events}".strip()
    return FollowUp(
        "simulate", about.heading, content, [about], result.numbering(options.show_labels), tables, paragraph
    )


def _parameters(source: ModelSource, options: Simulate) -> pd.DataFrame:
    """The valid replicates are taken in a random order, and each again only when all have been."""
    ledger, own = source.result.distribution.ledger, len(source.estimates)
    reasons = ledger.reasons[:, :own]
    valid = np.flatnonzero((ledger.statuses() == Reason.ok) & np.isin(reasons, (Reason.ok, Reason.not_run)).all(axis=1))
    order = valid[
        np.argsort(Streams(options.chosen_seed, range(1), "replicates").uniform(len(valid))[0], kind="stable")
    ]
    chosen = np.resize(order, options.simulations)
    values = ledger.values[chosen, :own] if len(valid) else np.tile(source.estimates, (options.simulations, 1))
    keys = pd.DataFrame({"simulation": np.arange(len(values)) + 1, "replicate": chosen + 1 if len(valid) else np.nan})
    return pd.concat([keys, pd.DataFrame(values, columns=source.fitted.problem.layout.names)], axis=1)


def _stacked(table: Table, records: Records, parts: list[Simulation]) -> pd.DataFrame:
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
    covariates, notes = source.covariates, []
    for column in covariates.read_by(source.model.roots()):
        values = covariates.values_in(design, column)
        for value in values if covariates.is_categorical(column) else dict.fromkeys(values[:1] + values[-1:]):
            notes += covariates.extrapolation(column, value)
    if source.fitted.problem.records.dosed.any() and not design.dosed.any():
        notes.append(Note("simulation.no_dose"))
    own = source.result.distribution.estimates[: len(source.estimates)]
    if doubtful := [estimate.name for estimate in own if estimate.reason != Reason.ok]:
        notes.append(Note("simulation.no_estimate", names=doubtful))
    if failed:
        notes.append(Note("simulation.unsolved", failed=failed))
    if not replicates:
        notes.append(Note("simulation.no_uncertainty"))
    return notes + source.population_notes()
