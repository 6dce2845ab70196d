"""Refusing a job that cannot fit, before the system kills it without a word."""

import math
import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rwlm.errors import RwlmError

_ALWAYS_FITS = 2**25  # bytes: not worth asking the system about
# Cgroups v2 and v1: the folder, the files of limit and use, and the figures of the page cache
_UNIFIED = "", "memory.max", "memory.current", ("active_file", "inactive_file")
_SEPARATE = (
    "memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)


def require_memory(size: float, purpose: str, hint: str = "", reserved: int = 0) -> None:
    """`size` is the bytes needed beyond those in use. Of them, `reserved` have addresses."""
    if size > _ALWAYS_FITS and size > (free := available_memory(reserved)):
        raise RwlmError(
            f"{purpose} needs about {show_bytes(size)} of memory, "
            f"and {show_bytes(max(free, 0))} are available",
            hint,
        )


def show_bytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.{int(size < 1e7)}f} MB"


def available_memory(reserved: int = 0, root: Path = Path("/")) -> float:
    """The least that the machine, `ulimit -v` and any container or cluster job leave, in bytes."""
    rooms = [math.inf, *_room_in_cgroups(root)]
    with suppress(OSError, KeyError):  # not Linux
        rooms.append(1024 * _figures(root / "proc/meminfo")["MemAvailable"])
        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            rooms.append(limit + reserved - 1024 * _figures(root / "proc/self/status")["VmSize"])
    return min(rooms)


def _room_in_cgroups(root: Path) -> Iterator[int]:
    """Slurm limits an ancestor of the process's group, and Docker the visible root."""
    memberships = ""
    with suppress(OSError):
        memberships = (root / "proc/self/cgroup").read_text("utf-8")
    for controller, group in re.findall(r"^\d+:(|memory):/(.*)$", memberships, re.MULTILINE):
        mount, limit_file, use_file, caches = _SEPARATE if controller else _UNIFIED
        for level in Path(group), *Path(group).parents:
            folder = root / "sys/fs/cgroup" / mount / level
            with suppress(OSError, ValueError, KeyError):  # no such group, or a limit of "max"
                limit, use = (int((folder / name).read_bytes()) for name in (limit_file, use_file))
                yield limit - use + sum(map(_figures(folder / "memory.stat").__getitem__, caches))


def _figures(path: Path) -> dict[str, int]:
    pairs = re.findall(rb"^(\w+):?\s+(\d+)", path.read_bytes(), re.MULTILINE)
    return {name.decode(): int(value) for name, value in pairs}
