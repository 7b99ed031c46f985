"""A matrix product in 8 bits, as ONNX Runtime's dynamic quantiser writes it.

That quantiser loops over a weight's columns in Python, which takes most of a minute for V-JEPA 2.
"""

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from reelkeep.core.arrays import Floats

LARGEST_WEIGHT = 64  # Without VNNI, x86 overflows with weights of all 8 bits.
PARTS = "quantized", "scale", "zero_point"


def int8_nodes(product: NodeProto) -> list[NodeProto]:
    """Return the nodes that replace a MatMul. They read the constants of `int8_constants`."""
    (source, weight), (result,) = product.input, product.output
    tokens, token_scale, token_zero = (f"{source}_{part}" for part in PARTS)
    weights, weight_scales, weight_zeros = (f"{weight}_{part}" for part in PARTS)
    scales, sums, floats = (f"{result}_{part}" for part in ("scales", "sums", "floats"))
    return [
        helper.make_node("DynamicQuantizeLinear", [source], [tokens, token_scale, token_zero]),
        helper.make_node("Mul", [token_scale, weight_scales], [scales]),
        helper.make_node("MatMulInteger", [tokens, weights, token_zero, weight_zeros], [sums]),
        helper.make_node("Cast", [sums], [floats], to=TensorProto.FLOAT),
        helper.make_node("Mul", [floats, scales], [result]),
    ]


def int8_constants(name: str, weight: Floats) -> list[TensorProto]:
    """Quantise a float32 weight (inputs, outputs) symmetrically, with a scale for each output."""
    scales = np.maximum(weight.max(0), -weight.min(0)) / LARGEST_WEIGHT
    scales[scales < np.finfo(np.float32).tiny] = 1
    steps = weight / scales
    arrays = steps.round(out=steps).astype(np.int8), scales, np.zeros(len(scales), np.int8)
    return list(map(numpy_helper.from_array, arrays, (f"{name}_{part}" for part in PARTS)))
