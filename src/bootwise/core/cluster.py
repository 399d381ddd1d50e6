"""A pool of Dask workers. They are sent all that they need, and compile for themselves."""

import io
import logging
import pickle
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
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
_PATIENCE = 15
"""Seconds to wait for the scheduler."""


@contextmanager
def connected(address: str) -> Iterator[Client]:
    """Connect to a Dask scheduler for the length of the block."""
    try:
        client = Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Give the address that `dask scheduler` printed."
        ) from None
    with client:
        yield client


@dataclass(frozen=True)
class Cluster:
    """A `Pool` on a Dask cluster. A batch whose worker dies is sent again."""

    client: Client
    batch_seconds: float = 0.3

    @property
    def workers(self) -> int:
        """Room for more than are there yet, since a queue's workers come one by one."""
        return max(sum(self.client.nthreads().values()), 32)

    def worth_starting(self, seconds: float) -> bool:
        return True

    @contextmanager
    def serving(self, task: Callable[[range], Any]) -> Iterator[Submit]:
        if not self.client.nthreads():
            logging.getLogger("bootwise").warning("Waiting for the cluster's first worker.")
        try:
            job = _Job(self.client, packed(task))
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(f"The function cannot be sent to a cluster ({error}). Run it here.") from None
        try:
            yield job.submit
        except (OSError, CancelledError) as error:
            raise Unfinished(f"The cluster was lost ({type(error).__name__}: {error}).") from None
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

    def __post_init__(self) -> None:
        self._send()

    def submit(self, batch: range) -> Callable[[], Any]:
        self._start(batch)
        return partial(self._output, batch)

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
                return awaited(self.running.pop(batch))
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
