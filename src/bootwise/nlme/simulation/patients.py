"""Records that a model was not fitted to: how they are read, and what is amiss in them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.expressions.evaluation import columns_read
from bootwise.nlme.data.missing import BODY_SIZE, missing_values
from bootwise.nlme.data.records import ITEMS, SUBJECT, Dialect, Records, StreamTable, require, select_records
from bootwise.nlme.data.validation import validate
from bootwise.nlme.engine.predictions import Linearisation
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.formats.nonmem.control import ControlStream
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.model.definition import Model
from bootwise.nlme.simulation.covariates import StudyCovariates
from bootwise.nlme.simulation.population import model_columns
from bootwise.tables.frames import frame_table, frame_text
from bootwise.tables.selection import Selection
from bootwise.tables.source import Source
from bootwise.tables.table import Table, fold

IMPLAUSIBLE = 3.29
"""In standard deviations: one level in a thousand lies so far out."""


def new_records(text: ModelText, source: Source, filled: Mapping[str, Any], unobserved: bool) -> Records:
    """Read them by the names in their header or, if they are laid out as a stream's $INPUT, by the stream's rules.

    `filled` has values for columns that they lack. If `unobserved`, they are patients, who need no level and no ID,
    and in whose records an empty cell is never 0.
    """
    stream, table = text.stream, _headed(text, source)
    if stream and (table is None or not source.columns and _follows_input(stream, table)):
        selection = _by_position(stream, source, table, unobserved)
    else:
        assert table is not None
        selection = Selection(_by_name(stream, table, unobserved, filled))
        selection = stream.taking_part(selection) if stream else selection
    selection = select_records(selection, None, stream.dialect if stream else Dialect(), unobserved)
    left_out = [Note("patients.left_out", rows=rows, why=why) for why, rows in selection.left_out.items()]
    return _records(text, replace(selection.table, notes=[*selection.table.notes, *left_out]))


def subjects_of(text: ModelText, records: Records, kept: np.ndarray) -> Records:
    return _records(text, records.table.take(np.flatnonzero(kept[records.subject])))


def check_records(model: Model, records: Records, study: Records | None) -> None:
    """Refuse them as a study's would be. With no study, they need not have every label that the model tests for."""
    labelled = [
        name for name in columns_read([*model.roots(), *model.variables.values()])[1] if records.table.find(name)
    ]
    covariates, levels = StudyCovariates(model, records, is_fitted=False), {}
    for column in map(records.table.column, labelled if study is None else ()):
        own = [covariates.value(column, each) for each in records.table.levels(column)]
        levels[column] = pd.Series([*own, *covariates.tested_labels(column)])
    validate(model, records, study.table if study else frame_table(pd.DataFrame(levels)) if levels else None)


def refuse_missing_codes(model: Model, records: Records) -> None:
    """Refuse -99, and a body size of 0, unless the model tests the column. One patient is too few to tell a code by."""
    covariates = StudyCovariates(model, records, is_fitted=False)
    for column in (each for each in covariates.acting if covariates.is_numeric(each)):
        values = records.table.numbers(column)
        coded = np.isin(values, (-99, -999, -9999)) | (values <= 0) & bool(BODY_SIZE.fullmatch(column))
        for code in np.unique(values[coded]).tolist():
            if not covariates.replaces(column, code):
                records.refuse(values == code, f"{column} is {code:g}, which stands for no value. Fill it in.")


def refuse_early_levels(problem: Problem, typical: Linearisation) -> None:
    """Refuse a level that comes before any dose, unless the model has a baseline that could explain it."""
    records, rows = problem.records, problem.records.observed
    early = pd.Series(records.dosed).groupby(records.subject).cumsum().to_numpy()[rows] == 0
    with np.errstate(all="ignore"):
        nothing = ~(np.abs(problem.on_data_scale(typical.mean)) > 0) | ~np.isfinite(typical.mean)
        far = np.abs(problem.responses - typical.mean) > IMPLAUSIBLE * np.sqrt(typical.variance)
    unexplained = nothing | far & typical.has_residual & ~typical.mean_slopes.any(axis=1)
    harmless = ((problem.measured == 0) | (problem.censoring > 0)) & (typical.variance > 0) & np.isfinite(typical.mean)
    records.refuse(
        np.isin(np.arange(len(records)), rows[early & unexplained & ~harmless & bool(problem.model.compartments)]),
        "this level comes before any dose, and the model has no drug in the body then. Add the earlier doses, or "
        "delete the row.",
    )


@np.errstate(all="ignore")
def surprises(problem: Problem, at_mode: Linearisation, factor: np.ndarray, subject: int, u: np.ndarray) -> np.ndarray:
    """How many standard deviations each of a subject's levels lies from what the model and its other levels predict.

    The model is linearised at the mode. A censored level counts only if the prediction lies beyond its limit.
    """
    own = slice(*problem.observation_starts[subject : subject + 2])
    sd, plain, side = np.sqrt(at_mode.variance[own]), at_mode.has_residual[own], problem.censoring[own]
    residuals = (problem.responses[own] - at_mode.mean[own]) / sd
    found = np.where(side != 0, side * np.minimum(side * residuals, 0), np.nan)
    loadings = (at_mode.mean_slopes[own, : len(u)] @ factor / sd[:, None])[plain]
    errors = residuals[plain] + loadings @ u
    gains = np.linalg.solve(np.eye(len(u)) + loadings.T @ loadings, loadings.T).T
    found[plain] = (errors - gains @ (errors @ loadings)) / np.sqrt(1 - (gains * loadings).sum(axis=1))
    return found


def _records(text: ModelText, table: Table) -> Records:
    """CENS marks a censored level under a stream too, unless the stream has that column for its own code."""
    records = text.records(table)
    if text.stream and "CENS" not in text.stream.data.items and table.find("CENS"):
        vars(records)["censoring"] = np.where(records.is_observed, records.item("CENS"), 0.0)
    return records


def _headed(text: ModelText, source: Source) -> Table | None:
    """A stream's data need no header."""
    wanted = [*ITEMS, *model_columns(text), *(text.stream.data.items if text.stream else ())]
    if text.stream is None or source.kind != "text" or source.columns:
        return source.table(wanted)
    try:
        table = source.table(wanted)
    except InputError:
        return None
    return table if {fold(name.lstrip("#@ ")) for name in table.names} & set(map(fold, wanted)) else None


def _follows_input(stream: ControlStream, table: Table) -> bool:
    """Whether it has as many columns as $INPUT, none of them in another's place, and no item that $INPUT lacks.

    A stream may have renamed a pair, as when the header's DV and LNDV are its ODV and DV.
    """
    columns, known = stream.data.columns, {*stream.data.items, *ITEMS, "DUR", "TINF"}
    names = [name.upper() for name in table.names]
    standing = {item: name for name, own in zip(names, columns) for item in own}
    placed = (name in standing.get(name, "") for name, own in zip(names, columns) if name in known and own)
    return len(names) >= len(columns) and all(placed) and not known.intersection(names[len(columns) :])


def _by_position(stream: ControlStream, source: Source, headed: Table | None, patients: bool) -> Selection:
    """A header's further columns are kept, and one that $INPUT names otherwise gets a note."""
    frame = pd.DataFrame() if headed is None else headed.frame(filter(headed.find, ["ID"]))
    # The stream's rules would split a cell at a space or a comma.
    text = frame_text(frame.iloc[:, : len(stream.data.columns)].replace(r"[\s,]+", "_", regex=True)) if headed else ""
    selection = stream.select(replace(source.file, content=f"#{text}".encode(), encoding=None) if text else source.file)
    table = selection.table
    assert isinstance(table, StreamTable)
    read, lines, notes = table.frame([SUBJECT]), table.row_lines, list(table.notes)
    if patients:
        notes, covariates = [], StudyCovariates(stream.model, Records(table, stream.dialect))
        read["DV"] = read.DV.mask(table.empty("DV"))
        for column in covariates.acting:
            absent = table.empty(column).all() or missing_values(stream.model, covariates.records, column)
            read[column] = read[column].mask(table.empty(column) & absent)
    if headed:
        pairs = zip(frame, stream.data.columns)
        renamed = [f"{name} as {own[0]}" for name, own in pairs if own and name.upper().lstrip("#@ ") not in own]
        notes += [Note("patients.by_position", columns=renamed)] if renamed else []
        further = frame.iloc[lines - 2, len(stream.data.columns) :].reset_index(drop=True)
        read, lines = read.join(further), headed.row_lines[lines - 2]
    return replace(selection, table=replace(frame_table(read, table.source), lines=lines, row_word="line", notes=notes))


def _by_name(stream: ControlStream | None, table: Table, patients: bool, filled: Mapping[str, Any]) -> Table:
    lacking = {key: value for key, value in filled.items() if not table.find(key)}
    if stream is None and not lacking and (not patients or all(map(table.find, ("ID", "TIME", "DV")))):
        return table
    frame = table.frame(filter(table.find, ["ID"])).assign(**lacking)
    if stream:
        frame = frame.rename(columns=lambda name: stream.data.items.get(name.upper(), name))
        for name in (name for name in ("DUR", "TINF") if table.find(name) and name not in stream.data.items):
            raise InputError(
                f"{table.source} has {name}, which a control stream does not read. Give RATE in its place."
            )
    if patients:
        whole = frame_table(frame, table.source)
        single = len(set(whole.labels("ID"))) == len(whole) if whole.find("ID") else len(whole) == 1
        usual: dict[str, float] = {"ID": 1} | ({"TIME": 0} if single else {})
        usual |= {"DV": np.nan} if single or Records(whole).dosed.all() else {}
        frame = frame.assign(**{item: cell for item, cell in usual.items() if not whole.find(item)})
    if stream:
        whole = frame_table(frame, table.source)
        require(whole, "ID")
        frame = (frame if whole.find("CMT") else frame.assign(CMT=0)).assign(**{SUBJECT: whole.labels("ID")})
    return replace(frame_table(frame, table.source), lines=table.row_lines, row_word=table.row_word, notes=table.notes)
