"""This process's rank in distributed training. A single process is rank 0 of 1.

Other ranks count only inside `under_torchrun`, so a program that uses torch.distributed for its own
ends may call reelkeep on one rank alone.
"""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar

from reelkeep.core.errors import DataError, SettingsError

Value = TypeVar("Value")

_group: ContextVar[Any] = ContextVar("group", default=None)

# One rank may wait while another encodes its share of a large data set.
PATIENCE = timedelta(days=1)


@contextmanager
def under_torchrun(device: str) -> Iterator[str]:
    """Join torchrun's process group, if there is one, and yield this process's device."""
    if int(os.environ.get("WORLD_SIZE", 1)) < 2 or "TORCHELASTIC_RUN_ID" not in os.environ:
        yield device
        return
    import torch
    from torch import distributed

    on_gpu = device in ("auto", "cuda") and torch.cuda.is_available()
    if on_gpu:
        if (own := int(os.environ["LOCAL_RANK"])) >= (gpus := torch.cuda.device_count()):
            raise SettingsError(
                "Each rank needs a GPU.",
                f"Set torchrun's `nproc-per-node` to {gpus}.",
            )
        torch.cuda.set_device(device := f"cuda:{own}")
    if ours := not distributed.is_initialized():
        # Every optimiser imports this. If it were imported after the group is made, its default
        # arguments would keep the group alive.
        import torch.distributed.nn.functional

        # With both backends, features and other objects are exchanged without using a GPU.
        distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo", timeout=PATIENCE)
    try:
        with _working_with(distributed):
            yield "cpu" if device == "auto" else device
    except BaseException:
        # Leave only at exit, after the error is printed. With NCCL, never: it would wait for the
        # other ranks, which are waiting for this one.
        if ours and not on_gpu:
            atexit.register(_leave_after_error)
        raise
    if ours:
        _leave()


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
        from reelkeep.core.files import digest  # It imports NumPy, which --help avoids.

        first, *_ = seen = from_all_ranks(digest(values()))
        if others := [str(number) for number, own in enumerate(seen) if own != first]:
            raise DataError(
                f"Rank {', '.join(others)} and rank 0 differ in {subject}.",
                "Give all the same command, and the same files.",
            )


@contextmanager
def _working_with(distributed: Any) -> Iterator[None]:
    """Work with the other ranks. `distributed` is `torch.distributed`, already initialised."""
    token = _group.set(distributed)
    try:
        yield
    finally:
        _group.reset(token)


def _leave_after_error() -> None:
    # Python keeps an uncaught error for debuggers, and its frames may hold the group.
    for name in ("last_exc", "last_type", "last_value", "last_traceback"):
        vars(sys).pop(name, None)
    _leave()


def _leave() -> None:
    """Destroy the process group: Gloo's threads can abort a process that exits while they run."""
    from torch import distributed

    gc.collect()  # Torch's lazy imports leave reference cycles, which may keep the group alive.
    if distributed.is_initialized():
        distributed.destroy_process_group()
