"""The backbone families by name. A new one is a file in `families` and a line here."""

from reelkeep.core.errors import BackboneError
from reelkeep.core.spec import FeatureSpec
from reelkeep.encoders.families import clip, dinov2, resnet, siglip, vit, vjepa2, xclip
from reelkeep.encoders.families.base import Family, Published

DEFAULT_BACKBONE = "xclip+vjepa2"  # The default of gist and of `extract`.
IMAGE_BACKBONE = "siglip"  # The default of the other methods and of the bench.
TRAINED_BACKBONE = "resnet-50"  # The default of the methods that train their backbone.
FAMILIES: dict[str, Family] = {
    "siglip": siglip.SiglipFamily(),
    "clip": clip.ClipFamily(),
    "vit": vit.VitFamily(),
    "dinov2": dinov2.Dinov2Family(),
    "xclip": xclip.XclipFamily(),
    "vjepa2": vjepa2.Vjepa2Family(),
    "resnet": resnet.ResNetFamily(),
}
KNOWN_CHECKPOINTS: dict[str, tuple[str, Published]] = {
    each.hub_name: (name, each) for name, family in FAMILIES.items() for each in family.published
}
ALIASES = {each.alias: each.hub_name for _, each in KNOWN_CHECKPOINTS.values() if each.alias}


def hub_name(backbone: str) -> str:
    """Return what an alias stands for. Any other name stays as it is."""
    return ALIASES.get(backbone, backbone)


def family_named(name: str) -> Family:
    if name not in FAMILIES:
        raise BackboneError(f"This reelkeep cannot run {name} backbones.", "Upgrade reelkeep.")
    return FAMILIES[name]


def family_for(spec: FeatureSpec) -> Family:
    """Return the family that gives this spec's features, and never one that pools otherwise."""
    family = family_named(spec.family)
    if spec.pooling != family.pooling:
        raise BackboneError(
            f"These features are {spec.backbone}'s {spec.pooling}, but this reelkeep gives its "
            f"{family.pooling}.",
            "Use the reelkeep that made them, or start a new model.",
        )
    return family
