"""RGB frame interpolation, with FFmpeg's filter in place of FILM."""

from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import av
import numpy as np
import torch
from torch import Tensor, nn

from reelkeep.core.arrays import Floats, Ints, Pixels
from reelkeep.core.results import Memory
from reelkeep.research.memory import paper_pixel_bytes
from reelkeep.research.methods.replay import Replay
from reelkeep.research.methods.task import Task
from reelkeep.research.settings.features import InterpolationSettings

# The filter needs frames on both sides of those that it works between.
ORDER = 0, 0, 1, 1, 1

OPTIONS = "mi_mode=mci:mc_mode=aobmc:me_mode=bidir:scd=none"


class RgbInterpolation(Replay):
    """Replay of interpolated pictures, as in ESSENTIAL's Table 3 (b).

    An exemplar's missing frames are interpolated from the pictures that are kept. The encoder is
    frozen, so the result is encoded once, and its features are stored in place of the pictures.
    """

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


def between(first: Pixels, last: Pixels, count: int) -> list[Pixels]:
    """Return `count` pictures evenly between two of one size, by FFmpeg's motion interpolation."""
    graph, (height, width, _) = av.filter.Graph(), first.shape
    graph.link_nodes(
        graph.add_buffer(width=width, height=height, format="rgb24", time_base=Fraction(1)),
        graph.add("minterpolate", f"fps={count + 1}:{OPTIONS}"),
        graph.add("buffersink"),
    ).configure()
    for second, which in enumerate(ORDER):
        picture = np.ascontiguousarray((first, last)[which])
        frame = av.VideoFrame.from_ndarray(picture, "rgb24")
        frame.pts, frame.time_base = second, Fraction(1)
        graph.vpush(frame)
    graph.vpush(None)
    pictures = {}
    with suppress(EOFError):
        while True:
            frame = graph.vpull()
            pictures[frame.pts] = frame.to_ndarray(format="rgb24").astype(np.uint8)
    return [pictures[count + 2 + number] for number in range(count)]


class _IgnoringFrames(nn.Module):
    def __init__(self, head: nn.Module) -> None:
        super().__init__()
        self.head = head

    def forward(self, features: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        logits, embedding = self.head(features)
        return logits, embedding
