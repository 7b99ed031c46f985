"""Converting any encoder to int8: torch exports it, and ONNX Runtime's quantiser does the rest.

That quantiser holds five copies of whatever it is given, so it gets one product at a time.
"""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from reelkeep.backbones.encoder import PretrainedEncoder
from reelkeep.backbones.hub import checkpoint_of
from reelkeep.backbones.onnx.calibration import drawn_clip
from reelkeep.backbones.onnx.levelling import level
from reelkeep.backbones.onnx.tracing import CLIP_OPSET, TracingError, trace
from reelkeep.core.errors import BackboneError
from reelkeep.core.spec import FeatureSpec

INPUT = "clip"


class _OneClip(nn.Module):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, clip: Tensor) -> tuple[Tensor, ...]:
        return tuple(stream[0] for stream in self.encoder(clip[None]))


def quantise(spec: FeatureSpec) -> bytes:
    """Return a graph from one uint8 clip (frames, size, size, 3) to its streams (steps, width)."""
    try:
        model, weights = _export(spec)
    except TracingError as error:
        cause = f"{spec.backbone} cannot be converted ({error})"
        raise BackboneError(f"{cause}. Use --speed exact.") from None
    # Keyed by output, since products that share an input each bring the node that quantises it.
    nodes: dict[str, onnx.NodeProto] = {}
    quantised = False
    with tempfile.TemporaryDirectory() as folder, _root_logger_untouched():
        for node in model.graph.node:
            if node.op_type == "MatMul" and node.input[1] in weights:
                part = _quantised(node, weights.pop(node.input[1]), Path(folder) / "part.onnx")
                model.graph.initializer.extend(part.initializer)
                nodes |= {each.output[0]: each for each in _copies(part)}
                quantised = True
            else:
                nodes[node.output[0]] = node
    # A small weight that is left has been folded into a constant, and no node reads it.
    if any(name in weights for node in nodes.values() for name in node.input) or not quantised:
        raise BackboneError(f"This torch exports {spec.backbone} without its weights' names.")
    del model.graph.node[:], model.graph.value_info[:]
    model.graph.node.extend(nodes.values())
    return bytes(model.SerializeToString())


@torch.no_grad()
def _export(spec: FeatureSpec) -> tuple[onnx.ModelProto, dict[str, Tensor]]:
    """Return the levelled encoder, and apart from it the weights that are to be quantised."""
    # Levelling changes the encoder, so this is not the shared one.
    encoder = _OneClip(PretrainedEncoder(checkpoint_of(spec), spec)).requires_grad_(False).eval()
    clip = torch.from_numpy(drawn_clip(spec.preprocessing.size, spec.frames))
    before = torch.cat(encoder(clip))
    weights = level(encoder, clip)
    if (torch.cat(encoder(clip)) - before).norm() > 0.01 * before.norm():
        raise TracingError("levelling its layers changes its features")
    outputs = [f"stream_{number}" for number in range(len(spec.stream_shapes))]
    return trace(encoder, {INPUT: clip}, outputs, CLIP_OPSET, without=weights), weights


def _quantised(product: onnx.NodeProto, weight: Tensor, path: Path) -> onnx.GraphProto:
    from onnxruntime.quantization import quantize_dynamic

    source, result = (
        [helper.make_tensor_value_info(names[0], TensorProto.FLOAT, None)]
        for names in (product.input, product.output)
    )
    constant = numpy_helper.from_array(weight.numpy(), product.input[1])
    graph = helper.make_graph([product], "product", source, result, [constant])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", CLIP_OPSET)]), path)
    # Without VNNI, x86 overflows with weights of all 8 bits: hence `reduce_range`.
    quantize_dynamic(path, path, ["MatMul"], per_channel=True, reduce_range=True)
    return onnx.load(path).graph


def _copies(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Copy the nodes, which would otherwise keep their graph's weights in memory."""
    return [onnx.NodeProto.FromString(node.SerializeToString()) for node in graph.node]


@contextmanager
def _root_logger_untouched() -> Iterator[None]:
    """Drop the quantiser's advice, which it logs on the root logger for every product."""

    def not_from_quantiser(record: logging.LogRecord) -> bool:
        return "onnxruntime" not in record.pathname

    silence = logging.NullHandler()  # Without any handler, logging would install one.
    logging.root.addHandler(silence)
    logging.root.addFilter(not_from_quantiser)
    try:
        yield
    finally:
        logging.root.removeFilter(not_from_quantiser)
        logging.root.removeHandler(silence)
