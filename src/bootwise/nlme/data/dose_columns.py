"""The columns that describe a dose, and not the subject at that time."""

import numpy as np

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
