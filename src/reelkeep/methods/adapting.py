"""Training the adapter on a base task, for whichever method then learns from its features."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from reelkeep.backbones.adapter import Adapter
from reelkeep.backbones.backbone import Backbone
from reelkeep.core.arrays import Arrays, Ints
from reelkeep.core.progress import Progress
from reelkeep.features.frames import ClipFrames
from reelkeep.nn.layers import linear
from reelkeep.nn.weights import to_arrays
from reelkeep.training.loop import Long, train
from reelkeep.training.randomness import seeded
from reelkeep.training.resume import Checkpoints
from reelkeep.training.settings import TrainingSettings


@dataclass(frozen=True)
class AdapterRecipe:
    """With the clips and the backbone, all that decides the adapter's weights."""

    bottleneck: int
    views: int
    seed: int
    training: TrainingSettings


def train_adapter(
    backbone: Backbone,
    frames: ClipFrames,
    labels: Ints,
    recipe: AdapterRecipe,
    progress: Progress,
    checkpoints: Checkpoints,
) -> Arrays:
    """As in AIM, under a linear classifier on the mean over frames, which is then thrown away."""
    (length, width), device = backbone.spec.shape, backbone.device

    def loss(batch: Ints, random: np.random.Generator) -> Tensor:
        clips = frames(batch, random.integers(1 + recipe.views, size=len(batch)))
        logits = classifier(backbone.encode(clips, adapter=adapter).mean(1))
        return cross_entropy(logits, torch.tensor(labels[batch], device=device))

    with seeded(recipe.seed, 0, "adapter", device) as random:
        adapter = Adapter(width, recipe.bottleneck, backbone.layers, length).to(device)
        classifier = linear(width, int(labels.max()) + 1).to(device)
        train(
            [adapter, classifier],
            loss,
            clips=len(labels),
            epochs=recipe.training.epochs,
            settings=recipe.training,
            random=random,
            progress=progress,
            description="Adapter",
            long=Long(checkpoints, backbone.clips_at_once, "adapter_rate"),
        )
    return to_arrays(adapter)
