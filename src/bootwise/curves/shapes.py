"""The curve itself: an expression, which is compiled, or a Python function that could not be made into one.

A function in curve_fit's form becomes an expression by being called on stand-ins that record what is done.
"""

import ctypes
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from bootwise.compiled.structs import jets
from bootwise.compiled.vectors import DIRECTIONS
from bootwise.core.errors import InputError
from bootwise.curves.marquardt import Points, evaluate_compiled, new_rows
from bootwise.curves.named import CurveCall
from bootwise.expressions.algebra import derivative
from bootwise.expressions.evaluation import OPERATIONS, Columns, evaluate
from bootwise.expressions.machine import Function, MachineCode, compile_functions
from bootwise.expressions.nodes import COMPARISONS, Node, depending, frontier, leaves, name, number
from bootwise.tables.table import Table

MAX_PARAMETERS = 100
_REMEMBERED = 32
"""How many curves keep their code, for the next group, thread or data set."""
_OPS = {function.__name__: op for op, function in OPERATIONS.items() if isinstance(function, np.ufunc)}
_OPS |= {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==", "not_equal": "!="}
_OPS |= {"minimum": "min", "maximum": "max"}


def parameter(index: int) -> Node:
    """Give the node that stands for one parameter in a curve's expression."""
    return Node("parameter", value=index)


class Bound(NamedTuple):
    """A shape at the rows of a table, ready for the solver. `owner` keeps the code at the address alive."""

    points: Points
    address: int
    owner: Any


@dataclass(frozen=True)
class Shape(ABC):
    """A curve's form: a function of its parameters and of the predictors' columns."""

    parameters: Sequence[str]
    predictors: Sequence[str]
    calls: Sequence[CurveCall] = field(default=(), kw_only=True)
    """The named curves in it, with the columns' own names in their arguments."""
    of_dose: bool = field(default=False, kw_only=True)
    """Whether it is undefined where its predictor is negative."""

    @abstractmethod
    def values(self, x: np.ndarray, data: Columns, rows: int) -> np.ndarray:
        """A curve for each row of parameters in x."""

    @abstractmethod
    def along(self, x: np.ndarray, predictor: str, at: np.ndarray) -> np.ndarray:
        """A curve for each row of parameters in x, at that row of values of its one predictor."""

    @abstractmethod
    def bind(self, data: Columns, rows: int) -> Bound: ...

    def linear(self) -> np.ndarray:
        """Parameters in which the curve is linear, all together, while the others stay."""
        return np.zeros(len(self.parameters), bool)

    def _points(self, rows: int, slots: int = 0, columns: Any = None, addresses: Sequence[int] = (0, 0)) -> Points:
        return Points(
            slots=jets(slots),
            columns=np.zeros((0, 0)) if columns is None else columns,
            prepare=addresses[0],
            curve=addresses[1],
            x=np.zeros(len(self.parameters)),
            rows=np.arange(rows + 1),
            count=rows,
            table=new_rows(rows, len(self.parameters)),
        )


@dataclass(frozen=True)
class Expression(Shape):
    """A curve that is written as an expression. It is compiled, with exact derivatives."""

    node: Node

    def values(self, x: np.ndarray, data: Columns, rows: int) -> np.ndarray:
        return np.broadcast_to(evaluate(self.node, data, self._known(x)), (len(x), rows))

    def along(self, x: np.ndarray, predictor: str, at: np.ndarray) -> np.ndarray:
        return np.broadcast_to(evaluate(self.node, known=self._known(x) | {name(predictor): at}), at.shape)

    def bind(self, data: Columns, rows: int) -> Bound:
        code, slots, plain = _compiled(self.node, len(self.parameters))
        columns = np.column_stack([*(np.broadcast_to(evaluate(node, data), rows) for node in plain), np.zeros(rows)])
        return Bound(self._points(rows, slots, columns, code.addresses), evaluate_compiled.address, code)

    def linear(self) -> np.ndarray:
        return np.array(_linear(self.node, len(self.parameters)))

    def _known(self, x: np.ndarray) -> dict[Node, np.ndarray]:
        return {parameter(k): x[:, k, None] for k in range(len(self.parameters))}


@lru_cache(maxsize=_REMEMBERED)
def _compiled(curve: Node, size: int) -> tuple[MachineCode, int, list[Node]]:
    """Give a curve's code, the number of slots that it needs, and the expressions of the data alone that it reads."""
    live = depending([curve], lambda node: node.op == "parameter")
    by_row = depending([curve], lambda node: node.op == "name")
    plain = frontier([curve], live)
    shared = [node for node in frontier([curve], by_row) if node in live and node.args]
    inputs, memo = {parameter(k): k for k in range(size)}, dict(enumerate(shared, size + 1))
    places = {node: position for position, node in enumerate(plain)}
    each_row = Function(inputs | {node: slot for slot, node in memo.items()}, places, {size: curve})
    return compile_functions([Function(inputs, places, memo), each_row]), size + 1 + len(memo), plain


@lru_cache(maxsize=_REMEMBERED)
def _linear(curve: Node, size: int) -> list[bool]:
    chosen: list[int] = []
    tested = depending([curve], lambda node: node.op in COMPARISONS)
    switching = leaves([node for node in tested if not tested.intersection(node.args)], "parameter")
    for k in range(size):
        if k not in switching and not {k, *chosen} & set(leaves([derivative(curve, parameter(k))], "parameter")):
            chosen.append(k)
    return [k in chosen for k in range(size)]


@dataclass(frozen=True)
class Opaque(Shape):
    """Its derivatives are central differences. Where it raises, the curve is undefined."""

    function: Callable[..., Any]

    def values(self, x: np.ndarray, data: Columns, rows: int) -> np.ndarray:
        predictors = self.arguments(data)
        return np.array([self._call(predictors, row) for row in x]).reshape(len(x), rows)

    def along(self, x: np.ndarray, predictor: str, at: np.ndarray) -> np.ndarray:
        return np.array([self._call(own, row) for own, row in zip(at, x)]).reshape(at.shape)

    def arguments(self, data: Columns) -> np.ndarray:
        columns = np.array([data.numbers(name) for name in self.predictors])
        return columns[0] if len(columns) == 1 else columns

    def bind(self, data: Columns, rows: int) -> Bound:
        points, predictors = self._points(rows), self.arguments(data)

        def fill_table(address: int) -> None:
            used, table = points.rows[: points.count], points.table.numbers[:, : points.count]
            table[:, :, 0] = self._call(predictors, points.x)[used]
            for k, step in enumerate(np.diag(6e-6 * np.where(points.x == 0, 1, np.abs(points.x)))):
                with np.errstate(all="ignore"):
                    rise = self._call(predictors, points.x + step) - self._call(predictors, points.x - step)
                    table[k // DIRECTIONS, :, k % DIRECTIONS + 1] = rise[used] / (2 * step[k])

        callback = ctypes.CFUNCTYPE(None, ctypes.c_int64)(fill_table)
        return Bound(points, int(ctypes.cast(callback, ctypes.c_void_p).value or 0), callback)

    @np.errstate(all="ignore")
    def _call(self, predictors: np.ndarray, x: np.ndarray) -> np.ndarray:
        try:
            return np.broadcast_to(np.asarray(self.function(predictors.copy(), *x), dtype=float), predictors.shape[-1])
        except Exception:
            return np.full(predictors.shape[-1], np.nan)


class _StandIn(NDArrayOperatorsMixin):
    """Anything that it cannot record raises, and the function is then called as it is."""

    def __init__(self, node: Node) -> None:
        self.node = node

    def __array_ufunc__(self, function: np.ufunc, method: str, *given: Any, **options: Any) -> "_StandIn":
        if method != "__call__" or options:
            raise TypeError(method)
        return _StandIn(Node(_OPS[function.__name__], *map(_node, given)))

    def __array_function__(self, function: Any, kinds: Any, given: Any, options: Any) -> "_StandIn":
        return _StandIn(Node({np.where: "if"}[function], *map(_node, given)))

    def __bool__(self) -> bool:
        raise TypeError("a branch cannot be recorded")


def shape_of_function(function: Callable[..., Any], predictors: Sequence[str], table: Table) -> Shape:
    """The recording is used only if it gives what the function itself gives."""
    positional = [p for p in inspect.signature(function).parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    names = [p.name for p in positional[1:]]
    if not names:
        raise InputError("The function must name its parameters after x, as in: def curve(x, a, b)")
    opaque, xs = Opaque(names, predictors, function), [_StandIn(name(column)) for column in predictors]
    try:
        recorded = function(xs[0] if len(xs) == 1 else xs, *(_StandIn(parameter(k)) for k in range(len(names))))
    except Exception:
        return opaque
    if not isinstance(recorded, _StandIn):
        return opaque
    expression, trial = Expression(names, predictors, recorded.node), np.linspace(0.7, 1.3, len(names))[None]
    ours, theirs = (shape.values(trial, table, len(table)) for shape in (expression, opaque))
    same = np.allclose(ours, theirs, atol=0, equal_nan=True)
    return expression if same else opaque


def _node(item: Any) -> Node:
    return item.node if isinstance(item, _StandIn) else number(np.asarray(item).item())
