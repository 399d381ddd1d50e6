"""A data set in NONMEM's layout, as checked records: who is dosed or observed, when and where."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, suggestion
from bootwise.nlme.data.clock import hours, times
from bootwise.nlme.model.definition import Model
from bootwise.tables.numbers import MISSING, read_number
from bootwise.tables.selection import Selection, passes
from bootwise.tables.table import Table

ITEMS = ("ID", "TIME", "DV", "AMT", "EVID", "MDV", "RATE", "CMT", "ADDL", "II", "SS", "CENS")
SUBJECT = "subject label"
"""Under a control stream, a column that tells apart the subjects that share an ID."""
AT_FIRST = "first record's "
"""Before a column's name, means its value at each subject's first record."""
_OCCASIONS = ("OCC", "OCCASION", "PERIOD", "APERIOD")
_IMPLIED = ("EVID", "MDV", "NEWIND")
_ZERO_IF_ABSENT = ("AMT", "MDV", "RATE", "ADDL", "II", "SS", "CENS")
LEVEL_TWO = "L2"
MAX_GROUP = 100


@dataclass(frozen=True)
class Dialect:
    """How the reading of the records differs under a control stream."""

    nonmem: bool = False
    events: bool = True
    """False under $PRED, where every row is an observation unless MDV says otherwise."""
    divisors: Mapping[str, tuple[float, int]] = field(default_factory=dict)

    def translated(self, item: str, values: np.ndarray) -> np.ndarray:
        return np.round(values / self.divisors[item][0], self.divisors[item][1]) if item in self.divisors else values


@dataclass(frozen=True, eq=False)
class StreamTable(Table):
    """Data read by a control stream's rules, under which an empty cell is a number."""

    nulls: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The lines on which each column is empty."""

    def empty(self, name: str) -> np.ndarray:
        return np.isin(self.lines[self.rows], self.nulls.get(self.column(name), ()))


@dataclass(frozen=True, eq=False)
class Records:
    """Also the `Columns` that a model's expressions read, with NONMEM's defaults for the items left empty."""

    table: Table
    dialect: Dialect = Dialect()
    derived: dict[str, np.ndarray] = field(default_factory=dict)
    """Columns that binding a model adds."""

    def __len__(self) -> int:
        return len(self.table)

    def item(self, name: str) -> np.ndarray:
        """A column in which nothing means 0, and which may be absent."""
        if not self.table.find(name):
            return np.zeros(len(self.table))
        if name.upper() == "II":
            return self.dialect.translated("II", np.nan_to_num(hours(self.table, name)))
        return np.nan_to_num(self.table.numbers(name))

    def numbers(self, name: str) -> np.ndarray:
        item = name.upper()
        if name in self.derived:
            return self.derived[name].astype(float)
        if name.startswith(AT_FIRST):
            return np.asarray(self.numbers(name.removeprefix(AT_FIRST))[self.first][self.subject])
        if item == "TIME" or item == "EVID" and self.dialect.events:
            return self.time if item == "TIME" else self.event
        if item in _IMPLIED and not self.table.find(name):
            new = np.where(self.first, self.subject > 0, 2.0)
            return {"EVID": self.event, "MDV": 1.0 - self.observable, "NEWIND": new}[item]
        return self.item(name) if item in _ZERO_IF_ABSENT else self.table.numbers(name)

    def labels(self, name: str) -> np.ndarray:
        return self.table.labels(name)

    def provides(self, name: str) -> bool:
        return self._computes(name) or self.table.find(name) is not None

    def missing(self, name: str) -> np.ndarray:
        computed = self._computes(name) or name.upper() == "TIME"
        return np.isnan(self.numbers(name)) if computed else self.table.missing(name)

    def _computes(self, name: str) -> bool:
        return name in self.derived or name.startswith(AT_FIRST) or name.upper() in (*_ZERO_IF_ABSENT, *_IMPLIED)

    @cached_property
    def classic_compartment(self) -> np.ndarray:
        """The compartment in rxode2's classic EVID for a bolus, such as 101 or 201, and else 0."""
        given = np.zeros(len(self.table)) if self.dialect.nonmem else self.item("EVID")
        return np.where((given % 100 == 1) & (given > 100) & (given < 10_000), given // 100, 0)

    @cached_property
    def event(self) -> np.ndarray:
        if not self.dialect.events:
            return np.zeros(len(self.table))
        implied = np.where((self.item("AMT") != 0) | (self.item("SS") != 0), 1, 2 * (self.item("MDV") != 0))
        given = self.table.numbers("EVID") if self.table.find("EVID") else np.full(len(self.table), np.nan)
        return np.where(np.isnan(given), implied, np.where(self.classic_compartment > 0, 1, given))

    @cached_property
    def time(self) -> np.ndarray:
        """Under a control stream, clock times start again at a reset."""
        origins = self.first | self.resets if self.dialect.nonmem else self.first
        return self.dialect.translated("TIME", times(self.table, origins, self.dialect.nonmem))

    @cached_property
    def dosed(self) -> np.ndarray:
        return np.isin(self.event, (1, 4))

    @cached_property
    def resets(self) -> np.ndarray:
        return np.asarray(np.isin(self.event, (3, 4)) | self.restarts)

    @cached_property
    def restarts(self) -> np.ndarray:
        """The rows that begin an occasion whose TIME starts again, with no EVID 3 or 4. As in Monolix, they reset."""
        column, none = occasion_column(self.table), np.zeros(len(self), bool)
        if self.dialect.nonmem or not (column and self.table.find("TIME")):
            return none
        steps, running = np.diff(self.time, prepend=np.nan), ~self.first & ~np.isin(self.event, (3, 4))
        if not (steps[running] < 0).any():
            return none
        codes, labels = pd.factorize(self.table.labels(column))
        known = pd.Series(codes).mask(np.isin(labels, MISSING)[codes])
        # A dose with no label belongs with the samples that follow it.
        known = known.fillna(known.groupby(self.subject).bfill().where(self.dosed)).groupby(self.subject).ffill()
        return np.asarray((known.diff().abs() > 0) & running & (steps <= 0))

    @cached_property
    def observable(self) -> np.ndarray:
        return np.asarray((self.event == 0) & (self.item("MDV") == 0))

    @cached_property
    def observed(self) -> np.ndarray:
        """The rows that are observations."""
        rows = np.flatnonzero(self.observable)
        return rows[~np.isnan(self.table.take(rows).numbers("DV"))]

    @cached_property
    def is_observed(self) -> np.ndarray:
        return np.isin(np.arange(len(self.table)), self.observed)

    @cached_property
    def measured(self) -> np.ndarray:
        """DV on the rows that are observations, and NaN on the others."""
        values = np.full(len(self.table), np.nan)
        values[self.observed] = self.table.take(self.observed).numbers("DV")
        return values

    @cached_property
    def censoring(self) -> np.ndarray:
        """CENS, which means nothing under a control stream, on the rows that are observations."""
        return np.where(self.is_observed, 0 if self.dialect.nonmem else self.item("CENS"), 0.0)

    @cached_property
    def first(self) -> np.ndarray:
        """Which rows begin a subject."""
        return np.append(True, self._ids[1:] != self._ids[:-1])

    @cached_property
    def subject(self) -> np.ndarray:
        return np.cumsum(self.first) - 1

    @cached_property
    def period(self) -> np.ndarray:
        """A number that rises at each new subject and at each reset."""
        return np.cumsum(self.first | self.resets)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.append(np.flatnonzero(self.first), len(self.table))

    @cached_property
    def subject_labels(self) -> np.ndarray:
        return self._ids[self.first]

    @cached_property
    def _ids(self) -> np.ndarray:
        return self.table.labels(SUBJECT if self.dialect.nonmem else "ID")

    def compartment_numbers(self, model: Model) -> np.ndarray:
        """CMT, with names as numbers from 1, and 0 for the default. An observation's may be anything."""
        numbers, classic = self._cmt(model), self.classic_compartment
        self.refuse(
            (classic > len(model.compartments)) | (classic > 0) & (numbers != 0) & (numbers != classic),
            lambda row: (
                f"EVID {self.item('EVID')[row]:g} is rxode2's code for a bolus into compartment {classic[row]:g}, "
                "which CMT or the model contradicts. Set EVID to 1, and give the compartment in CMT."
            ),
        )
        return np.where(classic > 0, classic, numbers)

    def _cmt(self, model: Model) -> np.ndarray:
        if not self.table.find("CMT"):
            return np.zeros(len(self.table))
        names = {part.name.casefold(): i + 1.0 for i, part in enumerate(model.compartments)}
        names |= {f"-{name}": -number for name, number in names.items()} | dict.fromkeys([*MISSING, "(default)"], 0)
        codes, cells = pd.factorize(self.table.labels("CMT"))
        known = [names.get(c, names.get(c.casefold(), read_number(c, self.table.decimal or "."))) for c in cells]
        numbers, count = np.array(known, dtype=float)[codes], len(model.compartments)
        off = (numbers < 0) | np.isnan(numbers) & np.array([cell.startswith("-") for cell in cells])[codes]
        self.refuse(
            self.dosed & ~np.isin(numbers, range(count + 1)) | off & ~np.isin(numbers, range(-count, 0)),
            lambda row: (
                f"the model has no compartment '{cells[codes[row]]}'. Give a number from 1 to {count}, or a "
                f"name. {suggestion(cells[codes[row]], [part.name for part in model.compartments])}"
            ),
        )
        return np.nan_to_num(numbers)

    def compartment(self, model: Model) -> np.ndarray:
        """The compartment that each record doses or switches off, counted from 0."""
        numbers = self.compartment_numbers(model)
        return np.where(numbers != 0, np.abs(numbers) - 1, model.default_dose).astype(np.int64)

    def refuse(self, wrong: np.ndarray, message: str | Callable[[int], str]) -> None:
        """Stop at the first row marked True."""
        if wrong.any():
            row = int(wrong.argmax())
            raise InputError(f"{self.table.place(row)}: {message if isinstance(message, str) else message(row)}")


def select_records(selection: Selection, where: str | None, dialect: Dialect, unobserved: bool = False) -> Selection:
    """`where` selects observations. Doses stay, and a subject with no observation goes, unless `unobserved` is set."""
    require(selection.table, "ID", "DV")
    selection = selection if dialect.nonmem else without_ignored(selection)
    table = selection.table
    records = Records(table, dialect)
    records.refuse(np.isin(table.labels("ID"), ("", ".")), "ID is missing. Give every row its subject's ID.")
    again = pd.Series(records.subject_labels).duplicated().to_numpy()[records.subject]
    records.refuse(again, lambda row: _returning(records, row))
    if where is not None:
        rows = np.flatnonzero(records.observable)
        rows = rows[~np.isin(table.cells("DV")[rows], MISSING)]
        failing = rows[~passes(table.take(rows), where)]
        selection = selection.without(np.isin(np.arange(len(table)), failing), "where")
    if unobserved:
        return selection
    kept = Records(selection.table, dialect)
    return selection.without(~np.isin(kept.subject, kept.subject[kept.observed]), "subject with no observation")


def require(table: Table, *items: str) -> None:
    """Refuse data that lack one of these standard columns, and say how another can stand for it."""
    for item in items:
        try:
            table.column(item)
        except InputError as error:
            raise InputError(f"{error} If it has another name, give --column {item}=NAME.") from None


def occasion_column(table: Table) -> str | None:
    return next((name for spelling in _OCCASIONS for name in spelt(table, spelling)), None)


def spelt(table: Table, *spellings: str) -> list[str]:
    """The columns that have one of these names, whatever their case and the marks between their words."""
    wanted = {spelling.casefold() for spelling in spellings}
    return [name for name in table.names if re.sub(r"[\s._-]", "", name).casefold() in wanted]


def without_mdv_100(selection: Selection) -> Selection:
    """Leave out the rows with MDV 100 or 101, which take no part in a fit."""
    return selection.without(np.isin(Records(selection.table).item("MDV"), (100, 101)), "MDV 100 or 101")


def without_ignored(selection: Selection) -> Selection:
    """Rows that are marked to be left out whole, with their doses and covariates."""
    for column in spelt(selection.table, "C"):
        cells = pd.Series(selection.table.cells(column), dtype=object)
        comments = cells.str.match("[Cc]")
        if not comments.all() and (comments | cells.isin([*MISSING, "0"])).all():
            selection = selection.without(comments.to_numpy(bool), "C in the comment column")
    for column in spelt(selection.table, "ignoredline"):
        selection = selection.without(np.nan_to_num(selection.table.numbers(column)) != 0, column)
    return without_mdv_100(selection)


def _returning(records: Records, row: int) -> str:
    ids = records.table.labels("ID")
    earlier = records.table.line(int((ids == ids[row]).argmax()))
    return (
        f"ID {ids[row]} returns after other IDs. It began on {records.table.row_word} {earlier}. Sort the rows by ID "
        "and then TIME or, if these are different subjects, give them different IDs."
    )


def earlier_in_group(records: Records) -> np.ndarray:
    """For each observation, how many come before it in its group: a run of one subject's records with the same L2."""
    if not records.table.find(LEVEL_TWO):
        return np.zeros(len(records.observed), np.int64)
    marks = records.item(LEVEL_TWO)
    group = np.cumsum(records.first | (marks != np.roll(marks, 1)))[records.observed]
    earlier = np.arange(len(group)) - np.searchsorted(group, group)
    records.refuse(
        np.isin(np.arange(len(marks)), records.observed[earlier >= MAX_GROUP]),
        f"more than the limit of {MAX_GROUP} observations in a row share this L2. Give each group its own value.",
    )
    return np.asarray(earlier)


def groups_by_size(earlier: np.ndarray) -> list[np.ndarray]:
    """For each size of group but 1, an array with a row of observations for each group."""
    first = np.flatnonzero(earlier == 0)
    sizes = np.diff(first, append=len(earlier))
    return [first[sizes == size, None] + np.arange(size) for size in np.unique(sizes[sizes > 1])]
