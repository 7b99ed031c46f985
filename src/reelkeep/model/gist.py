"""gist: the nearest class mean over summaries of a clip's course in time. Nothing is trained.

The summaries and their classifier work on NumPy arrays and on torch tensors, so that an export
computes the same. The argument `library` is the module `numpy` or `torch`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from reelkeep.core.arrays import (
    BATCH,
    ROUNDING,
    Arrays,
    Floats,
    FramesOf,
    Ints,
    in_chunks,
    pooled,
    stored_bytes,
)
from reelkeep.core.progress import Progress
from reelkeep.core.results import Memory
from reelkeep.core.spec import FeatureShape, split_streams
from reelkeep.data.feature_set import Rows
from reelkeep.model.classifier import (
    AdditiveClassifier,
    MethodSettings,
    Resuming,
    TaskSizes,
    TrainingClips,
)

if TYPE_CHECKING:
    from torch import nn

COEFFICIENTS = 4
BLOCKS = COEFFICIENTS + 1
APPEARANCE, TREND, MOTION = 0, 1, BLOCKS - 1
# Below this length a summary is rounding error: it has no direction, and scores evenly.
SHORTEST_SUMMARY = 1e-4
# The streams' logits are added, and divided by their number to this power. It would be 0 if the
# streams were independent evidence, and 1 if they were copies of each other.
STREAM_OVERLAP = 0.25
# With several streams, a block counts by how well it tells the classes apart, but at least this
# much beside the best one.
LEAST_BLOCK_WEIGHT = 0.5
# A class's likeness is corrected for the length of its mean by at most this factor either way.
MOST_CORRECTION = 2
# Once whitened, a clip has about this many times as much noise as it has of its class's mean.
CLIP_NOISE = 8


class GistSettings(MethodSettings):
    shrinkage: float = Field(default=0.25, ge=0.001, le=1)
    # How much the scatter of frames within a clip counts, beside that of clips within a class.
    frame_scatter: float = Field(default=0.5, ge=0, le=1000, frozen=True)
    # How much the trend over time counts, beside the other blocks.
    order_weight: float = Field(default=1.5, ge=0, le=1000)
    # The noise in a mean of n clips shrinks its cosine to any clip; sqrt(1 + this / n) undoes that.
    mean_noise: float = Field(default=0.75, ge=0, le=1000)
    # Logits are cosines x sharpness / sqrt(1 + caution x the mean over classes of 1 / n).
    sharpness: float = Field(default=45, gt=0, le=1e6)
    caution: float = Field(default=20, ge=0)

    def logit_scales(self, counts: Ints, streams: int = 1) -> Floats:
        """What each class's cosine is multiplied by."""
        boosts = np.sqrt(1 + self.mean_noise / counts)
        confidence = self.sharpness / np.sqrt(1 + self.caution * np.mean(1 / counts))
        confidence /= streams**STREAM_OVERLAP
        scales: Floats = confidence * boosts / boosts.mean()
        return scales

    def least_working_bytes(self, shape: FeatureShape) -> int:
        # Whitening holds four square matrices in float64.
        return 4 * 8 * max(stream.width for stream in shape.streams) ** 2

    def planned_memory(self, shape: FeatureShape, tasks: TaskSizes) -> Memory:
        return Memory(statistics=statistics_bytes(sum(map(len, tasks)), shape))


class Gist(AdditiveClassifier[GistSettings]):
    """Its state has one part of `ClassStatistics` for each stream."""

    settings_type = GistSettings

    @cached_property
    def actions_repeat(self) -> bool:
        """They do if most blocks of the course in time tell the classes apart as little as any."""
        weights = [each.block_weights()[TREND:MOTION] for each in self.statistics()]
        return bool(np.median(weights) <= LEAST_BLOCK_WEIGHT)

    def learned(self, clips: TrainingClips, resuming: Resuming | None = None) -> Self:
        self._require_device()
        return self.changed(added=[clips])

    def changed(
        self, added: Iterable[TrainingClips] = (), removed: Iterable[TrainingClips] = ()
    ) -> Self:
        statistics = self.statistics()
        for sign, tasks in (1, added), (-1, removed):
            for task in tasks:
                self._add(statistics, task, sign)
        return self._holding(statistics)

    def merged(self, other: Self, labels: Ints) -> Self:
        for ours, theirs in zip(statistics := self.statistics(), other.statistics(), strict=True):
            ours.grow(max(len(ours.counts), labels.max() + 1))
            ours.merge(theirs, labels)
        return self._holding(statistics)

    def joined(self, label: int, into: int) -> Self:
        for each in (statistics := self.statistics()):
            each.join(label, into)
        return self._holding(statistics)

    def without_class(self, label: int) -> Self:
        for each in (statistics := self.statistics()):
            each.remove(label)
        return self._holding(statistics)

    def scores(self, features: Rows, frames: FramesOf | None, progress: Progress) -> Floats:
        batches = (features[start : start + BATCH] for start in range(0, len(features), BATCH))
        return np.concatenate(list(map(self._batch_scores, batches)))

    def likeness(self, features: Rows) -> Floats:
        # Any change to a model asks for this, so it holds fewer clips at a time than scoring does.
        chunks, factors = in_chunks(np.arange(len(features)), 8), self.likeness_factors()
        return np.concatenate([likeness_of(self._logits(features[own]), factors) for own in chunks])

    def likeness_factors(self) -> Floats:
        """A class near the centre has low cosines even to its own clips, so it is raised."""
        streams, counts = self._in_float64, self.state[part_names(self.shape)[0]]["counts"]
        # The noise in a mean of few clips adds to its length, but not to its clips' cosines.
        lengths = np.array([each.lengths for each in streams]) + SHORTEST_SUMMARY
        lengths *= streams[0].scales / (1 + CLIP_NOISE / counts)
        relative = (lengths / lengths.mean(1, keepdims=True)).mean(0)
        relative = relative.clip(1 / MOST_CORRECTION, MOST_CORRECTION)
        factors: Floats = 1 / (len(streams) * streams[0].scales.mean() * relative)
        return factors

    def whitenings(self) -> list[Floats]:
        """Return each stream's matrix that evens out how clips vary within a class."""
        return [each.whitening.astype(np.float32) for each in self._in_float64]

    def memory(self) -> Memory:
        return Memory(statistics=stored_bytes(*self.state.values()))

    def prepare(self) -> None:
        self._require_device()
        self._in_float64  # noqa: B018

    def torch_module(self) -> "nn.Module":
        from reelkeep.model.gist_torch import NearestMeans

        return NearestMeans(self._nearest_means(), self.shape)

    def statistics(self) -> list["ClassStatistics"]:
        """Return a copy of each stream's statistics."""
        if not self.state:
            streams = self.shape.streams
            return [ClassStatistics.empty(each.width, len(streams) > 1) for each in streams]
        return [ClassStatistics.from_arrays(self.state[name]) for name in part_names(self.shape)]

    def _require_device(self) -> None:
        """gist needs no device, but one that was named and is not there is refused all the same."""
        if self.device not in ("auto", "cpu"):
            from reelkeep.encoders.encoder import choose_device

            choose_device(self.device)

    def _holding(self, statistics: list["ClassStatistics"]) -> Self:
        parts = zip(part_names(self.shape), statistics, strict=True)
        return replace(self, state={name: each.arrays() for name, each in parts})

    def _add(self, statistics: list["ClassStatistics"], task: TrainingClips, sign: int) -> None:
        for each in statistics:
            each.grow(task.class_count)
        with task.progress.stage(
            f"Task {task.index + 1}, statistics", len(task.classes)
        ) as advance:
            for label in task.classes:
                for chunk in in_chunks(np.flatnonzero(task.labels == label)):
                    views = [task.features(chunk, view) for view in range(1 + task.views)]
                    streams = split_streams(np.stack(views, 1), self.shape)
                    for each, stream in zip(statistics, streams, strict=True):
                        each.add(label, stream, self.settings.frame_scatter, sign)
                advance()

    def _nearest_means(self) -> list["NearestMean"]:
        settings, statistics = self.settings, self.statistics()
        scales = settings.logit_scales(statistics[0].counts, len(statistics))
        weights = np.where(np.arange(BLOCKS) == TREND, settings.order_weight, 1)
        return [
            NearestMean.of(
                own.means,
                own.whitening(settings.shrinkage),
                scales,
                weights * own.block_weights(),
                steps,
            )
            for own, (steps, _) in zip(statistics, self.shape.streams, strict=True)
        ]

    @cached_property
    def _in_float64(self) -> list["NearestMean"]:
        return [
            NearestMean(*(part.astype(float) for part in each)) for each in self._nearest_means()
        ]

    def _logits(self, clips: Floats) -> Floats:
        # On some CPUs, NumPy's products round a row by its place in the batch. Computing in float64
        # and rounding to float32 keeps a clip's scores from depending on that.
        logits: Floats = classify(self._in_float64, self.shape, clips.astype(float))[0]
        return logits.astype(np.float32).astype(float)

    def _batch_scores(self, clips: Floats) -> Floats:
        logits = self._logits(clips)
        odds = np.exp(logits - logits.max(1, keepdims=True))
        probabilities: Floats = odds / odds.sum(1, keepdims=True)
        return probabilities


def likeness_of(logits: Any, factors: Any) -> Any:
    """Turn logits (clips, labels) into the likeness of each clip to its best class."""
    best = logits.argmax(1)
    return (logits * factors)[np.arange(len(best)), best].clip(0, 1)


def unit_vectors(vectors: Any, shortest: float = 1e-12) -> Any:
    return vectors / ((vectors * vectors).sum(-1)[..., None] ** 0.5).clip(min=shortest)


def cosine_basis(length: int) -> Floats:
    """Return the matrix (COEFFICIENTS, length) that gives the first cosine coefficients."""
    times, orders = (np.arange(length) + 0.5) / length, np.arange(COEFFICIENTS)[:, None]
    scale = np.sqrt(1 + (orders > 0)) * (orders < length) / length
    basis: Floats = scale * np.cos(np.pi * orders * times)
    return basis


def summarise(frames: Any, basis: Any, library: ModuleType = np) -> Any:
    """Turn unit frames (clips, L, width) into summaries (clips, BLOCKS, width).

    The blocks are the first cosine coefficients over time (the mean, the trend and two bends),
    which see order, and the standard deviation over time, which sees motion of any phase.
    """
    coefficients = basis @ frames
    deviations = frames - coefficients[:, :1]
    spread = (deviations * deviations).mean(1)[:, None] ** 0.5
    return library.concatenate([coefficients, spread], 1)


class NearestMean(NamedTuple):
    """Classifies one stream by the cosine to each class's mean summary, once whitened."""

    basis: Any
    weights: Any
    whitening: Any
    centre: Any
    scales: Any
    prototypes: Any = None
    lengths: Any = None  # Those of the prototypes, before they were scaled to 1.

    @classmethod
    def of(
        cls, means: Floats, whitening: Floats, scales: Floats, block_weights: Floats, steps: int
    ) -> Self:
        own = cls(cosine_basis(steps), block_weights[:, None], whitening, means.mean(0), scales)
        whitened = own.whitened(means)
        prototypes = unit_vectors(whitened, SHORTEST_SUMMARY)
        own = own._replace(prototypes=prototypes, lengths=np.linalg.norm(whitened, axis=1))
        return cls(*(array.astype(np.float32) for array in own))

    def whitened(self, summaries: Any) -> Any:
        rows = (self.weights * (summaries - self.centre)).reshape(-1, self.whitening.shape[0])
        return (rows @ self.whitening).reshape(summaries.shape[0], -1)

    def direction(self, summaries: Any) -> Any:
        return unit_vectors(self.whitened(summaries), SHORTEST_SUMMARY)


def classify(
    classifiers: Sequence[NearestMean], shape: FeatureShape, features: Any, library: ModuleType = np
) -> tuple[Any, Any]:
    """Return logits and embeddings.

    The logits of one classifier per stream are added, which beats one classifier of them all.
    """
    logits, embeddings = [], []
    for each, stream in zip(classifiers, split_streams(features, shape), strict=True):
        embeddings.append(each.direction(summarise(unit_vectors(stream), each.basis, library)))
        logits.append(embeddings[-1] @ each.prototypes.T * each.scales)
    return sum(logits[1:], logits[0]), library.concatenate(embeddings, 1)


@dataclass
class ClassStatistics:
    """Sums over clips, which do not depend on the tasks, and from which clips can be taken out.

    They are held in float64 while they are updated, and stored in float32.
    """

    counts: Ints  # (classes,)
    means: Floats  # (classes, BLOCKS, width)
    scatter: Floats  # (width, width)
    # (BLOCKS,): each block's squared distances from its class's mean. Without it, all count alike.
    spreads: Floats | None = None

    @classmethod
    def empty(cls, width: int, weighs_blocks: bool = False) -> Self:
        counts, means = np.zeros(0, np.int64), np.zeros((0, BLOCKS, width))
        return cls(
            counts, means, np.zeros((width, width)), np.zeros(BLOCKS) if weighs_blocks else None
        )

    def grow(self, classes: int) -> None:
        added = classes - len(self.counts)
        self.counts = np.pad(self.counts, (0, added))
        self.means = np.pad(self.means, ((0, added), (0, 0), (0, 0)))

    def add(self, label: int, features: Floats, frame_scatter: float, sign: int = 1) -> None:
        """Add clips of one class (clips, views, frames, width), or with `sign` -1 take them out.

        A clip's views share its weight.
        """
        clips, views, length, width = features.shape
        frames = unit_vectors(features.astype(np.float64).reshape(-1, length, width))
        summaries = summarise(frames, cosine_basis(length))
        mean = summaries.mean(0)
        both = pooled(self.counts[label], self.means[label], sign * clips, mean)

        within_clips = frames - summaries[:, [APPEARANCE]]
        deviations = [
            (frame_scatter / length / views, within_clips),
            (1 / views, (summaries - mean)[:, [APPEARANCE, MOTION]]),
            (abs(both.weight), both.shift[[APPEARANCE, MOTION]]),
        ]
        rows = np.concatenate(
            [weight**0.5 * part.reshape(-1, width) for weight, part in deviations]
        )
        before = np.trace(self.scatter)
        (np.add if sign > 0 else np.subtract)(self.scatter, rows.T @ rows, out=self.scatter)
        if np.trace(self.scatter) < ROUNDING * before:
            self.scatter[:] = 0
        if self.spreads is not None:
            self.spreads += sign * np.square(summaries - mean).sum((0, 2)) / views
            self.spreads += both.weight * np.square(both.shift).sum(1)
        self.means[label] = both.mean
        self.counts[label] += sign * clips

    def merge(self, other: Self, labels: Ints) -> None:
        """Add another model's statistics. `labels` gives each of its classes' label here."""
        shifts = []
        for label, count, mean in zip(labels, other.counts, other.means, strict=True):
            both = pooled(self.counts[label], self.means[label], count, mean)
            shifts.append(both.weight**0.5 * both.shift)
            self.means[label] = both.mean
            self.counts[label] += count
        rows = np.concatenate([shift[[APPEARANCE, MOTION]] for shift in shifts])
        self.scatter += other.scatter + rows.T @ rows
        if self.spreads is not None and other.spreads is not None:
            self.spreads += other.spreads + np.square(shifts).sum((0, 2))
        else:
            self.spreads = None

    def join(self, label: int, into: int) -> None:
        """Count one class's clips for another too. The scatter has theirs already."""
        nothing = np.zeros_like(self.scatter), np.zeros(BLOCKS)
        own = type(self)(self.counts[[label]], self.means[[label]], *nothing)
        self.merge(own, np.array([into]))

    def remove(self, label: int) -> None:
        """The scatter keeps the share of any clips that were not taken out before."""
        self.counts, self.means = np.delete(self.counts, label), np.delete(self.means, label, 0)

    def block_weights(self) -> Floats:
        """Weigh each block by how far apart its class means are, beside its clips within classes.

        So the course in time counts less where the actions repeat, and more where they have one.
        """
        degrees = int((self.counts - 1).clip(0).sum())
        if self.spreads is None or not degrees:
            return np.ones(BLOCKS)
        between = self.means.var(0).sum(1)
        rounding = 1e-3 * between.sum() + SHORTEST_SUMMARY**2
        ratios = (between + rounding) / (self.spreads.clip(0) / degrees + rounding)
        weights: Floats = np.sqrt(ratios / ratios.max()).clip(LEAST_BLOCK_WEIGHT)
        return weights

    def whitening(self, shrinkage: float) -> Floats:
        width, trace = len(self.scatter), np.trace(self.scatter)
        covariance = np.eye(width)
        if trace > 1e-9 * self.counts.sum():  # Else every class is one still picture.
            covariance = (1 - shrinkage) * width / trace * self.scatter + shrinkage * covariance
        variances, axes = np.linalg.eigh(covariance)
        # A variance is below the shrinkage only if clips were taken out with inexact features.
        whitening: Floats = (axes / np.sqrt(variances.clip(shrinkage))) @ axes.T
        return whitening

    def arrays(self) -> Arrays:
        return {
            "counts": self.counts.copy(),
            "means": self.means.astype(np.float32),
            "scatter": self.scatter[np.triu_indices_from(self.scatter)].astype(np.float32),
        } | ({} if self.spreads is None else {"spreads": self.spreads.copy()})

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        width = arrays["means"].shape[-1]
        scatter, upper = np.zeros((width, width)), np.triu_indices(width)
        scatter[upper] = scatter.T[upper] = arrays["scatter"]
        spreads = arrays["spreads"].copy() if "spreads" in arrays else None
        return cls(arrays["counts"].copy(), arrays["means"].astype(np.float64), scatter, spreads)


def part_names(shape: FeatureShape) -> list[str]:
    return ["statistics", *(f"statistics.{n}" for n in range(1, len(shape.streams)))]


def statistics_bytes(classes: int, shape: FeatureShape) -> int:
    """Count each stream's class counts and mean blocks, its triangular matrix, and its spreads."""
    spreads = 8 * BLOCKS * (len(shape.streams) > 1)
    return sum(
        classes * (8 + 4 * BLOCKS * width) + 4 * width * (width + 1) // 2 + spreads
        for _, width in shape.streams
    )
