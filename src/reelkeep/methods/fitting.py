"""Running a resumable training stage, for methods that use the backbone's pixels or text."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from reelkeep.methods.task import Task
from reelkeep.training.accumulate import LossOf
from reelkeep.training.loop import LongStage, train
from reelkeep.training.settings import TrainingSettings


def fit_resumably(
    task: Task,
    stage: str,
    modules: Sequence[nn.Module],
    loss_of: LossOf,
    *,
    clips: int,
    settings: TrainingSettings,
    device: torch.device,
    **options: Any,
) -> None:
    """`options` are those of `LongStage`."""
    with task.seeded(stage, device) as random:
        train(
            modules,
            loss_of,
            clips=clips,
            epochs=settings.epochs,
            settings=settings,
            random=random,
            progress=task.progress,
            description=f"Task {task.index + 1}, {stage}",
            long=LongStage(task.checkpoints, **options),
        )
