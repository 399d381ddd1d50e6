"""A pool of processes, for a user's Python function, which holds the GIL."""

import logging
import pickle
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from loky import BrokenProcessPool, ProcessPoolExecutor
from loky.backend.reduction import dumps

from bootwise.core.errors import Unfinished
from bootwise.core.pool import Submit, awaited

_WORTH_STARTING = 3.0
"""Seconds of work left. Each process takes about a second to import its libraries."""
_log = logging.getLogger("bootwise")
_tasks: list[Callable[[range], Any]] = []


@dataclass(frozen=True)
class Processes:
    """A `Pool` of processes, each of which is sent the work once."""

    workers: int
    batch_seconds: float = 0.1

    def worth_starting(self, seconds: float) -> bool:
        return self.workers > 1 and seconds > _WORTH_STARTING

    @contextmanager
    def serving(self, task: Callable[[range], Any]) -> Iterator[Submit]:
        """A function that cannot leave this process, as when it holds an open connection, runs here."""
        with ExitStack() as stack:
            executor = self._started(task, stack)
            try:
                yield (
                    lambda batch: partial(awaited, executor.submit(_work, batch)) if executor else partial(task, batch)
                )
            except BrokenProcessPool:
                raise Unfinished(
                    "A worker process died, as it does when the memory runs out or the function crashes. Try workers=1."
                ) from None

    def _started(self, task: Callable[[range], Any], stack: ExitStack) -> ProcessPoolExecutor | None:
        try:
            parcel = bytes(dumps(task))
        except (pickle.PicklingError, TypeError, ValueError, RuntimeError) as error:  # each is some object's refusal
            _log.warning("The function runs on one core, since it cannot be pickled: %s", error)
            return None
        try:
            executor = ProcessPoolExecutor(self.workers, initializer=_receive, initargs=(parcel,))
            stack.callback(executor.shutdown, kill_workers=True)
            awaited(executor.submit(int))
        except (BrokenProcessPool, OSError, NotImplementedError) as error:
            _log.warning("The function runs on one core, since other processes could not load it: %s", error)
            return None
        return executor


def _receive(parcel: bytes) -> None:
    _tasks.append(pickle.loads(parcel))


def _work(batch: range) -> Any:
    return _tasks[0](batch)
