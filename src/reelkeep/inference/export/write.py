"""Writing a model as one ONNX graph, from a clip's frames to its scores."""

import json
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import TensorProto, compose, helper
from torch import Tensor, nn
from torch.nn.functional import normalize

from reelkeep.core import VERSION
from reelkeep.core.errors import Command, DataError, ModelError, Remedy
from reelkeep.core.files import atomic_write
from reelkeep.core.spec import FeatureSpec, aligned, shape_of
from reelkeep.encoders.cache import graph_folder
from reelkeep.encoders.encoding import LocalEncoding
from reelkeep.encoders.onnx.graph import CONTRIB, OPSET
from reelkeep.encoders.onnx.runtime import converted_graph
from reelkeep.encoders.onnx.tracing import CLIP_OPSET, TracingError, trace
from reelkeep.inference.export.run import METADATA_KEY, OUTPUTS, RATES, input_names
from reelkeep.inference.predictor import ModelBackend, Predictor
from reelkeep.model.model import Model
from reelkeep.model.rejection import REJECT_RATE, familiarity_of

MOST_BYTES = 2**31 - 1  # Protocol Buffers' limit.


def export_model(
    predictor: Predictor[ModelBackend], encodings: Sequence[LocalEncoding], out: Path
) -> list[Path]:
    """Write the graph, and beside it its description and an example. The model is on the CPU."""
    model = predictor.backend.model
    method = model.record.method
    if predictor.backend.needs_frames:
        raise ModelError(
            f"{method} cannot be exported: it runs an encoder of its own on each clip's frames.",
            Remedy("Use {}, or a method that runs on features.", Command("serve")),
        )
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise DataError("an export is a file whose name ends in .onnx.", input=out)

    out.parent.mkdir(parents=True, exist_ok=True)
    about = json.dumps(_description(predictor, [each.spec for each in encodings]), indent=1)
    graph = _graph(model, encodings)
    graph.metadata_props.add(key=METADATA_KEY, value=about)
    if sum(len(weights.raw_data) for weights in graph.graph.initializer) > MOST_BYTES:
        raise ModelError("This backbone is over 2 GiB, the most that one ONNX file can hold.")
    contents = {
        out: graph.SerializeToString(),
        Path(f"{out}.json"): f"{about}\n".encode(),
        Path(f"{out}.py"): (resources.files(__package__) / "example.py").read_bytes(),
    }
    for path, content in contents.items():
        with atomic_write(path) as file:
            file.write(content)
    return list(contents)


def _description(
    predictor: Predictor[ModelBackend], specs: Sequence[FeatureSpec]
) -> dict[str, Any]:
    """Return what an export says of itself, beside its graph."""
    backend = predictor.backend
    inputs, calibration = list(map(_input_description, specs)), backend.calibration
    reason, transitions = calibration.uncalibrated_reason, backend.transitions
    thresholds = [] if reason else list(map(calibration.threshold, RATES))
    return {
        "reelkeep": VERSION,
        "labels": backend.names,
        "threshold": None if reason else predictor.rejecting(True, REJECT_RATE).threshold,
        "inputs": dict(zip(input_names(specs), inputs, strict=True)),
        "running": {
            # A backbone's name may be a folder on the machine that exported it.
            "encoders": [
                spec.model_dump(mode="json") | {"backbone": spec.family} for spec in specs
            ],
            "window": backend.clip_seconds,
            "habits": transitions and [part.tolist() for part in transitions],
            "uncalibrated_reason": reason,
            "thresholds": thresholds,
            "expected_catches": list(map(calibration.expected_catch, thresholds)),
        },
    }


def _input_description(spec: FeatureSpec) -> dict[str, Any]:
    return {
        "frames": spec.frames,
        "sampling": "frame i is the one on screen at (i + 0.5) / frames of the clip's duration",
        "framing": spec.framing,
        **spec.preprocessing.model_dump(include={"size", "resize", "resample"}),
        "region": spec.region,
        "levels": spec.levels,
    }


def _graph(model: Model, encodings: Sequence[LocalEncoding]) -> onnx.ModelProto:
    """Build a graph that has one input for each encoder: uint8 (frames, size, size, 3)."""
    specs, method = [encoding.spec for encoding in encodings], model.record.method
    head, names = _FromStreams(model, specs), input_names(specs)
    shapes = [(s.frames, s.preprocessing.size, s.preprocessing.size, 3) for s in specs]
    opset = CLIP_OPSET if any(spec.streams for spec in specs) else OPSET
    if specs[0].speed == "exact":
        whole = _FromFrames(head, (encoding.torch_encoder("cpu") for encoding in encodings))
        clips = (torch.zeros(shape, dtype=torch.uint8) for shape in shapes)
        return _traced(whole, dict(zip(names, clips, strict=True)), method, opset)
    streams = {
        f"{name}/stream_{number}": torch.zeros(shape)
        for name, spec in zip(names, specs, strict=True)
        for number, shape in enumerate(spec.stream_shapes)
    }
    joined = _traced(head, streams, method, opset)
    del joined.graph.input[:]
    for name, spec, shape in zip(names, specs, shapes, strict=True):
        joined.graph.input.append(helper.make_tensor_value_info(name, TensorProto.UINT8, shape))
        _prepend_encoder(joined, name, spec)
    joined.opset_import.append(helper.make_opsetid(CONTRIB, 1))
    return joined


def _prepend_encoder(model: onnx.ModelProto, name: str, spec: FeatureSpec) -> None:
    """Put the very graph that `predict` runs between the input `name` and its streams."""
    encoder = onnx.load_from_string(converted_graph(spec, graph_folder()))
    body = compose.add_prefix_graph(encoder.graph, f"{name}/encoder/")
    node, streams = helper.make_node, [f"{name}/stream_{n}" for n in range(len(body.output))]
    if spec.per_frame:
        scan = node("Scan", [name], [f"{name}/encoded"], body=body, num_scan_inputs=1)
        nodes = [scan, node("Flatten", scan.output, streams)]
    else:
        outputs = zip(body.output, streams, strict=True)
        nodes = [node("Identity", [name], [body.input[0].name]), *body.node]
        nodes += [node("Identity", [output.name], [stream]) for output, stream in outputs]
        model.graph.initializer.extend(body.initializer)
    for place, each in enumerate(nodes):
        model.graph.node.insert(place, each)


def _traced(
    module: nn.Module, inputs: Mapping[str, Tensor], method: str, opset: int
) -> onnx.ModelProto:
    try:
        return trace(module, inputs, OUTPUTS, opset)
    except TracingError as error:
        raise ModelError(f"{method} cannot be exported: torch cannot trace it ({error}).") from None


class _FromStreams(nn.Module):
    """Turns one clip's streams (steps, width) into scores, familiarity and unit features."""

    columns: Tensor
    means: Tensor
    weights: Tensor

    def __init__(self, model: Model, specs: Sequence[FeatureSpec]) -> None:
        super().__init__()
        self.predictor, self.shape = model.classifier.torch_module(), shape_of(specs)
        self.register_buffer("columns", torch.tensor(model.labels))
        known = model.familiarity
        self.register_buffer("means", torch.tensor(known.direction(known.means)))
        self.register_buffer("weights", torch.tensor(known.weights))

    def forward(self, *streams: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = torch.cat([aligned(stream, self.shape) for stream in streams], 1)
        logits, _ = self.predictor(features[None])
        embedding = normalize(normalize(features).mean(0, keepdim=True) * self.weights)
        distances = 1 - embedding @ self.means.T
        familiarity = familiarity_of(distances.amin(1), distances.sum(1), len(self.means))
        return logits.softmax(1)[0, self.columns], familiarity, normalize(features)


class _FromFrames(nn.Module):
    def __init__(self, head: _FromStreams, encoders: Iterable[nn.Module]) -> None:
        super().__init__()
        self.head, self.encoders = head, nn.ModuleList(encoders)

    def forward(self, *clips: Tensor) -> Any:
        outputs = [encoder(clip[None]) for encoder, clip in zip(self.encoders, clips, strict=True)]
        return self.head(*[stream[0] for streams in outputs for stream in streams])
