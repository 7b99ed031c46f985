"""The cores and the memory that this process may use, and working on several of its cores."""

import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

# The files that hold the CPU quota and its period, in cgroup v2 and v1.
LAYOUTS = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}

Item = TypeVar("Item")
Result = TypeVar("Result")
MOST_WORKERS = 8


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


def memory_bytes() -> float:
    """Return the machine's memory, or the process's own limit (`ulimit -v`) if that is lower."""
    if sys.platform == "win32":
        return math.inf
    import resource

    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return physical if limit == resource.RLIM_INFINITY else min(physical, limit)


def ordered_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Run `map` on a thread pool, staying only a few items ahead of the consumer."""
    workers = min(usable_cores(), MOST_WORKERS)
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def lasting_pool(
    threads: int, prepare: Callable[[], None] | None = None
) -> Callable[[], ThreadPoolExecutor]:
    """Return a function that gives the calling process its own long-lived thread pool.

    A forked child needs a new pool, since it inherits none of its parent's threads.
    """
    of_process = cache(lambda _: ThreadPoolExecutor(threads, "reelkeep-encode", prepare))
    of_process(os.getpid())
    return lambda: of_process(os.getpid())


def one_at_a_time(work: Callable[[Item], Result]) -> Callable[[Item], Result]:
    """Wrap `work` so that it always runs on the same dedicated thread.

    Libraries keep a thread pool for each calling thread, so many callers would make many pools.
    """
    thread = lasting_pool(1)
    return lambda item: thread().submit(work, item).result()


def _groups(root: Path) -> Iterator[tuple[Path, list[str]]]:
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = Path(path.lstrip("/"))
            for controller in LAYOUTS.keys() & controllers.split(","):
                # A container may see its own group at the top, whatever its path says.
                for group in own, *own.parents:
                    yield root / "sys/fs/cgroup" / controller / group, LAYOUTS[controller]
