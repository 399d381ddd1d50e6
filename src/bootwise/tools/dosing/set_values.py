"""What --set gives: values or formulas for columns, and constants, whose combinations are the cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from bootwise.core.errors import InputError
from bootwise.nlme.simulation.covariates import MAX_GROUPS, StudyCovariates
from bootwise.nlme.simulation.regimen_columns import is_formula
from bootwise.tables.frames import label
from bootwise.tables.numbers import read_number

MOST_SETTINGS = 2 * MAX_GROUPS
"""The groups that several values of --set may make."""


@dataclass(frozen=True, eq=False)
class SetValues:
    given: Mapping[str, Any]
    study: StudyCovariates
    constants: dict[str, list[float]]
    """Those that are no column. Only --of and --target can read them."""

    @cached_property
    def columns(self) -> dict[str, list[Any]]:
        """The values of each column, but for formulas."""
        own = {c: self._values(c, given) for c, given in self._by_column.items() if c not in self.formulas}
        return {c: [*dict.fromkeys(self.study.value(c, value) for value in values)] for c, values in own.items()}

    @property
    def first(self) -> dict[str, Any]:
        """The first value of each of those."""
        return {column: values[0] for column, values in self.columns.items()}

    @property
    def everything(self) -> dict[str, list[Any]]:
        """The values of the columns, and then of the constants."""
        return self.columns | self.constants

    @cached_property
    def formulas(self) -> dict[str, str]:
        """The columns of numbers that are set to a formula."""
        texts = {column: str(value) for column, value in self._by_column.items() if self.study.is_numeric(column)}
        return {self.study.covariate(column): text for column, text in texts.items() if is_formula(column, text)}

    @cached_property
    def cases(self) -> list[dict[str, float]]:
        """Each combination of the constants."""
        return combinations(self.constants)

    @cached_property
    def case_levels(self) -> list[str | None]:
        """The name of each case, in the JSON."""
        several = [key for key, values in self.constants.items() if len(values) > 1]
        return [level_of({key: case[key] for key in several}) for case in self.cases]

    def refuse_several(self, remedy: str) -> None:
        if several := [key for key, values in self.everything.items() if len(values) > 1]:
            raise InputError(f"--set {several[0]} takes one value here. {remedy}")

    @cached_property
    def _by_column(self) -> dict[str, Any]:
        find = self.study.records.table.find
        return {column: value for key, value in self.given.items() if (column := find(key))}

    def _values(self, column: str, given: Any) -> list[Any]:
        """Commas part the values, unless they belong to a label."""
        is_label = isinstance(given, str) and not self.study.is_numeric(column)
        return [given] if is_label and given in self.study.records.table.levels(column) else _parted(given)


def read_constant(key: str, given: Any) -> list[float]:
    numbers = [read_number(label(value), ".") for value in _parted(given)]
    found = [*dict.fromkeys(number for number in numbers if number is not None and abs(number) < 1e30)]
    if not numbers or not set(numbers) <= set(found):
        raise InputError(f"--set {key} takes numbers, as in {key}=0.5,1,2.")
    return found


def _parted(given: Any) -> list[Any]:
    return [part.strip() for part in given.split(",")] if isinstance(given, str) else list(np.ravel(given).tolist())


def combinations(values: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    if np.prod([len(own) for own in values.values()], dtype=float) > MOST_SETTINGS:
        raise InputError(f"The values of --set make over {MOST_SETTINGS} groups. Give fewer at a time.")
    return [dict(zip(values, each)) for each in product(*values.values())]


def level_of(values: Mapping[str, Any]) -> str | None:
    """Name a group by its value or, if several tell it from the others, by each with its name."""
    if len(values) == 1:
        return label(*values.values())
    return ", ".join(f"{key} {label(value)}" for key, value in values.items()) or None
