"""A trained backbone with stored pictures: choosing them, and the nearest exemplar mean."""

from abc import abstractmethod
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from reelkeep.core.arrays import Floats, Ints, Pixels, State, uniform_frames
from reelkeep.core.results import Memory
from reelkeep.research.memory import VideoStore, herd, share_slots
from reelkeep.research.methods.task import Task
from reelkeep.research.methods.trained.base import (
    ClipClassifier,
    PixelClips,
    TrainedMethod,
    direction,
)
from reelkeep.research.methods.video_replay import video_memory
from reelkeep.research.nn.head import INITIAL_SCALE
from reelkeep.research.settings.trained import ReplayingSettings

S = TypeVar("S", bound=ReplayingSettings)
MEANS = "exemplar_means"


class NearestMean(nn.Module):
    def __init__(self, means: Tensor) -> None:
        super().__init__()
        self.means = means

    def forward(self, features: Tensor) -> Tensor:
        return INITIAL_SCALE * direction(features) @ self.means.T


class ReplayingMethod(TrainedMethod[S]):
    store: VideoStore
    means: Floats  # (classes, width). It has no rows if the classifier predicts.

    @abstractmethod
    def train_task(self, task: Task, clips: PixelClips, old: ClipClassifier | None) -> None:
        """Train on the task's clips and the stored ones. `old` is the model before the task."""

    def after_memory(self, task: Task) -> None:
        """Do what remains once the task's exemplars are stored."""

    def choose(self, directions: Floats, count: int) -> Ints:
        """Choose exemplars among a class's clips, the best first."""
        return herd(directions, count)

    def pictures_of(self, task: Task, rows: Ints) -> Pixels:
        """Return what is stored of a class's exemplars: (rows, stored frames, size, size, 3)."""
        frames = self.shape.frames
        return task.frames(rows)[:, uniform_frames(frames, self.settings.frames_kept(frames))]

    def learn(self, task: Task) -> None:
        old = self.frozen_copy() if task.index else None
        if not task.index:
            self.store = VideoStore()
        self.prepare(task)
        self.train_task(task, PixelClips(self.backbone, task, self.store), old)
        self.network.requires_grad_(False)
        self._write_memory(task)
        self.after_memory(task)
        stored = PixelClips(self.backbone, None, self.store)
        labels = range(task.class_count if self.settings.nearest_mean else 0)
        self.means = np.empty((len(labels), self.shape.width), np.float32)
        for label, features in self.features_by_class(task, stored, labels, "exemplar means"):
            self.means[label] = normalize(direction(features).mean(0), dim=0).cpu().numpy()

    def _write_memory(self, task: Task) -> None:
        """A class whose share shrinks keeps its best exemplars."""
        share, counts = self.settings.share(task.class_count), self.store.counts
        clips = PixelClips(self.backbone, task)
        with task.progress.stage(f"Task {task.index + 1}, exemplars", task.class_count) as advance:
            for label in range(task.class_count):
                held, new = counts.get(label, 0), np.flatnonzero(task.labels == label)
                staying, added = min(held, share), {}
                if len(new):
                    earlier = int(task.earlier_clips[label])
                    staying, joining = share_slots(share, held, earlier, len(new))
                    directions = direction(self.features_of(clips, new)).cpu().numpy()
                    added["frames"] = self.pictures_of(task, new[self.choose(directions, joining)])
                if added or staying < held:
                    self.store.put(label, np.arange(staying), added)
                advance()

    def forget(self, label: int) -> None:
        super().forget(label)
        self.store.remove(label)
        self.means = self.means[np.arange(len(self.means)) != label]

    def predictor(self) -> ClipClassifier:
        if not self.settings.nearest_mean:
            return super().predictor()
        return ClipClassifier(
            self.network, NearestMean(torch.tensor(self.means, device=self.device))
        )

    def memory(self) -> Memory:
        return video_memory(self.store, self.shape.width, 0)

    def state(self) -> State:
        return {"head": super().state()["head"] | {MEANS: self.means}} | self.store.state()

    def load_state(self, state: State) -> None:
        head = dict(state["head"])
        self.means, self.store = head.pop(MEANS), VideoStore.from_state(state)
        super().load_state({"head": head})
