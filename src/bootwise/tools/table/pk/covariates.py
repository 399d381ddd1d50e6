"""A model's expressions beside the study's covariates: the branches that are taken, and the reference values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from bootwise.expressions.algebra import build
from bootwise.expressions.evaluation import OPERATIONS, columns_read, evaluate, evaluate_by_row
from bootwise.expressions.nodes import ONE, ZERO, Node, depending, is_model_value, leaves, name, walk
from bootwise.nlme.data.records import Records
from bootwise.tables.frames import label
from bootwise.tools.table.formulas import TESTS, negated, written
from bootwise.tools.table.pk.factors import Branch, is_covariate

Effect = tuple[Node, float]
"""A factor or a term that reads covariates, and its value where it has no effect."""
_FEW = 3
_ANY_VALUE = 0.37
"""Values near this stand for the parameters, since one that was estimated at zero would hide its covariate's effect."""


@dataclass(frozen=True, eq=False)
class CovariateColumns:
    records: Records
    units: Mapping[str, str]

    def pruned(self, root: Node) -> Node:
        """Without the branches that no record takes, such as those for a missing value where none is."""
        choosing, estimated = depending([root], lambda node: node.op == "if"), depending([root], is_model_value)
        found: dict[tuple[Node, bytes], Node] = {}

        def among(node: Node, rows: np.ndarray) -> Node:
            if node not in choosing:
                return node
            if (key := (node, np.packbits(rows).tobytes())) not in found:
                if node.op == "if" and node.args[0] not in estimated:
                    found[key] = chosen(node, rows)
                else:
                    found[key] = _with_tests(node.op, *(among(arg, rows) for arg in node.args))
            return found[key]

        def chosen(node: Node, rows: np.ndarray) -> Node:
            test, first, second = node.args
            holds = evaluate_by_row(test, self.records)
            sides = [(first, rows & (np.abs(holds) > 0)), (second, rows & (holds == 0))]
            taken = [among(*side) for side in sides if side[1].any()]
            if len(taken) == 1 and not (np.ptp(holds) == 0 and _is_an_effect(node)):
                return taken[0]
            return _with_tests("if", among(test, rows), *(among(*side) if side[1].any() else side[0] for side in sides))

        return among(root, np.ones(len(self.records), bool))

    def described(self, branches: Sequence[Branch]) -> str:
        """Say whom some branches are for, as in 'SEX = 1' or 'AGE < 65'."""
        tests = [test if way else negated(test) for test, way in branches if way or not _is_guard(test)]
        tests = list(filter(is_covariate, tests))
        columns = leaves(tests, "name")
        if len(columns) == 1 and (tests[1:] or tests[0].op == "!="):
            rows = np.all([evaluate_by_row(test, self.records) == 1 for test in tests], axis=0)
            if levels := self.levels(columns[0], rows):
                return levels
        return written(reduce(partial(_with_tests, "and"), tests)) if tests else ""

    def levels(self, column: str, rows: np.ndarray) -> str:
        """The column's values in these rows, if they are few."""
        values = self._values(column)[rows]
        own = [label(value) for value in np.unique(values[values == values]) if value != ""]
        return f"{column.removesuffix(' as written')} = {', '.join(own)}" if 0 < len(own) <= _FEW else ""

    def separates(self, column: str, rows: np.ndarray, others: np.ndarray) -> bool:
        values = self._values(column)
        return set(values[rows].tolist()).isdisjoint(values[others].tolist())

    def references(self, effects: Sequence[Effect]) -> list[str] | None:
        """Each covariate's value at which all these effects vanish, or None if there is no such value."""
        by_column: dict[str, list[Effect]] = {}
        for effect in effects:
            column, *others = leaves(effect[:1], "name")
            if others:
                return None
            by_column.setdefault(column, []).append(effect)
        found = [self._reference(column, own) for column, own in by_column.items()]
        return found if all(found) else None

    def _reference(self, column: str, effects: Sequence[Effect]) -> str:
        nodes = [node for node, _ in effects]
        thetas = {node: np.float64(_ANY_VALUE + k / 97) for k, node in enumerate(filter(is_model_value, walk(nodes)))}

        def vanish(known: dict[Node, np.float64]) -> np.ndarray:
            close = [np.isclose(evaluate(node, self.records, thetas | known), idle, 0, 1e-12) for node, idle in effects]
            return np.asarray(np.all(close, axis=0))

        unit = f" {self.units[column]}" if column in self.units else ""
        if columns_read(nodes)[1]:
            return self.levels(column, vanish({})) or self.levels(column, ~vanish({})).replace(" = ", " ≠ ", 1)
        values, rows = self._values(column), vanish({})
        for centre in [*_centres(nodes, column), *([] if rows.any() else [0.0])]:
            if vanish({name(column): np.float64(centre)}):
                return f"{column} = {centre:.12g}{unit}"
        if not rows.any() or (levels := self.levels(column, rows)):
            return levels if rows.any() else ""
        low, high, others = np.nanmin(values[rows]), np.nanmax(values[rows]), values[~rows]
        if (others >= low).any() and (others <= high).any():
            return self.levels(column, ~rows).replace(" = ", " ≠ ", 1)
        return f"{column} ≥ {low:g}{unit}" if (others < low).any() else f"{column} ≤ {high:g}{unit}"

    def _values(self, column: str) -> np.ndarray:
        table = self.records.table
        is_text = column not in self.records.derived and table.find(column) and table.share_of_numbers(column) < 1
        return self.records.labels(column) if is_text and column.upper() != "TIME" else self.records.numbers(column)


def _centres(nodes: Sequence[Node], column: str) -> Iterator[float]:
    """The values that would make a ratio 1, or a difference 0."""
    for node in walk(nodes):
        if node.op in ("/", "*", "-", "+") and is_covariate(node):
            first, second, third = evaluate(node, known={name(column): np.array([1.0, 2, 3])}).tolist()
            if second != first and math.isclose(second - first, third - second):
                yield float(f"{1 + ((node.op in ('/', '*')) - first) / (second - first):.10g}")


def _is_guard(test: Node) -> bool:
    """Whether it looks for a missing value, which a stream codes as -9, -99 or the like."""
    return test.op == "missing" or test.op == "==" and test.args[1].op == "number" and test.args[1].value <= -9


def _is_an_effect(choice: Node) -> bool:
    """Whether its branches differ in their parameters, and it is no guard for a missing value."""
    test, first, second = choice.args
    sound = all(node.op in ("theta", "eta") for node in walk([first, second]) if is_model_value(node))
    return sound and not _is_guard(test) and set(leaves([first], "theta")) != set(leaves([second], "theta"))


def _with_tests(op: str, *args: Node) -> Node:
    """Build a node, with a flag of 0 or 1 as the test that set it."""
    a, b = args[0], args[-1]
    if op == "if" and a.op in TESTS and {args[1], b} == {ONE, ZERO}:
        return a if b is ZERO else negated(a)
    if op in ("==", "!=") and a.op in TESTS and b in (ONE, ZERO):
        return a if (b is ONE) == (op == "==") else negated(a)
    return build(op, *args) if op in OPERATIONS else Node(op, *args)
