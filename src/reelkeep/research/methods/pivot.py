"""PIVOT, with and without prompts. Its temporal encoder and its loss are in `nn.pivot`."""

from dataclasses import replace
from typing import Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from reelkeep.core.arrays import Arrays, Floats, Ints, State
from reelkeep.core.results import Memory
from reelkeep.data.feature_set import Rows
from reelkeep.encoders.backbone import Backbone
from reelkeep.inference.torch_scores import score
from reelkeep.research.memory import VideoStore
from reelkeep.research.methods.base import Method
from reelkeep.research.methods.task import Task
from reelkeep.research.methods.video_replay import (
    Mixture,
    fit_resumably,
    video_memory,
    write_videos,
)
from reelkeep.research.nn.layers import INIT_STD, load_arrays, to_arrays
from reelkeep.research.nn.pivot import PivotEncoder, video_text_loss
from reelkeep.research.settings.prompts import NoPromptsSettings, PivotSettings, require_distinct
from reelkeep.research.training.loop import in_micro_batches
from reelkeep.research.training.randomness import own_torch_randomness

S = TypeVar("S", bound=NoPromptsSettings)


class NoPrompts(Method[S]):
    """PIVOT without prompts (Villa et al., 2023, Algorithm 1).

    A temporal encoder is trained on the task's clips and the stored ones, with a contrastive loss.
    The classifier is the text encoder's embeddings of the class names.
    """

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


class Pivot(NoPrompts[PivotSettings]):
    """PIVOT (Villa et al., 2023, Algorithm 2): spatial and temporal prompts for each task.

    A task has three phases: the temporal encoder learns its clips, then its prompts do, and then
    the temporal encoder is trained again with the stored clips. To predict, a pass without prompts
    selects a task, and a second pass uses that task's prompts.
    """

    settings_type = PivotSettings
    bank: "PromptBank"

    def learn(self, task: Task) -> None:
        self.prepare(task)
        if not task.index:
            self.bank = PromptBank()
        self.train_encoder(task, Mixture(task, VideoStore(), self.shape.frames))  # phase 1
        # A known class keeps its first task's prompts, which never change.
        if len(rows := np.flatnonzero(task.labels >= len(self.bank.owners))):
            self._train_prompts(task, rows)  # phase 2
        if task.index or self.settings.rehearse_first_task:
            self._replay(task, Mixture(task, self.store, self.shape.frames))  # phase 3
        write_videos(self.store, task, self.settings, self.shape.frames)

    def _new_prompts(self, task: Task) -> "TaskPrompts":
        tokens, spatial, temporal = self.settings.prompt_tokens, None, None
        if self.settings.warm_start:
            spatial, temporal = self.backbone.first_token(), self.encoder.first_token()
        with task.seeded("new prompts", self.device):
            return TaskPrompts(
                _draw_prompts(tokens, self.shape.width, spatial),
                _draw_prompts(tokens, self.keys.shape[1], temporal),
            ).to(self.device)

    def _train_prompts(self, task: Task, rows: Ints) -> None:
        s, own = self.settings, self._new_prompts(task)
        self.bank.grow(task.class_count, own)
        if len(set(task.labels[rows])) == 1:
            own.requires_grad_(False)
            return

        def loss(batch: Ints, random: np.random.Generator) -> Tensor:
            clips, views = rows[batch], random.integers(1 + task.views, size=len(batch))

            def encode(micro_batch: Ints) -> Tensor:
                frames = task.frames(clips[micro_batch], views[micro_batch])
                return self.backbone.encode(
                    frames, prompts=own.spatial.expand(len(micro_batch), -1, -1)
                )

            features = in_micro_batches(
                encode, (len(batch), *self.shape), self.backbone.clips_at_once, self.device
            )
            return self.loss(self.encoder(features, own.temporal[None]), task.labels[clips])

        # Passes through the encoder cost too much to repeat just because a task is small.
        changes = {"epochs": s.prompt_epochs or s.epochs, "learning_rate": s.prompt_rate}
        settings = s.model_copy(update=changes | {"epoch_steps": 1, "tiny_epoch_steps": 1})
        self.encoder.requires_grad_(False)
        fit_resumably(
            task,
            "prompts",
            [own],
            loss,
            clips=len(rows),
            settings=settings,
            device=self.device,
            rate_name="prompt_rate",
        )
        self.encoder.requires_grad_(True)
        own.requires_grad_(False)

    def _replay(self, task: Task, clips: Mixture) -> None:
        if len(set(clips.labels)) == 1:
            return
        # All prompts are frozen now, so each view of a clip is encoded once per selected task.
        encoded: dict[tuple[int, int, int], Tensor] = {}
        lifted = clips.lifted(self.settings.small_classes)
        selector = NearestText(self.encoder, self.keys)

        def encode(wanted: Ints) -> Tensor:
            rows, views, tasks = wanted.T
            spatial, _ = self.bank.of(tasks)
            return self.backbone.encode(clips.frames(rows, views), prompts=spatial)

        def loss(places: Ints, random: np.random.Generator) -> Tensor:
            batch = lifted[places]
            views, labels = clips.draw_views(batch, random), clips.labels[batch]
            plain = self.tensor(clips.features(batch, views))
            with torch.no_grad():
                tasks = self.bank.select(selector.eval()(plain)[0])
                keys = list(zip(batch.tolist(), views.tolist(), tasks.tolist(), strict=True))
                if new := [key for key in dict.fromkeys(keys) if key not in encoded]:
                    wanted, shape = np.array(new), (len(new), *self.shape)
                    features = in_micro_batches(
                        lambda micro_batch: encode(wanted[micro_batch]),
                        shape,
                        self.backbone.clips_at_once,
                        self.device,
                    )
                    encoded.update(zip(new, features.cpu(), strict=True))
            prompted = torch.stack([encoded[key] for key in keys]).to(self.device)
            with_prompts = self.encoder.train()(prompted, self.bank.of(tasks)[1])
            return self.loss(with_prompts, labels) + self.loss(self.encoder(plain), labels)

        fit_resumably(
            task,
            "replay",
            [self.encoder],
            loss,
            clips=len(lifted),
            settings=self.settings,
            device=self.device,
        )

    def predictor(self) -> nn.Module:
        return TwoPasses(NearestText(self.encoder, self.keys), self.bank, self.backbone)

    def selects_own_task(self, features: Rows, labels: Ints) -> NDArray[np.bool_]:
        scores = score(NearestText(self.encoder, self.keys), features, self.device)
        return np.equal(self.bank.select(torch.tensor(scores)), self.bank.owners[labels])

    def forget(self, label: int) -> None:
        super().forget(label)
        self.bank.remove_class(label)

    def prompt_values(self) -> int:
        return sum(values.numel() for values in self.bank.parameters())

    def memory(self) -> Memory:
        without = super().memory()
        prompts = sum(array.nbytes for array in self.bank.arrays().values())
        return replace(without, semantic=without.semantic + prompts)

    def state(self) -> State:
        return super().state() | {"prompts": self.bank.arrays()}

    def load_state(self, state: State) -> None:
        super().load_state(state)
        self.bank = PromptBank.from_arrays(state["prompts"]).to(self.device)


class NearestText(nn.Module):
    """Scores a clip by the cosine between its embedding and those of the class names."""

    keys: Tensor

    def __init__(self, encoder: PivotEncoder, keys: Tensor) -> None:
        super().__init__()
        self.encoder = encoder
        self.register_buffer("keys", keys)

    def forward(self, features: Tensor, prompts: Tensor | None = None) -> tuple[Tensor, Tensor]:
        clips = self.encoder(features, prompts)
        return self.encoder.scale * clips @ self.keys.T, clips


class TwoPasses(nn.Module):
    """PIVOT's Algorithm 2: select prompts from the plain `features`, then encode with them."""

    def __init__(self, classify: NearestText, bank: "PromptBank", backbone: Backbone) -> None:
        super().__init__()
        self.classify = classify
        self.bank = bank
        self.backbone = backbone

    def forward(self, features: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
        similarities, _ = self.classify(features)
        spatial, temporal = self.bank.of(self.bank.select(similarities))
        logits, clips = self.classify(self.backbone.encode(frames, prompts=spatial), temporal)
        return logits, clips


class TaskPrompts(nn.Module):
    def __init__(self, spatial: Tensor, temporal: Tensor) -> None:
        super().__init__()
        self.spatial = nn.Parameter(spatial)  # (tokens, the backbone's width)
        self.temporal = nn.Parameter(temporal)  # (tokens, the text's width)


class PromptBank(nn.Module):
    """The prompts of all tasks. `owners` maps each class to its task's index in `tasks`."""

    def __init__(self) -> None:
        super().__init__()
        self.tasks = nn.ModuleList()
        self.owners: Ints = np.empty(0, np.int32)

    def grow(self, classes: int, own: TaskPrompts) -> None:
        """Add prompts, for the classes that have none yet."""
        added = classes - len(self.owners)
        self.owners = np.pad(self.owners, (0, added), constant_values=len(self.tasks))
        self.tasks.append(own)

    def select(self, similarities: Tensor) -> Ints:
        """Return each clip's task: the one that owns the most similar class name."""
        return np.take(self.owners, similarities.argmax(1).tolist())

    def of(self, tasks: Ints) -> tuple[Tensor, Tensor]:
        """Return the spatial and the temporal prompts of each of `tasks`."""
        spatial, temporal = (
            torch.stack([self.tasks[task].get_parameter(name) for task in tasks.tolist()])
            for name in ("spatial", "temporal")
        )
        return spatial, temporal

    def remove_class(self, label: int) -> None:
        """Remove a class, and its task's prompts if no other class uses them."""
        used, owners = np.unique(np.delete(self.owners, label), return_inverse=True)
        self.tasks = nn.ModuleList(self.tasks[task] for task in used.tolist())
        self.owners = owners.astype(np.int32)

    def arrays(self) -> Arrays:
        spatial, temporal = (p.detach().cpu().numpy() for p in self.of(np.arange(len(self.tasks))))
        return {"spatial": spatial, "temporal": temporal, "owners": self.owners}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        bank = cls()
        bank.owners = arrays["owners"]
        for spatial, temporal in zip(arrays["spatial"], arrays["temporal"], strict=True):
            bank.tasks.append(TaskPrompts(torch.tensor(spatial), torch.tensor(temporal)))
        return bank.requires_grad_(False)


def _draw_prompts(tokens: int, width: int, like: Tensor | None) -> Tensor:
    """Initialise prompts as noise, or as noisy copies of the class token `like`.

    Copies at first give the class token's output, and the noise lets them diverge in training.
    """
    noise = INIT_STD * torch.randn(tokens, width)
    return noise if like is None else like + like.std() * noise
