"""The columns that describe a dose, and the time since each record's last dose."""

import numpy as np
import pandas as pd

from bootwise.nlme.data.records import Records

_ITEMS = ("AMT", "RATE", "CMT", "II", "ADDL", "SS", "EVID", "MDV")


def blank_cells(records: Records, column: str) -> np.ndarray:
    """By record, whether the column is empty or 0."""
    table = records.table
    return table.missing(column) | (table.holds_numbers(column) and table.numbers(column) == 0)


def only_on_doses(records: Records, column: str) -> bool:
    """Whether some doses have a value in it, and no observation does."""
    blank = blank_cells(records, column)
    return bool(blank[records.observed].all() and not blank[records.dosed].all())


def describes_dose(records: Records, column: str) -> bool:
    """Whether it is one of a dose's items, repeats its amount, or has values only on doses."""
    if column.upper() in _ITEMS:
        return True
    table, dosed = records.table, records.dosed
    if column.upper() == "TIME" or not table.find(column) or not dosed.any():
        return False
    repeats = table.holds_numbers(column) and np.array_equal(table.numbers(column)[dosed], records.item("AMT")[dosed])
    return repeats or only_on_doses(records, column)


def time_after_dose(records: Records) -> np.ndarray:
    """By record, counting additional doses. It is NaN if the data have no TIME.

    Before a subject's first dose, or its first since a reset, it is the time until that, as a negative number. With no
    dose at all, it is the time since the subject's first record or the reset.
    """
    if not records.table.find("TIME"):
        return np.full(len(records.table), np.nan)
    time, steady = pd.Series(records.time), records.item("SS")
    given = records.dosed & ((records.item("AMT") > 0) | (steady > 0))
    period = records.period
    dose_times = time.where(given).groupby(period)
    last = dose_times.ffill().fillna(dose_times.transform("first")).fillna(time.groupby(period).transform("first"))
    latest, series = last.to_numpy(copy=True), np.cumsum(records.first | records.resets | given & (steady == 1))
    more, interval = records.item("ADDL"), records.item("II")
    repeated = np.flatnonzero(given & (more > 0) & (interval > 0))
    for row, end in zip(repeated, np.searchsorted(series, series[repeated], "right")):
        start, later = records.time[row], records.time[row:end]
        count = np.minimum(np.floor((later + 1e-13 * np.abs(later) - start) / interval[row]), more[row])
        latest[row:end] = np.maximum(latest[row:end], np.minimum(start + count * interval[row], later))
    return np.asarray(records.time - latest)
