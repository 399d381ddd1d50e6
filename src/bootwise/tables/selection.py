"""Choosing the rows to analyse, once, and counting those left out."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from bootwise.core.errors import InputError, listing, located
from bootwise.expressions.evaluation import evaluate, refuse_absent_texts
from bootwise.expressions.nodes import name, words_in
from bootwise.expressions.parser import parse
from bootwise.tables.table import Table


@dataclass(frozen=True)
class Selection:
    table: Table
    left_out: dict[str, int] = field(default_factory=dict)

    def without(self, rows: np.ndarray, reason: str) -> "Selection":
        """Leave out the rows marked True."""
        if not rows.any():
            return self
        left_out = self.left_out | {reason: self.left_out.get(reason, 0) + int(rows.sum())}
        if rows.all():
            reasons = listing(f"{count} for '{why}'" for why, count in left_out.items())
            raise InputError(f"No row of {self.table.source} is left ({reasons}). Check the columns and --where.")
        return Selection(self.table.take(np.flatnonzero(~rows)), left_out)

    def where(self, test: str | None) -> "Selection":
        return self if test is None else self.without(~passes(self.table, test), "where")

    def complete(self, numbers: Iterable[str] = (), labels: Iterable[str] = ()) -> "Selection":
        """Leave out the rows that lack a value in one of these columns."""
        kept = self
        for column in labels:
            kept = kept.without(kept.table.labels(column) == "", f"missing {kept.table.column(column)}")
        for column in numbers:
            kept = kept.without(np.isnan(kept.table.numbers(column)), f"missing {kept.table.column(column)}")
        return kept


def passes(table: Table, test: str) -> np.ndarray:
    """Which rows pass `--where`. A test on a missing value fails. In a test, `line` is the row's line number."""
    lines = {name("line"): table.row_lines.astype(float)}
    with located("--where"):
        root = parse(test)
        refuse_absent_texts([root], table)
        return np.broadcast_to(np.abs(evaluate(root, table, {} if table.find("line") else lines)) > 0, len(table))


def names_in(test: str | None) -> list[str]:
    with located("--where"):
        return [] if test is None else words_in([parse(test)])
