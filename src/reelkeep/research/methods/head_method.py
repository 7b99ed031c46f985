"""What the methods that train the shared head have in common, with or without exemplars."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from reelkeep.core.arrays import BATCH, Floats, Ints, State, in_chunks, stored_bytes, uniform_frames
from reelkeep.core.results import Memory
from reelkeep.core.spec import FeatureShape
from reelkeep.research.memory import Exemplars, best_frames, paper_bytes, share_slots
from reelkeep.research.methods.base import Method
from reelkeep.research.methods.task import Task
from reelkeep.research.nn.head import GrowingClassifier, Head, TemporalEncoder
from reelkeep.research.nn.layers import load_arrays, to_arrays
from reelkeep.research.settings.features import ExemplarSettings, HeadSettings
from reelkeep.research.training.loop import train
from reelkeep.research.training.randomness import own_torch_randomness

SHARE_OF_FREE_MEMORY = 0.5
S = TypeVar("S", bound=HeadSettings)
E = TypeVar("E", bound=ExemplarSettings)


class HeadMethod(Method[S]):
    """Trains a temporal encoder and a classifier on frozen features."""

    classifier_type: ClassVar[type[GrowingClassifier]] = GrowingClassifier
    head: Head

    def prepare_head(self, task: Task, anew: bool = False) -> None:
        """Start the head on the first task, and give it a row for each new class."""
        with task.seeded("head", self.device):
            if task.index == 0:
                self.head = self._new_head()
            elif anew:
                centre, self.head = self.head.centre, self._new_head()
                self.head.centre = centre
            self.head.classifier.grow(task.class_count)
        if self.settings.first_positions and (anew or not task.index):
            self._draw_positions(task)
        if self.settings.centre:
            self._update_centre(task)

    def fit(
        self,
        task: Task,
        stage: str,
        loss_of: Callable[[Ints, np.random.Generator], Tensor],
        *,
        clips: int,
        epochs: int,
        also: Sequence[nn.Module] = (),
    ) -> None:
        """Run one training stage, on the head and on the modules in `also`."""
        settings, share = self.settings.for_stage(max(clips, len(task)))
        with task.seeded(stage, self.device) as random:
            train(
                [self.head, *also],
                loss_of,
                clips=clips,
                epochs=epochs,
                settings=settings,
                random=random,
                progress=task.progress,
                description=f"Task {task.index + 1}, {stage}",
                rate_factors={self.head: share},
            )

    def balanced_loss(self, *groups: Ints) -> Callable[[Tensor, Ints], Tensor]:
        """Return a class-balanced cross-entropy, as a function of logits and row indices.

        The rows index the concatenated `groups` of labels. Within a group, every class has the same
        total weight.
        """
        labels = np.concatenate(groups)
        weights = np.concatenate([len(g) / len(set(g)) / np.bincount(g)[g] for g in groups])

        def loss(logits: Tensor, batch: Ints) -> Tensor:
            losses = cross_entropy(logits, self.tensor(labels[batch]), reduction="none")
            return (losses * self.tensor(weights[batch])).mean()

        return loss

    def tensor(self, array: NDArray[Any] | Tensor) -> Tensor:
        if isinstance(array, Tensor):
            return array
        kind = torch.float32 if array.dtype.kind == "f" else torch.int64
        return torch.tensor(array, dtype=kind, device=self.device)

    def forget(self, label: int) -> None:
        self.head.classifier.remove(label)

    def predictor(self) -> nn.Module:
        return self.head

    def state(self) -> State:
        return {"head": to_arrays(self.head)}

    def load_state(self, state: State) -> None:
        with own_torch_randomness(self.device):
            self.head = self._new_head()
            self.head.classifier.grow(len(state["head"]["classifier.bias"]))
        load_arrays(self.head, state["head"])

    def _draw_positions(self, task: Task) -> None:
        """Start the positions at random, on the scale on which a clip's frames differ.

        Attention sees order only through them. From zero, an MR module takes two frames in either
        order for the same clip until they have grown, which a short training leaves no time for.
        """
        with task.seeded("positions", self.device) as random:
            rows = np.sort(random.permutation(len(task))[:BATCH])
            scale = self.settings.first_positions * task.features(rows).std(1).mean()
            self.head.positions.detach().copy_(self.tensor(random.normal(0, scale, self.shape)))

    def _update_centre(self, task: Task) -> None:
        """Keep the head's centre at the mean frame of all clips so far."""
        chunks = in_chunks(np.arange(len(task)))
        total = sum(task.features(rows).mean(1).sum(0, np.float64) for rows in chunks)
        share = len(task) / (len(task) + int(task.earlier_clips.sum()))
        self.head.centre = self.head.centre.lerp(self.tensor(np.divide(total, len(task))), share)

    def _new_head(self) -> Head:
        s, (frames, width) = self.settings, self.shape
        among_frames = s.temporal_attention == "self"
        encoder = TemporalEncoder(
            width, s.temporal_layers, s.heads, s.temporal_ffn, s.drop_path, among_frames
        )
        classifier = self.classifier_type(width * (2 if s.trend else 1), s.dropout)
        head = Head(encoder, classifier, frames, s.trend, s.mean_frame, s.first_positions > 0)
        return head.eval().to(self.device)


class ExemplarMethod(HeadMethod[E]):
    """A trained head, with stored features of some clips of each class."""

    exemplars: Exemplars

    def forget(self, label: int) -> None:
        super().forget(label)
        self.exemplars = self.exemplars.without_class(label)

    def memory(self) -> Memory:
        paper = paper_bytes(self.exemplars.frames.size, self.shape.width)
        return Memory(episodic=stored_bytes(self.exemplars.arrays()), paper=paper)

    def state(self) -> State:
        return super().state() | {"episodic": self.exemplars.arrays()}

    def load_state(self, state: State) -> None:
        super().load_state(state)
        self.exemplars = Exemplars(**state["episodic"])

    @property
    def stored_frames(self) -> int:
        return self.settings.budget(self.shape.frames).stored_frames

    def sparse_frames(self, features: Floats | Tensor, random: np.random.Generator) -> Ints:
        """Choose the steps to store of each clip, as indices (clips, stored frames)."""
        clips, frames, _ = features.shape
        if self.settings.frame_choice == "uniform":
            return np.tile(uniform_frames(frames, self.stored_frames), (clips, 1))
        if self.settings.frame_choice == "random":
            return best_frames(random.random((clips, frames)), self.stored_frames)
        with torch.no_grad():
            placed = self.head.place(self.tensor(features))
            attention = self.head.encoder.frame_attention(placed - self.head.centre)
        return best_frames(attention.cpu().numpy(), self.stored_frames)

    def choose_exemplars(
        self, task: Task, rows: Ints, count: int, random: np.random.Generator
    ) -> Ints:
        """Choose `count` exemplars from `rows`, which are the task's clips of one class."""
        return random.permutation(rows)[:count]

    def remembered(self, task: Task, rows: Ints, frames: Ints) -> tuple[Floats, Ints]:
        """Return the features to store of the clips whose `frames` were chosen, and their steps."""
        return np.take_along_axis(task.features(rows), frames[..., None], 1), frames

    def write_memory(self, task: Task) -> None:
        """Store the task's exemplars (equation 11). They displace only their own class's."""
        slots, bits = self.settings.budget(self.shape.frames).exemplars, self.settings.memory_bits
        old_labels = self.exemplars.labels if task.index else np.empty(0, int)
        stays, added = np.ones(len(old_labels), bool), []
        with task.seeded("memory", self.device) as random:
            for label in task.classes:
                held, new = (
                    np.flatnonzero(old_labels == label),
                    np.flatnonzero(task.labels == label),
                )
                staying, joining = share_slots(
                    slots, len(held), int(task.earlier_clips[label]), len(new)
                )
                stays[random.permutation(held)[staying:]] = False
                rows = self.choose_exemplars(task, new, joining, random)
                chosen = self.sparse_frames(task.features(rows), random)
                sparse, frames = self.remembered(task, rows, chosen)
                added.append(Exemplars.of(sparse, frames, task.labels[rows], task.index, bits))
        kept = [self.exemplars.select(stays)] if task.index else []
        self.exemplars = Exemplars.joined([*kept, *added])

    def stored(self, rows: Ints, head: Head | None = None) -> tuple[Tensor, Tensor]:
        """Return exemplars' sparse features with positions added, and their step indices."""
        frames = self.tensor(self.exemplars.frames[rows])
        return (head or self.head).place(self.tensor(self.exemplars.features(rows)), frames), frames


class ResidentFeatures:
    """A task's features on the device, so that they are copied to a GPU once.

    If they do not fit, each batch is copied on demand.
    """

    def __init__(self, task: Task, shape: FeatureShape, device: torch.device) -> None:
        self._task, self._device = task, device
        self._held: Tensor | None = None
        size = (1 + task.views, len(task), *shape)
        if 4 * np.prod(size) <= room_on(device):
            self._held = torch.empty(size, device=device)
            for view, held in enumerate(self._held):
                for rows in in_chunks(np.arange(len(task))):
                    held[rows[0] : rows[-1] + 1] = torch.tensor(task.features(rows, view))

    def random_views(self, rows: Ints, random: np.random.Generator) -> Tensor:
        """Return `Task.random_views` as a tensor on the device."""
        if self._held is None:
            return torch.tensor(self._task.random_views(rows, random), device=self._device)
        views = random.integers(len(self._held), size=len(rows))
        places = torch.tensor(views * len(self._task) + rows, device=self._device)
        return self._held.flatten(0, 1)[places]


def room_on(device: torch.device) -> float:
    """Return how many bytes of features may be kept on the device.

    On the CPU it is 0: features are in memory already, or are meant to stay on disk.
    """
    return SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0
