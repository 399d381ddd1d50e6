"""The study's subjects at baseline, from whom simulated ones take their covariates."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, counted, listing, suggestion
from bootwise.expressions.evaluation import columns_read
from bootwise.expressions.nodes import Node, leaves, name, walk
from bootwise.nlme.data.conventions import ENDPOINT_COLUMNS
from bootwise.nlme.data.records import ITEMS, Records
from bootwise.nlme.model.definition import Model
from bootwise.tables.frames import label
from bootwise.tables.numbers import read_number

_EVENT_ITEMS = set(ITEMS) - {"ID"}
"""A model may tell studies apart by ID, which is then lent with the covariates."""
_FEW_LEVELS, MAX_GROUPS = 5, 12
"""A column of whole numbers with no more levels than the first is taken as categories."""


@dataclass(frozen=True, eq=False)
class Covariates:
    """Answers questions about the study's columns, each of which has one value for a subject."""

    model: Model
    records: Records

    def read_by(self, roots: Iterable[Node]) -> list[str]:
        """The columns that these expressions read, but for the items that say what happens in a record."""
        find = self.records.table.find
        # A column that is made from another, such as "first record's WT", ends in that one's name.
        found = (find(used) or find(used.rpartition(" ")[2]) for used in leaves(roots, "name"))
        return [column for column in dict.fromkeys(found) if column and column.upper() not in _EVENT_ITEMS]

    def baseline(self, column: str) -> pd.Series:
        """Each subject's first value that is not missing. What tells the endpoint comes from its first observation."""
        cells = self._cells(column)
        if column in self.endpoint_columns:
            return pd.Series([cells[self.records.observed[0]]] * (len(self.records.starts) - 1))
        return cells.groupby(self.records.subject).first()

    def study(self, columns: Iterable[str], settings: Mapping[str, Any]) -> pd.DataFrame:
        """A row for each subject that has all of these columns. Those that are set have that value for everyone."""
        frame = pd.DataFrame(index=range(len(self.records.starts) - 1))
        for column in dict.fromkeys([*columns, *settings]):
            frame[column] = settings[column] if column in settings else self.baseline(column)
        if frame.dropna().index.empty:
            raise InputError(f"No subject has a value for each of {listing(frame)}. Give the missing ones with --set.")
        return frame.dropna()

    def typical(self, frame: pd.DataFrame) -> dict[str, Any]:
        """Each column's median over these subjects, or its commonest level."""
        return {
            key: cells.mode().tolist()[0] if self.is_categorical(key) else float(cells.median())
            for key, cells in frame.items()
        }

    def is_categorical(self, column: str) -> bool:
        values = self.baseline(column).dropna()
        if not self._is_numeric(column):
            return True
        uses = [node for node in walk(self._roots) if any(self._is(arg, column) for arg in node.args)]
        only_tested = bool(uses) and all(node.op in ("==", "!=") for node in uses)
        return only_tested or values.nunique() <= _FEW_LEVELS and bool((values % 1 == 0).all())

    def extremes(self, column: str) -> list[Any]:
        """A column's levels, or its 5th and 95th percentiles over subjects."""
        values = self.baseline(column).dropna()
        if self.is_categorical(column):
            return sorted(values.unique().tolist())
        return list(dict.fromkeys(values.quantile([0.05, 0.95]).tolist()))

    def groups(self, frame: pd.DataFrame, column: str) -> dict[str, pd.DataFrame]:
        """The subjects at each level of a column or, if it has many numbers, in each quarter of them."""
        cells = frame[column]
        if cells.nunique() <= MAX_GROUPS:
            return {label(level): rows for level, rows in frame.groupby(cells)}
        if not self._is_numeric(column):
            raise InputError(f"{column} has {cells.nunique():,} levels, and --by takes {MAX_GROUPS}. Merge some.")
        parts = (rows for _, rows in frame.groupby(pd.qcut(cells, 4, labels=False, duplicates="drop")))
        return {f"{rows[column].min():.6g} to {rows[column].max():.6g}": rows for rows in parts}

    def covariate(self, column: str) -> str:
        """Give the column back, unless it is one of the items that say what happens in a record."""
        if column.upper() in ITEMS:
            raise InputError(f"{column} is not a covariate. Doses and times come from --regimen, or from --design.")
        return column

    def values_in(self, design: Records, column: str) -> list[Any]:
        """The different values that other records have in one of the study's columns, in order."""
        if not design.table.find(column):
            return []
        cells = design.table.numbers(column) if self._is_numeric(column) else design.labels(column)
        return sorted(set(cells[~design.table.missing(column)].tolist()))

    def value(self, column: str, given: Any) -> Any:
        """Read a value that the user gives for a covariate, or for the CMT that is observed."""
        if column.upper() != "CMT":
            self.covariate(column)
        if not self._is_numeric(column):
            levels = self.records.table.levels(column)
            if label(given) not in levels:
                raise InputError(f"No row has {column} '{given}'. {suggestion(label(given), levels)}")
            return label(given)
        number = read_number(label(given), ".")
        if number is None or not abs(number) < 1e30:
            raise InputError(f"{column} holds numbers, and '{given}' is not one. Write it as in {column}=1.5.")
        return number

    def extrapolation(self, column: str, value: Any) -> list[str]:
        """Say, in a sentence or none, that no subject of the study was like this."""
        seen = self._cells(column).dropna()
        if not self._is_numeric(column):
            unlike, study = value not in set(seen), "no subject in the fit has that level"
        elif self.is_categorical(column) and seen.min() <= value <= seen.max():
            unlike, study = value not in set(seen), f"the study has only {listing(map(label, sorted(set(seen))))}"
        else:
            unlike = not seen.min() <= value <= seen.max()
            study = f"the study ranges from {seen.min():.6g} to {seen.max():.6g}"
        note = f"{column} = {label(value)} is an extrapolation: {study}. The intervals trust the model there."
        return [note] * unlike

    def notes(self, frame: pd.DataFrame, read: Sequence[str], settings: Mapping[str, Any]) -> list[str]:
        """Say where the simulated subjects' covariates may not be what the user takes them for."""
        notes = [note for column, value in settings.items() for note in self.extrapolation(column, value)]
        if lacking := len(self.records.starts) - 1 - len(frame):
            notes.append(f"{counted(lacking, 'subject')} of the study lacked a covariate, and lent none.")
        kept = [column for column in read if column not in settings]
        if changing := [c for c in kept if c not in self.endpoint_columns and self._changes(c)]:
            notes.append(
                f"The model reads {listing(changing)}, which changed within subjects. Each is held at the subject's "
                "first value here. Give another with --set, or a whole history with --design."
            )
        for column in kept:
            if column in self.endpoint_columns:
                notes.append(f"{column} is {label(frame[column].iloc[0])} here. Choose another endpoint with --set.")
            elif self._follows_dose(column):
                notes.append(
                    f"WARNING: the model reads {column}, which went with the dose in the study, but which no regimen "
                    f"changes. Give --set {column}=... to match the regimen, and simulate one regimen at a time."
                )
        return notes + [
            f"{column} is set, but neither the regimen nor what is asked depends on it."
            for column in settings
            if column not in read and column.upper() != "CMT"
        ]

    @cached_property
    def endpoint_columns(self) -> list[str]:
        names = [*leaves([self.model.observation.endpoint], "name"), *ENDPOINT_COLUMNS]
        return [column for column in map(self.records.table.find, names) if column and self._changes(column)]

    @cached_property
    def _roots(self) -> list[Node]:
        return [*self.model.roots(), *self.model.variables.values()]

    def _is(self, node: Node, column: str) -> bool:
        return node.op == "name" and self.records.table.find(node.value) == column

    def _is_numeric(self, column: str) -> bool:
        compared = any(self._is(name(used), column) for used in columns_read(self._roots)[1])
        return not compared and self.records.table.share_of_numbers(column) == 1

    def _cells(self, column: str) -> pd.Series:
        table = self.records.table
        if self._is_numeric(column):
            cells = pd.Series(table.numbers(column))
            return cells.mask(cells.isin(self._missing_codes(column)))
        return pd.Series(table.labels(column)).mask(table.missing(column))

    def _missing_codes(self, column: str) -> list[float]:
        """The codes such as -99 for which the model tests this column."""
        tests = (node for node in walk(self._roots) if node.op in ("==", "!="))
        tested = leaves((test for test in tests if any(self._is(arg, column) for arg in test.args)), "number")
        return [value for value in tested if re.fullmatch("-99+", label(value))]

    def _changes(self, column: str) -> bool:
        return bool(self._cells(column).groupby(self.records.subject).nunique().max() > 1)

    def _follows_dose(self, column: str) -> bool:
        """Whether it is each dose's amount, but for its unit."""
        amounts = self.records.item("AMT")
        given = self.records.dosed & (amounts > 0)
        if not self._is_numeric(column) or not given.any():
            return False
        ratios = self._cells(column).to_numpy()[given] / amounts[given]
        in_step = np.ptp(amounts[given]) > 0 and ratios[0] > 0 and np.allclose(ratios / ratios[0], 1, rtol=1e-3)
        return bool(in_step or np.allclose(ratios, 1))
