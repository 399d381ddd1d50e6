"""The study's subjects at baseline, from whom simulated ones take their covariates."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, listing, suggestion
from bootwise.core.notes import Note
from bootwise.expressions.evaluation import columns_read, evaluate
from bootwise.expressions.nodes import COMPARISONS, ZERO, Node, leaves, name, walk
from bootwise.nlme.data.conventions import ENDPOINT_COLUMNS
from bootwise.nlme.data.doses import blank_cells, only_on_doses
from bootwise.nlme.data.missing import are_levels, missing_values
from bootwise.nlme.data.records import ITEMS, Records
from bootwise.nlme.formats.nonmem.data import AS_WRITTEN
from bootwise.nlme.model.definition import Model, eta
from bootwise.tables.frames import label
from bootwise.tables.numbers import read_number
from bootwise.tables.table import fold

_EVENT_ITEMS = {*ITEMS, "PCMT", "DOSTIM"} - {"ID"}
"""A model may tell studies apart by ID, which is then lent with the covariates."""
MAX_GROUPS = 12
_CENSORING = re.compile(r"(?i)b(lq|ql|loq|lod)\w?|censor\w*")


@dataclass(frozen=True, eq=False)
class StudyCovariates:
    """Answers questions about the study's columns, each of which has one value for a subject."""

    model: Model
    records: Records
    usual_doses: np.ndarray | None = None
    """The records of the doses that were given in the commonest way."""
    is_fitted: bool = True
    """False if the model was not fitted to these records, so that they show nothing of what it can take."""
    _cells: dict[str, pd.Series] = field(default_factory=dict, init=False)

    def columns_in(self, roots: Iterable[Node]) -> list[str]:
        """The columns that these expressions read."""
        find, names = self.records.table.find, (used.removesuffix(AS_WRITTEN) for used in leaves(roots, "name"))
        # A column that is made from another, such as "first record's WT", ends in that one's name.
        return list(dict.fromkeys(filter(None, (find(used) or find(used.rpartition(" ")[2]) for used in names))))

    def read_by(self, roots: Iterable[Node]) -> list[str]:
        """The columns that these expressions read, but for the items that say what happens in a record."""
        return [column for column in self.columns_in(roots) if column.upper() not in _EVENT_ITEMS]

    def cells(self, column: str) -> pd.Series:
        """A column by record, with NaN where it has no value. One that only doses have has none on other records."""
        if column not in self._cells:
            records = self.records
            absent = missing_values(self.model, records, column)
            if only_on_doses(records, column):
                absent = absent | ~records.dosed
            self._cells[column] = pd.Series(self.as_written(column)).mask(absent)
        return self._cells[column]

    def as_written(self, column: str) -> np.ndarray:
        table = self.records.table
        return table.numbers(column) if self.is_numeric(column) else table.labels(column)

    def baseline(self, column: str) -> pd.Series:
        """Each subject's first value that is not missing. A column of doses has that of the first usual dose."""
        cells = self.cells(column)
        if self.usual_doses is not None and only_on_doses(self.records, column):
            usual = cells.where(cells.index.isin(self.usual_doses))
            cells = usual if usual.notna().any() else cells
        return cells.groupby(self.records.subject).first()

    def observation(self, settings: Mapping[str, Any]) -> int:
        """The record that simulated observations are like: of those with these values, the first in the lowest CMT."""
        rows = self.records.observed
        for column in filter(settings.__contains__, self.endpoint_columns):
            alike = rows[self.as_written(column)[rows] == settings[column]]
            rows = alike if len(alike) else rows
        for column in filter(_CENSORING.fullmatch, self.endpoint_columns):
            measured = rows[blank_cells(self.records, column)[rows]]
            rows = measured if len(measured) else rows
        if not self.model.compartments:
            return int(rows[0])
        return int(rows[np.abs(self.records.compartment_numbers(self.model)[rows]).argmin()])

    def study(
        self, columns: Iterable[str], settings: Mapping[str, Any], population: "StudyCovariates | None" = None
    ) -> pd.DataFrame:
        """A row for each subject, with NaN for what it lacks. Columns that are set have that value for everyone."""
        lenders, observation = population or self, self.observation(settings)
        frame = pd.DataFrame(index=range(len(lenders.records.starts) - 1))
        for column in dict.fromkeys([*columns, *settings]):
            if column in settings:
                frame[column] = settings[column]
            elif column in self.endpoint_columns:
                frame[column] = self.as_written(column)[observation]
            else:
                frame[column] = lenders.baseline(column)
        if lacking := [column for column in frame if frame[column].isna().all()]:
            raise InputError(
                f"No subject has a value for {listing(lacking)}. Give one, as in --set {lacking[0]}=..., or a file "
                "of subjects with --population. A column that follows the doses takes a formula, such as AMT or TAD."
            )
        if frame.dropna().index.empty:
            raise InputError(f"No subject has a value for each of {listing(frame)}. Give the missing ones with --set.")
        return frame

    def typical(self, frame: pd.DataFrame) -> dict[str, Any]:
        """Each column's median over those of these subjects that have it, or its commonest level."""
        return {
            key: cells.mode().tolist()[0] if self.is_categorical(key) else float(cells.median())
            for key, cells in frame.items()
        }

    def is_numeric(self, column: str) -> bool:
        return column not in self._compared_with_text and self.records.table.holds_numbers(column)

    def is_categorical(self, column: str) -> bool:
        if not self.is_numeric(column):
            return True
        uses = [node for node in walk(self._roots) if any(self._is(arg, column) for arg in node.args)]
        only_tested = bool(uses) and all(node.op in ("==", "!=") for node in uses)
        return only_tested or are_levels(self.cells(column).dropna().unique())

    def changes(self, column: str) -> bool:
        """Whether any subject has several values of it."""
        return bool(self.cells(column).groupby(self.records.subject).nunique().max() > 1)

    def extremes(self, column: str) -> list[Any]:
        """Every level that a subject ever has, or the 5th and 95th percentiles over subjects.

        If subjects begin alike, the percentiles are of the least and the greatest value that each has.
        """
        if self.is_categorical(column):
            return sorted(self.cells(column).dropna().unique().tolist())
        low, high = self.baseline(column).quantile([0.05, 0.95]).tolist()
        if low == high:
            own = self.cells(column).groupby(self.records.subject)
            low, high = float(own.min().quantile(0.05)), float(own.max().quantile(0.95))
        return list(dict.fromkeys([low, high]))

    def groups(self, frame: pd.DataFrame, column: str) -> dict[str, pd.DataFrame]:
        """The subjects who ever have each level of a column or, if it has many numbers, those in each quarter."""
        if self.is_categorical(column) and len(levels := self.extremes(column)) <= MAX_GROUPS:
            having = {level: self.records.subject[self.cells(column) == level] for level in levels}
            found = {level: frame[frame.index.isin(subjects)] for level, subjects in having.items()}
            return {label(level): rows.assign(**{column: level}) for level, rows in found.items() if len(rows)}
        cells = frame[column]
        if cells.nunique() <= MAX_GROUPS:
            return {label(level): rows for level, rows in frame.groupby(cells)}
        if not self.is_numeric(column):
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
        cells = design.table.numbers(column) if self.is_numeric(column) else design.labels(column)
        return sorted(set(cells[~missing_values(self.model, design, column)].tolist()))

    def value(self, column: str, given: Any) -> Any:
        """Read a value that the user gives for a covariate, or for the CMT that is observed."""
        if column.upper() != "CMT":
            self.covariate(column)
        if not self.is_numeric(column):
            levels = self.records.table.levels(column) if self.is_fitted else self._labels_like(column, label(given))
            if label(given) not in levels:
                who = "No row has" if self.is_fitted else "The model has no"
                raise InputError(f"{who} {column} '{given}'. {suggestion(label(given), levels)}")
            return label(given)
        number = read_number(label(given), ".")
        if number is None or not abs(number) < 1e30:
            raise InputError(f"{column} holds numbers, and '{given}' is not one. Write it as in {column}=1.5.")
        return number

    def extrapolation(self, column: str, value: Any) -> list[Note]:
        """Say, in a note or none, that no subject of the study was like this."""
        seen = self.cells(column).dropna()
        if not self.is_fitted:
            tested = self.tested_labels(column)
            note = Note("simulation.untested_label", column=column, value=label(value), tested=tested)
            return [note] if tested and value not in tested else []
        if not self.is_numeric(column):
            study = Note("simulation.no_such_level")
        elif not seen.min() <= value <= seen.max():
            study = Note("simulation.range", low=seen.min(), high=seen.max())
        elif self.is_categorical(column):
            study = Note("simulation.levels", levels=map(label, sorted(set(seen))))
        else:
            return []
        note = Note("simulation.extrapolation", column=column, value=label(value), study=study)
        return [] if value in set(seen) else [note]

    def unusual(self, column: str, values: Sequence[Any]) -> list[Note]:
        """Say which of these values the study did not have. Of a continuous column, only the ends are named."""
        if not self.is_categorical(column) and len(values) > 2:
            values = [min(values), max(values)]
        return [note for value in values for note in self.extrapolation(column, value)]

    def notes(
        self, frame: pd.DataFrame, read: Sequence[str], settings: Mapping[str, Any], varied: Collection[str]
    ) -> list[Note]:
        """Say where the simulated subjects' covariates may not be what the user takes them for."""
        notes = []
        if lacking := len(frame) - len(frame.dropna()):
            notes.append(Note("simulation.lent_none", subjects=lacking))
        kept = [column for column in read if column not in settings]
        if changing := [c for c in kept if c not in self.endpoint_columns and self.changes(c)]:
            notes.append(Note("simulation.held", columns=changing))
        observation = self.observation(settings)
        for column in filter(self.endpoint_columns.__contains__, kept):
            values = self.as_written(column)
            if len(set(values[self.records.observed])) > 1:
                notes.append(Note("simulation.endpoint", column=column, value=label(values[observation])))
        return notes + [
            Note("simulation.idle_setting", column=column)
            for column in settings
            if column not in (*read, *varied)
            and (column not in self.endpoint_columns or "CMT" not in map(str.upper, read))
        ]

    def tested_labels(self, column: str) -> list[str]:
        """The texts that the model compares a column with."""
        tests = (node for node in walk(self._roots) if any(self._is(arg, column) for arg in node.args))
        return list(dict.fromkeys(arg.value for node in tests for arg in node.args if arg.op == "text" and arg.value))

    def replaces(self, column: str, value: float) -> bool:
        """Whether the model tests a column for this value, or for any that is not positive, as for a missing one."""
        tests = (n for n in walk(self._roots) if n.op in COMPARISONS and any(self._is(arg, column) for arg in n.args))
        others = (
            evaluate(arg) for n in tests for arg in n.args if all(k.args or k.op == "number" for k in walk([arg]))
        )
        return any(value <= other <= 0 for other in others)

    def _labels_like(self, column: str, given: str) -> list[str]:
        """With no study, any label may be a level, but for another spelling of one that the model tests for."""
        tested = self.tested_labels(column)
        return tested if fold(given) in map(fold, tested) else [given]

    @cached_property
    def endpoint_columns(self) -> list[str]:
        """The columns that say what an observation is of."""
        table, model = self.records.table, self.model
        acting = self.read_by(model.dynamics())
        tested = [column for column in self.read_by([model.observation.endpoint]) if column not in acting]
        named = filter(None, [*tested, *map(table.find, ENDPOINT_COLUMNS)])
        found = [column for column in named if column.upper() == "CMT" or self._differs(column)]
        others = (column for column in self.read_by(model.outputs()) if column not in acting)
        return list(dict.fromkeys([*found, *filter(self._tells_observations_apart, others)]))

    @cached_property
    def acting(self) -> list[str]:
        """The covariates of the model, but for those that only choose among random effects, as an occasion does."""
        typical = self.model.replacing({eta(i): ZERO for i in range(len(self.model.effect_names))})
        return [column for column in self.read_by(typical.roots()) if column not in self.endpoint_columns]

    @property
    def occasions(self) -> list[str]:
        """The columns that only choose among random effects."""
        return [c for c in self.read_by(self.model.roots()) if c not in (*self.acting, *self.endpoint_columns)]

    @cached_property
    def _roots(self) -> list[Node]:
        return [*self.model.roots(), *self.model.variables.values()]

    @cached_property
    def _compared_with_text(self) -> list[str]:
        return self.columns_in(map(name, columns_read(self._roots)[1]))

    def _is(self, node: Node, column: str) -> bool:
        return node.op == "name" and self.records.table.find(node.value) == column

    def _differs(self, column: str) -> bool:
        return bool(pd.Series(self.as_written(column)).groupby(self.records.subject).nunique().max() > 1)

    def _tells_observations_apart(self, column: str) -> bool:
        """Whether it is a flag that marks censoring, differs between observations at one time, or is only on them."""
        records, rows = self.records, self.records.observed
        if not records.table.find("TIME") or not self.is_categorical(column) or not self._differs(column):
            return False
        values = pd.Series(self.as_written(column)[rows])
        within = values.groupby(records.subject[rows]).nunique().max() > 1
        blank = blank_cells(records, column)
        only_observed = records.dosed.any() and blank[records.dosed].all() and not blank[rows].any()
        together = (np.diff(rows) == 1) & (np.diff(records.time[rows]) == 0) & ~records.first[rows[1:]]
        at_once = np.ptp(records.time) > 0 and (together & (values != values.shift())[1:]).any()
        return bool(at_once or _CENSORING.fullmatch(column) or only_observed and (values.nunique() == 1 or within))
