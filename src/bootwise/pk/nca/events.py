"""A raw study as its doses and its samples, each in an occasion of a subject and on a clock.

An *occasion* is a subject's rows that share their labels. A *clock* is the occasions over which TIME runs on, so that
a dose in one is an earlier dose of the next. A *channel* is one of several things that are measured after one dose.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.nlme.data.clock import hours, times
from bootwise.nlme.data.records import Records, occasion_column
from bootwise.pk.nca.columns import concentrations
from bootwise.tables.numbers import MISSING
from bootwise.tables.selection import passes
from bootwise.tables.table import Table

LEAST_SAMPLES = 3
MAX_DOSES = 5_000_000
_NEARLY_ALL = 0.8
_PREDOSE = r"(?i)pre[ _-]?(dose)?"
_PAUSE = 1.02
"""An infusion that starts within this multiple of the last one's duration continues it."""


@dataclass(frozen=True, eq=False)
class Events:
    rows: pd.DataFrame
    """One for each row of the table, with its `subject`, `time`, `level`, `occasion`, `clock` and `channel`."""
    labels: pd.DataFrame
    """For each row, its labels in the columns that tell profiles apart."""
    doses: pd.DataFrame
    """In order of clock and time, with the additional ones. `row` is the one that gave each."""
    occasion: str | None
    endpoint: str | None
    """The columns that were found to hold the occasion, and what is measured."""
    notes: list[Note]

    @property
    def samples(self) -> pd.DataFrame:
        return self.rows[self.rows.sampled]


def read_events(
    table: Table, where: str | None, occasion: str | None, grouping: Sequence[str], crossover: bool
) -> Events:
    """`where` selects samples. In a `crossover`, occasions with one dose each are taken to follow a washout."""
    rows, notes = _rows(table), []
    if where is not None:
        rows["chosen"] = passes(table.with_values("DV", rows.level.to_numpy()), where)
    measured = rows.sampled.to_numpy().copy()
    rows["sampled"] &= rows.chosen
    if not rows.sampled.any():
        raise InputError(f"{table.source} has no concentration{' that passes --where' if where else ''}. Check DV.")
    if occasion is None and (occasion := occasion_column(table)):
        varies = _labels(table, rows, occasion, rows.subject).groupby(rows.subject).nunique().max() > 1
        occasion = occasion if varies and (crossover or _falls_or_repeats(rows[measured])) else None
        notes += [Note("nca.occasion_column", column=occasion)] if occasion else []
    endpoint = _endpoint_column(table, rows)
    labels, rows["occasion"], rows["channel"] = pd.DataFrame(index=rows.index), rows.subject, 0
    for column in dict.fromkeys(filter(None, [occasion, *grouping, endpoint])):
        labels[column] = own = _labels(table, rows, column, rows.occasion)
        Records(table).refuse((rows.sampled & (own == "")).to_numpy(), f"{column} is missing. Fill it in.")
        key = "channel" if column != occasion and _shares_doses(rows, own, measured) else "occasion"
        rows[key] = _crossed(rows[key], own)
    if (restarts := _restarts(rows)).any():
        notes.append(Note("nca.restarts", line=table.line(int(restarts.argmax()))))
    rows["occasion"] = _crossed(rows.occasion, restarts.groupby(rows.occasion).cumsum())
    resets = rows.reset & (rows.dosed.groupby(rows.occasion).cumsum() > rows.dosed)
    rows["occasion"] = _crossed(rows.occasion, resets.groupby(rows.occasion).cumsum())
    rows["clock"] = _clocks(rows, crossover)
    rows["unsampled"] = ~pd.Series(measured).groupby(rows.occasion).transform("any") & rows.chosen
    doses = _doses(table, rows) if rows.dosed.any() else _doses_at_zero(table, rows)
    doses = doses[rows.subject[doses.row].isin(rows.subject[rows.chosen]).to_numpy()].reset_index(drop=True)
    return Events(rows, labels, doses, occasion, endpoint, notes)


def _rows(table: Table) -> pd.DataFrame:
    records, rows = Records(table), concentrations(table)
    ids = table.labels("ID")
    records.refuse(np.isin(ids, ("", ".")), "ID is missing. Give every row its subject's ID.")
    rows["subject"] = subject = pd.factorize(ids)[0]
    predose = np.zeros(len(table), bool)
    if not table.holds_numbers("TIME"):
        predose = pd.Series(table.cells("TIME"), dtype=object).str.fullmatch(_PREDOSE).to_numpy(bool)
    order, time = np.flatnonzero(~predose)[np.argsort(subject[~predose], kind="stable")], np.zeros(len(table))
    time[order] = times(table.take(order), np.diff(subject[order], prepend=-1) > 0, by_nonmem=False)
    records.refuse(np.abs(time) > 1e15, "TIME cannot be a real value. Correct it.")
    rows = rows.assign(time=time, line=table.row_lines, chosen=True)
    rows["amount"] = table.numbers("AMT") if table.find("AMT") else np.nan
    records.refuse((rows.amount < 0).to_numpy(), "AMT is negative. A dose must be 0 or more.")
    stated = table.numbers("EVID") if table.find("EVID") else np.full(len(table), np.nan)
    records.refuse((stated > 4) & (records.event != 1), "EVID must be 0, 1, 2, 3 or 4. Correct it.")
    given = (rows.amount > 0).to_numpy()
    # Many files repeat the dose on each sample's row, and have no row for the dose itself.
    # With a RATE, a row may instead give what is infused until the next, so there it must be on every one.
    share = 1 if records.item("RATE").any() else _NEARLY_ALL
    repeated = given[rows.level > 0].sum() >= share * (rows.level > 0).sum()
    rows["dosed"] = np.where(np.isnan(stated), given & (not repeated), records.dosed)
    rows["reset"] = records.resets
    # A DV of 0 on a dose's row only fills the cell. A row that is below the limit often has MDV 1.
    open_row = (np.nan_to_num(stated) == 0) & ((records.item("MDV") == 0) | rows.below)
    rows["above"] &= open_row
    rows["sampled"] = open_row & np.where(rows.dosed, rows.level > 0, rows.level >= 0)
    rows["valueless"] = ~rows.sampled & ~rows.dosed & (np.nan_to_num(stated) == 0)
    records.refuse((rows.dosed & rows.time.isna()).to_numpy(), "this dose has no TIME. Fill it in.")
    records.refuse(predose & time[rows.dosed].any(), "TIME is a word, and not every dose is at time 0. Give its time.")
    rows["untimed"] = rows.sampled & rows.time.isna()
    rows["sampled"] &= ~rows.untimed
    return rows


def _falls_or_repeats(samples: pd.DataFrame) -> bool:
    return bool((samples.time.groupby(samples.subject).diff() <= 0).any())


def _endpoint_column(table: Table, rows: pd.DataFrame) -> str | None:
    """The column that tells apart the things that are measured, if there are several."""
    for column in filter(None, map(table.find, ("DVID", "CMT"))):
        if len(set(table.labels(column)[rows.sampled]) - {*MISSING, "0" if column.upper() == "CMT" else ""}) > 1:
            return column
    return None


def _labels(table: Table, rows: pd.DataFrame, column: str, within: pd.Series) -> pd.Series:
    """A label that only doses have, or only a first row, holds for the rows that follow it."""
    labels = pd.Series(table.labels(column), dtype=object)
    blank = labels.isin(MISSING)
    if (blank | labels.isin(["0", "0.0"]))[~rows.dosed].all() and not blank[rows.dosed].all():
        blank |= ~rows.dosed
    if not blank.any():
        return labels
    codes, levels = pd.factorize(labels.mask(blank))
    known = pd.Series(codes).where(codes >= 0)
    # A dose that has no label takes that of the samples that follow it.
    known = known.fillna(known.groupby(within).bfill().where(rows.dosed))
    known = known.groupby(within).ffill().groupby(within).bfill()
    return pd.Series(np.append(levels, "")[known.fillna(-1).astype(int)], dtype=object)


def _crossed(first: pd.Series, second: pd.Series) -> np.ndarray:
    """Number the pairs in order of appearance."""
    return np.asarray(pd.factorize(first.to_numpy() * len(first) + pd.factorize(second)[0])[0])


def _shares_doses(rows: pd.DataFrame, labels: pd.Series, measured: np.ndarray) -> bool:
    """Whether the labels are of things that are measured after the same doses, as a drug and its metabolite are."""
    own = rows.dosed.groupby(_crossed(rows.occasion, labels)).transform("any")
    counted = rows.dosed.groupby(rows.occasion).transform("any") & measured
    parts = pd.DataFrame({"occasion": rows.occasion, "label": labels, "own": own})[counted].drop_duplicates()
    return bool((~parts.own).sum() > len(parts) / 3)


def _restarts(rows: pd.DataFrame) -> pd.Series:
    """The rows at which TIME goes back to its start and runs through again, with no column that says so.

    Rows that are merely out of order also fall to other times, or leave short runs.
    """
    used = rows[rows.dosed | rows.sampled & (rows.channel == rows.channel[rows.sampled].iloc[0])]
    by_occasion = used.time.groupby(used.occasion)
    falls, none = by_occasion.diff() < 0, pd.Series(False, rows.index)
    restarts = falls & (by_occasion.rank("min") <= 1 + by_occasion.transform("size") / 4)
    if restarts.sum() <= _NEARLY_ALL * falls.sum():
        return none
    affected = used[restarts.groupby(used.occasion).transform("any")]
    runs = affected.sampled.groupby([affected.occasion, restarts.cumsum()[affected.index]]).sum()
    return restarts.reindex(rows.index, fill_value=False) if (runs >= LEAST_SAMPLES).mean() >= _NEARLY_ALL else none


def _clocks(rows: pd.DataFrame, crossover: bool) -> np.ndarray:
    """A subject has one clock if none of its occasions overlap in time, and otherwise one for each."""
    used = rows[rows.dosed | rows.sampled]
    if not rows.dosed.any() or crossover and used.dosed.groupby(used.occasion).sum().max() == 1:
        return rows.occasion.to_numpy()
    spans = used.groupby("occasion").agg(subject=("subject", "first"), start=("time", "min"), end=("time", "max"))
    spans = spans.sort_values(["subject", "start"])
    before = spans.groupby("subject").shift()
    apart = [*spans.subject[(spans.start < before.end) | (spans.start == before.start)], *rows.subject[rows.reset]]
    return _crossed(rows.subject, rows.occasion.where(rows.subject.isin(apart), -1))


def _dose_items(table: Table, rows: pd.DataFrame) -> pd.DataFrame:
    """By row, what a dose there would be. The duration is NaN where a model would have to give it."""
    records = Records(table)
    rate, duration = records.item("RATE"), np.zeros(len(table))
    if table.find("DUR"):
        duration = np.nan_to_num(hours(table, "DUR"))
    duration = np.divide(np.nan_to_num(rows.amount), rate, out=duration, where=rate > 0)
    return rows[["clock", "time", "amount"]].assign(
        row=rows.index,
        duration=np.where((rate < 0) | (duration < 0), np.nan, duration),
        tau=np.where(records.item("II") > 0, records.item("II"), np.nan),
        steady=records.item("SS") > 0,
    )


def _doses(table: Table, rows: pd.DataFrame) -> pd.DataFrame:
    """Doses at one time are added, and so are infusions that follow one another with no pause."""
    records, doses = Records(table), _dose_items(table, rows)
    more = np.where(rows.dosed, records.item("ADDL"), 0)
    records.refuse((more < 0) | (more % 1 != 0), "ADDL must be a whole number, 0 or more. Correct it.")
    records.refuse(more.cumsum() > MAX_DOSES, f"ADDL passes the limit of {MAX_DOSES:,} doses. Use SS.")
    lacking = ((more > 0) | doses.steady & (doses.amount > 0)) & rows.dosed & doses.tau.isna()
    records.refuse(lacking.to_numpy(), "ADDL and SS need a positive II, the time between doses. Add it.")
    doses = doses.loc[doses.index.repeat(np.where(rows.dosed, more + 1, 0).astype(int))]
    doses["time"] = (doses.time + doses.groupby(level=0).cumcount() * doses.tau.fillna(0)).round(9)
    doses = doses.sort_values(["clock", "time", "duration"], ignore_index=True)
    lasting = doses.duration.fillna(0)
    reach = (doses.time + _PAUSE * lasting).groupby(doses.clock).cummax().groupby(doses.clock).shift()
    doses = doses.assign(end=doses.time + lasting, moment=doses.amount * (doses.time + doses.duration / 2))
    parts = doses.assign(sudden=doses.duration == 0).groupby((~(doses.time <= reach)).cumsum())
    joined = parts.first().assign(amount=parts.amount.sum(min_count=1), end=parts.end.max(), boluses=parts.sudden.sum())
    joined["input_time"] = (parts.moment.sum(min_count=1) / joined.amount - joined.time).mask(joined.sudden, 0.0)
    return joined.assign(duration=joined.end - joined.time).drop(columns=["end", "moment"]).reset_index(drop=True)


def _doses_at_zero(table: Table, rows: pd.DataFrame) -> pd.DataFrame:
    """With no rows for the doses, each occasion has one at time 0, which its samples' rows may describe."""
    samples, records = rows[rows.sampled], Records(table)
    spans = samples.groupby("occasion").agg(subject=("subject", "first"), start=("time", "min"), end=("time", "max"))
    later = spans.sort_values("start").subject.duplicated()
    runs_on = later.any() and spans.start[later].median() >= spans.end[~later].max()
    if runs_on or any(("/" in cell or "-" in cell[1:]) and ":" in cell for cell in table.cells("TIME")[:100]):
        raise InputError(
            f"{table.source} has no rows for the doses, and its TIME is not the time since one. Give the column that "
            "is, as in --column TIME=TAD, or add a row with TIME and AMT for each dose."
        )
    amounts = rows.amount.where(rows.amount > 0).groupby(rows.occasion)
    records.refuse(
        ((rows.amount > 0) & (rows.amount != amounts.transform("first"))).to_numpy(),
        "the dose that each row repeats changes here, within one profile. Give --occasion, or a row for each dose.",
    )
    doses = _dose_items(table, rows.assign(amount=amounts.transform("first").fillna(rows.amount)))
    doses = doses[rows.sampled].groupby("clock", as_index=False).first()
    return doses.assign(time=0.0, sudden=doses.duration == 0, boluses=0, input_time=doses.duration / 2)
