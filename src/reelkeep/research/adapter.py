"""Adapt a new model's encoder to its first task, for whichever method then learns from it."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from reelkeep.core.arrays import Arrays, Ints
from reelkeep.core.errors import DataError
from reelkeep.core.files import digest
from reelkeep.core.progress import Progress
from reelkeep.core.ranks import from_first_rank, rank
from reelkeep.data.clips import ClipSet
from reelkeep.encoders.adapter import Adapter
from reelkeep.encoders.backbone import Backbone
from reelkeep.encoders.cache import ADAPTERS, PIPELINE_VERSION, TRAINING
from reelkeep.encoders.encoder import choose_device
from reelkeep.encoders.views import ClipFrames, augmented_views
from reelkeep.model.model import ADAPTER, Model
from reelkeep.model.record import Record
from reelkeep.model.registry import method_settings
from reelkeep.research.nn.layers import linear, to_arrays
from reelkeep.research.training.loop import LongStage, train
from reelkeep.research.training.randomness import seeded
from reelkeep.research.training.resume import CheckpointFolder, Checkpoints, checkpoints_in
from reelkeep.research.training.settings import TrainingSettings

log = logging.getLogger(__name__)

WEIGHTS = "weights"


def adapt(model: Model, base: ClipSet, uncached: Path | None = None) -> Model:
    """Return a model that has learned nothing but its adapter.

    `base` holds the first task's usable, identified clips. An adapter that was trained on them
    before is reused. Without the cache, it and its unfinished training are kept in `uncached`.
    """
    record, source = model.record, model.source
    (spec,), settings = source.encoders, source.spec.settings
    names = sorted(set(base.labels))
    if len(names) < 2:
        raise DataError(
            "the adapter is trained to tell the first task's classes apart, so that task needs at "
            "least two.",
            "Add a class, or leave out the adapter.",
            input=base.source,
        )
    base = replace(base, clips=tuple(sorted(base.clips, key=lambda clip: (clip.label, clip.hash))))
    training, device = _training_settings(record), choose_device(source.device)
    views, labels = (
        augmented_views(settings.views, settings.flip),
        np.searchsorted(names, base.labels),
    )
    key = digest(
        [PIPELINE_VERSION, spec.identity(), base.hashes, labels.tolist(), device.type],
        [settings.bottleneck(spec.width), record.seed, training.model_dump(), [*map(str, views)]],
    )
    folder = source.cache_folder(ADAPTERS) or uncached
    stored = CheckpointFolder(folder / key, base.hashes) if folder else Checkpoints()
    if weights := from_first_rank(stored.load(WEIGHTS)):
        log.info("Reusing the adapter that was trained on this base task.")
    else:
        unfinished = source.cache_folder(TRAINING) or uncached
        checkpoints = checkpoints_in(unfinished, digest(key), base.hashes)
        backbone = Backbone(lambda: spec, device, settings.clips_at_once)
        frames = ClipFrames(base.clips, spec, views)
        weights = train_adapter(record, backbone, frames, labels, source.progress, checkpoints)
        if not rank():
            stored.save(WEIGHTS, weights)
            checkpoints.discard()
    return replace(model.with_source(source.with_adapter(weights)), state={ADAPTER: weights})


def train_adapter(
    record: Record,
    backbone: Backbone,
    frames: ClipFrames,
    labels: Ints,
    progress: Progress,
    checkpoints: Checkpoints,
) -> Arrays:
    """Train as in AIM, under a linear classifier on the mean frame, which is then thrown away."""
    (length, width), device = backbone.spec.shape, backbone.device
    settings, training = record.source.settings, _training_settings(record)

    def loss(batch: Ints, random: np.random.Generator) -> Tensor:
        clips = frames(batch, random.integers(1 + settings.views, size=len(batch)))
        logits = classifier(backbone.encode(clips, adapter=adapter).mean(1))
        return cross_entropy(logits, torch.tensor(labels[batch], device=device))

    with seeded(record.seed, 0, "adapter", device) as random:
        adapter = Adapter(width, settings.bottleneck(width), backbone.layers, length).to(device)
        classifier = linear(width, int(labels.max()) + 1).to(device)
        train(
            [adapter, classifier],
            loss,
            clips=len(labels),
            epochs=training.epochs,
            settings=training,
            random=random,
            progress=progress,
            description="Adapter",
            long=LongStage(checkpoints, backbone.clips_at_once, "adapter_rate"),
        )
    return to_arrays(adapter)


def _training_settings(record: Record) -> TrainingSettings:
    """Take only the epochs and batch size from the method, so that ablations share one adapter."""
    settings, method = record.source.settings, method_settings(record)
    usual = method if isinstance(method, TrainingSettings) else TrainingSettings()
    return TrainingSettings(
        epochs=settings.adapter_epochs or usual.epochs,
        batch_size=usual.batch_size,
        learning_rate=settings.adapter_rate,
        epoch_steps=1,
        tiny_epoch_steps=1,
    )
