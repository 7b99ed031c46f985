"""TCD's classifier and its final balancing, which FrameMaker and HCE take over."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from reelkeep.core.arrays import Ints
from reelkeep.methods.fitting import fit_resumably
from reelkeep.methods.settings.trained import BalancingSettings
from reelkeep.methods.task import Task
from reelkeep.methods.trained.base import Batch, Predictor, direction
from reelkeep.methods.trained.clips import TrainingClips
from reelkeep.methods.trained.replaying import ReplayingMethod
from reelkeep.nn.frame_classifiers import DistanceClassifier

S = TypeVar("S", bound=BalancingSettings)


class BalancingMethod(ReplayingMethod[S]):
    classifier: DistanceClassifier

    @abstractmethod
    def objective(
        self, task: Task, clips: TrainingClips, old: Predictor | None
    ) -> Callable[[Batch], Tensor]:
        """Return the loss of the main stage."""

    def class_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return cross_entropy(logits, labels)

    def new_classifier(self) -> DistanceClassifier:
        return DistanceClassifier(self.shape.width, 0.0)

    def train_task(self, task: Task, clips: TrainingClips, old: Predictor | None) -> None:
        """A new class starts at its mean direction. The old ones' vectors stay as they are."""
        weight, known = self.classifier.weight.detach(), int(np.count_nonzero(task.earlier_clips))
        length = weight[:known].norm(dim=1).mean() if known else 1
        new = range(known, task.class_count)
        for label, features in self.features_by_class(task, clips, new, "class means"):
            weight[label] = length * normalize(direction(features).mean(0), dim=0)
        self.classifier.fixed = known
        self.fit(task, clips, self.objective(task, clips, old))
        self.classifier.fixed = 0

    def after_memory(self, task: Task) -> None:
        settings, clips = self.settings, TrainingClips(self.backbone, None, self.store)
        if not (task.index and settings.balancing_epochs):
            return

        def loss(rows: Ints, random: np.random.Generator) -> Tensor:
            batch = self.forward(clips, rows, random)
            return self.class_loss(batch.logits, batch.labels)

        own = {"epochs": settings.balancing_epochs, "learning_rate": settings.balancing_rate}
        fit_resumably(
            task,
            "balancing",
            [self.classifier],
            loss,
            clips=len(clips),
            settings=settings.model_copy(update=own | {"schedule": "constant"}),
            device=self.device,
            clips_at_once=self.backbone.clips_at_once,
            rate_name="balancing_rate",
        )
