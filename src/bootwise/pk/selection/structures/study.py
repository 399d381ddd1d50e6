"""The data as every model of a search reads them, and what they show before any fit: the route, and their scales."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.nlme.data.doses import time_after_dose
from bootwise.nlme.data.records import Dialect, Records, select_records
from bootwise.tables.frames import label
from bootwise.tables.numbers import MISSING
from bootwise.tables.selection import Selection
from bootwise.tables.table import Table

Route = Literal["oral", "iv"]
_MOSTLY_RISING, _SELDOM_RISING = 0.5, 0.2
_RISE = 1.25
"""A peak that is so many times the first sample is not put down to the assay's error."""


def given_doses(records: Records) -> np.ndarray:
    """The rows that give some drug."""
    return np.asarray(records.dosed & ((records.item("AMT") > 0) | (records.item("SS") > 0)))


def refuse_without_dose_rows(table: Table) -> None:
    """A laboratory's table, which nca reads, has no amount, or repeats it on each sample's row."""
    if not table.find("AMT") or not table.find("EVID") and (table.numbers("AMT") > 0).all():
        raise InputError(
            f"{table.source} has no rows for the doses, and a model needs them. Add a row for each dose, with its ID, "
            "TIME and AMT and an empty DV, and leave AMT empty on the samples' rows. If the amounts are in another "
            "column, give --column AMT=NAME."
        )


def infused(records: Records) -> np.ndarray:
    """The doses whose rate or duration the data give."""
    given = records.item("RATE") > 0
    for column in filter(records.table.find, ("DUR", "TINF")):
        given |= pd.Series(records.table.cells(column)).str.fullmatch(r"[0.:,]*[1-9][0-9.:,eE+-]*").to_numpy(bool)
    return np.asarray(records.dosed & given)


def route_of(records: Records) -> Route:
    """After an oral dose the concentration mostly rises from the first sample, and after a bolus it seldom does."""
    if infused(records).any():
        return "iv"
    since = time_after_dose(records)
    rows = records.observed[since[records.observed] > 0]
    doses = [records.period[rows], np.round(records.time[rows] - since[rows], 6)]
    profiles = pd.Series(records.measured[rows]).groupby(doses).agg(["first", "max", "size"]).query("size > 2")
    rising = (profiles["max"] > _RISE * profiles["first"]).mean()
    if len(profiles) < 3 or _SELDOM_RISING < rising < _MOSTLY_RISING:
        raise InputError("The data do not show how the doses were given. Give --route oral or --route iv.")
    return "oral" if rising >= _MOSTLY_RISING else "iv"


def informative(selection: Selection, route: Route) -> Selection:
    """Without the samples that every model predicts to be zero. They would rule out a proportional error."""
    records = Records(selection.table)
    doses, periods = given_doses(records), records.period
    first = pd.Series(np.where(doses, np.arange(len(doses)), np.nan)).groupby(periods).transform("min").to_numpy()
    dose = np.nan_to_num(first).astype(int)
    slow = infused(records)[dose] | (route == "oral") | (records.measured <= 0)
    at_once = (records.time == records.time[dose]) & slow & (records.item("SS")[dose] == 0)
    early = records.is_observed & (~(np.arange(len(doses)) > first) | at_once)
    return select_records(selection.without(early, "sample before any drug"), None, Dialect())


def with_one_route(table: Table, route: Route) -> Table:
    """With every dose in the first compartment, whichever that is in a model."""
    records = Records(table)
    doses = given_doses(records)
    cells = table.cells("CMT") if table.find("CMT") else np.full(len(table), "", object)
    into = np.where(np.isin(cells, [*MISSING, "0"]), "1", cells)
    into = np.where(records.classic_compartment > 0, list(map(label, records.classic_compartment)), into)
    records.refuse(
        doses & (into != into[doses][0]),
        "this dose goes into another compartment than the first one did, and a search is for one route. Keep the "
        "subjects of one route, or write the model with bootwise new.",
    )
    if table.find("CMT"):
        table = table.with_values("CMT", np.where(records.dosed, "1", cells))
    if records.classic_compartment.any():
        table = table.with_values("EVID", records.event)
    if route == "oral":
        records.refuse(infused(records), "this dose is an infusion, and the route is oral. Give --route iv.")
        table = table.with_values("RATE", np.zeros(len(table))) if table.find("RATE") else table
    return table


def with_modelled_durations(table: Table) -> Table:
    return table.with_values("RATE", np.where(Records(table).dosed, -2.0, 0.0))


@dataclass(frozen=True)
class Scales:
    """The sizes of the data, from which every start follows, so that units do not matter."""

    earliest: float
    early: float
    peak: float
    late: float
    """Times after a dose: of any sample, and of a usual subject's first, highest and last."""
    span: float
    """From a usual subject's first record to its last."""
    least: float
    low: float
    middle: float
    high: float
    """Of the positive concentrations: the least, and the 10th, 50th and 90th percentiles."""
    volume: float
    """A usual dose over the peak that it gives."""

    @classmethod
    def of(cls, records: Records) -> "Scales":
        rows = records.observed[records.measured[records.observed] > 0]
        since = time_after_dose(records)[rows]
        if not (since > 0).any():
            raise InputError("No concentration after a dose is above zero, so there is no model to find. Check DV.")
        samples = pd.DataFrame({"subject": records.subject[rows], "since": since, "value": records.measured[rows]})
        later = samples[since > 0].groupby("subject")
        peaks = samples.loc[later.value.idxmax()].set_index("subject")
        amounts = np.where(
            records.item("AMT") > 0, records.item("AMT"), records.item("RATE") * later.since.max().median()
        )
        largest = pd.Series(amounts).groupby(records.subject).max()
        spans = pd.Series(records.time).groupby(records.period).agg(np.ptp)
        times = (since[since > 0].min(), later.since.min().median(), peaks.since.median(), later.since.max().median())
        values = np.quantile(samples.value, [0, 0.1, 0.5, 0.9])
        found = (*times, max(spans.median(), times[-1]), *values, (largest / peaks.value).median())
        return cls(*map(float, found))
