"""Jets as a Numba type, so that a kernel written with + - * / carries exact derivatives along."""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from bootwise.compiled.indices import check_index
from bootwise.compiled.kernels import kernel
from bootwise.compiled.vectors import DIRECTIONS, DOUBLE, JET, LANES, JetBuilder

Jet = Any
"""Annotates a jet inside a kernel."""


class JetType(types.Type):
    def __init__(self) -> None:
        super().__init__("jet")


jet_type = JetType()


@register_model(JetType)
class _JetModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: JetType) -> None:
        super().__init__(manager, numba_type, JET)


def _define_operator(function: Callable[..., Any], method: str) -> None:
    @type_callable(function)
    def typing(context: Any) -> Any:
        def result(a: Any, b: Any) -> Any:
            numeric = all(isinstance(side, JetType | types.Float) for side in (a, b))
            return jet_type if numeric and jet_type in (a, b) else None

        return result

    @lower_builtin(function, JetType, JetType)
    @lower_builtin(function, JetType, types.Float)
    @lower_builtin(function, types.Float, JetType)
    def lowering(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return getattr(JetBuilder(builder), method)(*arguments)


for _name, _method in (("add", "add"), ("sub", "sub"), ("mul", "mul"), ("truediv", "div")):
    _define_operator(getattr(operator, _name), _method)
    _define_operator(getattr(operator, "i" + _name), _method)


@intrinsic
def constant(typing: Any, number: Any) -> Any:
    """A jet with no derivatives."""
    return jet_type(types.float64), lambda context, builder, signature, given: JetBuilder(builder).jet(*given)


@intrinsic
def value(typing: Any, x: Any) -> Any:
    """The value of a jet, without its derivatives."""
    return types.float64(jet_type), lambda context, builder, signature, given: JetBuilder(builder).value(*given)


@intrinsic
def partial(typing: Any, row: Any, direction: Any) -> Any:
    """The derivative in one direction, counted from 0 along a row of jets that each hold `DIRECTIONS` of them."""

    def lowering(context: Any, builder: ir.IRBuilder, signature: Any, given: Any) -> ir.Value:
        numbers, word = builder.bitcast(builder.extract_value(given[0], 0), DOUBLE.as_pointer()), given[1].type
        check_index(context, builder, given[1], builder.mul(builder.extract_value(given[0], [1, 0]), word(DIRECTIONS)))
        values_passed = builder.add(builder.udiv(given[1], word(DIRECTIONS)), word(1))
        return builder.load(builder.gep(numbers, [builder.add(given[1], values_passed)]))

    return types.float64(row, types.int64), lowering


def _directions_where(builder: ir.IRBuilder, test: str, direction: ir.Value) -> ir.Value:
    vector = ir.VectorType(direction.type, LANES)
    first = builder.insert_element(ir.Constant(vector, None), direction, direction.type(0))
    everywhere = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))
    return builder.icmp_signed(test, ir.Constant(vector, list(range(-1, DIRECTIONS))), everywhere)


@intrinsic
def seeded(typing: Any, number: Any, direction: Any) -> Any:
    """A variable whose derivative is 1 in one direction. It is a constant if a jet has no such direction."""

    def lowering(context: Any, builder: ir.IRBuilder, signature: Any, given: Any) -> ir.Value:
        return JetBuilder(builder).with_value(builder.uitofp(_directions_where(builder, "==", given[1]), JET), given[0])

    return jet_type(types.float64, types.int64), lowering


@intrinsic
def revalued(typing: Any, x: Any, number: Any, dropped: Any) -> Any:
    """The jet x with another value, and with zero for its first `dropped` derivatives."""

    def lowering(context: Any, builder: ir.IRBuilder, signature: Any, given: Any) -> ir.Value:
        kept = builder.select(_directions_where(builder, ">=", given[2]), given[0], ir.Constant(JET, None))
        return JetBuilder(builder).with_value(kept, given[1])

    return jet_type(jet_type, types.float64, types.int64), lowering


@intrinsic
def chain(typing: Any, x: Any, result: Any, slope: Any) -> Any:
    """The chain rule: the jet of f(x), given the result and the slope of f at the value of x."""
    signature = jet_type(jet_type, types.float64, types.float64)
    return signature, lambda context, builder, _, given: JetBuilder(builder).chain(*given)


@intrinsic
def is_zero(typing: Any, x: Any) -> Any:
    """Whether the value and every derivative are zero."""
    return types.boolean(jet_type), lambda context, builder, signature, given: JetBuilder(builder).is_zero(*given)


@intrinsic
def squared(typing: Any, x: Any) -> Any:
    """The square of each number in the jet x, apart from the others."""
    return jet_type(jet_type), lambda context, builder, signature, given: builder.fmul(*given, *given)


@intrinsic
def largest(typing: Any, x: Any, scales: Any) -> Any:
    """The largest absolute number in the jet x, after each is multiplied by its counterpart in `scales`."""

    def lowering(context: Any, builder: ir.IRBuilder, signature: Any, given: Any) -> ir.Value:
        sizes = builder.fmul(*given)
        for half in (0, 4, 2, 1):
            lanes = ir.Constant(ir.VectorType(ir.IntType(32), LANES), [i ^ half for i in range(LANES)])
            other = builder.shuffle_vector(sizes, sizes, lanes) if half else builder.fneg(sizes)
            sizes = builder.select(builder.fcmp_ordered(">", other, sizes), other, sizes)
        return JetBuilder(builder).value(sizes)

    return types.float64(jet_type, jet_type), lowering


@kernel
def exp(x: Jet) -> Jet:
    result = math.exp(value(x))
    return chain(x, result, result)


@kernel
def sqrt(x: Jet) -> Jet:
    root = math.sqrt(value(x))
    return chain(x, root, 0.5 / root)
