"""Joining the processes that torchrun started."""

import os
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
        # With both, features and other objects go round without passing through a GPU.
        distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo", timeout=PATIENCE)
    with working_with(distributed):
        yield "cpu" if device == "auto" else device
    # Not after an error: NCCL would wait for the others, who are waiting for this rank.
    if ours:
        distributed.destroy_process_group()
