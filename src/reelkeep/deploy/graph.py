"""Joining a model's encoder and its predictor into one ONNX graph."""

import logging
import warnings
from collections.abc import Callable

import onnx
import torch
from onnx import TensorProto, compose, helper
from torch import Tensor, nn
from torch.nn.functional import normalize

from reelkeep.backbones.adapter import Adapter
from reelkeep.backbones.encoder import load_encoder
from reelkeep.backbones.inside import encode_with
from reelkeep.backbones.quick.graph import OPSET
from reelkeep.backbones.quick.runtime import converted_graph
from reelkeep.core.errors import ModelError
from reelkeep.engine.familiarity import familiarity_of
from reelkeep.engine.scorer import Scorer
from reelkeep.features.cache import graph_folder
from reelkeep.features.encoding import LocalEncoding

INPUT, OUTPUTS = "frames", ["scores", "familiarity"]


class _FromFeatures(nn.Module):
    """(frames, width) -> the scores of `Scorer.names`, and the familiarity."""

    columns: Tensor
    means: Tensor
    weights: Tensor

    def __init__(self, scorer: Scorer) -> None:
        super().__init__()
        self.predictor = scorer.predictor
        self.register_buffer("columns", torch.tensor(scorer.columns))
        known = scorer.familiarity
        self.register_buffer("means", torch.tensor(known.direction(known.means)))
        self.register_buffer("weights", torch.tensor(known.weights))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        logits, _ = self.predictor(features[None])
        look = normalize(normalize(features).mean(0, keepdim=True) * self.weights)
        distances = 1 - look @ self.means.T
        familiarity = familiarity_of(distances.amin(1), distances.sum(1), len(self.means))
        return logits.softmax(1)[0, self.columns], familiarity


class _FromFrames(nn.Module):
    def __init__(self, head: Callable[[Tensor], tuple[Tensor, Tensor]], of: LocalEncoding) -> None:
        super().__init__()
        self.head = head
        self.encoder = load_encoder(of.spec, torch.device("cpu"))
        self.adapter = Adapter.from_arrays(of.adapter) if of.adapter else None
        assert self.encoder.parts  # Taken apart now: tracing must change nothing.

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        return self.head(encode_with(self.encoder, frames[None], adapter=self.adapter)[0])


def build_graph(scorer: Scorer, encoding: LocalEncoding) -> onnx.ModelProto:
    """Its input is uint8 (frames, size, size, 3)."""
    spec, head, method = encoding.spec, _FromFeatures(scorer), scorer.record.method
    shape = spec.frames, spec.preprocessing.size, spec.preprocessing.size, 3
    if spec.speed == "exact":
        frames = torch.zeros(shape, dtype=torch.uint8)
        return _traced(_FromFrames(head, encoding), frames, INPUT, method)

    # The very graph that `predict` runs, once for each frame.
    encoder = onnx.load_from_string(converted_graph(spec, graph_folder()))
    body = compose.add_prefix_graph(encoder.graph, "encoder/")
    model = _traced(head, torch.zeros(spec.shape), "features", method)
    scan = helper.make_node("Scan", [INPUT], ["encoded"], body=body, num_scan_inputs=1)
    model.graph.node.insert(0, helper.make_node("Flatten", ["encoded"], ["features"]))
    model.graph.node.insert(0, scan)
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info(INPUT, TensorProto.UINT8, shape))
    model.opset_import.extend(each for each in encoder.opset_import if each.domain)
    return model


def _traced(module: nn.Module, example: Tensor, name: str, method: str) -> onnx.ModelProto:
    for noisy in "torch.onnx", "onnxscript":  # They miss torchvision, and tell of every skip.
        logging.getLogger(noisy).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            program = torch.onnx.export(
                module.eval(),
                (example,),
                input_names=[name],
                output_names=OUTPUTS,
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise ModelError(f"{method} cannot be exported: torch cannot trace it ({cause}).") from None
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:  # These are stack traces, with this machine's paths.
        del node.metadata_props[:]
    return model
