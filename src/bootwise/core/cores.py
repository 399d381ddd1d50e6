"""How many cores the machine gives this process."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

_QUOTA_FILES = {"": ("cpu.max",), "cpu": ("cpu.cfs_quota_us", "cpu.cfs_period_us")}
"""What holds a quota and its period, by folder, in versions 2 and 1 of Linux's control groups."""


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
