"""Following a request's long work, and giving it up if its client goes or the server stops."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request

from reelkeep.core.progress import Advance, Progress

POLL_SECONDS = 0.2
Result = TypeVar("Result")


@dataclass
class Work:
    """How far a request's work has come: `done` of the `total` steps of its present stage."""

    done: int = 0
    total: int = 0
    abandoned: bool = False


_work: ContextVar[Work | None] = ContextVar("work", default=None)


class UntilAbandoned(Progress):
    """Counts a request's steps, and ends its work at the next one once nobody waits for it."""

    @contextmanager
    def stage(self, description: str, total: int) -> Iterator[Advance]:
        work = _work.get() or Work()
        work.done, work.total = 0, total

        def advance() -> None:
            if work.abandoned:
                raise ClientDisconnect
            work.done += 1

        yield advance


async def while_wanted(request: Request, call: Callable[[], Result], work: Work) -> Result:
    """Make the call on a thread, which inherits the request's context."""
    _work.set(work)
    task = asyncio.ensure_future(run_in_threadpool(call))
    try:
        while not (await asyncio.wait([task], timeout=POLL_SECONDS))[0]:
            if await request.is_disconnected():
                work.abandoned = True
    finally:
        work.abandoned = True
        await asyncio.wait([task])  # Its upload is deleted next.
    return task.result()
