"""Which columns of the data describe the subjects, and so are plotted against their random effects."""

import numpy as np
import pandas as pd

from bootwise.nlme.data.clock import DATE_ORDERS
from bootwise.nlme.data.conventions import ENDPOINT_COLUMNS
from bootwise.nlme.data.missing import missing_values
from bootwise.nlme.data.records import ITEMS
from bootwise.nlme.simulation.covariates import Covariates
from bootwise.pk.observations import data_columns
from bootwise.pk.plots.sheet import Sheet
from bootwise.tables.frames import label
from bootwise.tables.numbers import MISSING

_NOT_COVARIATES = {*ITEMS, *ENDPOINT_COLUMNS, *DATE_ORDERS, "LIMIT", "DUR", "TAD", "DOSTIM"}
_FEW_NUMBERS, _MOST_LEVELS = 5, 10


def baseline_covariates(sheet: Sheet) -> dict[str, pd.Series]:
    """Each covariate's first value, by subject. Categories are categorical, and the rest are numbers."""
    problem, records, found = sheet.problem, sheet.problem.records, {}
    read = Covariates(problem.model, records).read_by(problem.model.roots())
    grouping = sheet.design.grouping
    unit, cluster = (column and records.table.find(column) for column in (grouping.unit, grouping.cluster))
    for name, values in data_columns(records.table):
        if name.upper() in _NOT_COVARIATES or name == unit:
            continue
        cells = pd.Series(values)
        cells = cells.mask(cells.isin(MISSING)) if values.dtype == object else cells
        if values.dtype != object and (absent := missing_values(problem.model, records, name)).any():
            cells = cells.mask(absent)
        first = cells.groupby(records.subject).first()
        if first.nunique() < 2 or name not in read and (_follows_samples(sheet, cells) or _names_subjects(first)):
            continue
        if values.dtype != object and name != cluster and first.nunique() > _FEW_NUMBERS:
            found[name] = first.astype(float)
        elif first.nunique() <= min(_MOST_LEVELS, first.count() / 2):
            levels = first.astype("category")
            found[name] = levels.cat.rename_categories([label(level) for level in levels.cat.categories])
    return found


def _follows_samples(sheet: Sheet, cells: pd.Series) -> bool:
    """Whether it changes from most observations of a subject to the next, as a time or a row's number does."""
    codes = pd.factorize(cells)[0][sheet.problem.records.observed]
    within = np.diff(sheet.problem.observation_subject) == 0
    return bool(np.count_nonzero(np.diff(codes)[within]) > within.sum() / 2)


def _names_subjects(first: pd.Series) -> bool:
    """Whether it is another identifier: whole numbers that differ in every subject, and rise or are long."""
    if first.dtype.kind not in "if" or not first.is_unique or (first % 1 != 0).any():
        return False
    return bool(first.is_monotonic_increasing or first.min() >= 1000)
