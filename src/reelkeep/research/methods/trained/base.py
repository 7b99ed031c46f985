"""What the methods that train their backbone share: their clips, the network and its training."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn.functional import dropout, normalize

from reelkeep.core.arrays import Ints, Pixels, State, in_chunks
from reelkeep.core.errors import TrainingError
from reelkeep.core.ranks import rank, rank_count
from reelkeep.core.results import Memory
from reelkeep.encoders.backbone import Backbone
from reelkeep.encoders.views import jittered
from reelkeep.research.memory import VideoStore
from reelkeep.research.methods.base import Method
from reelkeep.research.methods.task import Task
from reelkeep.research.methods.video_replay import fit_resumably
from reelkeep.research.nn.head import GrowingClassifier
from reelkeep.research.nn.layers import load_arrays, to_arrays
from reelkeep.research.nn.video_resnet import Activations, LinearClassifier, VideoResNet
from reelkeep.research.settings.trained import TrainedSettings
from reelkeep.research.training.loop import in_micro_batches
from reelkeep.research.training.randomness import own_torch_randomness

S = TypeVar("S", bound=TrainedSettings)


class PixelClips:
    """The pixels that a backbone is trained on: a task's clips, followed by the stored ones.

    Either may be left out.
    """

    def __init__(
        self, backbone: Backbone, task: Task | None, store: VideoStore | None = None
    ) -> None:
        self._backbone, self._task, self._store = backbone, task, store or VideoStore()
        own = np.empty(0, int) if task is None else task.labels
        self._first_stored, self.labels = len(own), np.concatenate([own, self._store.labels])

    def __len__(self) -> int:
        return len(self.labels)

    def plain(self, rows: Ints) -> Tensor:
        return self._read(rows, Task.frames, lambda clip: clip)

    def augmented(
        self, rows: Ints, random: np.random.Generator, mirror: bool, stored_too: bool = True
    ) -> Tensor:
        return self._read(
            rows,
            lambda task, own: task.augmented_frames(own, random, mirror),
            lambda c: jittered(c, self._backbone.spec, random, mirror) if stored_too else c,
        )

    def _read(
        self,
        rows: Ints,
        of_task: Callable[[Task, Ints], Pixels],
        of_stored: Callable[[Pixels], Pixels],
    ) -> Tensor:
        current, length = rows < self._first_stored, self._backbone.spec.frames
        own = list(of_task(self._task, rows[current])) if self._task and current.any() else []
        stored = self._store.read("frames", rows[~current] - self._first_stored, length)
        new, old = iter(own), map(of_stored, stored)
        clips = np.stack([next(new if is_new else old) for is_new in current])
        return torch.from_numpy(clips).to(self._backbone.device)


class Batch(NamedTuple):
    """A micro-batch in training. The features of `new` are after dropout."""

    rows: Ints
    frames: Tensor
    labels: Tensor
    new: Activations
    logits: Tensor


class ClipClassifier(nn.Module):
    """The trained network and its classifier.

    It ignores the frozen backbone's features, which serve rejection and timelines.
    """

    def __init__(self, network: VideoResNet, classifier: nn.Module) -> None:
        super().__init__()
        self.network, self.classifier = network, classifier

    def forward(self, _: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
        features = self.network(frames).features
        return self.classifier(features), direction(features)


class TrainedMethod(Method[S]):
    """Trains its own copy of a ResNet, and a classifier on it."""

    augments_stored: ClassVar[bool] = True
    network: VideoResNet
    classifier: GrowingClassifier

    def new_classifier(self) -> GrowingClassifier:
        return LinearClassifier(self.shape.width, 0.0)

    def prepare(self, task: Task) -> int:
        """Give the classifier a row for each new class, and return how many it had."""
        with task.seeded("head", self.device):
            if not task.index:
                self._build(0)
            known = len(self.classifier.bias)
            self.classifier.grow(task.class_count)
        return known

    def frozen_copy(self) -> ClipClassifier:
        old = copy.deepcopy(ClipClassifier(self.network, self.classifier))
        return old.requires_grad_(False).eval()

    def fit(
        self,
        task: Task,
        clips: PixelClips,
        loss_of: Callable[[Batch], Tensor],
        rows: Ints | None = None,
    ) -> None:
        """Train the network and the classifier on `rows`, which by default are all the clips."""
        settings, chosen = self.settings, np.arange(len(clips)) if rows is None else rows

        def loss(batch: Ints, random: np.random.Generator) -> Tensor:
            return loss_of(self.forward(clips, chosen[batch], random))

        @contextmanager
        def update() -> Iterator[None]:
            with self.constrained():
                yield
            for norm in norms:
                norm.end_step()

        norms = [norm for norm in self.network.norms if norm.learns]
        fit_resumably(
            task,
            "backbone",
            [self.network, self.classifier],
            loss,
            clips=len(chosen),
            settings=settings,
            device=self.device,
            clips_at_once=settings.norm_clips if norms else self.backbone.clips_at_once,
            rate_factors={self.classifier: settings.classifier_factor},
            around_update=update,
        )
        with torch.no_grad():  # The last step can leave weights that are finite, but overflow.
            logits = self.classifier(self.network(clips.plain(chosen[:1])).features)
        if not logits.isfinite().all():
            raise TrainingError(
                f"Task {task.index + 1}, backbone: training diverged in its last step, so nothing "
                "was learned.",
                f"Set a learning_rate below {settings.learning_rate:g}.",
            )

    @contextmanager
    def constrained(self) -> Iterator[None]:
        """Wrap each update of the weights, for a method that corrects it."""
        yield

    def forward(self, clips: PixelClips, rows: Ints, random: np.random.Generator) -> Batch:
        frames = clips.augmented(rows, random, self.settings.mirror, self.augments_stored)
        maps, features = self.network(frames)
        new = Activations(maps, dropout(features, self.settings.dropout))
        labels = torch.tensor(clips.labels[rows], dtype=torch.int64, device=self.device)
        return Batch(rows, frames, labels, new, self.classifier(new.features))

    @torch.no_grad()
    def features_of(self, clips: PixelClips, rows: Ints) -> Tensor:
        """Return the features (rows, frames, width) of clips that are not augmented."""
        return in_micro_batches(
            lambda some: self.network(clips.plain(rows[some])).features,
            (len(rows), *self.shape),
            self.backbone.clips_at_once,
            self.device,
        )

    def features_by_class(
        self, task: Task, clips: PixelClips, labels: Sequence[int], stage: str
    ) -> Iterator[tuple[int, Tensor]]:
        with task.progress.stage(f"Task {task.index + 1}, {stage}", len(labels)) as advance:
            for label in labels:
                yield label, self.features_of(clips, np.flatnonzero(clips.labels == label))
                advance()

    def add_up(
        self, task: Task, stage: str, totals: list[Tensor], add: Callable[[Ints], None], clips: int
    ) -> None:
        """Share out the clips in micro-batches, for which `add` adds to `totals`, from 0."""
        own = in_chunks(np.arange(clips), self.backbone.clips_at_once)[rank() :: rank_count()]
        with task.progress.stage(f"Task {task.index + 1}, {stage}", len(own)) as advance:
            for rows in own:
                add(rows)
                advance()
        for total in totals * (rank_count() > 1):
            distributed.all_reduce(total)

    def forget(self, label: int) -> None:
        self.classifier.remove(label)

    def predictor(self) -> ClipClassifier:
        return ClipClassifier(self.network, self.classifier)

    def memory(self) -> Memory:
        return Memory()

    def state(self) -> State:
        return {"head": to_arrays(ClipClassifier(self.network, self.classifier))}

    def load_state(self, state: State) -> None:
        with own_torch_randomness(self.device):
            self._build(len(state["head"]["classifier.bias"]))
        load_arrays(ClipClassifier(self.network, self.classifier), state["head"])

    def _build(self, classes: int) -> None:
        settings = self.settings
        self.network = VideoResNet(self.backbone.own_copy(), settings.shift, settings.last_relu)
        self.network.eval().let_norms_learn(settings.batch_norm)
        self.classifier = self.new_classifier().to(self.device).eval()
        self.classifier.grow(classes)


def direction(features: Tensor) -> Tensor:
    """Return each clip's embedding: the direction of the mean of its frames' features."""
    return normalize(features.mean(1))
