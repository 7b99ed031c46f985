"""Prompts, prefixes and the adapter in each family's encoder, and its text side."""

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from reelkeep import BackboneError
from reelkeep.core.text import words
from reelkeep.encoders import adapter as inside
from reelkeep.encoders.adapter import Adapter, encode_with
from reelkeep.encoders.backbone import Backbone
from reelkeep.encoders.describe import geometry, known_geometry
from reelkeep.encoders.encoder import load_pretrained
from reelkeep.encoders.families.base import ImageFamily
from reelkeep.encoders.registry import FAMILIES, family_named
from reelkeep.testing.tiny import SIZE, WIDTH, save_tiny_backbone
from support.samples import spec_of

CPU = torch.device("cpu")


def random_clips(count=2, frames=3, size=SIZE):
    shape = count, frames, size, size, 3
    return torch.tensor(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))


def backbone_of(name):
    return Backbone(lambda: spec_of(name, "squash", 3), CPU)


@pytest.fixture(
    scope="module",
    params=[name for name in FAMILIES if isinstance(family_named(name), ImageFamily)],
)
def encoder(request, tmp_path_factory):
    folder = save_tiny_backbone(request.param, tmp_path_factory.mktemp(request.param))
    encoder = load_pretrained(spec_of(folder, "squash", 3), CPU)
    torch.manual_seed(0)
    for values in encoder.parameters():  # New norms, biases and scales would hide a missing one.
        values += 0.1 * torch.randn_like(values)
    return encoder


def trained_adapter():
    adapter = Adapter(WIDTH, 6, 2, 3)
    for values in adapter.parameters():
        torch.nn.init.normal_(values, std=0.2)
    return adapter


def test_without_prompts_or_with_a_new_adapter_it_is_transformers_own_output(encoder):
    clips = random_clips()
    own = encoder(clips)[0]
    torch.testing.assert_close(encode_with(encoder, clips), own)
    torch.testing.assert_close(encode_with(encoder, clips, adapter=Adapter(WIDTH, 6, 2, 3)), own)


@pytest.mark.parametrize("kind", ["prompts", "prefixes"])
def test_each_clip_gets_its_own_prompts(encoder, kind):
    clips = random_clips()
    given = torch.randn({"prompts": (2, 4, WIDTH), "prefixes": (2, 1, 2, 4, WIDTH)}[kind])
    together = encode_with(encoder, clips, **{kind: given})
    torch.testing.assert_close(encode_with(encoder, clips[1:], **{kind: given[1:]}), together[1:])
    assert not torch.allclose(encode_with(encoder, clips[1:], **{kind: given[:1]}), together[1:])


def test_the_adapter_mixes_a_clips_frames_and_never_two_clips(encoder):
    clips, adapter = random_clips(), trained_adapter()
    before = encode_with(encoder, clips, adapter=adapter)
    clips[0, 2] = 0
    after = encode_with(encoder, clips, adapter=adapter)
    assert not torch.allclose(after[0, 0], before[0, 0])
    torch.testing.assert_close(after[1], before[1])


def test_recomputing_blocks_keeps_less_and_gives_the_same_gradient(encoder, monkeypatch):
    adapter = trained_adapter()

    def run():
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
            loss = encode_with(encoder, random_clips(), adapter=adapter).square().mean()
        return sum(t.numel() for t in kept), torch.autograd.grad(loss, list(adapter.parameters()))

    much, expected = run()
    monkeypatch.setattr(inside, "KEPT_VALUES", 0)
    little, gradients = run()
    assert little < much / 3
    torch.testing.assert_close(gradients, expected)


def test_mixed_precision_gives_float32_features_and_gradients(tiny, monkeypatch):
    prompts = torch.randn(2, 3, WIDTH, requires_grad=True)
    exact = backbone_of(tiny).encode(random_clips(), prompts=prompts)
    monkeypatch.setattr("reelkeep.encoders.encoder.half_type", lambda _: torch.bfloat16)
    mixed = backbone_of(tiny).encode(random_clips(), prompts=prompts)
    mixed[..., 0].sum().backward()
    assert mixed.dtype == prompts.grad.dtype == torch.float32 and not torch.equal(mixed, exact)
    torch.testing.assert_close(mixed, exact, atol=0.1, rtol=0)


@pytest.mark.parametrize("family", ["clip", "siglip"])
def test_text_and_frames_meet_as_in_transformers(family, tmp_path):
    backbone = backbone_of(save_tiny_backbone(family, tmp_path))
    model, frames = transformers.AutoModel.from_pretrained(tmp_path), random_clips(1)[0]
    ids = Tokenizer.from_file(str(tmp_path / "tokenizer.json")).encode("brush hair").ids
    ids += ids[-1:] * (64 - len(ids)) * (family == "siglip")
    pixels = load_pretrained(backbone.spec, CPU).normalise(frames)
    expected = model(input_ids=torch.tensor([ids]), pixel_values=pixels)

    text, features = backbone.text, backbone.encode(frames[None])[0].numpy()
    features = features @ text.projection.T if family == "clip" else features
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    logits = text.scale * features @ text.embed(["BrushHair"]).T
    bias = float(model.logit_bias.detach()) if family == "siglip" else 0
    np.testing.assert_allclose(logits + bias, expected.logits_per_image.detach(), atol=1e-4)
    assert geometry(backbone.spec).text_width == features.shape[1]


def test_a_backbone_without_its_text_side_says_so(tmp_path):
    with pytest.raises(BackboneError, match=r"needs a backbone with a text encoder.*has none"):
        backbone_of(save_tiny_backbone("vit", tmp_path / "vit")).text.embed(["a"])
    clip = save_tiny_backbone("clip", tmp_path / "clip")
    (clip / "tokenizer.json").write_text("{")
    with pytest.raises(BackboneError, match=r"tokenizer in .* cannot be loaded"):
        backbone_of(clip).text.embed(["a"])
    (clip / "tokenizer.json").unlink()
    with pytest.raises(BackboneError, match=r"no tokenizer\.json"):
        backbone_of(clip).text.embed(["a"])


@pytest.mark.parametrize(
    ("name", "text"),
    {
        "ApplyEyeMakeup": "apply eye makeup",
        "brush_hair": "brush hair",
        "YoYo": "yo yo",
        "CPRTraining": "cpr training",
        "Step2-rinse": "step 2 rinse",
        "playing  3D chess": "playing 3d chess",
        "ÜberSpringen": "über springen",
    }.items(),
)
def test_names_become_words(name, text):
    assert words(name) == text


@given(st.lists(st.text("abcxyz", min_size=2), min_size=1))
def test_every_way_to_join_words_is_undone(parts):
    spellings = "_".join(parts), "-".join(parts).upper(), "".join(map(str.title, parts))
    assert {words(spelling) for spelling in spellings} == {" ".join(parts)}


@pytest.mark.hub
def test_real_siglip_is_taken_apart_exactly_and_reads_names():
    backbone = backbone_of("siglip")
    clips = torch.zeros(1, 2, 224, 224, 3, dtype=torch.uint8)
    clips[0, 0, ..., 0] = clips[0, 1, ..., 2] = 255
    features = backbone.encode(clips)[0]
    own = load_pretrained(backbone.spec, CPU)(clips)[0][0]
    torch.testing.assert_close(features, own, atol=1e-4, rtol=0)
    similarities = features.numpy() @ backbone.text.embed(["PlainRed", "plain_blue"]).T
    assert similarities.argmax(1).tolist() == [0, 1]
    assert geometry(backbone.spec) == known_geometry("siglip")
