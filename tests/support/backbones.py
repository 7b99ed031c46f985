"""Tiny backbones with random weights, saved as the real ones are."""

import json

import torch
import transformers

SIZE, WIDTH = 32, 24
TOWER = {
    "hidden_size": WIDTH,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
VISION = TOWER | {"image_size": SIZE, "patch_size": 8}
TEXT = TOWER | {"vocab_size": 50, "bos_token_id": 1, "eos_token_id": 2}
SQUARE = {"height": SIZE, "width": SIZE}


def _build(family):
    if family == "clip":
        config = transformers.CLIPConfig(vision_config=VISION, text_config=TEXT, projection_dim=16)
        # The old form that OpenAI's checkpoints have: sizes as plain numbers.
        processor = {"feature_extractor_type": "CLIPFeatureExtractor", "size": SIZE}
        return transformers.CLIPModel(config), processor | {"crop_size": SIZE}
    if family == "siglip":
        config = transformers.SiglipConfig(vision_config=VISION, text_config=TEXT)
        processor = {"image_processor_type": "SiglipImageProcessor", "size": SQUARE}
        return transformers.SiglipModel(config), processor
    if family == "vit":
        model = transformers.ViTForImageClassification(transformers.ViTConfig(**VISION))
        return model, {"image_processor_type": "ViTImageProcessor", "size": SIZE}
    processor = {"image_processor_type": "BitImageProcessor", "size": {"shortest_edge": SIZE + 8}}
    model = transformers.Dinov2Model(transformers.Dinov2Config(**VISION))
    return model, processor | {"crop_size": SQUARE}


def save_tiny_backbone(family, folder, seed=0, dtype=torch.float32):
    torch.manual_seed(seed)
    model, processor = _build(family)
    model.to(dtype).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder
