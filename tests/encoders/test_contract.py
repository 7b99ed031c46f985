"""Every family in the registry gives transformers' own output, on every path to the encoder."""

from typing import NamedTuple

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from reelkeep import Learner, read_frames
from reelkeep.core.spec import FeatureSpec, join_streams
from reelkeep.encoders.batched import BatchedEncoder
from reelkeep.encoders.describe import geometry, known_geometry
from reelkeep.encoders.encoding import LocalEncoding
from reelkeep.encoders.families.vjepa2_tokens import moving_patches
from reelkeep.encoders.hub import checkpoint_of
from reelkeep.encoders.onnx.calibration import drawn_clip
from reelkeep.encoders.onnx.runtime import import_onnxruntime
from reelkeep.encoders.registry import FAMILIES
from reelkeep.inference.windows import encoded_windows
from reelkeep.testing.tiny import SIZE, save_tiny_backbone
from support.samples import spec_of, write_video
from support.toy_family import save_toy_backbone

PATCHES = 3  # Of the tiny V-JEPA 2's four, so that every path has to choose.


def pooled_output(folder, pixels):
    model = transformers.AutoModel.from_pretrained(folder)
    return [getattr(model, "vision_model", model)(pixel_values=pixels).pooler_output.flatten(1)]


def class_token(folder, pixels):
    return [transformers.AutoModel.from_pretrained(folder)(pixels).last_hidden_state[:, 0]]


def tubelet_means(folder, pixels):
    tokens = transformers.AutoModel.from_pretrained(folder)(pixels[None]).last_hidden_state[0]
    return [torch.stack([step.mean(0) for step in tokens.chunk(len(pixels) // 2)])]


def frames_that_attend(folder, pixels):
    model = transformers.XCLIPModel.from_pretrained(folder)
    return [model.vision_model(pixel_values=pixels).pooler_output]


def block_and_pooler(folder, pixels):
    """Given fewer tokens and their places, transformers' layers run as in masked training."""
    kind = transformers.VJEPA2ForVideoClassification
    model = kind.from_pretrained(folder, crop_size=pixels.shape[-1])  # This sets the rotary grid.
    encoder, steps, found = model.vjepa2.encoder, len(pixels) // 2, []
    places = moving_patches(pixels[None], 16, 2, PATCHES)
    encoder.embeddings.register_forward_hook(lambda *given: given[2][:, places[0]])
    for layer in encoder.layer:
        layer.register_forward_pre_hook(lambda _, given: (given[0], places))
    middle = encoder.layer[5 * len(encoder.layer) // 6 - 1]
    for layer in middle, model.pooler.self_attention_layers[-1]:
        layer.register_forward_hook(lambda *given: found.append(given[2][0][0]))
    model(pixels[None])
    tokens = torch.nn.functional.layer_norm(found[0], found[0].shape[-1:])
    deviations = [(step.var(0, correction=0) + 1e-4).sqrt() for step in tokens.chunk(steps)]
    pool, query = model.pooler.cross_attention_layer, model.pooler.query_tokens
    pooled = [pool(query, step[None])[0][0, 0] for step in found[1].chunk(steps)]
    return [torch.stack(deviations), torch.stack(pooled)]


def reference(name, spec, clip):
    mean, std = (torch.tensor(each) for each in (spec.preprocessing.mean, spec.preprocessing.std))
    pixels = ((torch.tensor(clip) / 255 - mean) / std).permute(0, 3, 1, 2)
    with torch.no_grad():
        streams = REFERENCES.get(name, pooled_output)(checkpoint_of(spec).folder, pixels)
    return [stream.numpy() for stream in streams]


# How transformers alone turns one clip's normalised frames into each family's streams.
REFERENCES = {"vit": class_token, "toy": tubelet_means}
REFERENCES |= {"xclip": frames_that_attend, "vjepa2": block_and_pooler}


class Case(NamedTuple):
    spec: FeatureSpec
    settings: dict
    data: object
    clips: list  # Frames of the encoder's size, so that no resizing blurs the comparison.
    streams: list

    @property
    def features(self):
        return np.stack([join_streams(own, self.spec.shape) for own in self.streams])


@pytest.fixture(scope="module", params=[*FAMILIES, "toy"])
def case(request, tmp_path_factory):
    name, root = request.param, tmp_path_factory.mktemp(request.param)
    folder = root / "backbone"
    save_toy_backbone(folder) if name == "toy" else save_tiny_backbone(name, folder)
    torch.manual_seed(0)  # A fresh model's blocks do so little that a wrong one could hide.
    weights = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    floats = {key: values for key, values in weights.items() if values.is_floating_point()}
    noisy = weights | {key: each + 0.1 * torch.randn_like(each) for key, each in floats.items()}
    safetensors.torch.save_file(noisy, folder / "model.safetensors", {"format": "pt"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(FAMILIES, "toy", "support.toy_family:ToyFamily")  # The registry line.
        settings = {"patches": PATCHES} if name == "vjepa2" else {}
        spec, random = spec_of(folder, frames=None, **settings), np.random.default_rng(0)
        clips, streams = [], []
        for number, label in enumerate("aabb"):
            coarse = random.integers(256, size=(spec.frames, 4, 4, 3), dtype=np.uint8)
            frames = coarse.repeat(SIZE // 4, 1).repeat(SIZE // 4, 2)
            path = write_video(root / f"clips/{label}/{number}.mp4", frames)
            clips.append(read_frames(path, spec.frames))
            streams.append(reference(name, spec, clips[-1]))
        yield Case(spec, settings, root / "clips", clips, streams)


def test_the_spec_states_the_streams_and_whether_frames_are_independent(case):
    assert [stream.shape for stream in case.streams[0]] == case.spec.stream_shapes
    changed = case.clips[0].copy()
    changed[-1] = 0
    first_step = LocalEncoding(case.spec, "cpu").torch_encoder("cpu").encode(changed)[0][0]
    assert np.allclose(first_step, case.streams[0][0][0], atol=1e-5) == case.spec.per_frame


def test_the_cpu_path_and_its_cache(case, cli, tmp_path):
    flags = ["--backbone", case.spec.backbone]
    flags += [f"--set={key}={value}" for key, value in case.settings.items()]
    for _ in range(2):
        cli("extract", case.data, *flags, "--out", tmp_path / "f.npz")
        np.testing.assert_allclose(
            np.load(tmp_path / "f.npz")["features"], case.features, atol=1e-4
        )


def test_the_batched_path(case):
    encoder = BatchedEncoder(LocalEncoding(case.spec, "cpu").torch_encoder("cpu"), case.spec)
    encoder.clips_per_batch = 3
    placed = [encoder.place(encoder.stage(clip, False), False) for clip in case.clips]
    for ours, theirs in zip(encoder.encode(placed), case.streams, strict=True):
        np.testing.assert_allclose(np.concatenate(ours), np.concatenate(theirs), atol=1e-4)


def test_the_timeline_path(case):
    recording, encoding = np.concatenate(case.clips), LocalEncoding(case.spec, "cpu")
    windows = list(encoded_windows(recording, [encoding], case.spec.frames // 2))
    np.testing.assert_allclose([each.features for each in windows[::2]], case.features, atol=1e-4)


@pytest.mark.slow
def test_the_export_path(case, tmp_path):
    learner = Learner(backbone=case.spec.backbone, settings={"sharpness": 3} | case.settings)
    learner.learn(case.data)
    graph = import_onnxruntime().InferenceSession(learner.export(tmp_path / "m.onnx")[0])
    np.savez(tmp_path / "theirs.npz", features=case.features)
    theirs = learner.predict(tmp_path / "theirs.npz", reject=True, reject_rate=0)
    for clip, expected in zip(case.clips, theirs, strict=True):
        scores, familiarity = graph.run(["scores", "familiarity"], {"frames": clip})
        assert scores.max() == pytest.approx(expected.top[0].score, abs=1e-4)
        assert familiarity == pytest.approx(expected.familiarity, abs=1e-4)


@pytest.mark.hub
@pytest.mark.parametrize(
    ("name", "settings"),
    [("xclip", {}), ("vjepa2", {"frames": 4, "size": 112, "patches": PATCHES})],
)
def test_real_video_encoders_give_transformers_own_output(name, settings):
    spec = spec_of(name, **{"frames": None} | settings)
    clip = drawn_clip(spec.preprocessing.size, spec.frames)
    ours = LocalEncoding(spec, "cpu").torch_encoder("cpu").encode(clip)
    for stream, theirs in zip(ours, reference(name, spec, clip), strict=True):
        assert np.linalg.norm(stream - theirs) < 1e-4 * np.linalg.norm(theirs)
    assert geometry(spec) == known_geometry(name)
    assert spec.preprocessing.mean == (0.485, 0.456, 0.406)
