"""The three kinds of compiled function.

A `kernel` is called by other compiled code. An `entry` is called from Python with arrays. A `Routine` takes structs
and integers, and is called from Python or, by its address, from a kernel: so each is compiled once, only when a model
needs it, and not again into every caller.

These only declare. Numba is slow to import, so `compiler.py` is imported when the first of them is run.
"""

import ctypes
from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, **options: Any) -> Function:
    """Compile for use by other compiled code. It cannot allocate or raise. Called from Python, it runs as Python."""
    return cast(Function, _Kernel(function, options))


def inlined(function: Function) -> Function:
    """Compile a kernel that is always copied into its callers, for an inner loop where a call costs too much."""
    return kernel(function, forceinline=True)


def entry(function: Function) -> Function:
    """Compile, on first use and into the cache, a function of arrays that runs without the GIL."""
    return cast(Function, _Entry(function, {}))


class _Kernel:
    """It has the attributes by which Numba and `fingerprint` know one of Numba's own functions."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self.py_func, self.targetoptions = function, options
        update_wrapper(self, function)

    @cached_property
    def dispatcher(self) -> Any:
        return _compiler().as_kernel(self.py_func, self.targetoptions)

    @property
    def _numba_type_(self) -> Any:
        return self.dispatcher._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return self.py_func(*arguments)


class _Entry(_Kernel):
    @cached_property
    def dispatcher(self) -> Any:
        return _compiler().as_entry(self.py_func)

    def __call__(self, *arguments: Any) -> Any:
        return self.dispatcher(*arguments)


class Routine:
    """Decorates a function of structs and integers that returns nothing and runs without the GIL."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._compiled: Any = None

    @property
    def address(self) -> int:
        """Where the machine code is. The first use loads it from the cache, or compiles it."""
        if self._compiled is None:
            with _compiler().compiling():
                self._compiled = self._compiled or _compiler().as_routine(self._function)
        return int(self._compiled.address)

    def __call__(self, *arguments: Any) -> None:
        call_address(self.address, *arguments)


def call_address(address: int, *arguments: Any) -> None:
    """From Python, call the routine at an address with structs and integers."""
    words = [getattr(argument, "address", argument) for argument in arguments]
    ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(words))(address)(*words)


class _Intrinsic:
    def __init__(self, name: str) -> None:
        self.__name__ = name

    @property
    def _numba_type_(self) -> Any:
        return _compiler().intrinsic_type(self.__name__)


def intrinsic(name: str) -> Any:
    """Declare a function for kernels whose instructions are written out in `intrinsics.py`."""
    return _Intrinsic(name)


call = intrinsic("call")
"""call(address, *arguments) runs a `Routine` or a compiled expression. An array is passed as a pointer."""


def _compiler() -> Any:
    from bootwise.compiled import compiler

    return compiler
