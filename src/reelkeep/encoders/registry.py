"""The backbone families and their well-known checkpoints, by name.

A new family is a file in `families` and a line here. It is imported when it is first used.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from reelkeep.core.errors import BackboneError

if TYPE_CHECKING:  # The command line reads the aliases, and its help loads no NumPy.
    from reelkeep.core.spec import FeatureSpec
    from reelkeep.encoders.families.base import Family

DEFAULT_BACKBONE = "xclip+vjepa2"  # The default of gist and of `extract`.
IMAGE_BACKBONE = "siglip"  # The default of the other methods and of the bench.
TRAINED_BACKBONE = "resnet-50"  # The default of the methods that train their backbone.
FAMILIES = {
    "siglip": "reelkeep.encoders.families.siglip:SiglipFamily",
    "clip": "reelkeep.encoders.families.clip:ClipFamily",
    "vit": "reelkeep.encoders.families.vit:VitFamily",
    "dinov2": "reelkeep.encoders.families.dinov2:Dinov2Family",
    "xclip": "reelkeep.encoders.families.xclip:XclipFamily",
    "vjepa2": "reelkeep.encoders.families.vjepa2:Vjepa2Family",
    "resnet": "reelkeep.encoders.families.resnet:ResNetFamily",
}


class Published(NamedTuple):
    """A well-known checkpoint. Its family has its sizes, in `known_sizes`."""

    family: str
    alias: str | None
    trained_with: str | None = None  # The benchmark data set whose labels it was trained with.


KNOWN_CHECKPOINTS = {
    "google/siglip-base-patch16-224": Published("siglip", "siglip"),
    "openai/clip-vit-base-patch16": Published("clip", "clip"),
    "openai/clip-vit-base-patch32": Published("clip", None),
    "google/vit-base-patch16-224": Published("vit", "vit"),
    "facebook/dinov2-small": Published("dinov2", "dinov2-small"),
    "microsoft/xclip-base-patch32": Published("xclip", "xclip", "kinetics400"),
    "facebook/vjepa2-vitl-fpc16-256-ssv2": Published("vjepa2", "vjepa2", "ssv2"),
    "microsoft/resnet-50": Published("resnet", "resnet-50"),
    "microsoft/resnet-34": Published("resnet", "resnet-34"),
}
ALIASES = {each.alias: name for name, each in KNOWN_CHECKPOINTS.items() if each.alias}


def hub_name(backbone: str) -> str:
    """Return what an alias stands for. Any other name stays as it is."""
    return ALIASES.get(backbone, backbone)


def family_named(name: str) -> "Family":
    if name not in FAMILIES:
        raise BackboneError(f"This reelkeep cannot run {name} backbones.", "Upgrade reelkeep.")
    family: Family = resolve_name(FAMILIES[name])()
    return family


def family_for(spec: "FeatureSpec") -> "Family":
    """Return the family that gives this spec's features, and never one that pools otherwise."""
    family = family_named(spec.family)
    if spec.pooling != family.pooling:
        raise BackboneError(
            f"These features are {spec.backbone}'s {spec.pooling}, but this reelkeep gives its "
            f"{family.pooling}.",
            "Use the reelkeep that made them, or start a new model.",
        )
    return family
