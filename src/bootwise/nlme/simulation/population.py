"""Records that stand in for a study: for a model that has no data, or for the subjects of another population."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.nlme.data.clock import DATE_ORDERS
from bootwise.nlme.data.records import ITEMS, SUBJECT, Records
from bootwise.nlme.formats.text import ModelText
from bootwise.tables.frames import frame_table
from bootwise.tables.table import Table, fold

_NOT_COVARIATES = {*ITEMS, *DATE_ORDERS, "NEWIND"}


def model_columns(text: ModelText) -> list[str]:
    """The columns that a model's data would have, but for the items that say what happens in a record."""
    names = text.stream.data.items.values() if text.stream else text.model.mentions
    occasions = (block.per for block in text.model.omega if block.per)
    return [name for name in dict.fromkeys([*names, *occasions]) if name.upper() not in _NOT_COVARIATES]


def stand_in(text: ModelText, columns: Iterable[str], population: Table | None = None) -> Records:
    """One observation and no dose for each subject, with NaN in the columns that the population lacks.

    A population has a row for each subject or, if it has an ID, any number. A subject then has its first values.
    """
    spellings = {fold(name): name for name in reversed(list(columns))}
    frame = pd.DataFrame(index=range(1))
    if population is not None:
        frame = population.frame()
        if identifier := population.find("ID"):
            frame = frame.groupby(population.labels(identifier), sort=False).first()
        frame = frame.rename(columns=lambda name: spellings.get(fold(name), name)).reset_index(drop=True)
        if frame.columns.has_duplicates:
            twice = frame.columns[frame.columns.duplicated()][0]
            raise InputError(f"{population.source} has two columns named '{twice}'. Give each a name of its own.")
    names = [name for name in dict.fromkeys([*spellings.values(), *frame]) if name.upper() not in _NOT_COVARIATES]
    numbers = np.arange(1, len(frame) + 1)
    frame = frame.reindex(columns=names).assign(ID=numbers, TIME=0.0, DV=1.0, CMT=0, **{SUBJECT: numbers})
    return text.records(frame_table(frame, population.source if population else "The model"))


def with_an_observation(text: ModelText, records: Records) -> Records:
    """Patients' records as a study. If none has a level yet, one more row stands for it."""
    if len(records.observed):
        return records
    table = records.table
    frame = table.frame(["ID"])
    items = dict.fromkeys(filter(None, map(table.find, {*ITEMS, "DUR", "TINF"} - {"ID", "TIME"})), 0.0)
    last = frame.tail(1).assign(**items | {table.column("DV"): 1.0})
    return text.records(frame_table(pd.concat([frame, last]), table.source))
