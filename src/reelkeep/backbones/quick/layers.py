"""The plain layers of a transformer, written into a graph. Tokens are (tokens, width)."""

import numpy as np

from reelkeep.backbones.quick.graph import CONTRIB, Graph, Value
from reelkeep.backbones.quick.weights import Linear, Norm
from reelkeep.core.errors import BackboneError

# Without VNNI, x86 adds pairs of products in 16 bits: 2 * 255 * 64 is the most that fits.
LARGEST_WEIGHT = 64

ACTIVATIONS = {
    "gelu": ("Gelu", {}),
    "gelu_new": ("FastGelu", {}),
    "gelu_pytorch_tanh": ("FastGelu", {}),
    "quick_gelu": ("QuickGelu", {"alpha": 1.702}),
    "silu": ("QuickGelu", {"alpha": 1.0}),
}


def layer_norm(graph: Graph, tokens: Value, norm: Norm) -> Value:
    return graph("LayerNormalization", tokens, norm.gain, norm.bias, epsilon=norm.epsilon)


def float_linear(graph: Graph, tokens: Value, linear: Linear) -> Value:
    return graph("Add", graph("MatMul", tokens, linear.weight), linear.bias)


def int8_linear(graph: Graph, tokens: Value, linear: Linear, sizes: Value | None = None) -> Value:
    """Each output channel has its own scale. The tokens share one, unless `sizes` gives theirs."""
    scales = np.maximum(np.abs(linear.weight).max(0), 1e-12) / LARGEST_WEIGHT
    weight = np.rint(linear.weight / scales).astype(np.int8)
    if sizes is None:
        operands = weight, scales, "", linear.bias
        return graph("DynamicQuantizeMatMul", tokens, *operands, domain=CONTRIB)
    levelled = graph("Div", tokens, sizes)
    product = graph("DynamicQuantizeMatMul", levelled, weight, scales, domain=CONTRIB)
    return graph("Add", graph("Mul", product, sizes), linear.bias)


def token_sizes(graph: Graph, magnitudes: Value, least: float) -> Value:
    return graph("Max", graph("ReduceMax", magnitudes, [1]), least)


def activate(graph: Graph, tokens: Value, activation: str) -> Value:
    if activation not in ACTIVATIONS:
        raise BackboneError(
            f"This backbone's activation is {activation}, and the speeds int8 and fast know only "
            f"{', '.join(ACTIVATIONS)}. Use --speed exact."
        )
    operator, attributes = ACTIVATIONS[activation]
    return graph(operator, tokens, domain=CONTRIB, **attributes)
