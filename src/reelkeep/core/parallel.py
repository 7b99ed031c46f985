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
