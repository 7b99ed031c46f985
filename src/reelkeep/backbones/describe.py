"""A backbone's feature spec, from its own config files and without loading it."""

import json
from pathlib import Path
from typing import Any

from reelkeep.backbones.hub import Checkpoint, checkpoint_of, find_checkpoint
from reelkeep.backbones.registry import FAMILIES, GEOMETRIES, Family, hub_name
from reelkeep.core.errors import BackboneError
from reelkeep.core.spec import FeatureSpec, Framing, Geometry, Preprocessing, Speed

# transformers leaves default values out of a saved config; these hold for all four families.
DEFAULT_WIDTH, DEFAULT_LAYERS, DEFAULT_SIZE = 768, 12, 224
DEFAULT_CLIP_PROJECTION = 512


def describe(backbone: str, framing: Framing, frames: int, speed: Speed = "exact") -> FeatureSpec:
    checkpoint = find_checkpoint(backbone)
    try:
        return _describe(checkpoint, framing, frames).model_copy(update={"speed": speed})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BackboneError(f"Backbone {backbone}: its config is damaged ({error}).") from None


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


def _describe(checkpoint: Checkpoint, framing: Framing, frames: int) -> FeatureSpec:
    config = json.loads((checkpoint.folder / "config.json").read_bytes())
    processor = json.loads((checkpoint.folder / "preprocessor_config.json").read_bytes())
    kind = config.get("model_type")
    name = next((name for name, family in FAMILIES.items() if kind in family.model_types), None)
    if name is None:
        raise BackboneError(
            f"Backbone {checkpoint.name} is a {kind} model. Supported: {', '.join(FAMILIES)}."
        )
    return FeatureSpec(
        backbone=checkpoint.name,
        revision=checkpoint.revision,
        family=name,
        weights=checkpoint.weights_hash(),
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
