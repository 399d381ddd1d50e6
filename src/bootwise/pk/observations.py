"""The table of predictions, joined to the rows of the data that they belong to."""

import numpy as np
import pandas as pd

from bootwise.nlme.data.doses import time_after_dose
from bootwise.nlme.estimation.diagnostics import Diagnostics
from bootwise.pk.columns import data_columns
from bootwise.tables.table import fold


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
