"""Stop compiled code that is running, which Python's own handling of Ctrl-C would have to wait for."""

import threading
import time
from collections.abc import Callable
from typing import Protocol


class Haltable(Protocol):
    """A struct whose kernels return soon after `halted` is set."""

    halted: bool


class OutOfTime(Exception):
    """The deadline passed. What was running has stopped."""


_running: set[Haltable] = set()


def run_haltable(call: Callable[[], None], state: Haltable, deadline: float | None = None) -> None:
    """Make the call so that Ctrl-C ends it, as does a `deadline` on the monotonic clock.

    Only the main thread hears Ctrl-C, so it leaves the work to another. The rest are stopped by `halt_all`.
    """
    state.halted = False
    _running.add(state)
    try:
        if deadline is None and threading.current_thread() is not threading.main_thread():
            call()
        else:
            _wait_for(call, state, deadline)
    finally:
        _running.discard(state)
    if state.halted:
        state.halted = False
        raise KeyboardInterrupt


def halt_all() -> None:
    for state in list(_running):
        state.halted = True


def _wait_for(call: Callable[[], None], state: Haltable, deadline: float | None) -> None:
    """Ctrl-C can come while the thread starts. Whoever takes `begun` first settles whether the call is made."""
    done, begun = threading.Event(), threading.Lock()

    def work() -> None:
        try:
            if begun.acquire(blocking=False):
                call()
        finally:
            done.set()

    try:
        threading.Thread(target=work).start()
        while not done.wait(0.1):
            if deadline is not None and time.monotonic() > deadline:
                raise OutOfTime
    except BaseException:
        state.halted = True
        if not begun.acquire(blocking=False):
            done.wait()
        state.halted = False
        raise
