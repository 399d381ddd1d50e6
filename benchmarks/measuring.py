"""Timing, and printing tables."""

import os
import subprocess
import time
from collections.abc import Callable, Sequence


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


def whole_process(command: Sequence[object], **options: object) -> tuple[float, float]:
    """A command's wall seconds and peak megabytes, on Linux."""
    start = time.perf_counter()
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL, **options)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
