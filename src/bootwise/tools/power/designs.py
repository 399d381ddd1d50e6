"""From a design's file to the records of a study of any size, with the covariates that the file leaves open."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, counted
from bootwise.core.groups import Groups
from bootwise.core.notes import Note
from bootwise.core.streams import Streams
from bootwise.expressions.nodes import leaves
from bootwise.nlme.data.records import ITEMS, SUBJECT, Records
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.model.definition import ABOVE, BELOW
from bootwise.nlme.simulation.assay import design_limits
from bootwise.pk.planned_studies import Enrolment
from bootwise.tables.frames import frame_table
from bootwise.tables.source import Source
from bootwise.tables.table import Table
from bootwise.tools.dosing.columns import lent_covariates
from bootwise.tools.dosing.source import ModelSource

MOST_RECORDS = 200_000
"""In one study, and among all the candidates for its places."""
_CANDIDATES = 20
"""For each place. The covariates then vary between studies by about 95% of what fresh draws would give."""


@dataclass(frozen=True, eq=False)
class PlannedDesign:
    name: str
    sha256: str
    source: ModelSource
    records: Records
    """Checked, with the first lender's values for the covariates that are drawn."""
    lenders: pd.DataFrame
    notes: list[Note]

    @classmethod
    def read(cls, given: Source, source: ModelSource) -> "PlannedDesign":
        table, covariates = given.table([*ITEMS, *source.model.mentions]), source.covariates
        read = covariates.read_by(source.model.roots())
        lacking = [column for column in read if column.upper() != "ID" and not table.find(column)]
        for column in lacking:
            _refuse_unlendable(source, table, column)
        known = lent_covariates(source, lacking)
        lenders = known.dropna().reset_index(drop=True)
        frame = table.frame(["ID"]) if table.find("ID") else table.frame().assign(ID=1)
        frame = frame.assign(**{table.find(str(column)) or str(column): cells[0] for column, cells in lenders.items()})
        whole = replace(frame_table(frame, table.source), lines=table.row_lines, row_word=table.row_word)
        study = source.fits.study
        records = source.fits.pk.text_form.design_in(whole, study.records.table if study else None)
        notes = [*table.notes, *records.table.notes, *covariates.notes(known, lacking, source.set.first, read)]
        for column in read:
            values = lenders[column].unique().tolist() if column in lenders else covariates.values_in(records, column)
            notes += covariates.unusual(column, values) if column.upper() != "ID" else []
        if source.model.compartments and not records.dosed.any() and (study is None or study.records.dosed.any()):
            notes.append(Note("simulation.no_dose"))
        varying = lenders.loc[:, lenders.nunique() > 1]
        return cls(table.title, table.sha256(), source, records, varying, notes)

    @property
    def subjects(self) -> int:
        return len(self.records.starts) - 1

    def enrolment(self, subjects: int, study: Problem | None, seed: int) -> Enrolment:
        """The design's subjects in turn, until there are this many. The lenders are dealt out evenly among them."""
        records, text = self.records, self.source.fits.pk.text_form
        if subjects * len(records) > MOST_RECORDS * self.subjects:
            raise InputError(
                f"{counted(subjects, 'subject')} of {self.name} would be over the limit of {MOST_RECORDS:,} records in "
                f"a study. Give --subjects {MOST_RECORDS * self.subjects // len(records)} or fewer."
            )
        if "ID" in map(str.upper, self.source.covariates.read_by(self.source.model.roots())):
            raise InputError("The model reads ID, and planned subjects get new ones. Put what it shows in a column.")
        places, candidates = np.sort(np.arange(subjects) % self.subjects), 1
        if not self.lenders.empty:
            room = MOST_RECORDS * self.subjects // (subjects * len(records))
            candidates = min(max(_CANDIDATES, math.ceil(len(self.lenders) / subjects)), room)
        frame = records.table.frame(["ID"])
        if "DV" in map(str.upper, leaves(self.source.model.roots(), "name")):
            frame["DV"] = _measured_values(records, study)
        rows, subject = Groups(np.arange(len(records)), records.starts).expand(places.repeat(candidates))
        frame = frame.iloc[rows].reset_index(drop=True)
        identifiers = [records.table.column("ID"), *([SUBJECT] if text.stream else [])]
        rounds = Streams(seed, range(subjects * candidates // len(self.lenders) + 1), "lenders")
        dealt = np.argsort(rounds.uniform(len(self.lenders)), kind="stable").ravel()[subject]
        lent = {str(column): cells.to_numpy()[dealt] for column, cells in self.lenders.items()}
        whole = text.records(frame_table(frame.assign(**lent, **dict.fromkeys(identifiers, subject + 1)), self.name))
        return Enrolment(whole, candidates, (design_limits(whole, BELOW, study), design_limits(whole, ABOVE, study)))


def _refuse_unlendable(source: ModelSource, table: Table, column: str) -> None:
    """A column that follows the doses or the clock, as DOSE and TAD do, cannot be lent by another subject."""
    following, lacks = source.scheduler.following, f"{table.source} has no {column}, which the model reads."
    if column in source.set.first:
        return
    if following.rule(column, True) or following.obstacle(column, True):
        raise InputError(f"{lacks} It goes with the doses or the times, so it cannot be drawn. Add it to the design.")
    if column not in source.covariates.endpoint_columns and source.population.baseline(column).isna().all():
        raise InputError(f"{lacks} Add it to the design, or give --set {column}=..., or subjects with --population.")


def _measured_values(records: Records, study: Problem | None) -> np.ndarray:
    """DV within the limits, by record. Code that tests DV, as for M3, then leaves the censoring to the engine."""
    usual = 1.0 if study is None else float(np.median(study.measured[study.censoring == 0]))
    lower, values = design_limits(records, BELOW, study), np.full(len(records), np.nan)
    values[records.observed] = np.where(lower >= usual, lower + 1, usual)
    return values
