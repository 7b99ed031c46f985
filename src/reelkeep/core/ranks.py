"""This process among those that `torchrun` started. Alone, it is rank 0 of 1."""

import sys
from typing import Any, TypeVar

Value = TypeVar("Value")


def _group() -> Any:
    # Looked up, not imported: a process that has not loaded torch has joined no group.
    distributed = sys.modules.get("torch.distributed")
    joined = distributed and distributed.is_available() and distributed.is_initialized()
    return distributed if joined else None


def rank() -> int:
    return int(group.get_rank()) if (group := _group()) else 0


def rank_count() -> int:
    return int(group.get_world_size()) if (group := _group()) else 1


def from_first_rank(value: Value) -> Value:
    """Rank 0's value, on every rank."""
    holder = [value]
    if rank_count() > 1:
        _group().broadcast_object_list(holder, src=0)
    return holder[0]


def from_all_ranks(value: Value) -> list[Value]:
    values = [value] * rank_count()
    if len(values) > 1:
        _group().all_gather_object(values, value)
    return values
