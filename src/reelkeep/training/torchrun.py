"""Joining the processes that torchrun started."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from reelkeep.core.errors import SettingsError
from reelkeep.core.ranks import working_with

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
            raise SettingsError(f"Each rank needs a GPU. Give torchrun --nproc-per-node {gpus}.")
        torch.cuda.set_device(device := f"cuda:{own}")
    if ours := not distributed.is_initialized():
        # Every optimiser imports this. If it were imported after the group is made, its default
        # arguments would keep the group alive.
        import torch.distributed.nn.functional

        # With both backends, features and other objects are exchanged without using a GPU.
        distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo", timeout=PATIENCE)
    try:
        with working_with(distributed):
            yield "cpu" if device == "auto" else device
    except BaseException:
        # Leave only at exit, after the error is printed. With NCCL, never: it would wait for the
        # other ranks, which are waiting for this one.
        if ours and not on_gpu:
            atexit.register(_leave_after_error)
        raise
    if ours:
        _leave()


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
