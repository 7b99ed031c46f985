"""A container's CPU limit. The cores that a process sees may be many more than it can keep busy."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

# The files that hold the allowed time and its period, in cgroup v2 and v1.
LAYOUTS = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def within_quota(cores: int) -> int:
    return min([cores, *quotas(Path("/"))])


@cache
def quotas(root: Path) -> list[int]:
    """In cores, rounded up, of this process's control groups and of those above them."""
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
