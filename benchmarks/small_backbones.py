"""A ResNet and a CLIP that are small enough to pretrain in a minute, on stills of puppets."""

import json

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch.nn.functional import mse_loss

from reelkeep.research.synthetic.puppets import Pose, Puppet

SIDE, STILLS, BATCH = 32, 12_000, 64
# A caption has one of these words for each field of a pose.
WORDS = (
    ("distant", "far", "midway", "near", "close"),
    ("hanging", "lowered", "spread", "lifted", "raised"),
    ("fallen", "tilted", "upright", "leaning", "toppled"),
    ("whole", "shins", "knees", "hips", "waist"),
)
EDGES = -0.9, -0.3, 0.3, 0.9
TOKENS = ["<unk>", *(word for words in WORDS for word in words), "</s>"]
NORMALISATION = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}


def caption(pose):
    return " ".join(
        words[level] for words, level in zip(WORDS, np.digitize(pose, EDGES), strict=True)
    )


def pretrained_resnet(folder):
    """It learns to tell a still's pose."""
    if not (folder / "preprocessor_config.json").exists():
        torch.manual_seed(0)
        stages = {"embedding_size": 16, "hidden_sizes": [16, 32, 64], "depths": [1, 1, 1]}
        config = transformers.ResNetConfig(**stages, layer_type="basic", num_labels=len(WORDS))
        model = transformers.ResNetForImageClassification(config)
        _pretrain(model, lambda pixels, poses: mse_loss(model(pixels).logits, poses), 300, 3e-3)
        _save(model, folder, {"feature_extractor_type": "ConvNextFeatureExtractor", "crop_pct": 1})
    return str(folder)


def pretrained_clip(folder, fields=None):
    """It learns to match a still with its caption, or with only its first `fields` words."""
    if not (folder / "preprocessor_config.json").exists():
        torch.manual_seed(0)
        tower = {"hidden_size": 48, "intermediate_size": 96, "num_attention_heads": 4}
        vision = tower | {"num_hidden_layers": 3, "image_size": SIDE, "patch_size": 8}
        text = tower | {"num_hidden_layers": 1, "vocab_size": len(TOKENS)}
        text |= {"bos_token_id": 0, "eos_token_id": len(TOKENS) - 1}
        config = transformers.CLIPConfig(vision_config=vision, text_config=text, projection_dim=32)
        model, tokenizer = transformers.CLIPModel(config), _save_tokenizer(folder)

        def loss(pixels, poses):
            captions = (" ".join(caption(pose).split()[:fields]) for pose in poses.numpy())
            words = torch.tensor([tokenizer.encode(each).ids for each in captions])
            return model(input_ids=words, pixel_values=pixels, return_loss=True).loss

        _pretrain(model, loss, 1500, 2e-3)
        _save(model, folder, {"feature_extractor_type": "CLIPFeatureExtractor", "crop_size": SIDE})
    return str(folder)


def _pretrain(model, loss_of, steps, rate):
    random = np.random.default_rng(0)
    poses = random.normal(size=(STILLS, len(WORDS))).astype(np.float32)
    stills = torch.tensor(np.stack([Puppet(SIDE, random).draw(Pose(*pose)) for pose in poses]))
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps)
    for rows in random.integers(STILLS, size=(steps, BATCH)):
        pixels = (stills[rows].movedim(3, 1) / 255 - 0.5) / 0.25
        optimiser.zero_grad()
        (loss := loss_of(pixels, torch.tensor(poses[rows]))).backward()
        optimiser.step()
        schedule.step()
    print(f"{type(model).__name__}: the last loss in pretraining is {loss.item():.2f}.")


def _save(model, folder, processor):
    model.save_pretrained(folder)
    processor = processor | NORMALISATION | {"size": SIDE}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))


def _save_tokenizer(folder):
    numbers = {token: number for number, token in enumerate(TOKENS)}
    tokenizer = Tokenizer(models.WordLevel(numbers, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    end = [("</s>", numbers["</s>"])]
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=end)
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"pad_token": "</s>"}))
    return tokenizer
