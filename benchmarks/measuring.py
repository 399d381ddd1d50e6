"""Timing, and printing tables."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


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
    command = [sys.executable, "-m", "bootwise", *map(str, words)]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, **options)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
