"""Tiny backbones with random weights, saved as the real ones are."""

import json
import string
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, models, processors

from reelkeep.encoders.registry import family_named

SIZE, WIDTH = 32, 24
TOWER = {
    "hidden_size": WIDTH,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
VISION: dict[str, Any] = TOWER | {"image_size": SIZE, "patch_size": 8}
TEXT = TOWER | {"vocab_size": 50, "bos_token_id": 1, "eos_token_id": 2}
TOKENS = ["<unk>", " ", *string.ascii_lowercase, *string.digits, "</s>"]
SQUARE = {"height": SIZE, "width": SIZE}


def save_tiny_backbone(
    family: str, folder: Path, seed: int = 0, dtype: torch.dtype = torch.float32
) -> Path:
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        model, processor = _build(family)
    if family in ("clip", "siglip"):
        # Else the end token, which is what is read, would make all names look nearly alike.
        embeddings = model.text_model.embeddings
        embeddings.position_embedding.weight.detach().zero_()
        embeddings.token_embedding.weight.detach()[len(TOKENS) - 1] = 0
        _save_tokenizer(folder)
    model.to(dtype).save_pretrained(folder)
    (folder / family_named(family).processor_config[0]).write_text(json.dumps(processor))
    return folder


def _build(family: str) -> tuple[Any, dict[str, Any]]:
    towers: dict[str, Any] = {"vision_config": VISION, "text_config": TEXT}
    processor: dict[str, Any]
    if family == "clip":
        # The old form that OpenAI's checkpoints have: sizes as plain numbers.
        processor = {"feature_extractor_type": "CLIPFeatureExtractor", "size": SIZE}
        clip = transformers.CLIPModel(transformers.CLIPConfig(**towers, projection_dim=16))
        return clip, processor | {"crop_size": SIZE}
    if family == "siglip":
        processor = {"image_processor_type": "SiglipImageProcessor", "size": SQUARE}
        siglip = transformers.SiglipModel(transformers.SiglipConfig(**towers))
        siglip.logit_scale.detach().fill_(4.6)  # As large as a trained one's.
        return siglip, processor
    if family == "xclip":
        towers["vision_config"] = VISION | {"mit_hidden_size": 16, "mit_intermediate_size": 16}
        xclip = transformers.XCLIPModel(transformers.XCLIPConfig(**towers, projection_dim=16))
        return xclip, {"feature_extractor_type": "VideoMAEFeatureExtractor", "size": SIZE}
    if family == "vjepa2":
        sizes: dict[str, Any] = {"hidden_size": WIDTH, "num_hidden_layers": 3, "crop_size": SIZE}
        sizes |= {"num_attention_heads": 2, "num_pooler_layers": 1, "frames_per_clip": 16}
        sizes |= {
            "pred_hidden_size": 12,
            "pred_num_hidden_layers": 1,
            "pred_num_attention_heads": 1,
        }
        vjepa2 = transformers.VJEPA2ForVideoClassification(transformers.VJEPA2Config(**sizes))
        return vjepa2, {"size": {"shortest_edge": SIZE + 4}, "crop_size": SQUARE}
    if family == "vit":
        vit = transformers.ViTForImageClassification(transformers.ViTConfig(**VISION))
        return vit, {"image_processor_type": "ViTImageProcessor", "size": SIZE}
    if family == "resnet":
        stages: dict[str, Any] = {"embedding_size": 8, "hidden_sizes": [16, WIDTH]}
        config = transformers.ResNetConfig(**stages, depths=[1, 1], layer_type="basic")
        processor = {"feature_extractor_type": "ConvNextFeatureExtractor", "size": SIZE}
        return transformers.ResNetForImageClassification(config), processor | {"crop_pct": 0.875}
    if family != "dinov2":
        raise ValueError(f"There is no tiny model of the family {family} yet.")
    processor = {"image_processor_type": "BitImageProcessor", "size": {"shortest_edge": SIZE + 8}}
    dinov2 = transformers.Dinov2Model(transformers.Dinov2Config(**VISION))
    return dinov2, processor | {"crop_size": SQUARE}


def _save_tokenizer(folder: Path) -> None:
    """A token a letter. The end has the highest number, by which CLIP finds it."""
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = Tokenizer(models.BPE({t: n for n, t in enumerate(TOKENS)}, [], unk_token="<unk>"))
    end = [("</s>", len(TOKENS) - 1)]
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=end)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"pad_token": "</s>"}))
