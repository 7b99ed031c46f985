"""FrameMaker, on TCD's classifier and balancing."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from reelkeep.core.arrays import Ints, Pixels
from reelkeep.research.methods.task import Task
from reelkeep.research.methods.trained.base import Batch, ClipClassifier, PixelClips, direction
from reelkeep.research.methods.trained.tcd import BalancingMethod
from reelkeep.research.methods.video_replay import fit_resumably
from reelkeep.research.settings.trained import FrameMakerSettings
from reelkeep.research.training.settings import TrainingSettings

STEPS_PER_EPOCH = 100  # Condensing is saved this often.


class FrameMaker(BalancingMethod[FrameMakerSettings]):
    """FrameMaker (Pei et al., 2022): each exemplar is condensed into one picture."""

    settings_type = FrameMakerSettings
    # A picture is condensed to give its clip's features as it is. A crop would undo that.
    augments_stored = False

    def objective(
        self, task: Task, clips: PixelClips, old: ClipClassifier | None
    ) -> Callable[[Batch], Tensor]:
        def loss(batch: Batch) -> Tensor:
            total, maps = cross_entropy(batch.logits, batch.labels), batch.new.maps
            if old is None:
                return total
            before = old.network(batch.frames)
            of_maps = torch.stack(list(map(_pooled_distance, maps, before.maps))).mean()
            cosines = (direction(maps[-1].mean((3, 4))) * direction(before.features)).sum(1)
            of_features = self.settings.feature_weight * (1 - cosines).mean()
            return total + self.settings.map_weight * of_maps + of_features

        return loss

    def pictures_of(self, task: Task, rows: Ints) -> Pixels:
        """Learn each clip's blend of frames, and a prompt that is added to it."""
        settings, label = self.settings, int(task.labels[rows[0]])
        clips = PixelClips(self.backbone, task)
        frames, targets = clips.plain(rows), self.features_of(clips, rows).mean(1)
        blends = nn.ParameterList([torch.zeros(frames.shape[:2], device=self.device)])
        prompts = nn.ParameterList([torch.zeros(frames[:, 0].shape, device=self.device)])
        levels = 255 * self.network.encoder.std  # A prompt is in the network's own units.

        def pictures(some: Ints) -> tuple[Tensor, Tensor]:
            blend = torch.einsum("nt,nthwc->nhwc", blends[0][some].softmax(1), frames[some].float())
            return blend, (blend + levels * prompts[0][some]).clamp(0, 255)

        def loss(some: Ints, _: np.random.Generator) -> Tensor:
            both = torch.cat(pictures(some))[:, None].expand(-1, *frames.shape[1:])
            features = self.network(both).features
            labels = torch.full((len(both),), label, device=self.device)
            misses: Tensor = features.mean(1) - targets[some].repeat(2, 1)
            distance = misses.square().sum(1).mean()
            return 2 * (distance + cross_entropy(self.classifier(features), labels))

        epochs = math.ceil(settings.condensing_steps / STEPS_PER_EPOCH)
        condensing = TrainingSettings(
            epochs=epochs,
            epoch_steps=math.ceil(settings.condensing_steps / epochs),
            batch_size=len(rows),
            learning_rate=settings.prompt_rate,
            schedule="constant",
            warmup_epochs=0,
            weight_decay=0,
        )
        fit_resumably(
            task,
            f"condensing class {label + 1}",
            [blends, prompts],
            loss,
            clips=len(rows),
            settings=condensing,
            device=self.device,
            clips_at_once=self.backbone.clips_at_once,
            rate_name="prompt_rate",
            rate_factors={blends: settings.blend_rate / settings.prompt_rate},
        )
        self.classifier.zero_grad()
        condensed = pictures(np.arange(len(rows)))[1].detach()
        return np.asarray(condensed.round().cpu()[:, None], np.uint8)


def _pooled_distance(new: Tensor, old: Tensor) -> Tensor:
    """Compare a stage's squared maps by their sums along each side, as PODNet does."""

    def pooled(maps: Tensor) -> Tensor:
        squares = maps.square().flatten(0, 1)
        return normalize(torch.cat([squares.sum(2), squares.sum(3)], 2).flatten(1))

    distances: Tensor = (pooled(new) - pooled(old)).norm(dim=1)
    return distances.mean()
