"""A pool of Dask workers. They are sent all that they need, and compile for themselves."""

import asyncio
import io
import logging
import math
import pickle
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import cloudpickle
from distributed import Client, KilledWorker

from bootwise.core.build import build
from bootwise.core.errors import InputError, Unfinished
from bootwise.core.pool import Submit, awaited

_ROUNDS = 5
"""Dask gives a task up after it has lost a few workers. Where workers expire, that is no fault of the task's."""
_PATIENCE, _SILENCE, _BETWEEN_CALLS = 15, 120, 2
"""Seconds: to wait for a connection, to wait for a busy scheduler's answer, and between asking after it."""
_log = logging.getLogger("bootwise")


@contextmanager
def connected(address: str) -> Iterator[Client]:
    """Connect to a Dask scheduler for the length of the block."""
    with _unlogged():
        try:
            client = Client(address, timeout=_PATIENCE, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {address} ({error}). Give the address that `dask scheduler` printed."
            ) from None
        try:
            yield client
        finally:
            with suppress(OSError):  # It may be lost by now, which takes nothing from finished work.
                client.close(timeout=_BETWEEN_CALLS)


@contextmanager
def _unlogged() -> Iterator[None]:
    """Dask and Tornado log a traceback for each message that a lost scheduler misses."""
    levels = {
        log: log.level for log in map(logging.getLogger, ("distributed", "distributed.client", "tornado.application"))
    }
    for log in levels:
        log.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for log, level in levels.items():
            log.setLevel(level)


@contextmanager
def _unless_lost(client: Client) -> Iterator[None]:
    """A client that has lost its scheduler fails in many ways, by how far it has got with closing."""
    try:
        yield
    except (InputError, Unfinished):
        raise
    except (Exception, asyncio.CancelledError) as error:
        if client.status == "running" and not isinstance(error, OSError | CancelledError | asyncio.CancelledError):
            raise
        raise Unfinished(
            "The Dask scheduler was lost, or dropped the work. Start it again, or leave it out to work on this machine."
        ) from None


def _threads(client: Client) -> int:
    """Count the workers' threads, which also shows that the scheduler is there."""
    with _unless_lost(client):
        if client.status != "running" or client.scheduler_comm.comm.closed():
            raise ConnectionError
        return sum(client.nthreads(callback_timeout=_SILENCE).values())


@dataclass(frozen=True)
class Cluster:
    """A `Pool` on a Dask cluster. A batch whose worker dies is sent again."""

    client: Client
    batch_seconds: float = 0.3

    @property
    def workers(self) -> int:
        """Room for more than are there yet, since a queue's workers come one by one."""
        return max(_threads(self.client), 32)

    def worth_starting(self, seconds: float) -> bool:
        return True

    @contextmanager
    def serving(self, task: Callable[[range], Any]) -> Iterator[Submit]:
        try:
            parcel = packed(task)
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(f"The function cannot be sent to a cluster ({error}). Run it here.") from None
        with _unless_lost(self.client):
            job = _Job(self.client, parcel)
            try:
                yield job.submit
            finally:
                for future in [*job.running.values(), job.sent]:
                    future.release()


class _PortablePickler(cloudpickle.Pickler):
    def reducer_override(self, part: Any) -> Any:
        """A WindowsPath cannot be made on Linux, nor a PosixPath on Windows, so a path is made where it arrives."""
        return (Path, (part.as_posix(),)) if isinstance(part, Path) else super().reducer_override(part)


def packed(task: Callable[[range], Any]) -> bytes:
    """Pickle the work for a worker on any system."""
    _PortablePickler(parcel := io.BytesIO()).dump(task)
    return parcel.getvalue()


@dataclass
class _Job:
    client: Client
    parcel: bytes
    running: dict[range, Any] = field(default_factory=dict)
    asked: float = -math.inf
    has_workers: bool = True

    def __post_init__(self) -> None:
        self._watch()
        self._send()

    def submit(self, batch: range) -> Callable[[], Any]:
        self._start(batch)
        return partial(self._output, batch)

    def _watch(self) -> None:
        """A scheduler that shuts down leaves its futures waiting for ever, and so does one with no workers left."""
        if time.monotonic() - self.asked > _BETWEEN_CALLS:
            had_workers, self.has_workers = self.has_workers, _threads(self.client) > 0
            self.asked = time.monotonic()
            if had_workers and not self.has_workers:
                _log.warning("The cluster has no workers. Waiting for one.")

    def _send(self) -> None:
        """Send the work as a task and not as scattered data, so that the scheduler can make it again for any worker."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self.sent = self.client.submit(bytes, self.parcel, key=f"bootwise-inputs-{uuid.uuid4().hex}")

    def _start(self, batch: range) -> None:
        """Earlier batches go first, since they are saved in order."""
        self.running[batch] = self.client.submit(_work, self.sent, build(), batch, pure=False, priority=-batch.start)

    def _output(self, batch: range) -> Any:
        for _ in range(_ROUNDS):
            try:
                return awaited(self.running.pop(batch), self._watch)
            except KilledWorker:
                if self.sent.status == "error":
                    self._send()
                self._start(batch)
            except ModuleNotFoundError as error:
                raise Unfinished(f"A worker lacks a package: {error}. Give the workers this environment.") from None
        raise Unfinished("Every worker that took one batch died. Give the workers more memory, or more time.")


def _work(parcel: bytes, sender: str, batch: range) -> Any:
    if build() != sender:
        raise Unfinished(f"A worker has bootwise {build()}, and this is {sender}. Install the same copy on both.")
    return _unpacked(parcel)(batch)


@lru_cache(maxsize=2)
def _unpacked(parcel: bytes) -> Any:
    return pickle.loads(parcel)
