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
    """Gives this process's device. Without torchrun, it does nothing."""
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
        # Every optimiser imports this. Imported later, its default arguments would hold the group.
        import torch.distributed.nn.functional

        # With both, features and other objects go round without passing through a GPU.
        distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo", timeout=PATIENCE)
    try:
        with working_with(distributed):
            yield "cpu" if device == "auto" else device
    except BaseException:
        # Only once the error is told. NCCL would wait for the others, who wait for this rank.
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
    """Frees the group: Gloo's threads can abort a process that ends while they run."""
    from torch import distributed

    gc.collect()  # Torch's lazy imports leave cycles of frames, which may hold it.
    if distributed.is_initialized():
        distributed.destroy_process_group()
