"""The RGB frame interpolation of ESSENTIAL's Table 3 (b), with FFmpeg's filter in place of FILM.

An exemplar's missing frames are interpolated from the pictures that are kept. The encoder is
frozen, so the result is encoded once, and its features are stored in place of the pictures.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from reelkeep.core.arrays import Floats, Ints
from reelkeep.core.results import Memory
from reelkeep.memory.accounting import paper_pixel_bytes
from reelkeep.methods.replay import Replay
from reelkeep.methods.settings.head import InterpolationSettings
from reelkeep.methods.task import Task
from reelkeep.video.interpolation import between


class _IgnoringFrames(nn.Module):
    def __init__(self, head: nn.Module) -> None:
        super().__init__()
        self.head = head

    def forward(self, features: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        logits, embedding = self.head(features)
        return logits, embedding


class RgbInterpolation(Replay):
    settings_type = InterpolationSettings

    @torch.no_grad()
    def remembered(self, task: Task, rows: Ints, frames: Ints) -> tuple[Floats, Ints]:
        """Before the first kept frame and after the last, that frame stands in."""
        steps, features = np.arange(self.shape.frames), task.features(rows)
        for row, own, kept in zip(rows[:, None], features, frames, strict=True):
            (pictures,) = task.frames(row)
            own[:] = own[steps.clip(kept[0], kept[-1])]
            for first, last in pairwise(kept):
                if count := last - first - 1:
                    made = np.stack(between(pictures[first], pictures[last], count))
                    own[first + 1 : last] = self.backbone.encode(made[None])[0].cpu().numpy()
        return features, np.tile(steps, (len(rows), 1))

    def predictor(self) -> nn.Module:
        return _IgnoringFrames(self.head)

    def memory(self) -> Memory:
        pictures = len(self.exemplars) * self.stored_frames
        return replace(super().memory(), paper=paper_pixel_bytes(pictures))
