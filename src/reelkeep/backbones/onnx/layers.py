"""The plain layers of a transformer, written into a graph. Tokens are (tokens, width)."""

import numpy as np

from reelkeep.backbones.onnx.graph import CONTRIB, Graph, Value
from reelkeep.backbones.onnx.weights import Linear, Norm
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


def int8_linear(graph: Graph, tokens: Value, linear: Linear, scales: Value | None = None) -> Value:
    """Each output channel has its own scale. The tokens share one, unless `scales` has theirs."""
    steps = np.maximum(np.abs(linear.weight).max(0), 1e-12) / LARGEST_WEIGHT
    weight = np.rint(linear.weight / steps).astype(np.int8)
    if scales is None:
        no_zero_point = ""
        operands = weight, steps, no_zero_point, linear.bias
        return graph("DynamicQuantizeMatMul", tokens, *operands, domain=CONTRIB)
    levelled = graph("Div", tokens, scales)
    product = graph("DynamicQuantizeMatMul", levelled, weight, steps, domain=CONTRIB)
    return graph("Add", graph("Mul", product, scales), linear.bias)


def token_scales(graph: Graph, magnitudes: Value, least: float = 1e-12) -> Value:
    """A few tokens are many times larger than the rest, which one scale would round away."""
    return graph("Max", graph("ReduceMax", magnitudes, [1]), least)


def softmax(graph: Graph, scores: Value, sizes: Value | None) -> Value:
    """A merged token draws the attention of all the `sizes` patches that it stands for."""
    return graph("Softmax", graph("Add", scores, graph("Log", sizes)) if sizes else scores)


def activate(graph: Graph, tokens: Value, activation: str) -> Value:
    if activation not in ACTIVATIONS:
        raise BackboneError(
            f"This backbone's activation is {activation}, and the speeds int8 and fast know only "
            f"{', '.join(ACTIVATIONS)}. Use --speed exact."
        )
    operator, attributes = ACTIVATIONS[activation]
    return graph(operator, tokens, domain=CONTRIB, **attributes)
