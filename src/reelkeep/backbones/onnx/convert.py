"""A backbone -> the ONNX graph that encodes one frame."""

import numpy as np
import torch
from torch import nn

from reelkeep.backbones.encoder import load_pretrained
from reelkeep.backbones.onnx.branches import attend, mlp
from reelkeep.backbones.onnx.calibration import measure_blocks
from reelkeep.backbones.onnx.ends import embed, pool
from reelkeep.backbones.onnx.graph import Graph
from reelkeep.backbones.onnx.layers import layer_norm
from reelkeep.backbones.onnx.merging import merge, tokens_left
from reelkeep.backbones.onnx.weights import read_norm, read_patches
from reelkeep.backbones.vit.blocks import part
from reelkeep.core.progress import Percentage
from reelkeep.core.spec import FeatureSpec


def convert(spec: FeatureSpec, done: Percentage) -> bytes:
    encoder, size = load_pretrained(spec, torch.device("cpu")), spec.preprocessing.size
    parts, activation = encoder.parts, part(encoder.model, "config.hidden_act")
    graph, patches = Graph(size), read_patches(encoder, size)
    merges = tokens_left(patches.across**2, len(parts.blocks)) if spec.speed == "fast" else {}

    tokens, sizes = embed(graph, patches, spec.preprocessing), None
    if not isinstance(parts.first_norm, nn.Identity):
        tokens = layer_norm(graph, tokens, read_norm(parts.first_norm))
    for number, (for_attention, for_mlp) in enumerate(measure_blocks(encoder, size)):
        block = parts.blocks[number]
        # Of the last block's work, only that on the class token reaches the feature.
        first_only = block is parts.blocks[-1] and parts.pooling is None
        attended, attention = attend(graph, tokens, sizes, block, for_attention, first_only)
        tokens = graph("Add", graph("Slice", tokens, [0], [1]) if first_only else tokens, attended)
        if number in merges and not first_only:
            normed = layer_norm(graph, tokens, read_norm(block.mlp_norm))
            before, count = sizes or np.ones(len(patches.offsets)), merges[number]
            tokens, sizes = merge(
                graph, tokens, before, normed, attention, count, patches.class_tokens
            )
        tokens = graph("Add", tokens, mlp(graph, tokens, block, for_mlp, activation))
        done.reach(100 * (number + 1) / len(parts.blocks))
    tokens = layer_norm(graph, tokens, read_norm(parts.last_norm))
    if parts.pooling is not None:
        tokens = pool(graph, tokens, sizes, parts.pooling, activation)
    return graph.finish(tokens)
