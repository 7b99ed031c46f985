"""A backbone -> the ONNX graph that encodes one frame."""

import torch
from torch import nn

from reelkeep.backbones.blocks import part
from reelkeep.backbones.encoder import load_encoder
from reelkeep.backbones.quick.branches import attention, mlp
from reelkeep.backbones.quick.calibration import measure_blocks
from reelkeep.backbones.quick.ends import embed, pool
from reelkeep.backbones.quick.graph import Graph
from reelkeep.backbones.quick.layers import layer_norm
from reelkeep.backbones.quick.weights import read_norm, read_patches
from reelkeep.core.spec import FeatureSpec


def convert(spec: FeatureSpec) -> bytes:
    encoder, size = load_encoder(spec, torch.device("cpu")), spec.preprocessing.size
    parts, activation = encoder.parts, part(encoder.model, "config.hidden_act")
    graph, patches = Graph(size), read_patches(encoder, size)

    tokens, sizes = embed(graph, patches, spec.preprocessing), None
    if not isinstance(parts.first_norm, nn.Identity):
        tokens = layer_norm(graph, tokens, read_norm(parts.first_norm))
    for block, channels in zip(parts.blocks, measure_blocks(encoder, size), strict=True):
        first_only = block is parts.blocks[-1] and parts.pooling is None
        attended, keys = attention(graph, tokens, sizes, block, channels[0], first_only)
        if first_only:
            tokens = graph("Slice", tokens, [0], [1])
        tokens = graph("Add", tokens, attended)
        tokens = graph("Add", tokens, mlp(graph, tokens, block, channels[1], activation))
    tokens = layer_norm(graph, tokens, read_norm(parts.last_norm))
    if parts.pooling is not None:
        tokens = pool(graph, tokens, sizes, parts.pooling, activation)
    return graph.finish(tokens)
