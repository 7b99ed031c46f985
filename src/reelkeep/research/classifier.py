"""A trained `Method` behind the `Classifier` seam."""

from dataclasses import fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from torch import nn

from reelkeep.core import VERSION
from reelkeep.core.arrays import Floats, FramesOf, Ints
from reelkeep.core.files import arrays_hash, digest
from reelkeep.core.progress import Progress
from reelkeep.core.results import Memory
from reelkeep.data.feature_set import Rows
from reelkeep.encoders.backbone import Backbone
from reelkeep.encoders.encoder import choose_device
from reelkeep.encoders.resolve import text_spec
from reelkeep.encoders.views import ClipFrames, augmented_views
from reelkeep.inference.torch_scores import score, score_frames
from reelkeep.model.classifier import Classifier, MethodSettings, Resuming, TrainingClips
from reelkeep.research.methods.base import Method
from reelkeep.research.methods.diagnostics import SelectsTasks
from reelkeep.research.methods.task import Task
from reelkeep.research.registry import method_class
from reelkeep.research.training.resume import Checkpoints, checkpoints_in


class MethodClassifier(Classifier[MethodSettings]):
    """A `Method` changes as it learns, so each change is made by a new instance of it."""

    @cached_property
    def method(self) -> Method[Any]:
        """The instance that predicts. It must not be changed."""
        return self._new_method()

    @property
    def cheap_to_learn(self) -> bool:
        return method_class(self.name).cheap_to_learn

    def learned(self, clips: TrainingClips, resuming: Resuming | None = None) -> Self:
        method, source = self._new_method(), self.source
        task = Task(*(getattr(clips, each.name) for each in fields(clips)))
        if source.encoders and self.settings.needs().frames:
            views = augmented_views(source.settings.views, source.settings.flip)
            frames = ClipFrames(clips.data.clips, source.encoders[0], views)
            task = replace(task, checkpoints=self._checkpoints(clips, resuming), _frames=frames)
        method.learn(task)
        return self._holding(method)

    def without_class(self, label: int) -> Self:
        (method := self._new_method()).forget(label)
        return self._holding(method)

    def scores(self, features: Rows, frames: FramesOf | None, progress: Progress) -> Floats:
        if frames and self.settings.needs().frames:
            return score_frames(self._predictor, features, frames, self.method.device, progress)
        return score(self._predictor, features, self.method.device)

    def selects_own_task(self, features: Rows, labels: Ints) -> NDArray[np.bool_] | None:
        if isinstance(self.method, SelectsTasks):
            return self.method.selects_own_task(features, labels)
        return None

    def memory(self) -> Memory:
        return self.method.memory()

    def prepare(self) -> None:
        self._predictor  # noqa: B018

    def torch_module(self) -> nn.Module:
        return self._predictor

    @cached_property
    def _predictor(self) -> nn.Module:
        return self.method.predictor()

    def _new_method(self) -> Method[Any]:
        settings, source = self.settings, self.source
        method = method_class(self.name)(settings, self.shape, choose_device(self.device))
        if settings.needs().text or settings.needs().frames:
            at_once = source.settings.clips_at_once
            method.backbone = Backbone(lambda: text_spec(source, self.name), method.device, at_once)
        if self.state:
            method.load_state(self.state)
        return method

    def _holding(self, method: Method[Any]) -> Self:
        after = replace(self, state=method.state())
        vars(after)["method"] = method
        return after

    def _checkpoints(self, clips: TrainingClips, resuming: Resuming | None) -> Checkpoints:
        """Name the checkpoints of a task by all that its training depends on."""
        if resuming is None or resuming.folder is None:
            return Checkpoints()
        data, state = clips.data, {name: arrays_hash(part) for name, part in self.state.items()}
        task = data.labels, data.hashes, choose_device(self.device).type
        key = digest(VERSION, resuming.identity(), state, task)
        checkpoints = checkpoints_in(resuming.folder, key, data.hashes)
        resuming.when_saved.append(checkpoints.discard)
        return checkpoints
