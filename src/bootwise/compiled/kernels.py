"""The three kinds of compiled function.

A `kernel` is called by other compiled code. An `entry` is called from Python with arrays. A `Routine` takes structs
and integers, and is called from Python or, by its address, from a kernel: so each is compiled once, only when a model
needs it, and not again into every caller.
"""

import ctypes
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import event
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from bootwise.compiled.cache import Cache
from bootwise.compiled.indices import CHECKED
from bootwise.compiled.pipelines import KernelPipeline, RoutinePipeline

Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger("bootwise")
_lock = threading.RLock()
_PLAIN: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "boundscheck": CHECKED}


def kernel(function: Function, **more: Any) -> Function:
    """Compile for use by other compiled code. It cannot allocate or raise."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "pipeline_class": KernelPipeline}
    # Left unset, forceinline is inherited from the first caller, and one inlined kernel copies in all below it.
    more.setdefault("forceinline", False)
    return cast(Function, numba.njit(**options, **_PLAIN, **more)(function))


def inlined(function: Function) -> Function:
    """Compile a kernel that is always copied into its callers, for an inner loop where a call costs too much."""
    return kernel(function, forceinline=True)


def entry(function: Function) -> Function:
    """Compile, on first use and into the cache, a function of arrays that runs without the GIL."""
    compiled = numba.njit(nogil=True, error_model="numpy", boundscheck=CHECKED)(function)
    compiled._cache = Cache(function)
    compiled.compile = _compiling()(compiled.compile)
    return cast(Function, compiled)


class Routine:
    """Decorates a function of structs and integers that returns nothing and runs without the GIL."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._compiled: Any = None

    @property
    def address(self) -> int:
        """Where the machine code is. The first use loads it from the cache, or compiles it."""
        if self._compiled is None:
            given = [kind for name, kind in self._function.__annotations__.items() if name != "return"]
            signature = types.void(*(types.int64 if kind is int else kind.numba_type() for kind in given))
            with _compiling():
                if self._compiled is None:
                    compiled = CFunc(self._function, (signature.args, types.void), {}, _PLAIN, RoutinePipeline)
                    compiled._cache = Cache(self._function)
                    compiled.compile()
                    self._compiled = compiled
        return int(self._compiled.address)

    def __call__(self, *arguments: Any) -> None:
        call_address(self.address, *arguments)


def call_address(address: int, *arguments: Any) -> None:
    """From Python, call the routine at an address with structs and integers."""
    words = [getattr(argument, "address", argument) for argument in arguments]
    ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(words))(address)(*words)


@intrinsic
def call(typing: Any, address: Any, *arguments: Any) -> Any:
    """Inside a kernel, call a `Routine` or a compiled expression by its address. An array is passed as a pointer."""

    def lowering(context: Any, builder: ir.IRBuilder, signature: Any, given: Any) -> ir.Value:
        parts = [builder.extract_value(given[1], i) for i in range(len(arguments))]
        parts = [builder.extract_value(p, 0) if isinstance(p.type, ir.LiteralStructType) else p for p in parts]
        function = ir.FunctionType(ir.VoidType(), [part.type for part in parts])
        builder.call(builder.inttoptr(given[0], function.as_pointer()), parts)
        return context.get_dummy_value()

    return types.none(types.int64, types.StarArgTuple.from_types(arguments)), lowering


class _Announcer(event.Listener):
    """Tells the user why there is a wait, once in a process. Each analysis compiles only the parts that it needs."""

    announced = False

    def on_start(self, happening: event.Event) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            log.warning(
                "Compiling the engine for this kind of analysis. This can take half a minute, and the code is kept "
                "for later runs."
            )

    def on_end(self, happening: event.Event) -> None:
        """Nothing is said when it ends."""


@contextmanager
def _compiling() -> Iterator[None]:
    with _lock, event.install_listener("numba:run_pass", _Announcer()):
        yield
