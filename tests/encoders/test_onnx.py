import json
import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
import torch
import transformers

from reelkeep.core.errors import BackboneError
from reelkeep.core.files import ChecksummedStore
from reelkeep.encoders.encoder import load_pretrained
from reelkeep.encoders.onnx import image_encoder, runtime
from reelkeep.encoders.onnx.graph import Graph
from reelkeep.encoders.onnx.runtime import import_onnxruntime, load_onnx_encoder
from reelkeep.testing.tiny import SIZE, VISION, WIDTH
from support.progress import Recording
from support.samples import spec_of

DEEP = VISION | {"num_hidden_layers": 3}
MODELS = {
    "siglip": ("SiglipVisionModel", {}),
    "siglip, with a margin outside the patches": ("SiglipVisionModel", {"patch_size": 7}),
    "clip": ("CLIPVisionModel", {}),
    "vit": ("ViTModel", {}),
    "vit, without attention biases": ("ViTModel", {"qkv_bias": False}),
    "dinov2, with interpolated positions": ("Dinov2Model", {"image_size": 48}),
    "dinov2, gated": ("Dinov2Model", {"use_swiglu_ffn": True}),
}
FRAMES = np.random.default_rng(0).integers(256, size=(6, SIZE, SIZE, 3), dtype=np.uint8)


def backbone(folder, name, options, edit=None):
    """Every weight matters here. A fresh model's biases are zero and its blocks do little."""
    torch.manual_seed(0)
    kind = getattr(transformers, name)
    model = kind(kind.config_class(**DEEP | options)).requires_grad_(False)
    for key, weight in model.named_parameters():
        if weight.ndim == 1 or "probe" in key:
            weight += 0.3 * torch.randn_like(weight)
        else:
            weight.normal_(0, weight[0].numel() ** -0.5)
    if edit:
        edit(model)
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": SIZE}))
    return spec_of(folder, "squash", 8)


def at(speed, spec):
    return spec.model_copy(update={"speed": speed})


def error(spec, speed, frames=FRAMES):
    exact = load_pretrained(spec, torch.device("cpu")).encode(frames)[0]
    quick = load_onnx_encoder(at(speed, spec), None).encode(frames)[0]
    assert quick.dtype == np.float32 and quick.shape == exact.shape
    return np.linalg.norm(quick - exact) / np.linalg.norm(exact)


@pytest.fixture(scope="module", params=MODELS)
def each_family(request, tmp_path_factory):
    return backbone(tmp_path_factory.mktemp("backbone"), *MODELS[request.param])


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    return at("int8", backbone(tmp_path_factory.mktemp("backbone"), *MODELS["siglip"]))


@pytest.fixture
def conversions(monkeypatch):
    calls, real = [], image_encoder.convert
    monkeypatch.setattr(image_encoder, "convert", lambda *given: calls.append(1) or real(*given))
    return calls


def test_int8_is_close_to_exact_and_fast_is_near(each_family):
    assert error(each_family, "int8") < 0.04
    assert error(each_family, "fast") < 0.5


def test_fast_merges_and_int8_does_not(spec):
    assert error(spec, "fast") > 3 * error(spec, "int8")


@pytest.mark.parametrize("name", ["SiglipVisionModel", "CLIPVisionModel"])
def test_merging_identical_tokens_loses_nothing(tmp_path, name):
    def without_positions(model):
        for key, weight in model.named_parameters():
            if "position" in key:
                weight.zero_()

    # Two kinds of patch, one three times as common: attention must count what was merged.
    frames = np.tile(FRAMES[:, :8, :8], (1, 4, 4, 1))
    frames[:, :8] = np.tile(FRAMES[:, 8:16, :8], (1, 1, 4, 1))
    spec = backbone(tmp_path, name, {}, without_positions)
    assert error(spec, "fast", frames) < 1.5 * error(spec, "int8", frames)
    # The same graph does merge: frames without identical patches lose much more.
    assert error(spec, "fast") > 3 * error(spec, "fast", frames)


def test_outlying_channels_cost_no_precision(tmp_path):
    def with_outliers(model):
        for module in model.modules():
            if hasattr(module, "layer_norm2"):
                module.layer_norm2.weight[0] *= 50
                module.layer_norm2.bias[0] *= 50
                module.mlp.fc1.weight[:, 0] /= 50

    assert error(backbone(tmp_path, "CLIPVisionModel", {}, with_outliers), "int8") < 0.04


def test_tokens_join_the_most_important_of_their_kind():
    tokens = np.array([[1, 0], [1, 0.1], [0, 1], [0.1, 1], [1, -0.1]])
    graph = Graph(1)
    groups = image_encoder.choose_groups(graph, tokens, np.array([9.0, 8, 1, 2, 7]), 2)
    model = graph.finish(graph("Reshape", groups, [1, -1]))
    session = import_onnxruntime().InferenceSession(model)
    (found,) = session.run(None, {graph.frame: np.zeros((1, 1, 3), np.uint8)})
    assert found.reshape(2, 5).tolist() == [[1, 1, 0, 0, 1], [0, 0, 1, 1, 0]]


@pytest.mark.parametrize("depth", [1, 2, 12, 27, 40])
@pytest.mark.parametrize("patches", [1, 49, 196])
def test_any_backbone_keeps_ever_fewer_tokens_but_some(patches, depth):
    left = image_encoder.tokens_left(patches, depth)
    assert all(0 <= block < depth for block in left)
    counts = [patches, *(left[block] for block in sorted(left))]
    assert 1 <= counts[-1] <= max(patches / 4, 1)
    assert all(after < before or before == 1 for before, after in pairwise(counts))


@pytest.mark.parametrize("speed", ["int8", "fast"])
def test_a_frame_depends_on_nothing_but_its_pixels(spec, speed):
    expected = load_onnx_encoder(at(speed, spec), None, threads=1).encode(FRAMES)[0]
    encoder = load_onnx_encoder(at(speed, spec), None, threads=3)
    assert np.array_equal(encoder.encode(FRAMES[::-1])[0], expected[::-1])
    assert np.array_equal(encoder.encode(np.asfortranarray(FRAMES[2:3]))[0], expected[2:3])
    with ThreadPoolExecutor(4) as callers:
        shifts = callers.map(lambda by: encoder.encode(np.roll(FRAMES, by, 0))[0], range(8))
        assert all(np.array_equal(got, np.roll(expected, by, 0)) for by, got in enumerate(shifts))


@pytest.mark.parametrize("speed", ["int8", "fast"])
def test_blank_frames_and_no_frames(spec, speed):
    encoder = load_onnx_encoder(at(speed, spec), None)
    blank = np.stack([np.full_like(FRAMES[0], value) for value in (0, 128, 255)])
    assert np.isfinite(encoder.encode(blank)[0]).all()
    assert encoder.encode(FRAMES[:0])[0].shape == (0, WIDTH)


def test_wrong_frames_are_refused(spec):
    encoder = load_onnx_encoder(spec, None)
    for frames in FRAMES[0], FRAMES[:, 1:], FRAMES / 255:
        with pytest.raises(ValueError, match="not uint8 of shape"):
            encoder.encode(frames)[0]


def test_exact_has_no_quick_encoder(spec):
    with pytest.raises(ValueError, match="only int8 and fast"):
        load_onnx_encoder(at("exact", spec), None)


def test_an_unknown_activation_is_refused(tmp_path):
    spec = backbone(tmp_path, "ViTModel", {"hidden_act": "mish"})
    with pytest.raises(BackboneError, match=r"mish.*`speed=exact`"):
        load_onnx_encoder(at("int8", spec), None)


def test_converting_leaves_the_shared_backbone_alone(spec):
    exact = load_pretrained(spec, torch.device("cpu"))
    before = exact.encode(FRAMES)[0]
    load_onnx_encoder(at("fast", spec), None)
    assert np.array_equal(exact.encode(FRAMES)[0], before)


def test_a_graph_is_converted_once(spec, tmp_path, conversions):
    folder = tmp_path / "not" / "yet"
    first = load_onnx_encoder(spec, folder).encode(FRAMES)[0]
    same = spec.model_copy(update={"frames": 3, "framing": "pad", "backbone": "moved"})
    assert np.array_equal(load_onnx_encoder(same, folder).encode(FRAMES)[0], first)
    assert len(conversions) == 1
    assert list(folder.iterdir()) == list(folder.glob(runtime.GRAPH_GLOB))


def test_whatever_changes_a_graph_changes_its_name(spec, monkeypatch):
    darker = spec.preprocessing.model_copy(update={"mean": (0.1, 0.1, 0.1)})
    changes = [{}, {"speed": "fast"}, {"weights": "0" * 64}, {"preprocessing": darker}]
    paths = {runtime.graph_name(spec.model_copy(update=change)) for change in changes}
    monkeypatch.setattr(runtime, "RECIPE", runtime.RECIPE + 1)
    assert len({*paths, runtime.graph_name(spec)}) == 5


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda _: bytes(4), lambda b: b[:999], lambda b: b[:9999] + b"?!" + b[10001:]],
    ids=["empty", "zeros", "cut off", "changed"],
)
def test_a_damaged_graph_is_rebuilt(spec, tmp_path, damage):
    load_onnx_encoder(spec, tmp_path)
    (file,) = tmp_path.iterdir()
    whole = file.read_bytes()
    file.write_bytes(damage(whole))
    load_onnx_encoder(spec, tmp_path)
    assert file.read_bytes() == whole


def test_onnx_runtime_opens_a_kept_graph_itself(spec, tmp_path, monkeypatch):
    given, real = [], runtime.cpu_session
    monkeypatch.setattr(runtime, "cpu_session", lambda *each: given.append(each[0]) or real(*each))
    features = [load_onnx_encoder(spec, at).encode(FRAMES)[0] for at in (None, tmp_path, tmp_path)]
    assert given[1:] == 2 * list(tmp_path.iterdir())
    assert np.array_equal(features[0], features[1]) and np.array_equal(features[0], features[2])


def test_a_graph_that_was_kept_without_padding_is_not_converted_again(spec, tmp_path, conversions):
    graph = runtime.converted_graph(spec, None)
    ChecksummedStore(tmp_path, "").write(runtime.graph_name(spec), graph)
    assert load_onnx_encoder(spec, tmp_path).encode(FRAMES)[0].shape == (len(FRAMES), WIDTH)
    assert len(conversions) == 1


def test_converting_shows_its_progress(spec, tmp_path):
    progress = Recording()
    for _ in range(2):
        load_onnx_encoder(spec, tmp_path, progress=progress)
    assert progress.stages == [[f"Converting {spec.family}", 100, 100]]


def test_an_interrupted_write_leaves_nothing(spec, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("reelkeep.core.files.checksum", interrupt)
    with pytest.raises(KeyboardInterrupt):
        load_onnx_encoder(spec, tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_unwritable_folder_only_warns(spec, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("reelkeep"), "propagate", True)
    (tmp_path / "file").touch()
    encoder = load_onnx_encoder(spec, tmp_path / "file" / "graphs")
    assert encoder.encode(FRAMES)[0].shape == (len(FRAMES), WIDTH)
    assert "cannot be kept" in caplog.text


def test_a_kept_graph_runs_without_torch_and_without_telemetry(spec, tmp_path):
    expected = load_onnx_encoder(spec, tmp_path).encode(np.zeros_like(FRAMES[:1]))[0]
    script = f"""
import os, pathlib, sys, numpy

class Watch:
    def find_spec(self, name, *_):
        assert name not in ("torch", "transformers", "onnx"), name
        assert name != "onnxruntime" or os.environ["ORT_DISABLE_TELEMETRY"] == "1"

sys.meta_path.insert(0, Watch())
from reelkeep.encoders.onnx.runtime import FeatureSpec, load_onnx_encoder
spec = FeatureSpec.model_validate_json(sys.argv[1])
encoder = load_onnx_encoder(spec, pathlib.Path(sys.argv[2]))
print(encoder.encode(numpy.zeros((1, {SIZE}, {SIZE}, 3), "uint8"))[0].tolist())
"""
    command = [sys.executable, "-c", script, spec.model_dump_json(), tmp_path]
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == expected.tolist()
