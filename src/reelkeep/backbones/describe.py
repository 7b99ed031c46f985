"""A backbone's feature spec, from its own config files and without loading it."""

import json
from pathlib import Path
from typing import Any

from reelkeep.backbones.hub import Checkpoint, find_checkpoint
from reelkeep.backbones.registry import FAMILIES, WIDTHS, Family, hub_name
from reelkeep.core.errors import BackboneError
from reelkeep.core.spec import FeatureSpec, Framing, Preprocessing

# transformers leaves default values out of a saved config; these hold for all four families.
DEFAULT_WIDTH, DEFAULT_SIZE = 768, 224


def describe(backbone: str, framing: Framing, frames: int) -> FeatureSpec:
    checkpoint = find_checkpoint(backbone)
    try:
        return _describe(checkpoint, framing, frames)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BackboneError(f"Backbone {backbone}: its config is damaged ({error}).") from None


def known_width(backbone: str) -> int | None:
    """None where it would take a download."""
    width = {hub_name(alias): width for alias, width in WIDTHS.items()}.get(hub_name(backbone))
    if width is None and Path(backbone).is_dir():
        return describe(backbone, "crop", 1).width
    return width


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
