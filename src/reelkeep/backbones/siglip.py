"""SigLIP. It has no class token: a frame's feature is the output of its attention pooling."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu
from transformers import SiglipVisionModel

from reelkeep.backbones.blocks import clip_block, part
from reelkeep.backbones.encoder import FrameEncoder, Parts, pretrained
from reelkeep.backbones.hub import Checkpoint

SLOPE, CUBIC = math.sqrt(8 / math.pi), 0.044715
VALUES_A_THREAD = 2**16


class TanhGelu(nn.Module):
    """The same function through a sigmoid, which torch computes sooner on a CPU than a tanh.

    It overwrites its input, in pieces that stay in the core's cache.
    """

    def forward(self, x: Tensor) -> Tensor:
        usual = x.requires_grad or torch.compiler.is_compiling() or not x.is_contiguous()
        if usual or x.device.type != "cpu" or x.dtype != torch.float32:
            return gelu(x, approximate="tanh")
        slope = x.new_tensor(SLOPE)
        for piece in x.view(-1).split(VALUES_A_THREAD * torch.get_num_threads()):
            piece.mul_(slope.addcmul(piece, piece, value=CUBIC * SLOPE).mul_(piece).sigmoid_())
        return x


class SiglipEncoder(FrameEncoder):
    def load(self, checkpoint: Checkpoint) -> nn.Module:
        model = pretrained(SiglipVisionModel, checkpoint)
        if part(model, "config.hidden_act") == "gelu_pytorch_tanh":
            for module in list(model.modules()):
                if hasattr(module, "activation_fn"):
                    module.activation_fn = TanhGelu()
        return model

    def take_apart(self, heads: int) -> Parts:
        tower = getattr(self.model, "vision_model", self.model)
        return Parts(
            embed=part(tower, "embeddings"),
            blocks=[clip_block(layer, heads) for layer in part(tower, "encoder.layers")],
            last_norm=part(tower, "post_layernorm"),
            pooling=part(tower, "head"),
        )
