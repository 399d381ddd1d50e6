"""Where the work runs."""

from dataclasses import dataclass

from bootwise.errors import InputError
from bootwise.resampling.runner import Pool, Threads, available_cores


@dataclass(frozen=True)
class Machine:
    """Where to run. No result depends on it."""

    workers: int | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and not (isinstance(self.workers, int) and 1 <= self.workers <= 1024):
            raise InputError(f"workers cannot be {self.workers!r}. Give a whole number from 1 to 1024.")

    def pool(self, holds_gil: bool = False) -> Pool:
        if holds_gil:
            from bootwise.resampling.processes import Processes

            return Processes(self.workers or available_cores())
        return Threads(self.workers or available_cores())
