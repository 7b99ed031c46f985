"""Patch embedding and pooling. They are little work, so they stay in float32."""

from typing import Any

import numpy as np

from reelkeep.backbones.onnx.graph import Graph, Value
from reelkeep.backbones.onnx.layers import activate, float_linear, layer_norm, softmax
from reelkeep.backbones.onnx.weights import Patches, array, read_inner, read_norm, read_outer
from reelkeep.core.spec import Preprocessing


def embed(graph: Graph, patches: Patches, setup: Preprocessing) -> Value:
    side, across = patches.side, patches.across
    pixels = graph("Slice", graph.frame, [0, 0], [across * side] * 2)
    pixels = graph("Reshape", pixels, [across, side, across, side * 3])
    pixels = graph("Reshape", graph("Transpose", pixels, perm=[0, 2, 1, 3]), [across**2, -1])
    mean, std = (255 * np.tile(each, side**2) for each in (setup.mean, setup.std))
    centred = graph("Sub", graph.to_float(pixels), mean)
    tokens = graph("MatMul", centred, patches.weight / std[:, None])
    return graph("Add", graph("Pad", tokens, [patches.class_tokens, 0, 0, 0]), patches.offsets)


def pool(graph: Graph, tokens: Value, sizes: Value | None, head: Any, activation: str) -> Value:
    """SigLIP's attention pooling. Its query is fixed, so no token needs to be projected.

    The query is folded into the keys' weights, and values are projected after they are averaged.
    """
    heads, width = head.attention.num_heads, head.attention.embed_dim
    to_query, to_key, to_value = array(head.attention.in_proj_weight).reshape(3, heads, -1, width)
    query_bias, _, value_bias = array(head.attention.in_proj_bias).reshape(3, heads, 1, -1)
    query = (to_query @ array(head.probe).ravel())[:, None] + query_bias
    probes = (query @ to_key)[:, 0] / np.sqrt(width // heads)  # (heads, width)

    attention = softmax(graph, graph("Gemm", probes, tokens, transB=1), sizes)
    means = graph("Unsqueeze", graph("MatMul", attention, tokens), [1])
    values = graph("Add", graph("MatMul", means, to_value.transpose(0, 2, 1)), value_bias)
    pooled = float_linear(graph, graph("Reshape", values, [1, width]), read_outer(head.attention))

    normed = layer_norm(graph, pooled, read_norm(head.layernorm))
    hidden = activate(graph, float_linear(graph, normed, read_inner(head.mlp)), activation)
    return graph("Add", pooled, float_linear(graph, hidden, read_outer(head.mlp)))
