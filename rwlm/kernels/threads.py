"""How many threads the kernels use."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from rwlm.errors import UsageError

DEFAULT_CAP, MOST_THREADS = 16, 256
_chosen: int | None = None


def set_threads(count: int | None) -> None:
    """Compute on `count` threads from now on, in the whole process. None restores the default."""
    global _chosen
    if count is not None and not 1 <= count <= MOST_THREADS:
        raise UsageError(f"threads must be from 1 to {MOST_THREADS}, not {count}")
    _chosen = count


def thread_count() -> int:
    return _chosen or min(usable_cores(), DEFAULT_CAP)


@cache
def usable_cores() -> int:
    """The lesser of this process's CPU affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    for files in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:  # cgroup v2, v1
        with suppress(OSError, ValueError):  # no such controller, or a quota of "max"
            text = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files)
            quota, period = map(int, text.split())
            if quota > 0:
                limits.append(math.ceil(quota / period))
    return min(limits)
