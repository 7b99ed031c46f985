"""Class statistics: counts, mean summaries and one scatter matrix.

They are sums over clips, so they do not depend on how the clips were grouped into tasks.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from reelkeep.core.arrays import Arrays, Floats, Ints
from reelkeep.nn.gist import APPEARANCE, BLOCKS, MOTION, NearestMean, summarise, unit_frames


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

    def add(self, label: int, features: Floats, frame_scatter: float) -> None:
        """Add clips of one class (clips, views, frames, width). Views share a clip's weight."""
        clips, views, length, width = features.shape
        frames = unit_frames(torch.tensor(features, dtype=torch.float64).flatten(0, 1))
        summaries = summarise(frames).numpy()
        mean, earlier = summaries.mean(0), int(self.counts[label])
        shift = mean - self.means[label]

        within_clips = frames.numpy() - summaries[:, [APPEARANCE]]
        deviations = [
            (frame_scatter / length / views, within_clips),
            (1 / views, (summaries - mean)[:, [APPEARANCE, MOTION]]),
            # What the two groups of clips gain in scatter by being measured from one mean.
            (earlier * clips / (earlier + clips), shift[[APPEARANCE, MOTION]]),
        ]
        rows = np.concatenate(
            [weight**0.5 * part.reshape(-1, width) for weight, part in deviations]
        )
        self.scatter += rows.T @ rows
        self.means[label] += shift * clips / (earlier + clips)
        self.counts[label] += clips

    def remove(self, label: int) -> None:
        """The class's share of the scatter stays: it cannot be told from the others'."""
        self.counts, self.means = np.delete(self.counts, label), np.delete(self.means, label, 0)

    def classifier(self, shrinkage: float, scales: Floats, trend_weight: float) -> NearestMean:
        width, trace = len(self.scatter), np.trace(self.scatter)
        covariance = torch.eye(width, dtype=torch.float64)
        if trace > 1e-9 * self.counts.sum():  # Else every class is one still picture.
            covariance = torch.lerp(
                torch.tensor(self.scatter * width / trace), covariance, shrinkage
            )
        variances, axes = torch.linalg.eigh(covariance)
        whitening = (axes / variances.sqrt()) @ axes.T
        means = torch.tensor(self.means)
        return NearestMean(means, whitening, torch.tensor(scales), trend_weight).float()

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
