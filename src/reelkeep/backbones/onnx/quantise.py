"""Converting any encoder to int8: it is levelled, torch exports it, and its products are replaced.

The float32 weights of those products are never in memory together.
"""

import io

import onnx
import torch
from torch import Tensor, nn

from reelkeep.backbones.encoder import PretrainedEncoder
from reelkeep.backbones.hub import checkpoint_of
from reelkeep.backbones.onnx.calibration import drawn_clip
from reelkeep.backbones.onnx.levelling import level, observe
from reelkeep.backbones.onnx.products import int8_constants, int8_nodes
from reelkeep.backbones.onnx.streaming import ReadWeight, StreamedCheckpoint, streamed
from reelkeep.backbones.onnx.tracing import CLIP_OPSET, TracingError, trace
from reelkeep.core.errors import BackboneError
from reelkeep.core.progress import Advance, Percentage
from reelkeep.core.spec import FeatureSpec

INPUT = "clip"


class _OneClip(nn.Module):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, clip: Tensor) -> tuple[Tensor, ...]:
        return tuple(stream[0] for stream in self.encoder(clip[None]))


def quantise(spec: FeatureSpec, done: Percentage) -> bytes:
    """Return a graph from one uint8 clip (frames, size, size, 3) to its streams (steps, width)."""
    try:
        model, weights = _export(spec, done)
    except TracingError as error:
        cause = f"{spec.backbone} cannot be converted ({error})"
        raise BackboneError(f"{cause}. Use --speed exact.") from None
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
