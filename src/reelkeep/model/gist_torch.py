"""gist's classifier as a torch module, for exports and for methods that build on it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from reelkeep.core.spec import FeatureShape
from reelkeep.model.gist import NearestMean, classify


class NearestMeans(nn.Module):
    def __init__(self, classifiers: Sequence[NearestMean], shape: FeatureShape) -> None:
        super().__init__()
        self.shape, self.streams = shape, nn.ModuleList(nn.Module() for _ in classifiers)
        for holder, classifier in zip(self.streams, classifiers, strict=True):
            for name, array in classifier._asdict().items():
                holder.register_buffer(name, torch.tensor(array))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        classifiers = [
            NearestMean(*(getattr(holder, name) for name in NearestMean._fields))
            for holder in self.streams
        ]
        return classify(classifiers, self.shape, features, torch)
