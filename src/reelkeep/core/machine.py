"""How many cores and how much memory this process may use."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

# The files that hold the CPU quota and its period, in cgroup v2 and v1.
LAYOUTS = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def usable_cores() -> int:
    seen = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return within_quota(seen or 1)


def within_quota(cores: int) -> int:
    """Cap a number of cores at a container's CPU limit, which may be far below what it sees."""
    return min([cores, *quotas(Path("/"))])


@cache
def quotas(root: Path) -> list[int]:
    """List the CPU limits, in whole cores, of this process's control groups and their parents.

    joblib's `cpu_count` reads only the top group, and so misses a limit that systemd sets.
    """
    found = []
    for folder, names in _groups(root):
        with suppress(OSError, ValueError):  # No limit reads as "max", or else as -1.
            allowed, period = map(int, " ".join((folder / n).read_text() for n in names).split())
            if allowed > 0:
                found.append(math.ceil(allowed / period))
    return found


def _groups(root: Path) -> Iterator[tuple[Path, list[str]]]:
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = Path(path.lstrip("/"))
            for controller in LAYOUTS.keys() & controllers.split(","):
                # A container may see its own group at the top, whatever its path says.
                for group in own, *own.parents:
                    yield root / "sys/fs/cgroup" / controller / group, LAYOUTS[controller]


def memory_bytes() -> float:
    """Return the machine's memory, or the process's own limit (`ulimit -v`) if that is lower."""
    if sys.platform == "win32":
        return math.inf
    import resource

    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return physical if limit == resource.RLIM_INFINITY else min(physical, limit)
