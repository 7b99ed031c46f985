"""Converting any encoder to int8: it is levelled, exported by torch, and then quantised.

The float32 weights of its matrix products are never in memory together. The products are written as
ONNX Runtime's dynamic quantiser writes them. That quantiser itself loops over a weight's columns in
Python, which takes most of a minute for V-JEPA 2.
"""

import io

import numpy as np
import onnx
import torch
from onnx import NodeProto, TensorProto, helper, numpy_helper
from torch import Tensor, nn

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import BackboneError, Remedy, Setting
from reelkeep.core.progress import Advance, Percentage
from reelkeep.core.spec import FeatureSpec
from reelkeep.encoders.encoder import PretrainedEncoder
from reelkeep.encoders.hub import checkpoint_of
from reelkeep.encoders.onnx.calibration import drawn_clip
from reelkeep.encoders.onnx.graph import LARGEST_WEIGHT
from reelkeep.encoders.onnx.levelling import (
    ReadWeight,
    StreamedCheckpoint,
    level,
    observe,
    streamed,
)
from reelkeep.encoders.onnx.tracing import CLIP_OPSET, TracingError, trace

PARTS = "quantized", "scale", "zero_point"

INPUT = "clip"


def quantise(spec: FeatureSpec, done: Percentage) -> bytes:
    """Return a graph from one uint8 clip (frames, size, size, 3) to its streams (steps, width)."""
    try:
        model, weights = _export(spec, done)
    except TracingError as error:
        cause = f"{spec.backbone} cannot be converted ({error})."
        raise BackboneError(cause, Remedy("Use {}.", Setting("speed", "exact"))) from None
    # Keyed by output, since products that share an input each bring the node that quantises it.
    nodes: dict[str, onnx.NodeProto] = {}
    quantised: dict[str, ReadWeight] = {}
    for node in model.graph.node:
        if node.op_type == "MatMul" and node.input[1] in weights:
            quantised[node.input[1]] = weights[node.input[1]]
            nodes |= {each.output[0]: each for each in int8_nodes(node)}
        else:
            nodes[node.output[0]] = node
    # A small weight that is left has been folded into a constant, and no node reads it.
    if any(name in weights for node in nodes.values() for name in node.input) or not quantised:
        raise BackboneError(f"This torch exports {spec.backbone} without its weights' names.")
    del model.graph.node[:], model.graph.value_info[:]
    model.graph.node.extend(nodes.values())
    return _with_weights(model, quantised, done.until(100, len(quantised)))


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


class _OneClip(nn.Module):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, clip: Tensor) -> tuple[Tensor, ...]:
        return tuple(stream[0] for stream in self.encoder(clip[None]))


@torch.no_grad()
def _export(spec: FeatureSpec, done: Percentage) -> tuple[onnx.ModelProto, dict[str, ReadWeight]]:
    """Return the levelled encoder, and apart from it the weights that are to be quantised."""
    checkpoint = StreamedCheckpoint(**vars(checkpoint_of(spec)))
    # Levelling changes the encoder, so this is not the shared one.
    encoder = _OneClip(PretrainedEncoder(checkpoint, spec)).requires_grad_(False).eval()
    clip = torch.from_numpy(drawn_clip(spec.preprocessing.size, spec.frames))
    linears = {m: checkpoint.reader(m) for m in encoder.modules() if isinstance(m, nn.Linear)}
    with streamed(linears, done.until(20, len(linears))):
        before, inputs = observe(encoder, clip)
    products = level(encoder, inputs, linears)
    readers = {product: product.read_weight for product in products.values()}
    with streamed(readers, done.until(40, len(readers))):
        after = torch.cat(encoder(clip))
    if (after - before).norm() > 0.01 * before.norm():
        raise TracingError("levelling its layers changes its features")
    weights = {f"{name}.weight": product.read_weight for name, product in products.items()}
    outputs = [f"stream_{number}" for number in range(len(spec.stream_shapes))]
    model = trace(encoder, {INPUT: clip}, outputs, CLIP_OPSET, without=weights)
    done.reach(90)
    return model, weights


def _with_weights(
    model: onnx.ModelProto, weights: dict[str, ReadWeight], advance: Advance
) -> bytes:
    """Serialise one weight at a time. Protocol Buffers merges messages that follow each other."""
    graph = io.BytesIO()
    graph.write(model.SerializeToString())
    for name, read in weights.items():
        piece = onnx.ModelProto()
        piece.graph.initializer.extend(int8_constants(name, read().numpy()))
        graph.write(piece.SerializeToString())
        advance()
    return graph.getvalue()
