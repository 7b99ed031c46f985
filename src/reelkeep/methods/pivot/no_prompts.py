"""PIVOT without prompts (Algorithm 1): a temporal encoder, and class names as the classifier."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from reelkeep.core.arrays import Floats, Ints, State
from reelkeep.core.results import Memory
from reelkeep.memory.videos import VideoStore
from reelkeep.methods.base import Method
from reelkeep.methods.fitting import fit_resumably
from reelkeep.methods.settings.pivot import NoPromptsSettings, require_distinct
from reelkeep.methods.task import Task
from reelkeep.methods.video_replay import Mixture, video_memory, write_videos
from reelkeep.nn.pivot import PivotEncoder, video_text_loss
from reelkeep.nn.weights import load_arrays, to_arrays
from reelkeep.training.randomness import own_torch_randomness

S = TypeVar("S", bound=NoPromptsSettings)


class NearestText(nn.Module):
    keys: Tensor

    def __init__(self, encoder: PivotEncoder, keys: Tensor) -> None:
        super().__init__()
        self.encoder = encoder
        self.register_buffer("keys", keys)

    def forward(self, features: Tensor, prompts: Tensor | None = None) -> tuple[Tensor, Tensor]:
        clips = self.encoder(features, prompts)
        return self.encoder.scale * clips @ self.keys.T, clips


class NoPrompts(Method[S]):
    settings_type = NoPromptsSettings
    encoder: PivotEncoder
    keys: Tensor  # (classes, text width): the embedding of each class's name when first taught
    store: VideoStore

    def learn(self, task: Task) -> None:
        self.prepare(task)
        self.train_encoder(task, Mixture(task, self.store, self.shape.frames))
        write_videos(self.store, task, self.settings, self.shape.frames)

    def prepare(self, task: Task) -> None:
        """Start the temporal encoder on the first task, and give each new class its key."""
        if not task.index:
            text = self.backbone.text
            with task.seeded("head", self.device):
                self.encoder = self._new_encoder(text.projection, text.scale)
            self.keys = torch.empty(0, len(self.encoder.class_token), device=self.device)
            self.store = VideoStore()
        if new := task.names[len(self.keys) :]:
            keys = self.backbone.text.embed(new, self.settings.template)
            self.keys = torch.cat([self.keys, self.tensor(keys)])
            # Names can collide, since the tokenizer maps all unknown letters to the same token.
            require_distinct(task.names, (key.tobytes() for key in self.keys.cpu().numpy()))

    def train_encoder(self, task: Task, clips: Mixture) -> None:
        if len(set(clips.labels)) == 1:  # The contrastive loss needs at least two classes.
            return

        lifted = clips.lifted(self.settings.small_classes)

        def loss(places: Ints, random: np.random.Generator) -> Tensor:
            batch = lifted[places]
            features = clips.features(batch, clips.draw_views(batch, random))
            return self.loss(self.encoder(self.tensor(features)), clips.labels[batch])

        fit_resumably(
            task,
            "temporal encoder",
            [self.encoder],
            loss,
            clips=len(lifted),
            settings=self.settings,
            device=self.device,
        )

    def loss(self, clips: Tensor, labels: Ints) -> Tensor:
        return video_text_loss(clips, self.keys[labels.tolist()], self.encoder.scale)

    def tensor(self, array: Floats) -> Tensor:
        return torch.tensor(array, device=self.device)

    def forget(self, label: int) -> None:
        self.keys = torch.cat([self.keys[:label], self.keys[label + 1 :]])
        self.store.remove(label)

    def predictor(self) -> nn.Module:
        return NearestText(self.encoder, self.keys)

    def prompt_values(self) -> int:
        return 0

    def memory(self) -> Memory:
        return video_memory(self.store, self.shape.width, self.keys.nbytes)

    def state(self) -> State:
        keys = {"keys": self.keys.cpu().numpy()}
        return {"head": to_arrays(self.encoder), "keys": keys} | self.store.state()

    def load_state(self, state: State) -> None:
        with own_torch_randomness(self.device):
            self.encoder = self._new_encoder(state["head"]["projection"], 1.0)
        load_arrays(self.encoder, state["head"])
        self.keys = self.tensor(state["keys"]["keys"])
        self.store = VideoStore.from_state(state)

    def _new_encoder(self, projection: Floats, scale: float) -> PivotEncoder:
        s, width = self.settings, len(projection) or self.shape.width
        encoder = PivotEncoder(
            torch.tensor(projection),
            scale,
            width,
            layers=s.temporal_layers,
            heads=s.heads,
            hidden=s.hidden,
            dropout=s.dropout,
            warm_start=s.warm_start,
        )
        return encoder.eval().to(self.device)
