"""Signs of life from long work, on standard error: a bar on a terminal, and elsewhere a line now and then."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

FIRST_LINE, BETWEEN_LINES = 10.0, 30.0
_BAR_DELAY, _BAR_REFRESH = 0.3, 0.2
"""These four times are in seconds."""
_hand_over: ContextVar[Callable[[], bool]] = ContextVar("hand_over", default=lambda: True)
"""Ends the display of the enclosing work if that is all done, and says whether the way is clear."""


@contextmanager
def progress_bar(description: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Show the progress of counted work. The block is given a function that adds to the count."""

    def advance(count: int) -> None:
        nonlocal done
        done += count

    with showing(description, lambda: f"{done:,} of {total:,}", lambda: done / max(total, 1)):
        yield advance


@contextmanager
def showing(description: str, state: Callable[[], str], share: Callable[[], float] | None = None) -> Iterator[None]:
    """Another thread asks for the `state` and the `share` that is done. Unfinished work hides any within it."""
    if threading.current_thread() is not threading.main_thread() or not _hand_over.get()():
        yield
        return
    ended = threading.Event()
    display = threading.Thread(target=_bar if sys.stderr.isatty() else _lines, args=(description, state, share, ended))

    def end() -> bool:
        ended.set()
        display.join()
        return True

    display.start()
    token = _hand_over.set(lambda: share is not None and share() >= 1 and end())
    try:
        yield
    finally:
        _hand_over.reset(token)
        end()


def duration(seconds: float) -> str:
    """A rough length of time, in the unit that suits it."""
    unit, name = (3600, "h") if seconds >= 7200 else (60, "min") if seconds >= 120 else (1, "s")
    return f"{float(f'{seconds / unit:.2g}'):g} {name}"


def _lines(
    description: str, state: Callable[[], str], share: Callable[[], float] | None, ended: threading.Event
) -> None:
    began, pause, first = time.monotonic(), FIRST_LINE, share() if share else 0
    while not ended.wait(pause):
        took, done = time.monotonic() - began, share() if share else 0
        left = f", about {duration(took * (1 - done) / (done - first))} left" if done > first else ""
        logging.getLogger("bootwise").warning("%s: %s, after %.0f s%s", description, state(), took, left)
        pause = BETWEEN_LINES


def _bar(description: str, state: Callable[[], str], share: Callable[[], float] | None, ended: threading.Event) -> None:
    if ended.wait(_BAR_DELAY):
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

    clock = TimeRemainingColumn() if share else TimeElapsedColumn()
    columns = ("{task.description}", BarColumn(), "{task.fields[state]}", clock)
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=1 if share else None, state=state())
        while not ended.wait(_BAR_REFRESH):
            bar.update(task, completed=share() if share else 0, state=state())
