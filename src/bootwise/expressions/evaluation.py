"""Evaluate an expression on whole columns. NaN is a missing value, and a test on it is neither true nor false."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any, Protocol

import numpy as np
from scipy import special

from bootwise.core.errors import InputError, listing, near_miss
from bootwise.expressions.nodes import Node, leaves, walk

_MOST_SEARCHED = 2000


class Columns(Protocol):
    def numbers(self, name: str) -> np.ndarray: ...

    def labels(self, name: str) -> np.ndarray: ...


class SizedColumns(Columns, Protocol):
    def __len__(self) -> int: ...


class Levels(Protocol):
    def levels(self, name: str) -> list[str]: ...

    def encoding_hint(self, words: Iterable[str]) -> str: ...


def _comparison(test: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, test(a, b))


def _truth(x: Any) -> Any:
    return np.abs(np.sign(x))


OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "neg": np.negative,
    "<": _comparison(np.less),
    "<=": _comparison(np.less_equal),
    ">": _comparison(np.greater),
    ">=": _comparison(np.greater_equal),
    "==": _comparison(np.equal),
    "!=": _comparison(np.not_equal),
    "and": lambda a, b: np.where((a == 0) | (b == 0), 0.0, _truth(a) * _truth(b)),
    "or": lambda a, b: np.where((_truth(a) == 1) | (_truth(b) == 1), 1.0, _truth(a) + _truth(b)),
    "not": lambda a: 1 - _truth(a),
    "if": lambda test, a, b: np.where(np.isnan(test), np.nan, np.where(test != 0, a, b)),
    "min": lambda *args: reduce(np.minimum, args),
    "max": lambda *args: reduce(np.maximum, args),
    **{op: getattr(np, op) for op in ("exp", "log", "log10", "sqrt", "abs", "sin", "cos", "tan", "tanh", "trunc")},
    **{op: getattr(np, f"arc{op[1:]}") for op in ("asin", "acos", "atan")},
    **{op: getattr(special, op) for op in ("logit", "expit", "erf", "erfc")},
    "floor": np.floor,
    "lgamma": special.gammaln,
    "missing": lambda a: np.isnan(a) * 1.0,
}


def compares_text(node: Node) -> bool:
    return node.op in ("==", "!=") and any(arg.op == "text" for arg in node.args)


def columns_read(roots: Iterable[Node]) -> tuple[list[str], list[str]]:
    """The names that are read as numbers, and those that are compared with text."""
    roots = list(roots)
    tests = list(filter(compares_text, walk(roots)))
    return [node.value for node in walk(roots, stop=set(tests)) if node.op == "name"], leaves(tests, "name")


def refuse_absent_texts(roots: Iterable[Node], table: Levels) -> None:
    """Refuse a comparison with a text that no row has. It is likely a typo, and would go one way for every row."""
    for node in filter(compares_text, walk(roots)):
        text, other = sorted(node.args, key=lambda arg: arg.op != "text")
        wanted = text.value.strip()
        if other.op == "name" and wanted and wanted not in (levels := table.levels(other.value)):
            meant = near_miss(wanted, levels[:_MOST_SEARCHED])
            values = listing((f"'{level[:40]}'" for level in levels), 12) or "all empty"
            remedy = f"Did you mean '{meant[:60]}'?" if meant else "Use one of them, or remove the test."
            remedy += table.encoding_hint([wanted, *levels])
            raise InputError(f"No row has {other.value} '{wanted[:60]}'. Its values are {values}. {remedy}")


def evaluate(root: Node, columns: Columns | None = None, known: Mapping[Node, Any] | None = None) -> np.ndarray:
    """The value of `root`, where `known` gives the values of some nodes and any other name is a column."""
    values = dict(known or {})
    nodes = walk([root], stop=values)
    if tests := [node for node in nodes if compares_text(node) and node not in values]:
        for node in tests:
            values[node] = _compare_text(node, columns)
        nodes = walk([root], stop=values)
    with np.errstate(all="ignore"):
        for node in nodes:
            if node not in values:
                values[node] = _value(node, values, columns)
    return np.asarray(values[root], dtype=float)


def evaluate_by_row(root: Node, rows: SizedColumns, known: Mapping[Node, Any] | None = None) -> np.ndarray:
    """Give a value for every row, even if `root` reads no column. The array is read-only."""
    return np.broadcast_to(evaluate(root, rows, known), len(rows))


def _value(node: Node, values: Mapping[Node, Any], columns: Columns | None) -> Any:
    if node.op == "number":
        return np.float64(node.value)
    if node.op == "name" and columns is not None:
        return columns.numbers(node.value)
    if not node.args:
        raise InputError(f"'{node.value}' is not a number. Text can only be compared with a column, by == or !=.")
    return OPERATIONS[node.op](*(values[arg] for arg in node.args))


def _compare_text(node: Node, columns: Columns | None) -> np.ndarray:
    text, other = sorted(node.args, key=lambda arg: arg.op != "text")
    if other.op != "name" or columns is None:
        raise InputError(f"The text '{text.value}' is not compared with a column. Write, say, arm == \"drug\".")
    labels = columns.labels(other.value)
    equal = labels == text.value.strip()
    same = equal == (node.op == "==")
    return np.where((labels == "") & bool(text.value), np.nan, same)
