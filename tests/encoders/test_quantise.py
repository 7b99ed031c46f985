"""Converting a video encoder: its products, its streamed weights and its progress."""

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from reelkeep.encoders.checkpoint import Checkpoint
from reelkeep.encoders.encoding import LocalEncoding
from reelkeep.encoders.onnx import levelling
from reelkeep.encoders.onnx.calibration import drawn_clip
from reelkeep.encoders.onnx.levelling import streamed
from reelkeep.encoders.onnx.runtime import import_onnxruntime, load_onnx_encoder
from reelkeep.encoders.onnx.video_encoder import int8_constants, int8_nodes
from reelkeep.testing.tiny import save_tiny_backbone
from support.progress import Recording
from support.samples import spec_of


def product_model(nodes, constants):
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy")
    graph = helper.make_graph(nodes, "product", *ends, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


def test_a_product_is_what_onnx_runtimes_own_quantiser_makes_of_it(tmp_path):
    runtime = import_onnxruntime()
    from onnxruntime.quantization import quantize_dynamic

    random = np.random.default_rng(0)
    weight = (random.normal(size=(40, 30)) * np.logspace(-6, 3, 30)).astype(np.float32)
    weight[:, :3] = 0, 1e-38, -1
    weight[:, 3] = [64, *np.arange(39) - 19.5]  # These lie halfway between two steps.
    product, path = helper.make_node("MatMul", ["x", "w"], ["y"]), tmp_path / "product.onnx"
    onnx.save(product_model([product], [numpy_helper.from_array(weight, "w")]), path)
    quantize_dynamic(path, path, ["MatMul"], per_channel=True, reduce_range=True)
    ours = product_model(int8_nodes(product), int8_constants("w", weight))

    tokens = {"x": random.normal(size=(5, 40)).astype(np.float32)}
    models = path, ours.SerializeToString()
    assert np.array_equal(*(runtime.InferenceSession(each).run(None, tokens) for each in models))


def test_a_streamed_weight_is_there_only_while_its_layer_runs():
    layer, done = torch.nn.Linear(2, 1, bias=False).requires_grad_(False), []
    layer.weight.zero_()
    with streamed({layer: lambda: torch.ones(1, 2)}, lambda: done.append(1)):
        assert layer(torch.ones(2)) == 2 and not layer.weight.any()
    assert layer(torch.ones(2)) == 0 and done == [1]


@pytest.mark.parametrize("family", ["xclip", "vjepa2"])
@pytest.mark.slow
def test_streaming_the_weights_changes_no_bit(family, tmp_path, monkeypatch):
    """The reference takes its weights from the loaded model, and holds all of them."""
    folder = save_tiny_backbone(family, tmp_path / family)
    spec, progress = spec_of(folder, speed="int8"), Recording()
    clip = drawn_clip(spec.preprocessing.size, spec.frames)
    with monkeypatch.context() as patch:
        patch.setattr(levelling, "MOST_VALUES_HELD", 0)
        (encoded,) = LocalEncoding(spec, "cpu", progress=progress).encode([clip], Ready)
    assert progress.stages == [[f"Converting {family}", 100, 100]]

    monkeypatch.setattr(Checkpoint, "safetensors_files", lambda _: set())
    reference = load_onnx_encoder(spec, None).encode(clip)
    assert np.array_equal(encoded.streams, reference)


class Ready:
    damage, doubts = None, ()

    def __init__(self, clip):
        self.fit = lambda _: clip
