"""One summary of one study, ready for any weights: its value, its range, and what a reader could mistake in it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bootwise.core.notes import Note
from bootwise.core.reasons import Reason
from bootwise.expressions.evaluation import evaluate_by_row
from bootwise.expressions.nodes import Node, walk
from bootwise.resampling.estimator import Study
from bootwise.resampling.intervals.reference import ANYWHERE
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.sampling.design import Design
from bootwise.resampling.sampling.draws import Draws, UnitSums
from bootwise.resampling.sampling.jackknife import Jackknife, jackknife_of
from bootwise.statistics.clinical import at_risk, is_past_follow_up
from bootwise.statistics.codings import refuse_miscoded
from bootwise.statistics.columns import Column, Values, is_binary
from bootwise.statistics.formulas import Call, call_of, is_summary
from bootwise.statistics.summaries import KAPPAS, SUMMARIES

_FEW_AT_RISK = 5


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
        return self._by_unit(self.columns[0].x)

    @cached_property
    def counts(self) -> UnitSums:
        return UnitSums.of(self.design, self.kept)

    @cached_property
    def centred(self) -> tuple[float, UnitSums]:
        """A mean needs only each unit's count and sum, which are taken about the median so that nothing cancels."""
        values = np.log(self.columns[0].x) if self.call.op == "geomean" else self.columns[0].x
        centre = float(np.median(values)) if values.all() else 0.0  # so that a mean of zeros is exactly zero
        return centre, self._by_unit(values - centre)

    def _by_unit(self, values: np.ndarray) -> UnitSums:
        whole = np.zeros(len(self.kept))
        whole[self.kept] = values
        return UnitSums.of(self.design, whole)

    def jackknife(self) -> Jackknife:
        return jackknife_of(self.design, lambda draws: Ledger.of(*(p[:, None] for p in self(draws))).valid_values())

    @np.errstate(all="ignore")
    def __call__(self, draws: Draws) -> Values:
        """Fractional weights are scaled to the number of rows, so that n - 1 and the ranks keep their meaning."""
        size, function = len(self.columns[0].x), SUMMARIES[self.call.op].function
        if self.call.op == "sum" and self.undefined_row is None:
            return draws.totals(self.sums), np.full(len(draws), Reason.ok)
        if not size or self.undefined_row is not None:
            return np.full(len(draws), np.nan), np.full(len(draws), Reason.non_finite if size else Reason.empty_group)
        if function is None:
            n = draws.totals(self.counts)
            mean = self.centred[0] + draws.totals(self.centred[1]) / n
            return np.exp(mean) if self.call.op == "geomean" else mean, np.where(n > 0, Reason.ok, Reason.empty_group)
        weights = draws.row_weights if size == len(self.kept) else draws.row_weights.compress(self.kept, axis=1)
        weights = weights * (size / weights.sum(axis=1, keepdims=True)) if draws.fractional else weights
        if len(self.columns) > 1 or not self.call.shares:
            return function(weights, *self.columns, *self.call.shares)
        n = np.full(len(draws), float(size)) if draws.fractional else draws.totals(self.counts)
        return function(weights, *self.columns, *self.call.shares, n)


def possible_range(root: Node, summaries: Mapping[Node, Prepared]) -> tuple[float | None, float | None]:
    """The least and greatest values of a formula, as far as its summaries and plain arithmetic show them."""
    ranges: dict[Node, tuple[float, float]] = {}
    for node in walk([root], stop=set(filter(is_summary, walk([root])))):
        if node.op == "sum" and node in summaries and (summaries[node].columns[0].x >= 0).all():
            ranges[node] = (0, math.inf)
        elif node.op == "/" and _is_part_of(node.args[0], node.args[1], summaries):
            ranges[node] = (0, 1)
        elif is_summary(node):
            ranges[node] = call_of(node).possible
        elif node.op == "number":
            ranges[node] = (node.value, node.value)
        else:
            ranges[node] = _combined(node.op, ranges[node.args[0]], ranges[node.args[-1]]) if node.args else ANYWHERE
    least, most = (float(end) if math.isfinite(end) else None for end in ranges[root])
    return least, most


def _is_part_of(top: Node, bottom: Node, summaries: Mapping[Node, Prepared]) -> bool:
    """Whether one sum or mean counts only part of what another does, as true positives are part of all positives."""
    if top.op != bottom.op or top.op not in ("sum", "mean") or not {top, bottom} <= summaries.keys():
        return False
    part, whole = np.zeros((2, len(summaries[top].kept)))
    part[summaries[top].kept], whole[summaries[bottom].kept] = (summaries[n].columns[0].x for n in (top, bottom))
    comparable = top.op == "sum" or np.array_equal(summaries[top].kept, summaries[bottom].kept)
    return bool(comparable and is_binary(whole) and (part >= 0).all() and (part <= whole).all())


@np.errstate(all="ignore")
def _combined(op: str, a: tuple[float, float], b: tuple[float, float]) -> tuple[float, float]:
    if op == "neg":
        return -a[1], -a[0]
    if op == "/" and a[0] >= 0 and b[0] == 0:
        return 0, math.inf
    if op not in ("+", "-", "*", "/") or op == "/" and b[0] <= 0 <= b[1]:
        return ANYWHERE
    operation = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}[op]
    corners = operation(np.array(a)[:, None], np.array(b))
    return ANYWHERE if np.isnan(corners).any() else (corners.min(), corners.max())


def with_one_exception(call: Call, columns: Sequence[Column], value: float, block: np.ndarray) -> list[Column] | None:
    """For a survival or a kappa at an end of its range, give its columns if one unit had gone the other way.

    `block` numbers each row's unit or cluster. A statistic that is not at an end gives None.
    """
    if call.op == "restricted_mean" or not _is_extreme(call, value):
        return None
    first, second = (column.x for column in columns)

    def one_of(rows: np.ndarray) -> np.ndarray:
        return np.asarray(rows & (block == block[rows.argmax()]))

    if call.op == "survival" and value == 1:
        rows = one_of(at_risk(columns[0], call.shares[0]))
        first, second = np.where(rows, call.shares[0], first), np.where(rows, 1.0, second)
    elif call.op == "survival":
        rows = one_of(first == first.max())
        first, second = np.where(rows, call.shares[0], first), np.where(rows, 0.0, second)
    else:
        categories, counts = np.unique(first, return_counts=True)
        commonest = categories[counts.argmax()]
        first = np.where(one_of(first == commonest), categories[np.abs(categories - commonest).argmax()], first)
    return [Column(first), Column(second)]


def cautions(call: Call, columns: Sequence[Column], value: float) -> list[Note]:
    """Say what a reader could mistake in one summary's value on the original data."""
    notes, first = [], columns[0]
    if _is_extreme(call, value):
        notes.append(Note("statistics.at_an_end", op=call.op, value=value))
    if call.op == "roc_auc" and len(columns[1].distinct) == 1:
        notes.append(Note("statistics.one_label", label=columns[1].x[0]))
    if call.op == "weighted_kappa":
        gaps = np.diff(np.union1d(first.distinct, columns[1].distinct))
        if len(gaps) and not np.allclose(gaps, gaps[0]):
            notes.append(Note("statistics.uneven_ratings"))
    if call.op == "median_survival" and math.isinf(value):
        notes.append(Note("statistics.median_not_reached", end=first.distinct[-1]))
    if call.op in ("survival", "restricted_mean"):
        t, followed = call.shares[0], int(at_risk(first, call.shares[0]).sum())
        if is_past_follow_up(first, columns[1], t):
            notes.append(Note("statistics.past_follow_up", end=first.distinct[-1], time=t))
        elif 0 < followed < _FEW_AT_RISK and value > 0:
            notes.append(Note("statistics.few_at_risk", time=t, rows=followed))
    return notes


def _is_extreme(call: Call, value: float) -> bool:
    if call.op in KAPPAS:
        return value == 1
    if call.op == "restricted_mean":
        return value == call.shares[0]
    return call.op in ("roc_auc", "survival") and value in (0, 1)
