"""Merging a frame's similar tokens, sparing those that attention relies on."""

import math

import numpy as np

from reelkeep.backbones.onnx.graph import Graph, Operand, Value

# From this twelfth of the depth on, this share of the patches' tokens is left.
SHARES = {1: 0.72, 3: 0.51, 5: 0.33, 8: 0.2}
FARTHEST = 2.0  # The largest cosine distance.


def tokens_left(patches: int, depth: int) -> dict[int, int]:
    """The blocks that merge, and how many of the patches' tokens each leaves."""
    return {start * depth // 12: math.ceil(share * patches) for start, share in SHARES.items()}


def attention_received(graph: Graph, attention: Value) -> Value:
    """(heads, queries, keys) -> (keys,). A token that one head needs counts as needed."""
    by_head = graph("ReduceSum", attention, [1], keepdims=0)
    return graph("Add", graph("ReduceL2", by_head, [0], keepdims=0), 1e-12)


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


def merge(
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
    importance = split(attention_received(graph, attention))[1]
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
