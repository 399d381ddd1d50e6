"""Timing, and printing tables."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
_WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, time.perf_counter() - start, used.ru_maxrss / 1024)
"""
"""A small process to start the command from, since a child's peak memory begins at its parent's."""


def seconds(
    *works: Callable[[], object], rounds: int = 4, clock: Callable[[], float] = time.process_time
) -> list[float]:
    """Each work's least time. They take turns, so that compiling and other load on the machine favour none."""
    least = [float("inf")] * len(works)
    for _ in range(rounds):
        for index, work in enumerate(works):
            start = clock()
            work()
            least[index] = min(least[index], clock() - start)
    return least


class Cost(NamedTuple):
    cpu: float
    wall: float
    """These two are in seconds."""
    megabytes: float


def bootwise(*words: object, **options: object) -> Cost:
    """Measure a whole command, on Linux."""
    command = [sys.executable, "-c", _WATCHER, sys.executable, "-m", "bootwise", *map(str, words)]
    return Cost(*map(float, subprocess.check_output(command, text=True, **options).split()))


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
