"""What the methods that use the backbone share: resumable stages, and replay of whole clips."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from reelkeep.core.arrays import Arrays, Floats, Ints, Pixels, stored_bytes, uniform_frames
from reelkeep.core.results import Memory
from reelkeep.research.memory import VideoStore, paper_bytes, paper_pixel_bytes, share_slots
from reelkeep.research.methods.task import Task
from reelkeep.research.settings.prompts import VideoSettings
from reelkeep.research.training.loop import LongStage, LossOf, train
from reelkeep.research.training.settings import TrainingSettings


def fit_resumably(
    task: Task,
    stage: str,
    modules: Sequence[nn.Module],
    loss_of: LossOf,
    *,
    clips: int,
    settings: TrainingSettings,
    device: torch.device,
    rate_factors: Mapping[nn.Module, float] = {},
    **options: Any,
) -> None:
    """Run one training stage, with a checkpoint per epoch. `options` are those of `LongStage`."""
    with task.seeded(stage, device) as random:
        train(
            modules,
            loss_of,
            clips=clips,
            epochs=settings.epochs,
            settings=settings,
            random=random,
            progress=task.progress,
            description=f"Task {task.index + 1}, {stage}",
            rate_factors=rate_factors,
            long=LongStage(task.checkpoints, **options),
        )


class Mixture:
    """A task's clips, followed by the stored ones, which have only their plain view."""

    def __init__(self, task: Task, store: VideoStore, frames: int) -> None:
        self._task, self._store, self._frames = task, store, frames
        self.labels = np.concatenate([task.labels, store.labels])

    def __len__(self) -> int:
        return len(self.labels)

    def lifted(self, share: float) -> Ints:
        """Return row indices, oversampling each class that is below `share` of the largest."""
        counts = np.bincount(self.labels)
        repeats = np.maximum(share * counts.max() // counts[self.labels], 1).astype(int)
        return np.repeat(np.arange(len(self)), repeats)

    def draw_views(self, rows: Ints, random: np.random.Generator) -> Ints:
        return random.integers(1 + self._task.views, size=len(rows)) * (rows < len(self._task))

    def features(self, rows: Ints, views: Ints) -> Floats:
        return self._read("features", self._task.features_in, rows, views)

    def frames(self, rows: Ints, views: Ints) -> Pixels:
        return self._read("frames", self._task.frames, rows, views)

    def _read(
        self, kind: str, of_task: Callable[[Ints, Ints], NDArray[Any]], rows: Ints, views: Ints
    ) -> NDArray[Any]:
        current = rows < len(self._task)
        new = iter(of_task(rows[current], views[current]) if current.any() else [])
        old = iter(self._store.read(kind, rows[~current] - len(self._task), self._frames))
        return np.stack([next(new if is_new else old) for is_new in current])


def write_videos(store: VideoStore, task: Task, settings: VideoSettings, frames: int) -> None:
    """Store random clips of each class, up to its share, which may shrink as classes are added."""
    share, counts = settings.share(task.class_count), store.counts
    if not share:
        store.classes.clear()
        return
    kept = uniform_frames(frames, settings.frames_kept(frames))
    with task.seeded("memory", torch.device("cpu")) as random:
        for label in range(task.class_count):
            held = counts.get(label, 0)
            new = np.flatnonzero(task.labels == label)
            staying, added = min(held, share), Arrays()
            if len(new):
                earlier = int(task.earlier_clips[label])
                staying, joining = share_slots(share, held, earlier, len(new))
                rows = random.permutation(new)[:joining]
                added["features"] = task.features(rows)[:, kept]
                if settings.needs().keeps_frames:
                    added["frames"] = task.frames(rows)[:, kept]
            if added or staying < held:
                store.put(label, np.sort(random.permutation(held)[:staying]), added)


def video_memory(store: VideoStore, width: int, semantic: int) -> Memory:
    pictures = any("frames" in arrays for arrays in store.classes.values())
    frames = store.frame_count
    paper = paper_pixel_bytes(frames) if pictures else paper_bytes(frames, width)
    return Memory(stored_bytes(*store.classes.values()), semantic, paper=paper)
