"""Converting an image encoder to the ONNX graph that encodes one frame, at `int8` or `fast`.

Patch embedding and pooling are little work, so they stay in float32. At `fast`, some blocks merge
the tokens that are alike.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import nn

from reelkeep.core.progress import Percentage
from reelkeep.core.spec import FeatureSpec, Preprocessing
from reelkeep.encoders.encoder import load_pretrained
from reelkeep.encoders.families.blocks import Block, part
from reelkeep.encoders.onnx.calibration import Channels, even_out, measure_blocks
from reelkeep.encoders.onnx.graph import (
    CONTRIB,
    Graph,
    Operand,
    Patches,
    Value,
    activate,
    array,
    float_linear,
    int8_linear,
    layer_norm,
    read_inner,
    read_norm,
    read_outer,
    read_patches,
    side_by_side,
    softmax,
    token_scales,
)

# From this twelfth of the depth on, this share of the patches' tokens is left.
SHARES = {1: 0.72, 3: 0.51, 5: 0.33, 8: 0.2}
FARTHEST = 2.0  # The largest cosine distance.


def convert(spec: FeatureSpec, done: Percentage) -> bytes:
    encoder, size = load_pretrained(spec, torch.device("cpu")), spec.preprocessing.size
    parts, activation = encoder.parts, part(encoder.model, "config.hidden_act")
    graph, patches = Graph(size), read_patches(encoder, size)
    merges = tokens_left(patches.across**2, len(parts.blocks)) if spec.speed == "fast" else {}

    tokens, sizes = _embed(graph, patches, spec.preprocessing), None
    if not isinstance(parts.first_norm, nn.Identity):
        tokens = layer_norm(graph, tokens, read_norm(parts.first_norm))
    for number, (for_attention, for_mlp) in enumerate(measure_blocks(encoder, size)):
        block = parts.blocks[number]
        # Of the last block's work, only that on the class token reaches the feature.
        first_only = block is parts.blocks[-1] and parts.pooling is None
        attended, attention = _attend(graph, tokens, sizes, block, for_attention, first_only)
        tokens = graph("Add", graph("Slice", tokens, [0], [1]) if first_only else tokens, attended)
        if number in merges and not first_only:
            normed = layer_norm(graph, tokens, read_norm(block.mlp_norm))
            before, count = sizes or np.ones(len(patches.offsets)), merges[number]
            tokens, sizes = _merge(
                graph, tokens, before, normed, attention, count, patches.class_tokens
            )
        tokens = graph("Add", tokens, _mlp(graph, tokens, block, for_mlp, activation))
        done.reach(100 * (number + 1) / len(parts.blocks))
    tokens = layer_norm(graph, tokens, read_norm(parts.last_norm))
    if parts.pooling is not None:
        tokens = _pool(graph, tokens, sizes, parts.pooling, activation)
    return graph.finish(tokens)


def tokens_left(patches: int, depth: int) -> dict[int, int]:
    """The blocks that merge, and how many of the patches' tokens each leaves."""
    return {start * depth // 12: math.ceil(share * patches) for start, share in SHARES.items()}


def choose_groups(graph: Graph, normed: Value, importance: Value, count: int) -> Value:
    """Returns (count, tokens), with a one where a token belongs to a group.

    A token leads a group if it is important and unlike every token that is more important.
    The others join the leader that is most like them.
    """
    unit = graph("LpNormalization", normed)
    distances = graph("Sub", 1.0, graph("Gemm", unit, unit, transB=1))
    ranks = _ranks(graph, importance)
    outranked = graph("Greater", graph("Unsqueeze", ranks, [1]), ranks)
    apart = graph("ReduceMin", graph("Where", outranked, distances, FARTHEST), [1], keepdims=0)
    _, leaders = graph.several(2, "TopK", graph("Mul", apart, graph("Sqrt", importance)), [count])
    nearest = graph("ArgMin", graph("Gather", distances, leaders), keepdims=0)
    # Of two identical leaders each keeps itself, or a group would be empty.
    numbers = np.arange(count, dtype=np.int64)
    groups = graph("ScatterElements", nearest, leaders, numbers)
    return graph.to_float(graph("Equal", numbers[:, None], groups))


def _embed(graph: Graph, patches: Patches, setup: Preprocessing) -> Value:
    side, across = patches.side, patches.across
    pixels = graph("Slice", graph.frame, [0, 0], [across * side] * 2)
    pixels = graph("Reshape", pixels, [across, side, across, side * 3])
    pixels = graph("Reshape", graph("Transpose", pixels, perm=[0, 2, 1, 3]), [across**2, -1])
    mean, std = (255 * np.tile(each, side**2) for each in (setup.mean, setup.std))
    centred = graph("Sub", graph.to_float(pixels), mean)
    tokens = graph("MatMul", centred, patches.weight / std[:, None])
    return graph("Add", graph("Pad", tokens, [patches.class_tokens, 0, 0, 0]), patches.offsets)


def _pool(graph: Graph, tokens: Value, sizes: Value | None, head: Any, activation: str) -> Value:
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


def _attend(
    graph: Graph,
    tokens: Value,
    sizes: Value | None,
    block: Block,
    channels: Channels,
    first_only: bool,
) -> tuple[Value, Value]:
    """What attention adds to every token or to the first, and its (heads, queries, keys) map."""
    projections = side_by_side(block.query, block.key, block.value)
    norm, projections = even_out(read_norm(block.attention_norm), projections, channels)
    projected = int8_linear(graph, layer_norm(graph, tokens, norm), projections)

    head_width = block.query.out_features // block.heads
    by_head = graph("Transpose", graph("Reshape", projected, [0, -1, head_width]), perm=[1, 0, 2])
    queries, keys, values = graph.several(3, "Split", by_head, num_outputs=3)
    if first_only:
        queries = graph("Slice", queries, [0], [1], [1])
    scores = graph("FusedMatMul", queries, keys, transB=1, alpha=head_width**-0.5, domain=CONTRIB)
    attention = softmax(graph, scores, sizes)
    mixed = graph("Transpose", graph("MatMul", attention, values), perm=[1, 0, 2])
    mixed = graph("Reshape", mixed, [0, -1])

    scales = token_scales(graph, graph("Abs", mixed))
    return int8_linear(graph, mixed, read_outer(block.output), scales), attention


def _mlp(graph: Graph, tokens: Value, block: Block, channels: Channels, activation: str) -> Value:
    """What the MLP adds to every token."""
    norm, inner = even_out(read_norm(block.mlp_norm), read_inner(block.mlp), channels)
    outer = read_outer(block.mlp)
    hidden = int8_linear(graph, layer_norm(graph, tokens, norm), inner)
    if len(inner.bias) == len(outer.weight):
        hidden = activate(graph, hidden, activation)
        # These activations are never far below zero, so the largest value is scale enough.
        scales = token_scales(graph, hidden, least=1.0)
    else:  # SwiGLU, in the largest DINOv2.
        gate, passed = graph.several(2, "Split", hidden, axis=1, num_outputs=2)
        hidden = graph("Mul", activate(graph, gate, "silu"), passed)
        scales = token_scales(graph, graph("Abs", hidden))
    return int8_linear(graph, hidden, outer, scales)


def _attention_received(graph: Graph, attention: Value) -> Value:
    """(heads, queries, keys) -> (keys,). A token that one head needs counts as needed."""
    by_head = graph("ReduceSum", attention, [1], keepdims=0)
    return graph("Add", graph("ReduceL2", by_head, [0], keepdims=0), 1e-12)


def _merge(
    graph: Graph,
    tokens: Value,
    sizes: Operand,
    normed: Value,
    attention: Value,
    count: int,
    spared: int,
) -> tuple[Value, Value]:
    """The first `spared` tokens and `count` merged ones, and how many patches each stands for."""

    def split(value: Operand) -> tuple[Value, Value]:
        return graph("Slice", value, [0], [spared]), graph("Slice", value, [spared], [2**31])

    (first_tokens, tokens), (first_sizes, sizes) = split(tokens), split(sizes)
    importance = split(_attention_received(graph, attention))[1]
    groups = choose_groups(graph, split(normed)[1], importance, count)
    shares = graph("LpNormalization", graph("Mul", groups, importance), p=1)
    return (
        graph("Concat", first_tokens, graph("MatMul", shares, tokens), axis=0),
        graph("Concat", first_sizes, graph("MatMul", groups, sizes), axis=0),
    )


def _ranks(graph: Graph, values: Value) -> Value:
    """0 for the largest value, and so on. Equal values get different ranks."""
    length = graph("Shape", values)
    _, order = graph.several(2, "TopK", values, length)
    return graph.several(2, "TopK", order, length, largest=0)[1]
