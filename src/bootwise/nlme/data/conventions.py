"""Under a model file, the columns that nlmixr2, Monolix and NONMEM give a meaning: each is followed, or refused.

A column that the model's equations read is the user's own covariate, whatever its name.
"""

import re

import numpy as np
import pandas as pd

from bootwise.core.errors import listing
from bootwise.core.notes import Note
from bootwise.core.shell import quoted
from bootwise.expressions.evaluation import evaluate
from bootwise.expressions.nodes import leaves, walk
from bootwise.nlme.data.clock import DATE_ORDERS, hours
from bootwise.nlme.data.doses import only_on_doses
from bootwise.nlme.data.records import Records, occasion_column, spelt
from bootwise.nlme.model.definition import NORMAL, Model
from bootwise.nlme.model.dose_functions import transits
from bootwise.tables.numbers import MISSING
from bootwise.tables.table import fold

ENDPOINT_COLUMNS = ("DVID", "YTYPE", "OBSID", "CMT")
_ALIASES = {
    "AMT": ("amount", "doseamount", "dose"),
    "DUR": ("infusionduration", "infusiontime", "infdur", "duration"),
    "RATE": ("infusionrate", "infrate"),
    "ADDL": ("additionaldoses", "additionaldose"),
    "SS": ("steadystate",),
    "EVID": ("eventid",),
    "MDV": ("ignoredobservation", "missingdv"),
    "CENS": ("censoring", "censored", "blq", "bql", "bloq"),
}
_EVERYDAY_WORDS = ("dose", "duration")
"""These describe a dose only if no observation has them."""
_NOT_FOLLOWED = {
    "CONT": "continues a record on the next row",
    "MRG_": "asks for a mean over subjects",
    "RAW_": "asks for a mean of the data",
    "REPL_": "repeats a subject",
    **{f"XVID{k}": "gives a row further events" for k in range(1, 6)},
}
_INFINITE = re.compile(r"[+\-\u2212]?inf(inity)?", re.IGNORECASE)
_ROUNDING = 0.02
"""How far RATE × DUR may be from AMT, as a share of it."""


def infusions(model: Model, records: Records) -> tuple[np.ndarray, np.ndarray]:
    """By record: RATE, with AMT / DUR where the dose is given by its duration, and that duration or 0."""
    table, rates, durations = records.table, records.item("RATE"), np.zeros(len(records.table))
    if records.dialect.nonmem or not model.compartments:
        return rates * bool(model.compartments), durations
    size, dosed = records.item("AMT"), records.dosed
    for column in filter(table.find, ("DUR", "TINF")):
        rows = dosed
        if _is_read(model, column):
            if _marked(records, column)[records.observed].any():
                continue
            rows = dosed & (rates == 0)
        given = np.zeros(len(table))
        given[rows] = np.nan_to_num(hours(table.take(np.flatnonzero(rows)), column))
        records.refuse((given < 0) & ~np.isin(given, (-1, -2)), f"{column} must be 0, positive, -1 or -2. Correct it.")
        records.refuse(
            (given > 0) & (size == 0) & (rates == 0) & (records.item("SS") > 0),
            f"a constant infusion (SS with no AMT) has no duration. Give its RATE, and not {column}.",
        )
        with np.errstate(over="ignore"):
            implied = np.divide(size, given, out=given.copy(), where=given > 0)
        records.refuse(
            (implied != 0) & (rates != 0) & ~np.isclose(implied, rates, rtol=_ROUNDING, atol=0),
            f"{column} and the dose's RATE describe different infusions. Give one of them or, if {column} is not the "
            "infusion's duration, rename it.",
        )
        durations = np.where((rates == 0) & (given > 0), given, durations)
        rates = np.where(rates == 0, implied, rates)
    return rates, durations


def response_limits(model: Model, records: Records) -> np.ndarray:
    """LIMIT on the rows that are observations. It is NaN where there is none, which nlmixr2 writes as -Inf or Inf."""
    table, limits = records.table, np.full(len(records.table), np.nan)
    if not records.dialect.nonmem and table.find("LIMIT") and not _is_read(model, "LIMIT"):
        rows = records.observed
        rows = rows[[not _INFINITE.fullmatch(cell) for cell in table.cells("LIMIT")[rows]]]
        limits[rows] = table.take(rows).numbers("LIMIT")
    return limits


def convention_notes(model: Model, records: Records) -> list[Note]:
    """Say which way a column was taken, where it could be a covariate as well as an item."""
    notes, (_, durations) = [], infusions(model, records)
    for column in filter(records.table.find, ("DUR", "TINF") if model.compartments else ()):
        marked = _marked(records, column)
        if marked[records.observed].any():
            if not _is_read(model, column) and durations.any():
                notes.append(Note("nlme_data.duration", column=column))
            elif (marked & records.dosed & (records.item("RATE") == 0) & (durations == 0)).any():
                notes.append(Note("nlme_data.duration_is_covariate", column=column))
    for column in filter(records.table.find, _read_between_records(model)):
        if column.upper() != "TIME" and only_on_doses(records, column):
            notes.append(Note("nlme_data.only_on_doses", column=column))
    if records.table.find("LIMIT") and _is_read(model, "LIMIT"):
        notes.append(Note("nlme_data.limit_is_covariate"))
    if model.compartments and records.restarts.any():
        notes.append(Note("nlme_data.restarts", column=occasion_column(records.table), count=records.restarts.sum()))
    return notes


def check_conventions(model: Model, records: Records) -> None:
    _check_aliases(model, records)
    _check_rows(model, records)
    _check_endpoints(model, records)
    _check_limits(model, records)
    if model.compartments:
        _check_routes(model, records)
        records.refuse(
            records.dosed & ("AMT" in map(str.upper, _read_between_records(model))),
            "a d/dt line reads AMT, which is 0 from this dose up to the next observation. Use last_dose(compartment).",
        )
        _check_dates(model, records)


def _read_between_records(model: Model) -> list[str]:
    slopes = [part.slope for part in model.compartments]
    return [node.value for node in walk(slopes, stop=set(transits(slopes))) if node.op == "name"]


def _is_read(model: Model, column: str) -> bool:
    return fold(column) in map(fold, model.mentions)


def _unread(model: Model, records: Records, *spellings: str) -> list[str]:
    return [name for name in spelt(records.table, *spellings) if not _is_read(model, name)]


def _marked(records: Records, column: str) -> np.ndarray:
    """The rows that hold something other than nothing, zero or no."""
    codes, cells = pd.factorize(records.table.cells(column))
    blank = [cell in MISSING or re.fullmatch(r"(?i)[-0.,:]+|no?|f(alse)?", cell) is not None for cell in cells]
    return np.asarray(~np.array(blank)[codes])


def _check_aliases(model: Model, records: Records) -> None:
    """A column that is an item by another name, where the item itself is absent."""
    observed = records.is_observed
    boluses = records.dosed & (infusions(model, records)[0] == 0)
    every = np.ones(len(observed), bool)
    concerned = {"AMT": every, "EVID": every, "MDV": observed, "DUR": boluses, "RATE": boluses}
    kinds = evaluate(model.observation.kind, records) if model.observation.arguments else NORMAL
    concerned["CENS"] = observed & (kinds == NORMAL)
    for item, spellings in _ALIASES.items():
        if records.table.find(item) or not model.compartments and item not in ("EVID", "MDV", "CENS"):
            continue
        for column in _unread(model, records, *spellings):
            marked = _marked(records, column)
            if fold(column) not in _EVERYDAY_WORDS or not marked[observed].any():
                records.refuse(
                    marked & concerned.get(item, records.dosed),
                    f"the column '{column}' seems to be {item}, and would be passed over under that name. Give "
                    f"--column {quoted(f'{item}={column}')} or, if it is something else, --column "
                    f"{quoted(f'{column}=')} to set it aside.",
                )


def _check_rows(model: Model, records: Records) -> None:
    table, refuse = records.table, records.refuse
    for column, meaning in _NOT_FOLLOWED.items():
        if table.find(column) and not _is_read(model, column):
            neutral = {"REPL_": "1", "CONT": "0"}.get(column, "-1" if column.startswith("XVID") else "0")
            refuse(
                _marked(records, column) & (table.cells(column) != neutral),
                f"NONMEM's {column} {meaning}, which is not supported. Write the rows out, or rename the column.",
            )
    refuse(~np.isin(records.item("MDV"), (0, 1, 2)), "MDV must be 0, 1, 2, 100 or 101. Correct it.")
    commented = np.char.startswith(table.cells("ID").astype(str), "#")
    refuse(commented & ~commented.all(), "this row seems to be commented out by '#'. Delete it, or remove the mark.")
    stated = ~table.missing("EVID") if table.find("EVID") else False
    refuse(
        records.dosed & _marked(records, "DV") & ~np.asarray(stated) & (records.item("MDV") == 0),
        "this row has both a dose and a DV. Monolix would use both, and NONMEM only the dose. Give the observation a "
        "row of its own, before or after the dose's, or else empty DV or set MDV to 1.",
    )
    refuse(
        records.observable & ~records.is_observed & (records.item("CENS") != 0),
        "this row is marked in CENS, but has no DV. Put the assay's limit in DV, or set MDV to 1 to leave it out.",
    )


def _check_endpoints(model: Model, records: Records) -> None:
    """Observations of different things are not pooled unless the model tells them apart."""
    read = leaves([*model.outputs(), model.observation.endpoint], "name")
    for column in _unread(model, records, *ENDPOINT_COLUMNS, "observationid"):
        rows = records.is_observed & (records.table.cells(column) != "")
        rows &= _marked(records, column) if fold(column) == "cmt" else ~np.isin(records.table.cells(column), MISSING)
        _refuse_mixed(
            records,
            rows,
            column,
            read,
            "The model does not tell these observations apart. Give each kind its DV line, with 'if' and a test on "
            f"{column}, or keep one with --where. If they are all the same thing, rename the column.",
        )


def _check_routes(model: Model, records: Records) -> None:
    """Monolix's model says where each type of dose goes. Here CMT must."""
    for column in _unread(model, records, "adm", "admid", "administrationid", "compartment"):
        _refuse_mixed(
            records,
            records.dosed,
            column,
            ["CMT", *leaves([part.bioavailability for part in model.compartments], "name")],
            "These doses would all be given alike. Add a CMT column that says which compartment each enters or, if "
            "they are all the same, rename the column.",
        )


def _refuse_mixed(records: Records, rows: np.ndarray, column: str, telling: list[str], remedy: str) -> None:
    """Where a column varies over these rows, one of the `telling` columns must give its value."""
    table = records.table
    cells = table.cells(column)
    kinds = pd.Series(table.numbers(column) if table.share_of_numbers(column) == 1 else cells)[rows].astype(str)
    others = [table.cells(other)[rows] for other in telling if table.find(other)]
    if kinds.nunique() > 1 and not any(kinds.groupby(other).nunique().max() == 1 for other in others):
        wrong = np.zeros(len(table), bool)
        wrong[rows] = kinds != kinds.iloc[0]
        records.refuse(wrong, f"{column} takes several values ({listing(dict.fromkeys(cells[rows]))}). {remedy}")


def _check_limits(model: Model, records: Records) -> None:
    limits, values, censoring = response_limits(model, records), records.measured, records.censoring
    records.refuse(
        (censoring == 1) & (limits >= values) | (censoring == -1) & (limits == values),
        "a censored value lies between LIMIT and DV, and here there is no room. With CENS 1, put the assay's limit in "
        "DV, and in LIMIT the lowest possible value, such as 0, or nothing.",
    )
    if np.isfinite(limits).any():
        endpoint = map(records.table.cells, filter(records.table.find, leaves([model.observation.endpoint], "name")))
        above = pd.Series(values >= limits).groupby([limits, *endpoint]).transform("any").eq(True).to_numpy()
        records.refuse(
            above & (values < limits),
            lambda row: (
                f"DV is below its LIMIT of {limits[row]:g}, which other rows lie above. No value can pass LIMIT. "
                "Correct DV, mark it in CENS, or leave LIMIT empty here."
            ),
        )


def _check_dates(model: Model, records: Records) -> None:
    """Beside a date, NONMEM and Monolix read a plain TIME as the hour of the day. One that starts at 0 has elapsed."""
    table, time = records.table, records.time
    if table.share_of_numbers("TIME") == 1 and time.max() <= 24 and np.median(time[records.first]) > 0:
        for column in _unread(model, records, *DATE_ORDERS):
            dates = table.cells(column)
            records.refuse(
                (dates != np.roll(dates, 1)) & ~records.first & ~records.resets,
                f"{column} changes here, and TIME could be the hour of that day or the time elapsed. Write hours of "
                f"the day as hh:mm, or else rename {column}.",
            )
