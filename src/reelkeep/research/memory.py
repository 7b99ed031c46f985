"""Replay memory: which clips and frames go into it, how they are stored, and what they cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from reelkeep.core.arrays import Arrays, Floats, Ints, State, uniform_frames

PAPER_BYTES_PER_VALUE = 4
VIDEO_PART = "videos."


@dataclass(frozen=True)
class Exemplars:
    """Episodic memory: the features of a few steps of a few clips per class.

    There is one row per exemplar, held in the form in which it is saved. In 8 bits, a step's
    feature is `values` x scale + offset, and `ranges` holds the scale and the offset. In 32 bits,
    `values` is the feature and `ranges` is empty.
    """

    values: NDArray[Any]  # (exemplars, stored frames, width)
    ranges: Floats  # (exemplars, stored frames, 2 or 0)
    frames: Ints  # (exemplars, stored frames): each feature's step index in its clip
    labels: Ints
    tasks: Ints

    @classmethod
    def of(cls, features: Floats, frames: Ints, labels: Ints, task: int, bits: int = 32) -> Self:
        values: NDArray[Any] = features.astype(np.float32)
        ranges = values[..., :0]
        if bits == 8:
            low, high = values.min(-1, keepdims=True), values.max(-1, keepdims=True)
            scale = np.maximum((high - low) / 255, np.finfo(np.float32).tiny)
            values = np.round((values - low) / scale).astype(np.uint8)
            ranges = np.concatenate([scale, low], -1)
        tasks = np.full(len(labels), task, np.int32)
        return cls(values, ranges, frames.astype(np.uint16), labels.astype(np.int32), tasks)

    def __len__(self) -> int:
        return len(self.labels)

    def features(self, rows: Ints) -> Floats:
        values, ranges = self.values[rows], self.ranges[rows]
        return values * ranges[..., :1] + ranges[..., 1:] if self.ranges.size else values

    def select(self, rows: NDArray[Any]) -> Self:
        return type(self)(**{name: array[rows] for name, array in self.arrays().items()})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        arrays = [part.arrays() for part in parts]
        return cls(**{name: np.concatenate([each[name] for each in arrays]) for name in arrays[0]})

    def without_class(self, label: int) -> Self:
        """Return the exemplars without one class. Higher labels move down by one."""
        kept = self.select(self.labels != label).arrays()
        return type(self)(**kept | {"labels": kept["labels"] - (kept["labels"] > label)})

    def arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass
class VideoStore:
    """Stored clips, with one entry per class, and one file per class once saved.

    An entry holds `features` (clips, stored frames, width), `frames` (clips, stored frames, size,
    size, 3), or both.
    """

    classes: dict[int, Arrays] = field(default_factory=dict)

    @classmethod
    def from_state(cls, state: State) -> Self:
        ours = {name: arrays for name, arrays in state.items() if name.startswith(VIDEO_PART)}
        return cls({int(name.removeprefix(VIDEO_PART)): arrays for name, arrays in ours.items()})

    def state(self) -> State:
        return {f"{VIDEO_PART}{label}": arrays for label, arrays in self.classes.items()}

    @property
    def counts(self) -> dict[int, int]:
        return {label: self._extent(label)[0] for label in sorted(self.classes)}

    @property
    def labels(self) -> Ints:
        """Each stored clip's label. Rows are numbered class by class, in label order."""
        return np.array([label for label, n in self.counts.items() for _ in range(n)], int)

    @property
    def frame_count(self) -> int:
        return sum(math.prod(self._extent(label)) for label in self.classes)

    def read(self, kind: str, rows: Sequence[int] | Ints, length: int) -> list[NDArray[Any]]:
        """Return the rows' `features` or `frames`, upsampled to `length` by nearest neighbour."""
        labels = self.labels
        within = np.arange(len(labels)) - np.searchsorted(labels, labels)
        clips = [self.classes[labels[row]][kind][within[row]] for row in rows]
        return [clip[uniform_frames(len(clip), length)] for clip in clips]

    def put(self, label: int, staying: Ints, added: Arrays) -> None:
        """Keep the `staying` clips of a class, and add others."""
        kept = {kind: values[staying] for kind, values in self.classes.get(label, {}).items()}
        if kept and added:
            kept = {kind: np.concatenate([values, added[kind]]) for kind, values in kept.items()}
        self.classes[label] = kept or added

    def remove(self, label: int) -> None:
        """Remove a class. Higher labels move down by one."""
        self.classes = {k - (k > label): own for k, own in self.classes.items() if k != label}

    def _extent(self, label: int) -> tuple[int, ...]:
        """Return a class's number of clips, and of stored frames in each."""
        return next(iter(self.classes[label].values())).shape[:2]


def share_slots(slots: int, held: int, earlier: int, new: int) -> tuple[int, int]:
    """Return how many of a class's `held` exemplars stay, and how many `new` clips join them.

    The slots are shared in proportion to the numbers of `earlier` and `new` clips, and each side
    gets at least one if there are two or more. Slots that one side cannot fill go to the other.
    """
    fair = max(round(slots * new / (earlier + new)), 1)
    if held and slots > 1:
        fair = min(fair, slots - 1)
    joining = min(max(fair, slots - held), new, slots)
    return min(held, slots - joining), joining


def herd(embeddings: Floats, count: int) -> Ints:
    """Choose rows by iCaRL's herding: greedily, so that their mean stays near the mean of all."""
    target, total = embeddings.mean(0), np.zeros(embeddings.shape[1])
    chosen: list[int] = []
    for size in range(1, count + 1):
        distances = np.linalg.norm(target - (total + embeddings) / size, axis=1)
        distances[chosen] = np.inf
        chosen.append(int(distances.argmin()))
        total += embeddings[chosen[-1]]
    return np.array(chosen, int)


def best_frames(merits: Floats, keep: int) -> Ints:
    """Return the indices of each clip's `keep` best frames, in time order: (clips, keep)."""
    return np.sort(np.argsort(-merits, 1, kind="stable")[:, :keep], 1)


def exemplar_bytes(exemplars: int, stored_frames: int, width: int, bits: int = 32) -> int:
    """What `Exemplars` stores: values, their ranges if in 8 bits, frame indices, label and task."""
    frame = width * bits // 8 + (8 if bits == 8 else 0) + 2
    return exemplars * (stored_frames * frame + 8)


def adapter_bytes(width: int, inner: int, layers: int, frames: int) -> int:
    """Four bottlenecks a block, and the time embedding."""
    return 4 * (4 * layers * (2 * width * inner + inner + width) + frames * width)


def paper_bytes(vectors: int, width: int) -> int:
    """Section 4.2 of the ESSENTIAL paper counts stored frames and prompt tokens, nothing else."""
    return vectors * width * PAPER_BYTES_PER_VALUE


def paper_pixel_bytes(frames: int) -> int:
    """The paper's count for methods that store pictures, whatever their real size."""
    return frames * 224 * 224 * 3
