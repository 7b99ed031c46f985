"""Writing a model as one ONNX graph, from a clip's frames to its scores."""

import base64
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from importlib import resources
from pathlib import Path
from typing import Any

import onnx
import safetensors.numpy
import torch
from onnx import TensorProto, compose, helper
from torch import Tensor, nn
from torch.nn.functional import normalize

from reelkeep.core import VERSION
from reelkeep.core.arrays import Floats
from reelkeep.core.errors import Command, DataError, ModelError, Remedy
from reelkeep.core.files import atomic_write
from reelkeep.core.spec import FeatureSpec, aligned, shape_of
from reelkeep.encoders.cache import graph_folder
from reelkeep.encoders.encoding import LocalEncoding
from reelkeep.encoders.onnx.graph import CONTRIB, OPSET
from reelkeep.encoders.onnx.runtime import converted_graph
from reelkeep.encoders.onnx.tracing import CLIP_OPSET, TracingError, trace
from reelkeep.encoders.views import ZOOMED_SIDE
from reelkeep.inference.export.run import ARRAYS_KEY, METADATA_KEY, OUTPUTS, input_names
from reelkeep.inference.predictor import ModelBackend, Predictor
from reelkeep.model.gist import likeness_of
from reelkeep.model.model import Model
from reelkeep.model.rejection import REJECT_RATE, familiarity_of, without_offset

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
    graph = _graph(model, offset := predictor.backend.offset, encodings)
    if arrays := model.onset_arrays | ({} if offset is None else {"offset": offset}):
        stored = base64.b64encode(safetensors.numpy.save(arrays)).decode()
        graph.metadata_props.add(key=ARRAYS_KEY, value=stored)
    graph.metadata_props.add(key=METADATA_KEY, value=about)
    if sum(len(weights.raw_data) for weights in graph.graph.initializer) > MOST_BYTES:
        raise ModelError("This backbone is over 2 GiB, the most that one ONNX file can hold.")
    contents = {
        out: graph.SerializeToString(),
        Path(f"{out}.json"): f"{about}\n".encode(),
        Path(f"{out}.py"): _example().encode(),
    }
    for path, content in contents.items():
        with atomic_write(path) as file:
            file.write(content)
    return list(contents)


def _example() -> str:
    """Return the example's code, with the zoom's in place of the line that imports it."""
    example = (resources.files(__package__) / "example.py").read_text("utf-8")
    code = (resources.files("reelkeep.encoders") / "zoom.py").read_text("utf-8").split('"""', 2)[2]
    return re.sub(r"(?m)^from reelkeep\..*", lambda _: code.strip(), example)


def _description(
    predictor: Predictor[ModelBackend], specs: Sequence[FeatureSpec]
) -> dict[str, Any]:
    """Return what an export says of itself, beside its graph."""
    backend = predictor.backend
    inputs, calibrations = list(map(_input_description, specs)), backend.calibrations
    reason, transitions = calibrations.anywhere.uncalibrated_reason, backend.transitions
    thresholds = None if reason else calibrations.at(REJECT_RATE)
    return {
        "reelkeep": VERSION,
        "labels": backend.names,
        "threshold": thresholds and thresholds.anywhere,
        "in_taught_scene": thresholds
        and {
            "scene_distance": thresholds.scene_distance,
            "threshold": thresholds.in_taught_scene,
        },
        "inputs": dict(zip(input_names(specs), inputs, strict=True)),
        "running": {
            # A backbone's name may be a folder on the machine that exported it.
            "encoders": [
                spec.model_dump(mode="json") | {"backbone": spec.family} for spec in specs
            ],
            "window": backend.window_seconds,
            "alerts": {name: asdict(rule) for name, rule in backend.alerts.items()},
            "habits": transitions and [part.tolist() for part in transitions],
            "uncalibrated_reason": reason,
            **{key: values.tolist() for key, values in calibrations.arrays().items()},
        },
    }


def _input_description(spec: FeatureSpec) -> dict[str, Any]:
    sampling = "frame i is the one on screen at (i + 0.5) / frames of the clip's duration"
    return {
        "frames": spec.frames,
        "sampling": "as `zoomed` in the example picks and cuts them" if spec.zoom else sampling,
        "zoom": spec.zoom,
        "zoomed_side": ZOOMED_SIDE if spec.zoom else None,
        "framing": spec.framing,
        **spec.preprocessing.model_dump(include={"size", "resize", "resample"}),
        "region": spec.region,
        "levels": spec.levels,
    }


def _graph(
    model: Model, offset: Floats | None, encodings: Sequence[LocalEncoding]
) -> onnx.ModelProto:
    """Build a graph that has one input for each encoder: uint8 (frames, size, size, 3)."""
    specs, method = [encoding.spec for encoding in encodings], model.record.method
    head, names = _FromStreams(model, offset, specs), input_names(specs)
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
    """Turns one clip's streams (steps, width) into the `OUTPUTS`."""

    columns: Tensor
    means: Tensor
    weights: Tensor
    centre: Tensor
    scene_weights: Tensor
    offset: Tensor | None
    likeness_factors: Tensor | None

    def __init__(self, model: Model, offset: Floats | None, specs: Sequence[FeatureSpec]) -> None:
        super().__init__()
        self.predictor, self.shape = model.classifier.torch_module(), shape_of(specs)
        self.register_buffer("columns", torch.tensor(model.labels))
        known, counted = model.familiarity, model.counts_likeness
        arrays = {
            "means": known.direction(known.means),
            "weights": known.weights,
            "centre": known.centre,
            "scene_weights": known.scene_weights,
            "offset": offset,
            "likeness_factors": model.additive("export").likeness_factors() if counted else None,
        }
        for name, array in arrays.items():
            self.register_buffer(name, None if array is None else torch.tensor(array).float())

    def forward(self, *streams: Tensor) -> tuple[Tensor, ...]:
        features = torch.cat([aligned(stream, self.shape) for stream in streams], 1)
        corrected = features if self.offset is None else without_offset(features, self.offset)
        logits, _ = self.predictor(corrected[None])
        mean = normalize(corrected).mean(0, keepdim=True)
        distances = 1 - normalize(mean * self.weights) @ self.means.T
        familiarity = familiarity_of(distances.amin(1), distances.sum(1), len(self.means))
        if self.likeness_factors is not None:
            familiarity = familiarity * likeness_of(logits, self.likeness_factors)
        scene_distance = ((mean - self.centre) * self.scene_weights).square().sum(1)
        return logits.softmax(1)[0, self.columns], familiarity, normalize(features), scene_distance


class _FromFrames(nn.Module):
    def __init__(self, head: _FromStreams, encoders: Iterable[nn.Module]) -> None:
        super().__init__()
        self.head, self.encoders = head, nn.ModuleList(encoders)

    def forward(self, *clips: Tensor) -> Any:
        outputs = [encoder(clip[None]) for encoder, clip in zip(self.encoders, clips, strict=True)]
        return self.head(*[stream[0] for streams in outputs for stream in streams])
