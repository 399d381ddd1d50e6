"""Run numbered tasks in batches, on threads, processes or a cluster, and hand back their results in order."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Any, Protocol, TypeVar

from bootwise.compiled.halting import halt_all
from bootwise.core.progress import progress_bar

Output = TypeVar("Output")
Rows = TypeVar("Rows", bound=Sized)
Submit = Callable[[range], Callable[[], Any]]
"""Starts a batch, and gives a function that waits for its output."""

_WORTH_THREADS = 0.05
"""Threads are started only when more than this many seconds of work are left."""
_BETWEEN_HALTS = 0.01
_QUOTA_FILES = {"": ("cpu.max",), "cpu": ("cpu.cfs_quota_us", "cpu.cfs_period_us")}
"""What holds a quota and its period, by folder, in versions 2 and 1 of Linux's control groups."""
_PAUSE = 0.1
"""Seconds for which Ctrl-C may go unheard."""


def awaited(future: Any, meanwhile: Callable[[], None] = lambda: None) -> Any:
    """Give the result of a future, local or Dask's. On Windows, a wait with no time limit does not hear Ctrl-C."""
    if not future.done():
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        while not (done.wait(_PAUSE) or future.done()):
            meanwhile()
    return future.result()


def available_cores() -> int:
    """Count the cores that this process may use. A container sees all of its host's, and is held to a quota."""
    seen = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([seen, *cpu_quotas(Path("/"))])


@cache
def cpu_quotas(root: Path) -> list[int]:
    """The whole cores allowed by this process's control group, and by each above it."""
    try:
        memberships = [line.split(":", 2) for line in (root / "proc/self/cgroup").read_text("utf-8").splitlines()]
    except OSError:
        return []
    quotas = []
    for _, controllers, name in memberships:
        group = PurePosixPath(name.lstrip("/"))
        for controller in _QUOTA_FILES.keys() & controllers.split(","):
            for level in (group, *group.parents):
                folder = root / "sys/fs/cgroup" / controller / level
                with suppress(OSError, ValueError):  # No quota is written as "max", or has no file.
                    words = " ".join((folder / file).read_text("utf-8") for file in _QUOTA_FILES[controller]).split()
                    quota, period = map(int, words)
                    if quota > 0:
                        quotas.append(math.ceil(quota / period))
    return quotas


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


def all_batches(
    title: str, task: Callable[[range], Rows], count: int, pool: Pool, largest: int, least: int = 1
) -> list[Rows]:
    """Run this many numbered tasks under a progress bar. Each batch's output has an item for each of its tasks."""
    batches = []
    with progress_bar(title, count) as advance:
        for batch in in_batches(task, range(count), pool, largest, least):
            batches.append(batch)
            advance(len(batch))
    return batches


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
