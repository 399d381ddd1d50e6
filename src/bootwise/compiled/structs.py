"""Structs: dataclasses of numbers and arrays that a kernel receives as one pointer.

Numba copies a named tuple field by field at every call, and counts references to each array in it. A struct costs one
register. Python and the kernels share its numbers and arrays. An array can be written to, but not replaced.
"""

import hashlib
import math
import operator
import threading
from collections.abc import Sequence
from dataclasses import MISSING, Field, dataclass, fields
from functools import cache
from struct import Struct as Packing
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NoReturn, dataclass_transform, get_args

import numpy as np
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
from bootwise.compiled.jets import jet_type
from bootwise.compiled.vectors import LANES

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


Ints = Annotated[Any, BufferType(types.int64, 1)]
Ints2 = Annotated[Any, BufferType(types.int64, 2)]
Floats = Annotated[Any, BufferType(types.float64, 1)]
Floats2 = Annotated[Any, BufferType(types.float64, 2)]
Floats3 = Annotated[Any, BufferType(types.float64, 3)]
Jets = Annotated[Any, BufferType(jet_type, 1)]
Jets2 = Annotated[Any, BufferType(jet_type, 2)]
Jets3 = Annotated[Any, BufferType(jet_type, 3)]


@dataclass_transform(kw_only_default=True)
class Struct:
    """Subclass with fields annotated `int`, `float`, `bool`, an array type above, or another struct.

    Kernels hold the addresses of its arrays and structs, so those cannot be replaced, and it cannot be copied.
    """

    if TYPE_CHECKING:
        address: ClassVar[int]
        _memory: ClassVar[np.ndarray]
    _members: ClassVar[list["_Member"]]
    _packing: ClassVar[Packing]

    def __init_subclass__(cls) -> None:
        dataclass(kw_only=True, eq=False, repr=False, init=False)(cls)
        cls._members = [_Member.of(field, cls.numba_type()) for field in fields(cls)]  # type: ignore[arg-type]
        cls._packing = Packing("".join(member.code for member in cls._members))
        for member in cls._members:
            if member.is_number:
                setattr(
                    cls, member.name, _SharedNumber(member.offset, Packing(member.code), member.kind == types.boolean)
                )

    def __init__(self, **given: Any) -> None:
        """A fit builds some hundreds, so this does what a dataclass's own would without a call for each field."""
        own, words = vars(self), list[float]()
        for member in self._members:
            content = given.pop(member.name) if member.name in given else member.default()
            words += member.words(content)
            if not member.is_number:
                own[member.name] = content
        if given:
            raise TypeError(f"{type(self).__name__} has no member {', '.join(given)}")
        # NumPy refuses to resize, and so to move, an array that has a second reference.
        own["_pinned"] = list(own.values())
        own["_memory"] = np.frombuffer(bytearray(self._packing.pack(*words)), np.int64)
        own["address"] = own["_memory"].ctypes.data

    def __setattr__(self, name: str, content: Any) -> None:
        """`struct.array += 1` assigns the same array again, which is allowed."""
        fixed = not isinstance(vars(type(self)).get(name), _SharedNumber)
        if fixed and not (name in vars(self) and vars(self)[name] is content):
            raise AttributeError(
                f"{type(self).__name__}.{name} cannot be assigned, since kernels would not see the change. "
                "Write into an array with [:], or build a new struct."
            )
        super().__setattr__(name, content)

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{type(self).__name__}.{name} cannot be deleted, since kernels hold its address.")

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"A {type(self).__name__} holds addresses, so it cannot be copied or pickled. "
            "Keep its arrays instead, or hold it in a PerThread."
        )

    @classmethod
    @cache
    def numba_type(cls) -> StructType:
        members = {field.name: _numba_type(field.type) for field in fields(cls)}  # type: ignore[arg-type]
        return StructType(f"{cls.__module__}.{cls.__name__}", members)


@dataclass(frozen=True)
class _SharedNumber:
    """A number that is kept in the struct's memory, where Python and the kernels both see it."""

    offset: int
    packing: Packing
    boolean: bool

    def __get__(self, struct: Struct, owner: type) -> Any:
        (number,) = self.packing.unpack_from(struct._memory.data, 8 * self.offset)
        return bool(number & 1) if self.boolean else number

    def __set__(self, struct: Struct, number: float) -> None:
        self.packing.pack_into(struct._memory.data, 8 * self.offset, bool(number) if self.boolean else number)


@dataclass(frozen=True)
class _Member:
    """One field of a struct, with all that can be known of it before there is any content."""

    name: str
    kind: types.Type
    offset: int
    field: Field[Any]
    is_number: bool
    code: str
    """That of its words, for the `struct` module."""
    dtype: np.dtype[Any] | None = None
    lanes: tuple[int, ...] = ()
    """These two are an array's: its items' type, and the shape of one item."""

    @classmethod
    def of(cls, field: Field[Any], owner: StructType) -> "_Member":
        kind = owner.members[field.name]
        known = field.name, kind, owner.offset(field.name), field
        if isinstance(kind, BufferType):
            dtype, lanes = np.dtype(np.int64 if kind.item == types.int64 else float), (LANES,) * (kind.item == jet_type)
            return cls(*known, False, "q" * (1 + kind.dimensions), dtype, lanes)
        return cls(*known, not isinstance(kind, StructType), "d" if kind == types.float64 else "q")

    def default(self) -> Any:
        if self.field.default_factory is not MISSING:
            return self.field.default_factory()
        if self.field.default is MISSING:
            raise TypeError(f"the member {self.name} is missing")
        return self.field.default

    def words(self, content: Any) -> Sequence[float]:
        """It as the kernels read it: an array's address and shape, a struct's address, or a number."""
        if self.is_number:
            return (content if self.code == "d" else int(content),)
        if self.dtype is None:
            if content.numba_type() is not self.kind:
                raise TypeError(f"a {type(content).__name__} is not a {self.kind}")
            return (content.address,)
        shape, rest = content.shape[: self.kind.dimensions], content.shape[self.kind.dimensions :]
        whole = len(shape) == self.kind.dimensions and rest == self.lanes
        if not (whole and content.flags.c_contiguous and content.dtype == self.dtype):
            raise TypeError(f"a {content.dtype} array of shape {content.shape} is not a {self.kind}")
        return content.ctypes.data, *shape


class PerThread(threading.local):
    """Holds structs, which each thread, and each process that unpickles their owner, must build for itself."""

    def __reduce__(self) -> tuple[Any, ...]:
        return PerThread, ()


def jets(*shape: int) -> np.ndarray:
    """An array of zero jets, each on a cache line of its own."""
    size = math.prod(shape) * LANES
    room = np.zeros(size + LANES)
    start = -room.ctypes.data % (8 * LANES) // 8
    return room[start : start + size].reshape(*shape, LANES)


def named_zeros(names: tuple[str, ...], *shape: int) -> dict[str, Any]:
    return {name: np.zeros(shape) for name in names}


def named_jets(names: tuple[str, ...], *shape: int) -> dict[str, Any]:
    return {name: jets(*shape) for name in names}


def _numba_type(annotation: Any) -> types.Type:
    if get_args(annotation):
        return get_args(annotation)[1]
    return {int: types.int64, float: types.float64, bool: types.boolean}.get(annotation) or annotation.numba_type()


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
