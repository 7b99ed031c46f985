"""ViT. A frame's feature is the class token; classification checkpoints have no pooling layer."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn
from transformers import ViTModel

from reelkeep.backbones.encoder import FrameEncoder, pretrained


class VitEncoder(FrameEncoder):
    def load(self, folder: Path) -> nn.Module:
        return pretrained(ViTModel, folder, add_pooling_layer=False)

    def pool(self, output: Any) -> Tensor:
        tokens: Tensor = output.last_hidden_state
        return tokens[:, 0]
