"""A block's two branches, with their matrix products in 8 bits."""

from reelkeep.backbones.onnx.calibration import Channels, even_out
from reelkeep.backbones.onnx.graph import CONTRIB, Graph, Value
from reelkeep.backbones.onnx.layers import activate, int8_linear, layer_norm, softmax, token_scales
from reelkeep.backbones.onnx.weights import read_inner, read_norm, read_outer, side_by_side
from reelkeep.backbones.vit.blocks import Block


def attend(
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


def mlp(graph: Graph, tokens: Value, block: Block, channels: Channels, activation: str) -> Value:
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
