"""CODA-Prompt for video: key and value prefixes, summed from components. It stores no clip."""

import torch
from torch import Tensor

from reelkeep.core.arrays import Pixels, State
from reelkeep.core.results import Memory
from reelkeep.memory.videos import VideoStore
from reelkeep.methods.baselines.prompting import PromptPoolMethod
from reelkeep.methods.settings.prompts import CodaSettings
from reelkeep.methods.task import Task
from reelkeep.methods.video_replay import Mixture
from reelkeep.nn.prompt_pools import ComponentPool, Components


class CodaPrompt(PromptPoolMethod[CodaSettings]):
    settings_type = CodaSettings
    pool: ComponentPool

    def learn(self, task: Task) -> None:
        s = self.settings
        if not task.index:
            self.pool = ComponentPool()
        layers = min(s.prompt_layers, self.backbone.layers)
        with task.seeded("pool", self.device):
            share = self.pool.grow(layers, s.components, s.prompt_length, self.shape.width)
        self.train_on(task, Mixture(task, VideoStore(), self.shape.frames), share.to(self.device))

    def encode(self, queries: Tensor, frames: Pixels | Tensor) -> tuple[Tensor, Tensor]:
        features = self.backbone.encode(frames, prefixes=self.pool(queries))
        if not torch.is_grad_enabled():
            return features, features.new_zeros(())
        return features, self.settings.orthogonality * self.pool.overlap()

    def memory(self) -> Memory:
        return Memory(semantic=sum(values.nbytes for values in self.pool.parameters()))

    def load_state(self, state: State) -> None:
        super().load_state(state)
        arrays, names = state["prompts"], ("keys", "attention", "prompts")
        self.pool = ComponentPool()
        for task in range(len(arrays) // len(names)):
            share = (torch.tensor(arrays[f"tasks.{task}.{name}"]) for name in names)
            self.pool.tasks.append(Components(*share))
        self.pool.to(self.device)
