"""L2P for video: input prompts from one pool that all tasks share, and optional replay."""

from torch import Tensor

from reelkeep.core.arrays import Pixels, State
from reelkeep.core.results import Memory
from reelkeep.memory.videos import VideoStore
from reelkeep.methods.baselines.prompting import PromptPoolMethod
from reelkeep.methods.settings.prompts import L2pSettings
from reelkeep.methods.task import Task
from reelkeep.methods.video_replay import Mixture, video_memory, write_videos
from reelkeep.nn.prompt_pools import KeyedPool
from reelkeep.nn.weights import load_arrays
from reelkeep.training.randomness import own_torch_randomness


class L2p(PromptPoolMethod[L2pSettings]):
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

    def _new_pool(self) -> KeyedPool:
        s = self.settings
        return KeyedPool(s.pool, s.prompt_length, s.top, self.shape.width).to(self.device)
