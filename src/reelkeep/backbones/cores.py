"""Sharing a CPU's cores among frames, which is quicker than spreading each product over them."""

from threading import Lock, Thread

import numpy as np
import torch

from reelkeep.core.arrays import EncodeClip
from reelkeep.core.machine import within_quota
from reelkeep.core.parallel import lasting_pool

_changing_threads = Lock()


def has_threads_of_its_own() -> bool:
    """With OpenMP, each calling thread has its own number of torch's threads."""
    return "parallel backend: OpenMP" in torch.__config__.parallel_info()


def frame_by_frame(encode: EncodeClip) -> EncodeClip:
    """Run `encode` on one core per frame, so that results do not depend on the core count.

    However many threads call it, it uses as many cores as torch would, within a CPU quota.
    """
    with _changing_threads:
        cores = within_quota(torch.get_num_threads())
    workers = lasting_pool(cores, _keep_to_one_core)
    return lambda clip: [np.concatenate([one for (one,) in workers().map(encode, clip[:, None])])]


def _keep_to_one_core() -> None:
    with _changing_threads:
        default = torch.get_num_threads()
        torch.set_num_threads(1)
        # That also set the number that new threads start with, which is the host program's choice.
        restore = Thread(target=torch.set_num_threads, args=(default,))
        restore.start()
        restore.join()
