"""The table of predictions, joined to the rows of the data that they belong to."""

from contextlib import suppress

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.nlme.data.doses import time_after_dose
from bootwise.nlme.data.records import SUBJECT
from bootwise.nlme.estimation.diagnostics import Diagnostics
from bootwise.nlme.formats.nonmem.data import AS_WRITTEN
from bootwise.tables.table import Table, fold


def placed_predictions(diagnostics: Diagnostics) -> pd.DataFrame:
    """The predictions, with each one's line in the data, its endpoint and its time after dose."""
    problem, records = diagnostics.problem, diagnostics.problem.records
    return diagnostics.predictions.assign(
        line=records.table.row_lines[records.observed],
        endpoint=np.where(problem.endpoints == "", "DV", problem.endpoints),
        TAD=time_after_dose(records)[records.observed],
    )


def prediction_table(diagnostics: Diagnostics) -> pd.DataFrame:
    """What predictions.csv holds. A column of the data whose name is taken gains `_data`."""
    records, own = diagnostics.problem.records, placed_predictions(diagnostics)
    columns = data_columns(records.table.take(records.observed))
    repeated = set(map(records.table.find, ("ID", "TIME", "DV")))
    taken, written, others = set(map(fold, own)), {fold(name) for name, _ in columns}, {}
    for name, values in columns:
        if name in repeated and not (fold(name) == "time" and not np.array_equal(values, own.TIME)):
            continue
        free = name
        while fold(free) in taken or free != name and fold(free) in written:
            free += "_data"
        taken.add(fold(free))
        others[free] = values
    return pd.concat([own, pd.DataFrame(others, index=own.index)], axis=1)


def data_columns(table: Table) -> list[tuple[str, np.ndarray]]:
    """Every named column. The model may read none of them, so nothing in them is refused."""
    return [
        (name, _column(table, position))
        for position, name in enumerate(table.names)
        if name and name != SUBJECT and not name.endswith(AS_WRITTEN)
    ]


def _column(table: Table, position: int) -> np.ndarray:
    """Numbers where all are numbers, and integers where they are written so. A code such as 007 stays text."""
    cells = table.text(position)
    with suppress(InputError):
        numbers = table.numbers(table.names[position])
        if not np.all((numbers % 1 == 0) & (np.abs(numbers) < 2**53) | np.isnan(numbers)):
            if not np.any(np.abs(numbers) >= 2**53):
                return numbers
        elif not (spellings := pd.Series(pd.unique(cells), dtype=object)).str.match(r"0\d").any():
            return numbers.astype(np.int64) if spellings.str.fullmatch(r"[+-]?\d+").all() else numbers
    return np.asarray(cells[table.rows], dtype=object)
