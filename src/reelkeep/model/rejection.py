"""How familiar a clip's mean feature is, and how far its scene is from the taught ones.

Both are measured on the frozen features, so they work the same for every method. All that is stored
for them is a sum over clips, so clips can be taken out and models merged.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np

from reelkeep.core.arrays import ROUNDING, Arrays, Floats, Ints, in_chunks, pooled
from reelkeep.data.feature_set import FeatureSet, Rows, rows_by_class
from reelkeep.model.record import Record
from reelkeep.model.thresholds import LEEWAY, require_threshold

if TYPE_CHECKING:
    from torch import Tensor

Distances = TypeVar("Distances", Floats, "Tensor")

UNKNOWN = "unknown"
REJECT_RATE = 5.0
# The distance to one imagined class, which gives a model of few classes something to compare with.
FAR = 0.5
# New clips' cosine distances to their class mean are taken to be log-normal, with this standard
# deviation of their logarithm.
SPREAD = 0.5
NORMAL_QUANTILES = np.array([NormalDist().inv_cdf((step + 0.5) / 200) for step in range(200)])
# A few clips are more alike than their class is: they often come from one recording. The squared
# distances of a class of n clips are multiplied by 1 + this / n².
FEW_CLIPS = 4
# How much a channel's scatter over a clip's frames counts, beside that over a class's clips.
FRAME_SCATTER = 0.5
# Added to each channel's scatter, as a share of their mean: few clips may leave one at zero.
SHRINKAGE = 0.1
# In format version 1, the distances of a class of n clips are multiplied by 1 + this / n².
VERSION_1_FEW_CLIPS = 15
# There, a clip that is far from its class mean is further from the others by this share of that.
STRAYING = 0.5


def unit(vectors: Floats) -> Floats:
    lengths: Floats = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.maximum(lengths, 1e-12)


def without_offset(features: Any, offset: Any) -> Any:
    """Take a camera's offset off features (..., width), which may be NumPy's or torch's."""
    return features - offset * (features * features).sum(-1)[..., None] ** 0.5


def mean_embeddings(features: Rows) -> Floats:
    """Scale each step's feature to length 1, and average over each clip."""
    chunks = in_chunks(np.arange(len(features)))
    return np.concatenate([unit(features[rows]).mean(1) for rows in chunks])


def familiarity_of(nearest: Distances, total: Distances, classes: int) -> Distances:
    """Compute familiarity from the distance to the nearest class and the sum of all distances."""
    return 1 - nearest * (classes + 1) / (total + FAR)


class Measures(NamedTuple):
    """Each clip's familiarity, and its `Familiarity.scene_distances`."""

    familiarity: Floats
    scene_distance: Floats


class HeldOutCosines(NamedTuple):
    """Each taught clip's cosine to the mean of the other folds of its class, and its label.

    This is how format version 1 calibrated rejection. A model keeps it until its clips change.
    """

    held_out: Floats
    held_out_labels: Ints

    def distances(self, counts: Ints, apart: Floats) -> tuple[Floats, Floats]:
        """Return each clip's distance to its own class, and the sum of those to all classes."""
        own = 1 - self.held_out.astype(float)
        own *= 1 + VERSION_1_FEW_CLIPS / np.square(counts[self.held_out_labels], dtype=float)
        return own, own + apart[self.held_out_labels] + STRAYING * own * (len(counts) - 1)

    def clip_variance(self, counts: Ints, squared_lengths: Floats) -> float:
        """Estimate a clip's squared distance from its class mean, given the means' lengths."""
        if not len(labels := self.held_out_labels):
            return 0
        tangents = 1 / np.square(self.held_out.clip(0.1, 1), dtype=float) - 1
        return float(np.mean(tangents * squared_lengths[labels] / (1 + 1 / counts[labels])))

    def without_class(self, label: int) -> "HeldOutCosines":
        others = self.held_out_labels != label
        labels = self.held_out_labels[others]
        return HeldOutCosines(self.held_out[others], labels - (labels > label))


@dataclass(frozen=True)
class Familiarity:
    """The class means, and the statistics that calibrate the threshold.

    Cosines are taken after each channel is divided by how much it varies within classes.
    """

    means: Floats  # (classes, width)
    counts: Ints
    scatter: Floats  # (width,): that of clips within classes, and of frames within clips.
    clip_scatter: Floats  # (width,): only that of clips within classes.
    degrees: int  # The degrees of freedom of `clip_scatter`.
    version_1: HeldOutCosines | None = None

    @classmethod
    def of(cls, record: Record, stored: Arrays | None) -> Self:
        """Read a model's stored statistics. A class that has none yet gets a count of 0."""
        shape = record.source.shape
        assert shape is not None
        zeros = np.zeros((1, shape.width), "f")
        own = cls(zeros[:0], np.empty(0, np.int32), zeros[0], zeros[0], 0)
        if stored and "held_out" in stored:
            own = cls._from_version_1(stored)
        elif stored:
            means, counts, degrees = stored["means"], stored["counts"], stored["degrees"].item()
            own = cls(means, counts, stored["scatter"], stored["clip_scatter"], degrees)
        return own.grown(len(record.classes))

    @classmethod
    def _from_version_1(cls, stored: Arrays) -> Self:
        """Estimate the clips' share of the scatter, which that version did not keep apart."""
        cosines = HeldOutCosines(stored["held_out"], stored["held_out_labels"])
        counts, scatter = stored["counts"], stored["scatter"]
        own = cls(stored["means"], counts, scatter, scatter, int((counts - 1).clip(0).sum()))
        variance = cosines.clip_variance(counts, own._squared_lengths)
        share = min(variance / max(own._clip_variance, 1e-30), 1)
        return replace(own, clip_scatter=share * scatter, version_1=cosines)

    def arrays(self) -> Arrays:
        both = {"means": self.means.astype("f"), "counts": self.counts}
        both["scatter"] = self.scatter.astype("f")
        if self.version_1:
            return both | self.version_1._asdict()
        return both | {
            "clip_scatter": self.clip_scatter.astype("f"),
            "degrees": np.array([self.degrees]),
        }

    def grown(self, classes: int) -> Self:
        added = classes - len(self.counts)
        means, counts = np.pad(self.means, ((0, added), (0, 0))), np.pad(self.counts, (0, added))
        return replace(self, means=means, counts=counts)

    def with_clips(self, data: FeatureSet, names: Sequence[str], sign: int = 1) -> Self:
        """Add clips, or with `sign` -1 take them out. `names` are the model's classes."""
        clips, classes = mean_embeddings(data.features).astype(float), rows_by_class(data)
        chunks = in_chunks(np.arange(len(data)))
        of_frames = sum(unit(data.features[rows]).var(1).sum(0, float) for rows in chunks)
        of_clips = np.sum([len(rows) * clips[rows].var(0) for rows in classes.values()], 0)
        change = Familiarity(
            np.array([clips[rows].mean(0) for rows in classes.values()]),
            sign * np.array([len(rows) for rows in classes.values()]),
            sign * (of_clips + FRAME_SCATTER * of_frames),
            sign * of_clips,
            sign * (len(data) - len(classes)),
        )
        return self.merged(change, [names.index(name) for name in classes])

    def merged(self, other: "Familiarity", labels: Sequence[int]) -> Self:
        """Add other statistics. `labels` gives each of their classes' label here."""
        means, counts = self.means.astype(float), self.counts.copy()
        between, degrees = np.zeros(len(self.scatter)), self.degrees + other.degrees
        for label, count, mean in zip(labels, other.counts, other.means, strict=True):
            both = pooled(counts[label], means[label], count, mean)
            between += both.weight * np.square(both.shift)
            degrees += int(np.sign(both.weight))
            means[label], counts[label] = both.mean, counts[label] + count

        def total(ours: Floats, theirs: Floats) -> Floats:
            summed: Floats = (between + ours + theirs).clip(0)
            return summed if summed.sum() >= ROUNDING * ours.sum() else 0 * summed

        scatter = total(self.scatter, other.scatter)
        return type(self)(
            means, counts, scatter, total(self.clip_scatter, other.clip_scatter), degrees
        )

    def joined(self, label: int, into: int) -> Self:
        """Count one class's clips for another too. The scatter has theirs already."""
        nothing = np.zeros_like(self.scatter)
        own = Familiarity(self.means[[label]], self.counts[[label]], nothing, nothing, 0)
        return self.merged(own, [into])

    def without_class(self, label: int) -> Self:
        """Remove a class. The scatter keeps the share of any clips that were not taken out."""
        return replace(
            self,
            means=np.delete(self.means, label, 0),
            counts=np.delete(self.counts, label),
            version_1=self.version_1 and self.version_1.without_class(label),
        )

    @cached_property
    def weights(self) -> Floats:
        """Each channel's inverse standard deviation. The floor covers clips that are all alike."""
        variances: Floats = self.scatter + SHRINKAGE * self.scatter.mean() + 1e-10
        weights: Floats = np.sqrt(variances.min() / variances)
        return weights

    def direction(self, mean_embeddings: Floats) -> Floats:
        return unit(mean_embeddings * self.weights)

    def measure(self, features: Rows) -> Measures:
        """Familiarity is 1 - (distance to the nearest class) / (mean distance to all classes)."""
        means, clips = self.direction(self.means), mean_embeddings(features)
        distances = (1 - means @ clip for clip in self.direction(clips))
        nearest, total = np.array([(each.min(), each.sum()) for each in distances]).T
        return Measures(familiarity_of(nearest, total, len(means)), self.scene_distances(clips))

    def scene_distances(self, mean_embeddings: Floats) -> Floats:
        """Return the squared distance from the mean of all taught clips, over that of a new one.

        It is near 1 in a taught scene, little more for most untaught actions, and several times
        that in another scene.
        """
        distances: Floats = np.square((mean_embeddings - self.centre) * self.scene_weights).sum(1)
        return distances

    @cached_property
    def centre(self) -> Floats:
        centre: Floats = self.counts @ self.means / max(self.counts.sum(), 1)
        return centre

    @cached_property
    def scene_weights(self) -> Floats:
        clips = max(int(self.counts.sum()), 2)
        scatter = self.clip_scatter + self.counts @ np.square(self.means - self.centre)
        variance = np.square(self.weights) @ scatter / (clips - 1) * (1 + 1 / clips)
        weights: Floats = self.weights / np.sqrt(variance + 1e-12)
        return weights

    @property
    def uncalibrated_reason(self) -> str | None:
        """Why there is no threshold, if there is none."""
        if not self.counts.all():
            return "some of its classes were learned before reelkeep calibrated it; teach them more"
        if not (len(self.version_1.held_out) if self.version_1 else self.degrees):
            return "that takes a class with at least two clips; teach it more"
        return None

    def threshold(self, rate: float) -> float:
        """Return the familiarity below which about `rate` percent of new taught clips fall."""
        require_threshold(rate, self.uncalibrated_reason)
        taught, weights = self._taught
        if self.version_1:
            lowest = np.percentile(taught, rate, method="weibull")
        else:
            lowest = np.percentile(taught, rate, method="inverted_cdf", weights=weights)
        return float(lowest) - LEEWAY

    def strangeness(self, familiarity: float) -> float:
        """Return the share of new taught clips that are expected to be more familiar."""
        taught, weights = self._taught
        return float(np.average(taught > familiarity, weights=weights))

    @property
    def _squared_lengths(self) -> Floats:
        lengths: Floats = np.square(self.means * self.weights).sum(1, float)
        return lengths.clip(1e-12)

    @property
    def _clip_variance(self) -> float:
        """The mean squared distance of a taught clip from its class mean."""
        scatter = np.square(self.weights, dtype=float) @ self.clip_scatter
        return float(scatter / max(self.degrees, 1))

    @cached_property
    def _own_distances(self) -> Floats:
        """Quantiles of a new clip's cosine distance to its class mean: (classes, quantiles)."""
        counts = self.counts.astype(float)
        variances = self._clip_variance * (1 + 1 / counts) * (1 + FEW_CLIPS / counts**2)
        typical = 1 - 1 / np.sqrt(1 + variances / self._squared_lengths)
        distances: Floats = np.outer(typical, np.exp(SPREAD * NORMAL_QUANTILES)).clip(0, 1)
        return distances

    @cached_property
    def _taught(self) -> tuple[Floats, Ints | None]:
        """The familiarities that new clips of taught classes are expected to have, and weights."""
        means = self.direction(self.means)
        classes, apart = len(means), len(means) - means @ means.sum(0)
        if self.version_1:
            return familiarity_of(*self.version_1.distances(self.counts, apart), classes), None
        # A clip that strays from its mean loses the same share of its cosine to every other mean.
        own, apart = self._own_distances, apart[:, None]
        total: Floats = own + apart + own * (classes - 1 - apart)
        return familiarity_of(own, total, classes).ravel(), self.counts.repeat(own.shape[1])
