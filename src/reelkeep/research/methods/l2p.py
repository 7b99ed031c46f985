"""L2P for video."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from reelkeep.core.arrays import Pixels, State
from reelkeep.core.results import Memory
from reelkeep.research.memory import VideoStore
from reelkeep.research.methods.prompt_pools import PromptPoolMethod
from reelkeep.research.methods.task import Task
from reelkeep.research.methods.video_replay import Mixture, video_memory, write_videos
from reelkeep.research.nn.layers import load_arrays, one_hot
from reelkeep.research.settings.prompts import L2pSettings
from reelkeep.research.training.randomness import own_torch_randomness


class L2p(PromptPoolMethod[L2pSettings]):
    """L2P (Wang et al., 2022): input prompts from one pool that all tasks share.

    With `exemplars` or a `budget`, it also stores clips and replays them.
    """

    settings_type = L2pSettings
    store: VideoStore

    def learn(self, task: Task) -> None:
        if not task.index:
            with task.seeded("pool", self.device):
                self.pool, self.store = self._new_pool(), VideoStore()
        self.train_on(task, Mixture(task, self.store, self.shape.frames), self.pool)
        write_videos(self.store, task, self.settings, self.shape.frames)

    def encode(self, queries: Tensor, frames: Pixels | Tensor) -> tuple[Tensor, Tensor]:
        prompts, distance = self.pool(queries)
        return self.backbone.encode(frames, prompts=prompts), self.settings.pull * distance

    def forget(self, label: int) -> None:
        super().forget(label)
        self.store.remove(label)

    def memory(self) -> Memory:
        prompts = sum(values.nbytes for values in self.pool.parameters())
        return video_memory(self.store, self.shape.width, prompts)

    def state(self) -> State:
        return super().state() | self.store.state()

    def load_state(self, state: State) -> None:
        super().load_state(state)
        with own_torch_randomness(self.device):
            self.pool = self._new_pool()
        load_arrays(self.pool, state["prompts"])
        self.store = VideoStore.from_state(state)

    def _new_pool(self) -> "KeyedPool":
        s = self.settings
        return KeyedPool(s.pool, s.prompt_length, s.top, self.shape.width).to(self.device)


class KeyedPool(nn.Module):
    """L2P's pool, which concatenates the `top` prompts whose keys are nearest to a query."""

    def __init__(self, size: int, length: int, top: int, width: int) -> None:
        super().__init__()
        self.top = top
        self.keys = nn.Parameter(2 * torch.rand(size, width) - 1)
        self.prompts = nn.Parameter(2 * torch.rand(size, length, width) - 1)

    def forward(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Return prompts (clips, top x length, width) and their keys' mean cosine distance."""
        cosines = normalize(queries) @ normalize(self.keys).T
        chosen = one_hot(cosines.topk(self.top).indices, len(self.keys))  # (clips, top, size)
        prompts = torch.einsum("cts,slw->ctlw", chosen, self.prompts).flatten(1, 2)
        return prompts, ((1 - cosines) * chosen.sum(1)).sum(1).mean()
