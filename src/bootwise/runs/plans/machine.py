"""Where the work runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from bootwise.core.errors import InputError
from bootwise.core.pool import Pool, Threads, available_cores


@dataclass(frozen=True)
class Machine:
    """Where to run. No result depends on it."""

    workers: int | None = None
    scheduler: str | None = None
    client: Any = None

    def __post_init__(self) -> None:
        if self.workers is not None and not (isinstance(self.workers, int) and 1 <= self.workers <= 1024):
            raise InputError(f"workers cannot be {self.workers!r}. Give a whole number from 1 to 1024.")
        if sum(choice is not None for choice in (self.workers, self.scheduler, self.client)) > 1:
            raise InputError("Give only one of workers, scheduler and client. A cluster has workers of its own.")
        if self.client is not None and not hasattr(self.client, "nthreads"):
            raise InputError("client must be a dask.distributed.Client. Give an address as scheduler=.")
        if self.scheduler is not None and not find_spec("distributed"):
            raise InputError('--scheduler needs Dask. Install the cluster extra: pip install ".[cluster]"')

    @contextmanager
    def connected(self) -> Iterator["Machine"]:
        """Give it with a client in place of a scheduler's address."""
        if self.scheduler is None:
            yield self
        else:
            from bootwise.core.cluster import connected

            with connected(self.scheduler) as client:
                yield Machine(client=client)

    @contextmanager
    def pool(self, holds_gil: bool) -> Iterator[Pool]:
        """Open the cluster if there is one. Otherwise use threads, or processes for work that holds the GIL."""
        if self.scheduler is not None or self.client is not None:
            from bootwise.core.cluster import Cluster

            with self.connected() as ready:
                yield Cluster(ready.client)
        elif holds_gil:
            from bootwise.core.processes import Processes

            yield Processes(self.workers or available_cores())
        else:
            yield Threads(self.workers or available_cores())
