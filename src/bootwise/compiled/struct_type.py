"""Structs and their arrays as Numba types, with the instructions that read and write them."""

import hashlib
import operator
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, errors
from numba.core.typing import templates
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)

from bootwise.compiled.indices import check_index
from bootwise.compiled.jet_type import jet_type
from bootwise.compiled.structs import Buffer

_WORD = ir.IntType(64)


class BufferType(types.Type):
    """A contiguous array inside a kernel. It has `len`, and indices from 0 that only `indices.py` checks."""

    def __init__(self, item: types.Type, dimensions: int) -> None:
        self.item, self.dimensions = item, dimensions
        super().__init__(f"buffer({item}, {dimensions})")

    def indexed(self, index: types.Type) -> types.Type:
        left = self.dimensions - (len(index) if isinstance(index, types.BaseTuple) else 1)
        return BufferType(self.item, left) if left else self.item


class StructType(types.Type):
    def __init__(self, name: str, members: dict[str, types.Type]) -> None:
        self.members = members
        self._layout = hashlib.sha256(repr([(member, kind.key) for member, kind in members.items()]).encode()).digest()
        super().__init__(name)

    @property
    def key(self) -> Any:
        """Numba keeps one type for each key. By name alone, a struct defined again would keep its old layout."""
        return self.name, self._layout

    def offset(self, member: str) -> int:
        before = list(self.members.values())[: list(self.members).index(member)]
        return sum(1 + getattr(other, "dimensions", 0) for other in before)


@cache
def numba_type(kind: Any) -> types.Type:
    """That of a number's class, a `Buffer` or a `Struct`."""
    if isinstance(kind, Buffer):
        return BufferType(jet_type if kind.lanes else numba_type(kind.number), kind.dimensions)
    if kind in (int, float, bool):
        return {int: types.int64, float: types.float64, bool: types.boolean}[kind]
    members = {member.name: numba_type(member.kind) for member in kind._members}
    return StructType(f"{kind.__module__}.{kind.__name__}", members)


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: StructType) -> None:
        super().__init__(manager, numba_type, _WORD.as_pointer())


@register_model(BufferType)
class _BufferModel(models.StructModel):
    def __init__(self, manager: Any, numba_type: BufferType) -> None:
        shape = types.UniTuple(types.int64, numba_type.dimensions)
        super().__init__(manager, numba_type, [("data", types.CPointer(numba_type.item)), ("shape", shape)])


@templates.infer_getattr
class _Members(templates.AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, member: str) -> types.Type | None:
        return struct.members.get(member)


def _member_pointer(builder: ir.IRBuilder, struct: ir.Value, offset: int, kind: ir.Type) -> ir.Value:
    return builder.bitcast(builder.gep(struct, [_WORD(offset)]), kind.as_pointer())


@lower_getattr_generic(StructType)
def _get_member(context: Any, builder: ir.IRBuilder, struct: StructType, pointer: ir.Value, member: str) -> ir.Value:
    def unchanging(offset: int, kind: ir.Type) -> ir.Value:
        loaded = builder.load(_member_pointer(builder, pointer, offset, kind))
        loaded.set_metadata("invariant.load", builder.module.add_metadata([]))
        return loaded

    kind, offset = struct.members[member], struct.offset(member)
    if isinstance(kind, StructType):
        return unchanging(offset, pointer.type)
    if isinstance(kind, BufferType):
        data = unchanging(offset, context.get_value_type(kind.item).as_pointer())
        shape = [unchanging(offset + 1 + axis, _WORD) for axis in range(kind.dimensions)]
        return _buffer(context, builder, kind, data, shape)
    return context.unpack_value(builder, kind, _member_pointer(builder, pointer, offset, context.get_data_type(kind)))


@lower_setattr_generic(StructType)
def _set_member(context: Any, builder: ir.IRBuilder, signature: Any, given: Any, member: str) -> None:
    struct, source = signature.args
    kind = struct.members[member]
    if isinstance(kind, BufferType | StructType):
        raise errors.TypingError(f"{struct}.{member} cannot be assigned. A kernel can only write into it.")
    pointer = _member_pointer(builder, given[0], struct.offset(member), context.get_data_type(kind))
    context.pack_value(builder, kind, context.cast(builder, given[1], source, kind), pointer)


def _buffer(context: Any, builder: ir.IRBuilder, kind: BufferType, data: ir.Value, shape: list[ir.Value]) -> ir.Value:
    buffer = context.make_helper(builder, kind)
    buffer.data, buffer.shape = data, cgutils.pack_array(builder, shape)
    return buffer._getvalue()


def _locate(context: Any, builder: ir.IRBuilder, signature: Any, given: Any) -> tuple[ir.Value, list[ir.Value]]:
    """The address that an index picks, and the lengths of the axes that it leaves."""
    buffer = context.make_helper(builder, signature.args[0], given[0])
    shape = cgutils.unpack_tuple(builder, buffer.shape)
    index = cgutils.unpack_tuple(builder, given[1]) if isinstance(signature.args[1], types.BaseTuple) else [given[1]]
    for position, length in zip(index, shape):
        check_index(context, builder, position, length)
    offset = index[0]
    for axis in range(1, len(shape)):
        offset = builder.add(builder.mul(offset, shape[axis]), index[axis] if axis < len(index) else _WORD(0))
    return builder.gep(buffer.data, [offset], inbounds=True), shape[len(index) :]


@type_callable(operator.getitem)
def _type_item(context: Any) -> Any:
    return lambda buffer, index: buffer.indexed(index) if isinstance(buffer, BufferType) else None


@type_callable(operator.setitem)
def _type_assignment(context: Any) -> Any:
    def signature(buffer: Any, index: Any, item: Any) -> Any:
        return types.none(buffer, index, buffer.item) if isinstance(buffer, BufferType) else None

    return signature


@type_callable(len)
def _type_length(context: Any) -> Any:
    return lambda buffer: types.int64 if isinstance(buffer, BufferType) else None


@lower_builtin(operator.getitem, BufferType, types.Any)
def _get_item(context: Any, builder: ir.IRBuilder, signature: Any, given: Any) -> ir.Value:
    pointer, shape = _locate(context, builder, signature, given)
    return _buffer(context, builder, signature.return_type, pointer, shape) if shape else builder.load(pointer, align=8)


@lower_builtin(operator.setitem, BufferType, types.Any, types.Any)
def _set_item(context: Any, builder: ir.IRBuilder, signature: Any, given: Any) -> ir.Value:
    builder.store(given[2], _locate(context, builder, signature, given)[0], align=8)
    return context.get_dummy_value()


@lower_builtin(len, BufferType)
def _length(context: Any, builder: ir.IRBuilder, signature: Any, given: Any) -> ir.Value:
    return builder.extract_value(context.make_helper(builder, signature.args[0], given[0]).shape, 0)
