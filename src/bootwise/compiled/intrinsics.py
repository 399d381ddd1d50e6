"""The instructions of the functions that `jets.py` and `kernels.py` declare and describe."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from bootwise.compiled.indices import check_index
from bootwise.compiled.jet_type import jet_type
from bootwise.compiled.vectors import DIRECTIONS, DOUBLE, JET, LANES, JetBuilder


@intrinsic
def constant(typing: Any, number: Any) -> Any:
    return jet_type(types.float64), lambda context, builder, signature, given: JetBuilder(builder).jet(*given)


@intrinsic
def value(typing: Any, x: Any) -> Any:
    return types.float64(jet_type), lambda context, builder, signature, given: JetBuilder(builder).value(*given)


@intrinsic
def partial(typing: Any, row: Any, direction: Any) -> Any:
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
    def lowering(context: Any, builder: ir.IRBuilder, signature: Any, given: Any) -> ir.Value:
        return JetBuilder(builder).with_value(builder.uitofp(_directions_where(builder, "==", given[1]), JET), given[0])

    return jet_type(types.float64, types.int64), lowering


@intrinsic
def revalued(typing: Any, x: Any, number: Any, dropped: Any) -> Any:
    def lowering(context: Any, builder: ir.IRBuilder, signature: Any, given: Any) -> ir.Value:
        kept = builder.select(_directions_where(builder, ">=", given[2]), given[0], ir.Constant(JET, None))
        return JetBuilder(builder).with_value(kept, given[1])

    return jet_type(jet_type, types.float64, types.int64), lowering


@intrinsic
def chain(typing: Any, x: Any, result: Any, slope: Any) -> Any:
    signature = jet_type(jet_type, types.float64, types.float64)
    return signature, lambda context, builder, _, given: JetBuilder(builder).chain(*given)


@intrinsic
def is_zero(typing: Any, x: Any) -> Any:
    return types.boolean(jet_type), lambda context, builder, signature, given: JetBuilder(builder).is_zero(*given)


@intrinsic
def squared(typing: Any, x: Any) -> Any:
    return jet_type(jet_type), lambda context, builder, signature, given: builder.fmul(*given, *given)


@intrinsic
def largest(typing: Any, x: Any, scales: Any) -> Any:
    def lowering(context: Any, builder: ir.IRBuilder, signature: Any, given: Any) -> ir.Value:
        sizes = builder.fmul(*given)
        for half in (0, 4, 2, 1):
            lanes = ir.Constant(ir.VectorType(ir.IntType(32), LANES), [i ^ half for i in range(LANES)])
            other = builder.shuffle_vector(sizes, sizes, lanes) if half else builder.fneg(sizes)
            sizes = builder.select(builder.fcmp_ordered(">", other, sizes), other, sizes)
        return JetBuilder(builder).value(sizes)

    return types.float64(jet_type, jet_type), lowering


@intrinsic
def call(typing: Any, address: Any, *arguments: Any) -> Any:
    def lowering(context: Any, builder: ir.IRBuilder, signature: Any, given: Any) -> ir.Value:
        parts = [builder.extract_value(given[1], i) for i in range(len(arguments))]
        parts = [builder.extract_value(p, 0) if isinstance(p.type, ir.LiteralStructType) else p for p in parts]
        function = ir.FunctionType(ir.VoidType(), [part.type for part in parts])
        builder.call(builder.inttoptr(given[0], function.as_pointer()), parts)
        return context.get_dummy_value()

    return types.none(types.int64, types.StarArgTuple.from_types(arguments)), lowering
