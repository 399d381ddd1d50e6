"""The columns of PK data as tables and plots show them, and which of them describe the subjects."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.nlme.data.clock import DATE_ORDERS
from bootwise.nlme.data.conventions import ENDPOINT_COLUMNS
from bootwise.nlme.data.records import ITEMS, SUBJECT
from bootwise.nlme.formats.nonmem.data import AS_WRITTEN
from bootwise.tables.frames import label
from bootwise.tables.numbers import MISSING
from bootwise.tables.table import Table

_NOT_COVARIATES = {*ITEMS, *ENDPOINT_COLUMNS, *DATE_ORDERS, "LIMIT", "DUR", "TAD", "DOSTIM"}
_FEW_NUMBERS, _MOST_LEVELS = 5, 10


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


def covariate_columns(table: Table) -> Iterator[tuple[str, pd.Series]]:
    """The columns that are none of the standard ones, with NaN for what is empty."""
    for name, values in data_columns(table):
        if name.upper() not in _NOT_COVARIATES:
            cells = pd.Series(values, dtype=values.dtype)
            yield name, cells.mask(cells.isin(MISSING)) if values.dtype == object else cells


def baseline(
    cells: pd.Series, subject: np.ndarray, observed: np.ndarray, known: bool = False, labels: bool = False
) -> pd.Series | None:
    """A column's first value by subject, as numbers or as categories. None if it does not describe the subjects.

    One that is `known` to be a covariate is not doubted, and `labels` says that its numbers are categories.
    """
    first = cells.groupby(subject).first()
    if first.nunique() < 2 or not known and (_follows_samples(cells, subject, observed) or _names_subjects(first)):
        return None
    if cells.dtype.kind != "O" and not labels and first.nunique() > _FEW_NUMBERS:
        return first.astype(float)
    if first.nunique() > min(_MOST_LEVELS, first.count() / 2):
        return None
    levels = first.astype("category")
    return levels.cat.rename_categories([label(level) for level in levels.cat.categories])


def _follows_samples(cells: pd.Series, subject: np.ndarray, observed: np.ndarray) -> bool:
    """Whether it changes from most observations of a subject to the next, as a time or a row's number does."""
    within = np.diff(subject[observed]) == 0
    return bool(np.count_nonzero(np.diff(pd.factorize(cells)[0][observed])[within]) > within.sum() / 2)


def _names_subjects(first: pd.Series) -> bool:
    """Whether it is another identifier: whole numbers that differ in every subject, and rise or are long."""
    if first.dtype.kind not in "if" or not first.is_unique or (first % 1 != 0).any():
        return False
    return bool(first.is_monotonic_increasing or first.min() >= 1000)
