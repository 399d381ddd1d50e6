"""One summary of one study, ready to be computed from any weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bootwise.core.reasons import Reason
from bootwise.expressions.evaluation import evaluate_by_row
from bootwise.expressions.nodes import Node
from bootwise.resampling.estimator import Study
from bootwise.resampling.sampling.design import Design
from bootwise.resampling.sampling.draws import Draws, UnitSums
from bootwise.statistics.codings import refuse_miscoded
from bootwise.statistics.columns import Column, Values
from bootwise.statistics.formulas import Call
from bootwise.statistics.summaries import SUMMARIES, Mean


@dataclass(frozen=True, eq=False)
class Prepared:
    """A summary, with the rows of its subset and their values."""

    call: Call
    design: Design
    kept: np.ndarray
    columns: list[Column]
    undefined_row: int | None

    @classmethod
    def of(cls, call: Call, study: Study, lacks: np.ndarray, known: dict[Node, Any]) -> "Prepared":
        table = study.table
        test, *columns = (evaluate_by_row(n, table, known) for n in (call.test, *call.columns))
        kept = (np.abs(test) > 0) & ~lacks
        wrong = kept & ~(np.isfinite(columns).all(axis=0) & ((columns[0] > 0) | (call.op != "geomean")))
        undefined_row = int(wrong.argmax()) if wrong.any() else None
        own = [Column(column[kept]) for column in columns]
        if undefined_row is None:
            refuse_miscoded(call, own, kept, table)
        return cls(call, study.design, kept, own, undefined_row)

    @cached_property
    def value(self) -> float:
        """The summary of the original data."""
        return float(self(Draws.original(self.design))[0][0])

    @cached_property
    def sums(self) -> UnitSums:
        values = np.zeros(len(self.kept))
        values[self.kept] = self.columns[0].x
        return UnitSums.of(self.design, values)

    @cached_property
    def counts(self) -> UnitSums:
        return UnitSums.of(self.design, self.kept)

    @cached_property
    def mean(self) -> Mean:
        return Mean.of(self.design, self.kept, self.columns[0].x, self.call.op == "geomean")

    def valid_values(self, draws: Draws) -> np.ndarray:
        """Give a column of values, with NaN for each that is invalid."""
        values, reasons = self(draws)
        return np.where(reasons == Reason.ok, values, np.nan)[:, None]

    @np.errstate(all="ignore")
    def __call__(self, draws: Draws) -> Values:
        """Fractional weights are scaled to the number of rows, so that n - 1 and the ranks keep their meaning."""
        size, function = len(self.columns[0].x), SUMMARIES[self.call.op].function
        if self.call.op == "sum" and self.undefined_row is None:
            return draws.totals(self.sums), np.full(len(draws), Reason.ok)
        if not size or self.undefined_row is not None:
            return np.full(len(draws), np.nan), np.full(len(draws), Reason.non_finite if size else Reason.empty_group)
        if function is None:
            return self.mean(draws, draws.totals(self.counts))
        weights = draws.row_weights if size == len(self.kept) else draws.row_weights.compress(self.kept, axis=1)
        weights = weights * (size / weights.sum(axis=1, keepdims=True)) if draws.fractional else weights
        if len(self.columns) > 1 or not self.call.shares:
            return function(weights, *self.columns, *self.call.shares)
        n = np.full(len(draws), float(size)) if draws.fractional else draws.totals(self.counts)
        return function(weights, *self.columns, *self.call.shares, n)
