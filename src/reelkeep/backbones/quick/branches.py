"""A block's two branches, with their matrix products in 8 bits."""

from reelkeep.backbones.blocks import Block
from reelkeep.backbones.quick.calibration import Channels, even_out
from reelkeep.backbones.quick.graph import CONTRIB, Graph, Value
from reelkeep.backbones.quick.layers import activate, int8_linear, layer_norm, token_sizes
from reelkeep.backbones.quick.weights import read_inner, read_norm, read_outer, side_by_side

K = dict(qkv=0, o=1, fc1=0, fc2=1, mha=0)


def attention(graph, tokens, sizes, block, channels, first_only):
    projections = side_by_side(block.query, block.key, block.value)
    norm, projections = even_out(read_norm(block.attention_norm), projections, channels)
    n = layer_norm(graph, tokens, norm)
    projected = int8_linear(graph, n, projections, token_sizes(graph, graph("Abs", n), 1e-6) if K["qkv"] else None)
    depth = block.query.out_features // block.heads
    if K["mha"]:
        q, k, v = graph.several(3, "Split", graph("Unsqueeze", projected, [0]), axis=2, num_outputs=3)
        mixed = graph("Squeeze", graph("MultiHeadAttention", q, k, v, num_heads=block.heads, domain=CONTRIB), [0])
        keys = k
    else:
        by_head = graph("Transpose", graph("Reshape", projected, [0, -1, depth]), perm=[1, 0, 2])
        queries, keys, values = graph.several(3, "Split", by_head, num_outputs=3)
        if first_only:
            queries = graph("Slice", queries, [0], [1], [1])
        scores = graph("FusedMatMul", queries, keys, transB=1, alpha=depth**-0.5, domain=CONTRIB)
        if sizes:
            scores = graph("Add", scores, graph("Log", sizes))
        mixed = graph("MatMul", graph("Softmax", scores), values)
        mixed = graph("Reshape", graph("Transpose", mixed, perm=[1, 0, 2]), [0, -1])
    scale = token_sizes(graph, graph("Abs", mixed), 1e-6) if K["o"] else None
    return int8_linear(graph, mixed, read_outer(block.output), scale), keys


def mlp(graph: Graph, tokens: Value, block: Block, channels: Channels, activation: str) -> Value:
    norm, inner = even_out(read_norm(block.mlp_norm), read_inner(block.mlp), channels)
    outer = read_outer(block.mlp)
    n = layer_norm(graph, tokens, norm)
    hidden = int8_linear(graph, n, inner, token_sizes(graph, graph("Abs", n), 1e-6) if K["fc1"] else None)
    if len(inner.bias) == len(outer.weight):
        hidden = activate(graph, hidden, activation)
        scale = token_sizes(graph, hidden, 1.0) if K["fc2"] else None
    else:  # SwiGLU, in the largest DINOv2.
        gate, passed = graph.several(2, "Split", hidden, axis=1, num_outputs=2)
        hidden = graph("Mul", activate(graph, gate, "silu"), passed)
        scale = token_sizes(graph, graph("Abs", hidden), 1e-6)
    return int8_linear(graph, hidden, outer, scale)
