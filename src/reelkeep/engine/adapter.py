"""Giving a new model its adapter: trained on the base task, or as it was trained on it before."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from reelkeep.backbones.backbone import Backbone
from reelkeep.backbones.device import choose_device
from reelkeep.core.arrays import Arrays
from reelkeep.core.digests import arrays_hash, digest
from reelkeep.core.errors import DataError
from reelkeep.core.ranks import from_first_rank, rank
from reelkeep.data.clips import ClipSet
from reelkeep.engine.checkpoints import CheckpointFolder, checkpoints_in
from reelkeep.engine.feed import Feed
from reelkeep.engine.setup import method_settings
from reelkeep.features.cache import ADAPTERS, PIPELINE_VERSION, TRAINING
from reelkeep.features.frames import ClipFrames
from reelkeep.features.views import augmented_views
from reelkeep.methods.adapting import AdapterRecipe, train_adapter
from reelkeep.storage.snapshot import ADAPTER, Record, Snapshot
from reelkeep.training.resume import Checkpoints
from reelkeep.training.settings import TrainingSettings

log = logging.getLogger(__name__)

WEIGHTS = "weights"


def with_adapter(
    record: Record, base: ClipSet, feed: Feed, uncached: Path | None = None
) -> Snapshot:
    """A model that has learned nothing but its adapter. `base` holds usable, identified clips.

    Without the cache, the adapter and its unfinished training are kept in `uncached`.
    """
    spec = record.spec
    assert spec is not None
    names = sorted(set(base.labels))
    if len(names) < 2:
        raise DataError(
            f"{base.source}: the adapter is trained to tell the first task's classes apart, so "
            "that task needs at least two. Add a class, or leave out the adapter."
        )
    base = replace(base, clips=tuple(sorted(base.clips, key=lambda clip: (clip.label, clip.hash))))
    recipe, device = _recipe(record), choose_device(feed.device)
    views = augmented_views(record.features.views, record.features.flip)
    labels = np.searchsorted(names, base.labels)
    key = digest(
        [PIPELINE_VERSION, spec.identity(), base.hashes, labels.tolist(), device.type],
        [recipe.bottleneck, recipe.seed, recipe.training.model_dump(), list(map(str, views))],
    )
    folder = feed.cache_folder(ADAPTERS) or uncached
    stored = CheckpointFolder(folder / key) if folder else Checkpoints()
    weights: Arrays | None = from_first_rank(stored.load(WEIGHTS))
    if weights:
        log.info("Reusing the adapter that was trained on this base task.")
    else:
        checkpoints = checkpoints_in(feed.cache_folder(TRAINING) or uncached, digest(key))
        backbone = Backbone(lambda: spec, device, record.features.clips_at_once)
        frames = ClipFrames(base.clips, spec, views)
        weights = train_adapter(backbone, frames, labels, recipe, feed.progress, checkpoints)
        if not rank():
            stored.save(WEIGHTS, weights)
            checkpoints.discard()
    adapted = spec.model_copy(update={"adapter": arrays_hash(weights)})
    return Snapshot(record.changed(spec=adapted), {ADAPTER: weights})


def _recipe(record: Record) -> AdapterRecipe:
    """Epochs and batch size are the method's, if it trains. The rest is the same for all methods,
    so that the variants of an ablation share one adapter."""
    assert record.spec is not None
    features, method = record.features, method_settings(record)
    usual = method if isinstance(method, TrainingSettings) else TrainingSettings()
    training = TrainingSettings(
        epochs=features.adapter_epochs or usual.epochs,
        batch_size=usual.batch_size,
        learning_rate=features.adapter_rate,
        epoch_steps=1,
        tiny_epoch_steps=1,
    )
    bottleneck = features.bottleneck(record.spec.width)
    return AdapterRecipe(bottleneck, features.views, record.seed, training)
