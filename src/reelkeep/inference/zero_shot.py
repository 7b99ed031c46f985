"""Scoring clips against class names that were never taught."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from reelkeep.core.arrays import Floats
from reelkeep.data.feature_set import Rows
from reelkeep.encoders.backbone import Backbone
from reelkeep.encoders.resolve import text_spec
from reelkeep.inference.torch_scores import score
from reelkeep.model.record import Record

CPU = torch.device("cpu")


class ZeroShot:
    """Scores clips by the cosine of their mean frame to each name, times the logit scale."""

    def __init__(self, record: Record) -> None:
        self._text = Backbone(lambda: text_spec(record.source, "Zero-shot prediction"), CPU).text
        self._template = record.settings.get("template", "{}")
        self._keys: dict[str, Floats] = {}

    def scores(self, features: Rows, names: Sequence[str]) -> Floats:
        """Return probabilities (clips, names)."""
        if not len(features):
            return np.empty((0, len(names)))
        if new := [name for name in names if name not in self._keys]:
            self._keys.update(zip(new, self._text.embed(new, self._template), strict=True))
        keys = self._text.scale * np.stack([self._keys[name] for name in names])
        return score(_Cosines(self._text.projection, keys), features, CPU)

    def beside(
        self, taught_scores: Floats, features: Rows, taught: Sequence[str], untaught: Sequence[str]
    ) -> Floats:
        """Combine the model's scores with zero-shot ones, as (clips, taught + untaught).

        The text encoder first gives probabilities over all names. The total of the taught names is
        then divided among them by the model's scores, since the two kinds of score are not
        comparable.
        """
        scores = self.scores(features, [*taught, *untaught])
        share = scores[:, : len(taught)].sum(1, keepdims=True)
        return np.concatenate([share * taught_scores, scores[:, len(taught) :]], 1)


class _Cosines(nn.Module):
    def __init__(self, projection: Floats, keys: Floats) -> None:
        super().__init__()
        self.projection, self.keys = torch.tensor(projection), torch.tensor(keys)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        frames = features @ self.projection.T if self.projection.numel() else features
        clips = normalize(normalize(frames, dim=2).mean(1))
        return clips @ self.keys.T, clips
