"""Working on several files at once, in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from reelkeep.core.machine import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")
MOST_WORKERS = 8


def ordered_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on threads, which stay only a few items ahead of the consumer."""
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
    """Gives this process's pool: a forked child inherits none of its parent's threads."""
    of_process = cache(lambda _: ThreadPoolExecutor(threads, "reelkeep-encode", prepare))
    of_process(os.getpid())
    return lambda: of_process(os.getpid())


def one_at_a_time(work: Callable[[Item], Result]) -> Callable[[Item], Result]:
    """`work`, always on one thread of its own: libraries keep a pool for each calling thread."""
    thread = lasting_pool(1)
    return lambda item: thread().submit(work, item).result()
