import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from PIL import Image

from reelkeep import BackboneError, SettingsError
from reelkeep.encoders.describe import geometry, known_geometry
from reelkeep.encoders.encoder import choose_device, load_pretrained
from reelkeep.encoders.hub import find_checkpoint
from reelkeep.encoders.views import fit_frame
from reelkeep.testing.tiny import SIZE, save_tiny_backbone
from support.samples import spec_of, write_classes

CPU = torch.device("cpu")
# The framing and the processor that transformers itself uses for each family.
OWN = {
    "clip": ("crop", "CLIPImageProcessorPil"),
    "dinov2": ("crop", "BitImageProcessorPil"),
    "resnet": ("crop", "ConvNextImageProcessorPil"),
    "siglip": ("squash", "SiglipImageProcessorPil"),
    "vit": ("squash", "ViTImageProcessorPil"),
}


def assert_same_as_transformers(name, family, device=CPU):
    random = np.random.default_rng(0)
    blobs = Image.fromarray(random.integers(256, size=(9, 9, 3), dtype=np.uint8))
    images = [blobs.resize(size) for size in [(321, 240), (135, 243)]]
    framing, processor = OWN[family]
    spec = spec_of(name, framing, 2)
    ours = load_pretrained(spec, device).encode(np.stack([fit_frame(i, spec) for i in images]))[0]

    folder = find_checkpoint(str(name)).folder
    # In early versions of transformers 5, the plain class is the one that uses Pillow.
    processor = processor if hasattr(transformers, processor) else processor.removesuffix("Pil")
    inputs = getattr(transformers, processor).from_pretrained(folder)(images, return_tensors="pt")
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        output = getattr(model, "vision_model", model)(**inputs)
    theirs = output.last_hidden_state[:, 0] if family == "vit" else output.pooler_output.flatten(1)
    assert ours.shape == spec.shape
    np.testing.assert_allclose(ours, theirs, atol=2e-4 if device == CPU else 1e-2)


@pytest.mark.parametrize("family", OWN)
def test_tiny_backbones_give_transformers_own_output(tmp_path, family):
    assert_same_as_transformers(save_tiny_backbone(family, tmp_path), family, choose_device("auto"))


@pytest.mark.hub
@pytest.mark.parametrize("name", ["siglip", "vit", "dinov2-small", "resnet-50"])
def test_real_backbones_give_transformers_own_output(name):
    assert_same_as_transformers(name, name.partition("-")[0])
    assert geometry(spec_of(name)) == known_geometry(name)


def test_half_precision_weights_run_in_float32(tmp_path):
    assert_same_as_transformers(save_tiny_backbone("clip", tmp_path, dtype=torch.float16), "clip")


def test_weights_in_pytorch_format_load(tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "clip")
    weights = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    torch.save(weights, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    assert_same_as_transformers(folder, "clip")


def test_only_a_crop_loses_the_ends_of_an_upright_video(tiny):
    image = Image.new("RGB", (90, 160), "white")
    image.paste("red", (0, 0, 90, 25))
    crop, pad, squash = (
        fit_frame(image, spec_of(tiny, framing, 8)) for framing in ("crop", "pad", "squash")
    )
    assert crop.shape == pad.shape == squash.shape == (SIZE, SIZE, 3)
    assert crop.min() == 255
    assert squash[1, 0].tolist() == pad[1, SIZE // 2].tolist() == [255, 0, 0]
    assert (pad[SIZE // 2].max(-1) > 0).sum() == round(SIZE * 9 / 16)


def test_a_backbone_is_known_by_its_weights_not_its_place(tiny, tmp_path):
    spec = spec_of(tiny, "crop", 8)
    copy = shutil.copytree(tiny, tmp_path / "copy")
    moved = spec_of(copy, "crop", 8)
    assert moved.identity() == spec.identity()
    save_tiny_backbone("clip", copy, seed=1)
    assert spec_of(copy, "crop", 8).identity() != spec.identity()
    with pytest.raises(BackboneError, match="has changed"):
        load_pretrained(moved, CPU)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", b'{"model_type": "bert"}', "is a bert model"),
        ("config.json", b"{", "config is damaged"),
        ("preprocessor_config.json", None, "no preprocessor_config.json"),
        ("model.safetensors", b"cut off", "cannot be loaded"),
        ("model.safetensors", safetensors.torch.save({"x": torch.ones(1)}), "lacks weights"),
    ],
)
def test_a_broken_backbone_is_refused(tiny, tmp_path, file, content, message):
    folder = shutil.copytree(tiny, tmp_path / "broken")
    (folder / file).write_bytes(content) if content else (folder / file).unlink()
    with pytest.raises(BackboneError, match=message):
        load_pretrained(spec_of(folder, "crop", 8), CPU)


def test_unknown_names_list_the_known_ones():
    with pytest.raises(BackboneError, match="siglip, clip, vit, dinov2-small"):
        spec_of("sigilp", "crop", 8)
    with pytest.raises(SettingsError, match=r"'cuda:99' is not available.*cpu"):
        choose_device("cuda:99")


@pytest.mark.parametrize("status", [403, None])
@pytest.mark.slow
def test_a_hub_that_refuses_or_hangs_up_gets_a_clear_error(tmp_path, status):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            if status:
                self.send_error(status)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{hub.server_port}"
        environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")}
        clips = write_classes(tmp_path / "clips", ["red"], [0])
        result = subprocess.run(
            [sys.executable, "-m", "reelkeep", "extract", clips, "--out", tmp_path / "f.npz"],
            env=environment | {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hub")},
            capture_output=True,
            text=True,
        )
        hub.shutdown()
    assert result.returncode == 2 and "Traceback" not in result.stderr
    assert "microsoft/xclip-base-patch32 could not be downloaded" in result.stderr
