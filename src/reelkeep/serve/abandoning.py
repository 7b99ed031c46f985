"""Giving up long work whose client has gone, or whose server is stopping."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request

from reelkeep.core.progress import Advance, Progress

POLL_SECONDS = 0.2
Result = TypeVar("Result")
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


class UntilAbandoned(Progress):
    """Shows nothing, and ends a request's work at its next step once nobody waits for it."""

    @contextmanager
    def stage(self, description: str, total: int) -> Iterator[Advance]:
        abandoned = _abandoned.get()

        def advance() -> None:
            if abandoned and abandoned.is_set():
                raise ClientDisconnect

        yield advance


async def while_wanted(request: Request, work: Callable[[], Result]) -> Result:
    """Run `work` on a thread, which inherits the request's context."""
    _abandoned.set(abandoned := threading.Event())
    task = asyncio.ensure_future(run_in_threadpool(work))
    try:
        while not (await asyncio.wait([task], timeout=POLL_SECONDS))[0]:
            if await request.is_disconnected():
                abandoned.set()
    finally:
        abandoned.set()
        await asyncio.wait([task])  # Its upload is deleted next.
    return task.result()
