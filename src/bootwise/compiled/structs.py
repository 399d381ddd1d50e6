"""Structs: dataclasses of numbers and arrays that a kernel receives as one pointer.

Numba copies a named tuple field by field at every call, and counts references to each array in it. A struct costs one
register. Python and the kernels share its numbers and arrays. An array can be written to, but not replaced.
"""

import math
import threading
from collections.abc import Sequence
from dataclasses import MISSING, Field, dataclass, fields
from struct import Struct as Packing
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, NoReturn, dataclass_transform, get_args

import numpy as np

from bootwise.compiled.vectors import LANES


class Buffer(NamedTuple):
    """The kind of a contiguous array in a struct."""

    number: type
    dimensions: int
    lanes: tuple[int, ...] = ()
    """The shape of one item, if the items are jets."""


Ints = Annotated[Any, Buffer(int, 1)]
Ints2 = Annotated[Any, Buffer(int, 2)]
Floats = Annotated[Any, Buffer(float, 1)]
Floats2 = Annotated[Any, Buffer(float, 2)]
Floats3 = Annotated[Any, Buffer(float, 3)]
Jets = Annotated[Any, Buffer(float, 1, (LANES,))]
Jets2 = Annotated[Any, Buffer(float, 2, (LANES,))]
Jets3 = Annotated[Any, Buffer(float, 3, (LANES,))]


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
        cls._members = [_Member.of(field) for field in fields(cls)]  # type: ignore[arg-type]
        codes = ""
        for member in cls._members:
            if member.is_number:
                setattr(cls, member.name, _SharedNumber(len(codes), Packing(member.code), member.kind is bool))
            codes += member.code
        cls._packing = Packing(codes)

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
    kind: Any
    """A number's class, a `Buffer`, or a struct's class."""
    field: Field[Any]
    is_number: bool
    code: str
    """That of its words, for the `struct` module."""
    dtype: np.dtype[Any] | None = None
    """That of an array."""

    @classmethod
    def of(cls, field: Field[Any]) -> "_Member":
        kind = (get_args(field.type) or [field.type])[-1]
        if isinstance(kind, Buffer):
            dtype = np.dtype(np.int64 if kind.number is int else float)
            return cls(field.name, kind, field, False, "q" * (1 + kind.dimensions), dtype)
        return cls(field.name, kind, field, kind in (int, float, bool), "d" if kind is float else "q")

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
            if type(content) is not self.kind:
                raise TypeError(f"a {type(content).__name__} is not a {self.kind.__name__}")
            return (content.address,)
        shape, rest = content.shape[: self.kind.dimensions], content.shape[self.kind.dimensions :]
        whole = len(shape) == self.kind.dimensions and rest == self.kind.lanes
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
