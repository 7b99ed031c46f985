"""This process's rank in distributed training. A single process is rank 0 of 1.

Other ranks count only inside `working_with`, so a program that uses torch.distributed for its own
ends may call reelkeep on one rank alone.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from reelkeep.core.errors import DataError

Value = TypeVar("Value")

_group: ContextVar[Any] = ContextVar("group", default=None)


@contextmanager
def working_with(distributed: Any) -> Iterator[None]:
    """Work with the other ranks. `distributed` is `torch.distributed`, already initialised."""
    token = _group.set(distributed)
    try:
        yield
    finally:
        _group.reset(token)


def rank() -> int:
    return int(group.get_rank()) if (group := _group.get()) else 0


def rank_count() -> int:
    return int(group.get_world_size()) if (group := _group.get()) else 1


def from_first_rank(value: Value) -> Value:
    """Broadcast rank 0's value to every rank."""
    holder = [value]
    if group := _group.get():
        group.broadcast_object_list(holder, src=0)
    return holder[0]


def from_all_ranks(value: Value) -> list[Value]:
    values = [value] * rank_count()
    if group := _group.get():
        group.all_gather_object(values, value)
    return values


def require_agreement(subject: str, values: Callable[[], object]) -> None:
    """Raise DataError unless `values()` is the same on every rank.

    Ranks divide work by row number, so each must have the same rows.
    """
    if rank_count() > 1:
        from reelkeep.core.digests import digest  # It imports NumPy, which --help avoids.

        first, *_ = seen = from_all_ranks(digest(values()))
        if others := [str(number) for number, own in enumerate(seen) if own != first]:
            raise DataError(
                f"Rank {', '.join(others)} and rank 0 differ in {subject}. Give all the same "
                "command, and the same files."
            )
