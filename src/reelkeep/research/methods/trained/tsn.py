"""vCLIMB's baselines on TSN: fine-tuning, iCaRL and BiC."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, dropout

from reelkeep.core.arrays import Ints, Pixels, in_chunks, uniform_frames
from reelkeep.research.methods.bic import bic_loss, correct_bias, hold_out
from reelkeep.research.methods.icarl import icarl_loss
from reelkeep.research.methods.task import Task
from reelkeep.research.methods.trained.base import Batch, ClipClassifier, PixelClips, TrainedMethod
from reelkeep.research.methods.trained.replaying import ReplayingMethod
from reelkeep.research.settings.trained import TsnBicSettings, TsnIcarlSettings, TsnSettings

S = TypeVar("S", bound=TsnIcarlSettings)


class TsnFinetune(TrainedMethod[TsnSettings]):
    """vCLIMB's lower bound (Villa et al., 2022): a TSN, fine-tuned on each task alone."""

    settings_type = TsnSettings

    def learn(self, task: Task) -> None:
        self.prepare(task)
        clips = PixelClips(self.backbone, task)
        self.fit(task, clips, lambda batch: cross_entropy(batch.logits, batch.labels))


class TsnReplaying(ReplayingMethod[S]):
    """A TSN with stored pictures, and optionally temporal consistency or SMILE's single frames."""

    def action_loss(self, batch: Batch) -> Tensor:
        """With temporal consistency, half of the cross-entropy is that of the thinned clip."""
        loss, frames = cross_entropy(batch.logits, batch.labels), self.shape.frames
        if not self.settings.temporal_consistency:
            return loss
        kept = uniform_frames(frames, max(min(self.settings.frames_kept(frames), frames // 2), 1))
        features = self.network(batch.frames[:, kept.tolist()]).features
        thinned = self.classifier(dropout(features, self.settings.dropout))
        return (loss + cross_entropy(thinned, batch.labels)) / 2

    def pictures_of(self, task: Task, rows: Ints) -> Pixels:
        if not self.settings.smile:
            return super().pictures_of(task, rows)
        with task.seeded(f"frames of {task.labels[rows[0]]}", self.device) as random:
            chosen = zip(
                rows[:, None], random.integers(self.shape.frames, size=len(rows)), strict=True
            )
        return np.concatenate([task.frames(row)[:, [frame]] for row, frame in chosen])

    def logits_of(self, classifier: torch.nn.Module, clips: PixelClips, rows: Ints) -> Tensor:
        with torch.no_grad():
            return torch.cat(
                [classifier(self.features_of(clips, some)) for some in in_chunks(rows)]
            )


class TsnIcarl(TsnReplaying[TsnIcarlSettings]):
    """vCLIMB's iCaRL (Villa et al., 2022): sigmoid distillation and the nearest exemplar mean."""

    settings_type = TsnIcarlSettings

    def train_task(self, task: Task, clips: PixelClips, old: ClipClassifier | None) -> None:
        """The old model's answers are computed once, on clips that are not augmented."""
        if old is None:
            self.fit(task, clips, self.action_loss)
            return
        before = self.logits_of(old.classifier, clips, np.arange(len(clips)))

        def loss(batch: Batch) -> Tensor:
            return icarl_loss(self.action_loss(batch), batch.logits, before[batch.rows])

        self.fit(task, clips, loss)


class TsnBic(TsnReplaying[TsnBicSettings]):
    """vCLIMB's BiC (Villa et al., 2022): distillation, then a correction of the bias."""

    settings_type = TsnBicSettings

    def train_task(self, task: Task, clips: PixelClips, old: ClipClassifier | None) -> None:
        if old is None:
            self.fit(task, clips, self.action_loss)
            return

        def loss(batch: Batch) -> Tensor:
            before, _ = old(None, batch.frames)
            heat = self.settings.temperature
            return bic_loss(self.action_loss(batch), batch.logits, before, heat)

        if (known := int(np.count_nonzero(task.earlier_clips))) == task.class_count:
            self.fit(task, clips, loss)
            return
        count = max(round(self.settings.held_out * max(self.store.counts.values(), default=0)), 1)
        trained, held_out = hold_out(task, clips.labels, count)
        self.fit(task, clips, loss, trained)
        logits = self.logits_of(self.classifier, clips, held_out)
        correct_bias(self.classifier, logits, clips.labels[held_out], known)
