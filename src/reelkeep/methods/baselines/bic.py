"""BiC (Wu et al., 2019): distillation, then a correction of the bias towards the new classes."""

import numpy as np
import torch
from torch import Tensor

from reelkeep.core.arrays import Ints, in_chunks
from reelkeep.methods.baselines import bias, losses
from reelkeep.methods.baselines.distilling import Batch, DistillingMethod
from reelkeep.methods.settings.baselines import BicSettings
from reelkeep.methods.task import Task
from reelkeep.nn.head import Head


class Bic(DistillingMethod[BicSettings]):
    settings_type = BicSettings

    def loss_against_old(self, batch: Batch, action: Tensor) -> Tensor:
        return losses.bic(action, batch.logits, batch.old_logits, self.settings.temperature)

    def train_task(self, task: Task, old: Head | None, rows: Ints) -> None:
        known = int(np.count_nonzero(task.earlier_clips))
        if old is None or known == task.class_count:
            super().train_task(task, old, rows)
            return
        labels, slots = self.all_labels(task), self.settings.budget(self.shape.frames).exemplars
        count = max(round(self.settings.held_out * slots), 1)
        trained, held_out = bias.hold_out(task, labels, count)
        super().train_task(task, old, trained)
        with torch.no_grad():
            embeddings = [
                self.embed(
                    self.head, task.features(r[r < len(task)]), r[r >= len(task)] - len(task)
                )
                for r in in_chunks(held_out)
            ]
            logits = self.head.classifier(torch.cat(embeddings))
        bias.correct(self.head.classifier, logits, labels[held_out], known)
