"""Which cells of a covariate hold no value, though they read as a number."""

import re

import numpy as np

from bootwise.expressions.evaluation import evaluate, evaluate_by_row
from bootwise.expressions.nodes import COMPARISONS, depending, frontier, is_model_value, leaves, walk
from bootwise.nlme.data.records import Records, StreamTable
from bootwise.nlme.model.definition import Model
from bootwise.tables.frames import label
from bootwise.tables.numbers import MISSING

FEW_LEVELS = 5
"""A column of whole numbers with no more levels than this is taken as categories."""
BODY_SIZE = re.compile(r"(?i)b?(wt|wgt|wght|ht|hgt)\w?|.*(weight|height).*|[tlia]?bw[t0-9]?|ffm|lbm|bsa|bmi")
_NINES = re.compile("-99+")
_MOST_ROWS, _MOST_VALUES = 200, 200


def missing_values(model: Model, records: Records, column: str) -> np.ndarray:
    """By record: an empty cell, which a control stream reads as a number, or a code such as -99."""
    table = records.table
    if not table.holds_numbers(column):
        return np.array([cell in MISSING or bool(_NINES.fullmatch(cell)) for cell in table.cells(column)])
    values = table.numbers(column)
    empty = table.empty(column) if isinstance(table, StreamTable) else np.zeros(len(values), bool)
    use, known = _Use(model, records, column), np.unique(values[~empty & ~np.isnan(values)])
    codes: list[float] = []
    for end in (0, 0, -1):
        if len(known) > 1 and use.is_code(known[end], np.delete(known, end)):
            codes, known = [*codes, known[end]], np.delete(known, end)
    if empty.any() and use.takes_empty_as_level(values[empty][0], known):
        empty = np.zeros(len(values), bool)
    return np.asarray(np.isnan(values) | empty | np.isin(values, codes))


def are_levels(values: np.ndarray) -> bool:
    """Whether these different numbers look like the codes of categories."""
    return len(values) <= FEW_LEVELS and bool((values % 1 == 0).all())


class _Use:
    """What a model makes of one column's values."""

    def __init__(self, model: Model, records: Records, column: str) -> None:
        self.model, self.records, self.column = model, records, column
        self.roots = [*model.dynamics(), model.observation.mean, *model.carried]
        self.own = {node for node in walk(self.roots) if node.op == "name" and self._is_column(node.value)}

    def is_code(self, value: float, others: np.ndarray) -> bool:
        """Whether the least or the greatest of a column's numbers stands for none."""
        if _NINES.fullmatch(label(value)) and others[0] > value / 2:
            return True
        if value <= 0 < others[0] and BODY_SIZE.fullmatch(self.column):
            return True
        if value == -1 and others[0] > 0 and not are_levels(others):
            return True
        gap = max(others[0] - value, value - others[-1])
        if not self.own or not (value <= 0 <= others[0] or gap > np.ptp(others) > 0):
            return False
        if are_levels(others) and not self._is_computed_with():
            return value < 0 and not self._has_own_effect(value, others)
        return self._is_tested(value, others) and (value < 0 or self._is_imputed(value, others))

    def takes_empty_as_level(self, null: float, known: np.ndarray) -> bool:
        """An empty cell of a flag means no, and one of a category can be a level with an effect of its own."""
        if len(known) == 1:
            return not BODY_SIZE.fullmatch(self.column)
        return bool(self.own) and are_levels(known) and self._has_own_effect(null, known)

    def _is_column(self, used: str) -> bool:
        return self.records.table.find(used.rpartition("'s ")[2]) == self.records.table.find(self.column)

    def _is_computed_with(self) -> bool:
        return any(
            node.op not in (*COMPARISONS, "missing") and self.own.intersection(node.args) for node in walk(self.roots)
        )

    def _is_tested(self, value: float, others: np.ndarray) -> bool:
        """Whether some test of the column against a number goes one way for this value alone."""
        for test in (node for node in walk(self.roots) if node.op in COMPARISONS):
            if all(leaf in self.own or leaf.op == "number" for leaf in walk([test]) if not leaf.args):
                passed = np.atleast_1d(evaluate(test, known=dict.fromkeys(self.own, np.append(value, others))))
                if len(passed) > 1 and (passed[1:] != passed[0]).all():
                    return True
        return False

    def _is_imputed(self, value: float, others: np.ndarray) -> bool:
        """Whether the model gives it the effect of a value amid the others, as it would not for a true extreme."""
        centres = [number for number in leaves(self.roots, "number") if others[0] < number < others[-1]]
        spread = np.quantile(others, np.linspace(0, 1, min(len(others), _MOST_VALUES)))
        own, *rest = self._effects(np.array([value, *spread, *centres]))
        least, most = np.min(rest, axis=0), np.max(rest, axis=0)
        return bool(((least <= own) & (own <= most)).all() and (least < most).any())

    def _has_own_effect(self, value: float, others: np.ndarray) -> bool:
        own, *rest = self._effects(np.append(value, others))
        return not any(np.array_equal(own, other) for other in rest)

    def _effects(self, values: np.ndarray) -> np.ndarray:
        """A row for each value: what depends on it in some records, at parameters that leave no effect idle."""
        records, moved = self.records, depending(self.roots, self.own.__contains__)
        roots = [root for root in self.roots if root in moved]
        rows = records.observed[:: len(records.observed) // _MOST_ROWS + 1]
        live = moved | depending(roots, is_model_value)
        known = {node: evaluate_by_row(node, records)[rows] for node in frontier(roots, live)}
        for node in filter(is_model_value, walk(roots)):
            start = self.model.parameters[node.value].start if node.op == "theta" else 1.0
            known[node] = np.array(0.0 if node.op == "eta" else start or 1e-3 / (1 + node.value))
        known |= dict.fromkeys(self.own, values[:, None])
        found = [np.broadcast_to(evaluate(root, records, known), (len(values), len(rows))) for root in roots]
        return np.nan_to_num(np.hstack(found))
