"""A hash of everything that goes into a function's machine code, which is the same in every process.

Numba freezes into a function whatever it names: other kernels, constants, enums and classes, from any file. So the
hash follows those names. It never uses an address or the order of a set, which differ from one process to the next.
"""

import hashlib
import sys
from collections.abc import Callable, Iterable
from enum import Enum
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types

from bootwise.compiled.struct_type import numba_type
from bootwise.compiled.structs import Struct

_PLAIN = (str, int, type(None), float, bool, bytes, complex, slice, range)
_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}
"""What these define is known by its name, since the cache's key holds their versions."""

_OWN_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).hexdigest()
"""This package tells Numba how to compile jets and structs, by means that no function names."""


def fingerprint(function: Callable[..., Any], argument_types: Iterable[types.Type] = ()) -> str:
    """Hash the function's code, the types of its arguments, and all that it takes in, wherever that is defined."""
    description = _Describer().describe((_OWN_SOURCES, function, tuple(argument_types)))
    return hashlib.sha256(repr(description).encode()).hexdigest()


class _Describer:
    """Turns what a kernel takes in into nested lists of plain values."""

    def __init__(self) -> None:
        self._seen: dict[Any, int] = {}

    def describe(self, thing: Any, attributes: tuple[str, ...] = ()) -> Any:
        """`attributes` are the names that the code at hand might look up in a module."""
        if type(thing) in _PLAIN:
            return thing
        if type(thing) in (tuple, list):
            return [type(thing).__name__, *[self.describe(item, attributes) for item in thing]]
        if type(thing) is dict:
            return [(self.describe(key), self.describe(item, attributes)) for key, item in thing.items()]
        if not isinstance(thing, ModuleType) and hasattr(thing, "py_func"):
            return self._once(thing, lambda: self.describe([thing.py_func, thing.targetoptions]))
        if isinstance(thing, Enum):
            return [self.describe(type(thing)), thing.name]
        if isinstance(thing, np.ndarray | np.generic):
            return [type(thing).__name__, str(thing.dtype), thing.shape, thing.strides, thing.tobytes()]
        if isinstance(thing, (*_PLAIN, np.dtype)):
            return repr(thing)
        if isinstance(thing, tuple):
            return [self.describe(type(thing)), *(self.describe(item, attributes) for item in thing)]
        if isinstance(thing, set | frozenset):
            return sorted(repr(_Describer().describe(item)) for item in thing)
        if isinstance(thing, ModuleType):
            return self._once((thing, attributes), lambda: self._module(thing, attributes))
        if isinstance(thing, types.Type):
            return self._once(thing, lambda: self._numba_type(thing))
        if isinstance(thing, type | FunctionType) and not _is_library(thing.__module__):
            return self._once(thing, lambda: self._class(thing) if isinstance(thing, type) else self._function(thing))
        named = thing if hasattr(thing, "__name__") else type(thing)
        return [getattr(named, "__module__", None), named.__name__]

    def _once(self, key: Any, describe: Callable[[], Any]) -> Any:
        """A thing that is met again is described by its number, which also ends a recursion."""
        if key in self._seen:
            return self._seen[key]
        self._seen[key] = len(self._seen)
        return describe()

    def _function(self, function: FunctionType) -> Any:
        code = function.__code__
        names = _names(code)
        used = {name: function.__globals__[name] for name in names if name in function.__globals__}
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        taken = self.describe([used, enclosed, function.__defaults__, function.__kwdefaults__], names)
        return [function.__module__, function.__qualname__, self._code(code), taken]

    def _code(self, code: CodeType) -> Any:
        constants = [self._code(each) if isinstance(each, CodeType) else self.describe(each) for each in code.co_consts]
        arguments = (code.co_argcount, code.co_kwonlyargcount, code.co_flags, code.co_varnames)
        return [code.co_code, code.co_exceptiontable, code.co_names, arguments, constants]

    def _module(self, module: ModuleType, attributes: tuple[str, ...]) -> Any:
        contents = {} if _is_library(module.__name__) else vars(module)
        used = {name: contents[name] for name in attributes if name in contents}
        return [module.__name__, self.describe(used, attributes)]

    def _class(self, kind: Any) -> Any:
        if issubclass(kind, Enum):
            contents = [(name, member.value) for name, member in kind.__members__.items()]
        elif hasattr(kind, "_fields"):
            contents = [kind._fields, kind._field_defaults]
        elif issubclass(kind, Struct):
            contents = [numba_type(kind)]
        else:
            contents = [item for item in vars(kind).items() if not item[0].startswith("__") or callable(item[1])]
        return [kind.__module__, kind.__qualname__, self.describe([kind.__bases__, contents])]

    def _numba_type(self, kind: Any) -> Any:
        """A type's name leaves out a struct's members, a named tuple's fields and an enum's values."""
        if isinstance(kind, types.Dispatcher):
            return self.describe(kind.dispatcher)
        return [
            str(kind),
            self.describe([getattr(kind, part, None) for part in ("members", "types", "instance_class")]),
        ]


def _names(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that the code names, with those of the functions that it defines."""
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each)]
    return (*code.co_names, *inner)


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES
