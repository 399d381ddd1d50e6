"""The model matrix: a column for each coefficient, with R's treatment coding of categories."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, RowError, counted, listing
from bootwise.expressions.evaluation import evaluate_by_row
from bootwise.expressions.nodes import Node
from bootwise.regression.formula import MAX_COEFFICIENTS, ModelFormula
from bootwise.tables.numbers import read_number
from bootwise.tables.table import Table, fold


@dataclass(frozen=True)
class Category:
    """A column of labels: its levels in order, and each row's place among them."""

    levels: list[str]
    codes: np.ndarray

    @classmethod
    def of(cls, table: Table, column: str) -> "Category":
        if table.column(column) not in table.categories and table.share_of_numbers(column) == 1:
            numbers, codes = np.unique(table.numbers(column), return_inverse=True)
            return cls([repr(number).removesuffix(".0") for number in numbers.tolist()], codes)
        levels = table.ordered_levels(column, _alphabetical)
        return cls(levels, pd.Index(levels).get_indexer(table.labels(column)))

    @classmethod
    def against(cls, table: Table, column: str, references: Mapping[str, str]) -> "Category":
        """Put first the level that `references` names for this column, if it names one."""
        own, wanted = cls.of(table, column), references.get(table.column(column))
        if wanted is None:
            return own
        number = read_number(wanted, ".")
        same = [level for level in own.levels if level == wanted] or [
            level
            for level in own.levels
            if fold(level) == fold(wanted) or number is not None and read_number(level, ".") == number
        ]
        if len(same) != 1:
            raise InputError(
                f"--reference: no row has {column} '{wanted[:60]}'. Choose among {listing(own.levels, 12)}."
            )
        levels = list(dict.fromkeys([*same, *own.levels]))
        return cls(levels, pd.Index(levels).get_indexer(own.levels)[own.codes])

    def columns(self, variable: str, compared: bool) -> "list[tuple[TermPart, np.ndarray]]":
        """An indicator for each level, but for the first if the others are `compared` with it."""
        reference = self.levels[0] if compared else None
        return [(TermPart(variable, level, reference), self.codes == k) for k, level in enumerate(self.levels)][
            compared:
        ]


class TermPart(NamedTuple):
    """One variable's part in a coefficient."""

    variable: str
    level: str | None = None
    reference: str | None = None
    """The level that this one is compared with, if it is."""

    @property
    def name(self) -> str:
        return self.variable if self.level is None else f"{self.variable}[{self.level}]"


@dataclass(frozen=True)
class ModelMatrix:
    """The predictors as numbers, with a row for each row of the data."""

    names: list[str]
    columns: np.ndarray
    baseline: np.ndarray
    """Which coefficients are levels and not differences: the intercept, or the category that stands in for it."""
    offset: np.ndarray
    references: dict[str, str]
    """The level that each category's others are compared with."""
    cells: list[np.ndarray]
    """For each term with categories or two-valued variables, the number of each row's combination of them."""
    terms: list[str]
    """The term that each coefficient belongs to."""
    parts: list[Sequence[TermPart]]
    """What each coefficient is of. The intercept has none."""

    @classmethod
    def of(
        cls, formula: ModelFormula, table: Table, categorical: Collection[Node], references: Mapping[str, str]
    ) -> "ModelMatrix":
        texts = formula.texts
        categories = {v: Category.against(table, v.value, references) for v in formula.variables if v in categorical}
        numbers = {v: finite(v, texts[v], table) for v in formula.variables if v not in categorical}
        if lone := [v for v, category in categories.items() if len(category.levels) < 2]:
            raise InputError(f"{texts[lone[0]]} has only one level in these rows. Take it out of the formula.")
        firsts = _first_levels(formula, categories)
        count = formula.intercept + sum(
            math.prod(len(categories[v].levels) - first for v, first in own.items()) for own in firsts
        )
        if count >= min(len(table), MAX_COEFFICIENTS + 1):
            sizes = listing(f"{texts[v]} has {len(category.levels):,} levels" for v, category in categories.items())
            raise InputError(
                f"The model has {counted(count, 'coefficient')} for {counted(len(table), 'row')}"
                f"{f' ({sizes})' if sizes else ''}. It needs more rows than coefficients, and at most "
                f"{MAX_COEFFICIENTS} of those. Use fewer terms or levels."
            )
        made: list[tuple[Sequence[TermPart], np.ndarray, bool]] = []
        made += [((), np.ones(len(table)), True)] if formula.intercept and formula.time is None else []
        for term, own in zip(formula.terms, firsts):
            choices = [
                categories[v].columns(texts[v], bool(own[v])) if v in categories else [(TermPart(texts[v]), numbers[v])]
                for v in term
            ]
            baseline = len(own) == len(term) and not any(own.values())
            for backwards in product(*reversed(choices)):
                about, factors = zip(*reversed(backwards))
                made.append((about, np.prod(factors, axis=0, dtype=float), baseline))
        parts, columns, baselines = zip(*made)
        names = [":".join(part.name for part in own) or "intercept" for own in parts]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise InputError(f"Two coefficients would be named '{twice}'. Rename the column.")
        codes = {v: category.codes for v, category in categories.items()}
        codes |= {v: x == x[0] for v, x in numbers.items() if len(np.unique(x)) == 2}
        grouped = [[codes[v] for v in term if v in codes] for term in formula.terms]
        return cls(
            names,
            np.column_stack(columns),
            np.array(baselines),
            sum((finite(v, texts[v], table) for v in formula.offsets), np.zeros(len(table))),
            {texts[v]: categories[v].levels[0] for own in firsts for v, first in own.items() if first},
            [crossed(each) for each in grouped if each],
            [":".join(part.variable for part in own) for own in parts],
            list(parts),
        )

    def take(self, rows: np.ndarray) -> "ModelMatrix":
        cells = [np.unique(cell[rows], return_inverse=True)[1] for cell in self.cells]
        return replace(self, columns=self.columns[rows], offset=self.offset[rows], cells=cells)

    def lacks_a_level(self, weights: np.ndarray) -> bool:
        return any(not np.bincount(cell, weights).all() for cell in self.cells)


def crossed(codes: Sequence[np.ndarray]) -> np.ndarray:
    """Number each row's combination of these columns."""
    return np.asarray(pd.MultiIndex.from_arrays(codes).factorize()[0])


def finite(node: Node, text: str, table: Table) -> np.ndarray:
    """Evaluate an expression for every row, and refuse it if it is undefined in one."""
    values = np.array(evaluate_by_row(node, table))
    if (undefined := ~np.isfinite(values)).any():
        raise RowError(
            f"{table.place(int(undefined.argmax()))}: {text} is undefined or infinite. Change the formula, or leave "
            "the row out with --where."
        )
    return values


def _alphabetical(label: str) -> tuple[list[tuple[bool, str]], str]:
    """Signs come before digits, so that <25 comes before 25-29, and case only breaks ties."""
    return [(letter.isalnum(), letter) for letter in label.casefold()], label.swapcase()


def _first_levels(formula: ModelFormula, categories: Collection[Node]) -> list[dict[Node, int]]:
    """For each category in each term: 1 if its first level is the reference, and 0 if that too has a column.

    There is a reference if the rest of the term is in an earlier one, or is the intercept. Without an intercept, the
    first category that would have one stands in for it.
    """
    found, standing_in = [], not formula.intercept
    for k, term in enumerate(formula.terms):
        own = {}
        for variable in (v for v in term if v in categories):
            rest = set(term) - {variable}
            own[variable] = int(not rest or any(rest <= set(earlier) for earlier in formula.terms[:k]))
            if standing_in and own[variable]:
                own[variable], standing_in = 0, False
        found.append(own)
    return found
