"""Class statistics: counts, mean summaries and one scatter matrix.

They are sums over clips, so they do not depend on how the clips were grouped into tasks, and clips
can be taken out again.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reelkeep.core.arrays import Arrays, Floats, Ints
from reelkeep.core.sums import ROUNDING, pooled
from reelkeep.nn.summaries import APPEARANCE, BLOCKS, MOTION, cosine_basis, summarise, unit_vectors


@dataclass
class ClassStatistics:
    """Held in float64 while it is updated, and stored in float32."""

    counts: Ints  # (classes,)
    means: Floats  # (classes, BLOCKS, width)
    scatter: Floats  # (width, width)

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros((0, BLOCKS, width)), np.zeros((width, width)))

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
        self.means[label] = both.mean
        self.counts[label] += sign * clips

    def merge(self, other: Self, labels: Ints) -> None:
        """Add another model's statistics. `labels` gives each of its classes' label here."""
        shifts = []
        for label, count, mean in zip(labels, other.counts, other.means, strict=True):
            both = pooled(self.counts[label], self.means[label], count, mean)
            shifts.append(both.weight**0.5 * both.shift[[APPEARANCE, MOTION]])
            self.means[label] = both.mean
            self.counts[label] += count
        rows = np.concatenate(shifts)
        self.scatter += other.scatter + rows.T @ rows

    def join(self, label: int, into: int) -> None:
        """Count one class's clips for another too. The scatter has theirs already."""
        own = type(self)(self.counts[[label]], self.means[[label]], np.zeros_like(self.scatter))
        self.merge(own, np.array([into]))

    def remove(self, label: int) -> None:
        """The scatter keeps the share of any clips that were not taken out before."""
        self.counts, self.means = np.delete(self.counts, label), np.delete(self.means, label, 0)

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
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        width = arrays["means"].shape[-1]
        scatter, upper = np.zeros((width, width)), np.triu_indices(width)
        scatter[upper] = scatter.T[upper] = arrays["scatter"]
        return cls(arrays["counts"].copy(), arrays["means"].astype(np.float64), scatter)
