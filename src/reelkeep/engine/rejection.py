"""Reject clips that are unlike every class, by a familiarity score and a calibrated threshold.

Familiarity is measured on the frozen features, so it works the same for every method.
"""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np

from reelkeep.core.arrays import Arrays, Floats, Ints, in_chunks
from reelkeep.core.errors import ModelError, SettingsError
from reelkeep.data.feature_files.stored_rows import Rows
from reelkeep.data.feature_set import FeatureSet, in_folds, rows_by_class
from reelkeep.storage.snapshot import FAMILIARITY, Snapshot

if TYPE_CHECKING:
    from torch import Tensor

Distances = TypeVar("Distances", Floats, "Tensor")

UNKNOWN = "unknown"
REJECT_RATE = 5.0
# The distance to one imagined class, which gives a model of few classes something to compare with.
FAR = 0.5
# A real clip that is far from its class mean is also further from the other class means, by about
# this share of that distance.
STRAYING = 0.5
# A few clips are more alike than their class is: they often come from one recording. Their
# distances are widened by this over the square of their number.
FEW_CLIPS = 15
# How much a channel's scatter over a clip's frames counts, beside that over a class's clips.
FRAME_SCATTER = 0.5
# Added to each channel's scatter, as a share of their mean: few clips may leave one at zero.
SHRINKAGE = 0.1


def unit(vectors: Floats) -> Floats:
    lengths: Floats = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.maximum(lengths, 1e-12)


def mean_embeddings(features: Rows) -> Floats:
    """Scale each step's feature to length 1, and average over each clip."""
    chunks = in_chunks(np.arange(len(features)))
    return np.concatenate([unit(features[rows]).mean(1) for rows in chunks])


def familiarity_of(nearest: Distances, total: Distances, classes: int) -> Distances:
    """Compute familiarity from the distance to the nearest class and the sum of all distances."""
    return 1 - nearest * (classes + 1) / (total + FAR)


@dataclass(frozen=True)
class Familiarity:
    """The class means, and the statistics that calibrate the threshold.

    `held_out` holds each taught clip's cosine to its class mean, computed without its own fold.
    Cosines are taken after each channel is divided by how much it varies within classes.
    """

    means: Floats  # (classes, width)
    counts: Ints
    scatter: Floats  # (width,)
    held_out: Floats
    held_out_labels: Ints

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        """Read a snapshot's statistics. A class that has none yet gets a count of 0."""
        shape = snapshot.record.source.shape
        assert shape is not None
        none, zeros = np.empty(0, np.int32), np.zeros((1, shape.width), "f")
        empty = cls(zeros[:0], none, zeros[0], np.empty(0, "f"), none)
        own = cls(**snapshot.state[FAMILIARITY]) if FAMILIARITY in snapshot.state else empty
        added = len(snapshot.record.classes) - len(own.counts)
        means, counts = np.pad(own.means, ((0, added), (0, 0))), np.pad(own.counts, (0, added))
        return replace(own, means=means, counts=counts)

    def arrays(self) -> Arrays:
        return asdict(self)

    def with_task(self, task: FeatureSet, names: list[str]) -> Self:
        means, counts, clips = self.means.copy(), self.counts.copy(), mean_embeddings(task.features)
        chunks = in_chunks(np.arange(len(task)))
        within = sum(unit(task.features[rows]).var(1).sum(0, float) for rows in chunks)
        scatter, folds = self.scatter + FRAME_SCATTER * within, []
        for name, rows in rows_by_class(task).items():
            label = names.index(name)
            total = counts[label] * means[label].astype(float) + clips[rows].sum(0, float)
            counts[label] += len(rows)
            means[label] = total / counts[label]
            scatter = scatter + np.square(clips[rows] - means[label]).sum(0, float)
            folds += [(label, total, fold) for fold in in_folds(rows) if len(fold) < counts[label]]

        learned = replace(self, means=means, counts=counts, scatter=scatter.astype(np.float32))
        held_out, labels = [self.held_out], [self.held_out_labels]
        for label, total, fold in folds:
            rest = learned.direction(total - clips[fold].sum(0, float))
            held_out.append((learned.direction(clips[fold]) @ rest).astype(np.float32))
            labels.append(np.full(len(fold), label, np.int32))
        return replace(
            learned, held_out=np.concatenate(held_out), held_out_labels=np.concatenate(labels)
        )

    def without_class(self, label: int) -> Self:
        """Remove a class. Its share of the scatter stays, since that is stored only as a sum."""
        others = self.held_out_labels != label
        labels = self.held_out_labels[others]
        means, counts = np.delete(self.means, label, 0), np.delete(self.counts, label)
        return type(self)(
            means, counts, self.scatter, self.held_out[others], labels - (labels > label)
        )

    @cached_property
    def weights(self) -> Floats:
        """Each channel's inverse standard deviation. The floor covers clips that are all alike."""
        variances: Floats = self.scatter + SHRINKAGE * self.scatter.mean() + 1e-10
        weights: Floats = np.sqrt(variances.min() / variances)
        return weights

    def direction(self, mean_embeddings: Floats) -> Floats:
        return unit(mean_embeddings * self.weights)

    def measure(self, features: Rows) -> Floats:
        """Return 1 - (distance to the nearest class) / (mean distance to all classes)."""
        means = self.direction(self.means)
        distances = (1 - means @ clip for clip in self.direction(mean_embeddings(features)))
        nearest, total = np.array([(each.min(), each.sum()) for each in distances]).T
        familiarity: Floats = familiarity_of(nearest, total, len(means))
        return familiarity

    @cached_property
    def taught(self) -> Floats:
        """An estimate of the held-out clips' familiarity among the classes that are known now."""
        means, own = self.direction(self.means), 1 - self.held_out.astype(float)
        own *= 1 + FEW_CLIPS / np.square(self.counts[self.held_out_labels], dtype=float)
        apart = len(means) - means @ means.sum(0)
        total: Floats = own + apart[self.held_out_labels] + STRAYING * own * (len(means) - 1)
        return familiarity_of(own, total, len(means))

    @property
    def uncalibrated_reason(self) -> str | None:
        """Why there is no threshold, if there is none."""
        if not self.counts.all():
            return "some of its classes were learned before reelkeep calibrated it; teach them more"
        if not len(self.held_out):
            return "that takes a class with at least two clips; teach it more"
        return None

    def threshold(self, rate: float) -> float:
        """Return the familiarity below which about `rate` percent of held-out taught clips fall."""
        if not 0 <= rate <= 100:
            raise SettingsError(f"The reject rate is a percentage from 0 to 100, not {rate}.")
        if self.uncalibrated_reason:
            raise ModelError(f"This model cannot tell what is unknown: {self.uncalibrated_reason}.")
        # The second term keeps a copy of a taught clip from falling short by rounding.
        return float(np.percentile(self.taught, rate, method="weibull")) - 1e-5

    def strangeness(self, familiarity: float) -> float:
        """Return the share of held-out taught clips that were more familiar."""
        return float(np.mean(self.taught > familiarity))


def calibrated(snapshot: Snapshot, task: FeatureSet) -> Snapshot:
    """Update the rejection statistics of a snapshot that has just learned `task`."""
    familiarity = Familiarity.of(snapshot).with_task(task, snapshot.record.names)
    return Snapshot(snapshot.record, snapshot.state | {FAMILIARITY: familiarity.arrays()})
