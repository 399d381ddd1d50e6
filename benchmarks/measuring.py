"""Timing, and printing tables."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
_WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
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


def bootwise(*words: object, **options: object) -> tuple[float, float]:
    """The wall seconds and peak megabytes of a whole command, on Linux."""
    command = [sys.executable, "-c", _WATCHER, sys.executable, "-m", "bootwise", *map(str, words)]
    took, kilobytes = subprocess.check_output(command, text=True, **options).split()
    return float(took), int(kilobytes) / 1024


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
