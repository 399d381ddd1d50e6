"""A pool of processes, for a user's Python function, which holds the GIL."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from loky import ProcessPoolExecutor
from loky.backend.reduction import dumps

from bootwise.resampling.runner import Submit

_WORTH_STARTING = 3.0
"""Seconds of work left. Each process takes about a second to import its libraries."""
_tasks: list[Callable[[range], Any]] = []


@dataclass(frozen=True)
class Processes:
    workers: int
    batch_seconds: float = 0.1

    def worth_starting(self, seconds: float) -> bool:
        return self.workers > 1 and seconds > _WORTH_STARTING

    @contextmanager
    def serving(self, task: Callable[[range], Any]) -> Iterator[Submit]:
        """A function that cannot leave this process, as when it holds an open connection, runs here."""
        with ExitStack() as stack:
            try:
                executor = ProcessPoolExecutor(self.workers, initializer=_receive, initargs=(bytes(dumps(task)),))
                stack.callback(executor.shutdown, kill_workers=True)
                executor.submit(int).result()
            except Exception:
                executor = None
            yield lambda batch: executor.submit(_work, batch).result if executor else partial(task, batch)


def _receive(parcel: bytes) -> None:
    _tasks.append(pickle.loads(parcel))


def _work(batch: range) -> Any:
    return _tasks[0](batch)
