"""Run numbered tasks in batches, on threads, processes or a cluster, and hand back their results in order."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

from bootwise.compiled.halting import halt_all
from bootwise.core.cores import available_cores
from bootwise.core.waiting import awaited

Output = TypeVar("Output")
Submit = Callable[[range], Callable[[], Any]]
"""Starts a batch, and gives a function that waits for its output."""

_WORTH_THREADS = 0.05
"""Threads are started only when more than this many seconds of work are left."""
_BETWEEN_HALTS = 0.01


class Pool(Protocol):
    """Somewhere to run batches."""

    @property
    def workers(self) -> int: ...

    @property
    def batch_seconds(self) -> float: ...

    def worth_starting(self, seconds: float) -> bool:
        """For this much work left, which is 0 until it has been timed well."""

    def serving(self, task: Callable[[range], Any]) -> AbstractContextManager[Submit]: ...


allowed_cores: ContextVar[int | None] = ContextVar("allowed_cores", default=None)
"""How many cores one fit may use, where the user has said."""


def cores_for_one_fit() -> int:
    return allowed_cores.get() or available_cores()


@dataclass(frozen=True)
class Threads:
    """A `Pool` of threads, for work that releases the GIL."""

    workers: int
    batch_seconds: float = 0.05

    def worth_starting(self, seconds: float) -> bool:
        return self.workers > 1 and seconds > _WORTH_THREADS

    @contextmanager
    def serving(self, task: Callable[[range], Any]) -> Iterator[Submit]:
        executor = ThreadPoolExecutor(self.workers)
        running: set[int] = set()

        def work(batch: range) -> Any:
            running.add(threading.get_ident())
            try:
                return task(batch)
            finally:
                running.remove(threading.get_ident())

        try:
            yield lambda batch: partial(awaited, executor.submit(work, batch))
        except KeyboardInterrupt:
            executor.shutdown(wait=False, cancel_futures=True)
            # A batch that is between two compiled calls misses one halt, so it is repeated.
            while running:
                halt_all()
                time.sleep(_BETWEEN_HALTS)
            raise
        finally:
            executor.shutdown(cancel_futures=True)


def in_batches(
    task: Callable[[range], Output], numbers: range, pool: Pool, largest: int, least: int = 1
) -> Iterator[Output]:
    """The task's outputs for consecutive batches. Batches are sized by the clock, so no output may depend on them."""
    size = least = min(least, largest)
    fastest = float("inf")
    while numbers:
        began = time.perf_counter()
        batch, numbers = numbers[:size], numbers[size:]
        output = task(batch)
        took = time.perf_counter() - began
        yield output
        warm, well_timed = fastest < float("inf"), took > 0.005 or size == largest
        fastest = min(fastest, max(took, 1e-7) / len(batch))
        size = int(max(least, min(pool.batch_seconds / fastest, 8 * size, largest)))
        if numbers and warm and pool.worth_starting(well_timed * fastest * len(numbers)):
            size = int(max(least, min(pool.batch_seconds / fastest, len(numbers) / (4 * pool.workers), largest)))
            yield from _in_parallel(task, numbers, pool, size)
            return


def _in_parallel(task: Callable[[range], Output], numbers: range, pool: Pool, size: int) -> Iterator[Output]:
    with pool.serving(task) as submit:
        running: deque[Callable[[], Output]] = deque()
        most = 8 * pool.workers
        for start in range(0, len(numbers), size):
            running.append(submit(numbers[start : start + size]))
            if len(running) > most:
                yield running.popleft()()
        while running:
            yield running.popleft()()
