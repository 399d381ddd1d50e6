"""Numba's side of the functions that `kernels.py` declares."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba import types
from numba.core import event
from numba.core.ccallback import CFunc
from numba.core.registry import cpu_target

from bootwise.compiled import intrinsics
from bootwise.compiled.cache import Cache
from bootwise.compiled.indices import CHECKED
from bootwise.compiled.pipelines import KernelPipeline, RoutinePipeline
from bootwise.compiled.struct_type import numba_type

log = logging.getLogger("bootwise")
_lock = threading.RLock()
_PLAIN: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "boundscheck": CHECKED}


def as_kernel(function: Callable[..., Any], more: dict[str, Any]) -> Any:
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "pipeline_class": KernelPipeline}
    # Left unset, forceinline is inherited from the first caller, and one inlined kernel copies in all below it.
    return numba.njit(**options, **_PLAIN, **{"forceinline": False} | more)(function)


def as_entry(function: Callable[..., Any]) -> Any:
    compiled = numba.njit(nogil=True, error_model="numpy", boundscheck=CHECKED)(function)
    compiled._cache = Cache(function)
    compiled.compile = compiling()(compiled.compile)
    return compiled


def as_routine(function: Callable[..., None]) -> CFunc:
    """Load or compile it, for the types that its annotations give."""
    given = tuple(numba_type(kind) for name, kind in function.__annotations__.items() if name != "return")
    compiled = CFunc(function, (given, types.void), {}, _PLAIN, RoutinePipeline)
    compiled._cache = Cache(function)
    compiled.compile()
    return compiled


def intrinsic_type(name: str) -> types.Type:
    return cpu_target.typing_context.resolve_value_type(getattr(intrinsics, name))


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
def compiling() -> Iterator[None]:
    """One thread compiles at a time, and the user is told of the first wait."""
    with _lock, event.install_listener("numba:run_pass", _Announcer()):
        yield
