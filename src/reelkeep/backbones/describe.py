"""A backbone's feature spec, from its own config files and without loading it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from reelkeep.backbones.hub import (
    CONFIG,
    PROCESSOR_CONFIGS,
    Checkpoint,
    checkpoint_of,
    config_folder,
    find_checkpoint,
)
from reelkeep.backbones.registry import FAMILIES, GEOMETRIES, KNOWN_FAMILIES, Family, hub_name
from reelkeep.core.errors import BackboneError, DataError
from reelkeep.core.spec import FeatureSpec, Framing, Geometry, Preprocessing, Speed

# transformers leaves default values out of a saved config; these hold for all four families.
DEFAULT_WIDTH, DEFAULT_LAYERS, DEFAULT_SIZE = 768, 12, 224
DEFAULT_CLIP_PROJECTION = 512


def describe(
    backbone: str, framing: Framing, frames: int, speed: Speed = "exact", weights: str | None = None
) -> FeatureSpec:
    checkpoint = find_checkpoint(backbone, weights)
    try:
        return _describe(checkpoint, framing, frames).model_copy(update={"speed": speed})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BackboneError(f"Backbone {backbone}: its config is damaged ({error}).") from None


def require_family(backbone: str, spec: FeatureSpec) -> None:
    """Refuse a backbone of another family than the spec's, before its weights are downloaded."""
    family = KNOWN_FAMILIES.get(hub_name(backbone))
    if family is None:
        with suppress(ValueError, AttributeError):  # `describe` reports a damaged config.
            config = json.loads((config_folder(backbone) / CONFIG).read_bytes())
            family = _family(backbone, config)
    if family not in (None, spec.family):
        raise DataError(
            f"--backbone {backbone}: it is a {family} model, but these features come from "
            f"{spec.backbone}, a {spec.family} model. Leave --backbone out, or start a new model."
        )


def known_geometry(backbone: str) -> Geometry | None:
    """None where it would take a download."""
    known = GEOMETRIES.get(hub_name(backbone))
    if known is None and Path(backbone).is_dir():
        return geometry(describe(backbone, "crop", 1))
    return known


def geometry(spec: FeatureSpec) -> Geometry:
    config = json.loads((checkpoint_of(spec).folder / "config.json").read_bytes())
    family, text_width = FAMILIES[spec.family], 0
    if family.with_text and config["model_type"] == family.model_types[0]:
        projected = config.get("projection_dim", DEFAULT_CLIP_PROJECTION)
        text_width = projected if spec.family == "clip" else spec.width
    layers = config.get("vision_config", config).get("num_hidden_layers", DEFAULT_LAYERS)
    return Geometry(spec.width, layers, spec.preprocessing.size, text_width)


def require_text(backbone: str, sizes: Geometry, purpose: str) -> None:
    if not sizes.text_width:
        raise BackboneError(
            f"{purpose} needs a backbone with a text encoder, and {backbone} has none. "
            "Use siglip or clip, with both of its towers."
        )


def _family(backbone: str, config: dict[str, Any]) -> str:
    kind = config.get("model_type")
    for name, family in FAMILIES.items():
        if kind in family.model_types:
            return name
    raise BackboneError(f"Backbone {backbone} is a {kind} model. Supported: {', '.join(FAMILIES)}.")


def _describe(checkpoint: Checkpoint, framing: Framing, frames: int) -> FeatureSpec:
    config = json.loads((checkpoint.folder / CONFIG).read_bytes())
    own, combined = (checkpoint.folder / name for name in PROCESSOR_CONFIGS)
    if own.is_file():
        processor = json.loads(own.read_bytes())
    else:
        processor = json.loads(combined.read_bytes())["image_processor"]
    name = _family(checkpoint.name, config)
    return FeatureSpec(
        backbone=checkpoint.name,
        revision=checkpoint.revision,
        family=name,
        weights=checkpoint.weights,
        pooling=FAMILIES[name].pooling,
        width=config.get("vision_config", config).get("hidden_size", DEFAULT_WIDTH),
        preprocessing=_preprocessing(processor, FAMILIES[name]),
        framing=framing,
        frames=frames,
    )


def _preprocessing(config: dict[str, Any], family: Family) -> Preprocessing:
    resize = _side(config.get("size", DEFAULT_SIZE))
    crops = config.get("crop_size") and config.get("do_center_crop", True)
    normalises = config.get("do_normalize", True)
    return Preprocessing(
        size=_side(config["crop_size"]) if crops else resize,
        resize=resize,
        resample=config.get("resample", family.resample),
        mean=config.get("image_mean", family.mean) if normalises else (0, 0, 0),
        std=config.get("image_std", family.std) if normalises else (1, 1, 1),
    )


def _side(size: int | dict[str, int]) -> int:
    return size if isinstance(size, int) else size.get("shortest_edge") or size["height"]
