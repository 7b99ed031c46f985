"""The backbone families, and what must be known of each before torch is loaded."""

from dataclasses import dataclass

from reelkeep.core.spec import Geometry

DEFAULT_BACKBONE = "siglip"

ALIASES = {
    "siglip": "google/siglip-base-patch16-224",
    "clip": "openai/clip-vit-base-patch16",
    "vit": "google/vit-base-patch16-224",
    "dinov2-small": "facebook/dinov2-small",
}

PIVOT_BACKBONE = "openai/clip-vit-base-patch32"

# Known without a download.
GEOMETRIES = {
    ALIASES["siglip"]: Geometry(768, 12, 224, 768),
    ALIASES["clip"]: Geometry(768, 12, 224, 512),
    PIVOT_BACKBONE: Geometry(768, 12, 224, 512),
    ALIASES["vit"]: Geometry(768, 12, 224, 0),
    ALIASES["dinov2-small"]: Geometry(384, 12, 224, 0),
}

KNOWN_FAMILIES = dict(zip(GEOMETRIES, ["siglip", "clip", "clip", "vit", "dinov2"], strict=True))

Colour = tuple[float, float, float]
HALF: Colour = (0.5, 0.5, 0.5)
CLIP_MEAN: Colour = (0.48145466, 0.4578275, 0.40821073)
CLIP_STD: Colour = (0.26862954, 0.26130258, 0.27577711)
BILINEAR, BICUBIC = 2, 3


@dataclass(frozen=True)
class Family:
    """`resample`, `mean` and `std` are transformers' defaults, for configs that omit them.

    `with_text` is transformers' class for both towers, which `model_types[0]` has.
    """

    encoder: str
    model_types: tuple[str, ...]
    pooling: str
    resample: int
    mean: Colour
    std: Colour
    with_text: str | None = None


FAMILIES = {
    "siglip": Family(
        "reelkeep.backbones.siglip:SiglipEncoder",
        ("siglip", "siglip_vision_model"),
        "attention",
        BICUBIC,
        HALF,
        HALF,
        "SiglipModel",
    ),
    "clip": Family(
        "reelkeep.backbones.clip:ClipEncoder",
        ("clip", "clip_vision_model"),
        "class-token",
        BICUBIC,
        CLIP_MEAN,
        CLIP_STD,
        "CLIPModel",
    ),
    "vit": Family(
        "reelkeep.backbones.vit:VitEncoder", ("vit",), "class-token", BILINEAR, HALF, HALF
    ),
    # DINOv2 uses BiT's image processor, whose defaults are CLIP's.
    "dinov2": Family(
        "reelkeep.backbones.dinov2:Dinov2Encoder",
        ("dinov2",),
        "class-token",
        BICUBIC,
        CLIP_MEAN,
        CLIP_STD,
    ),
}


def hub_name(backbone: str) -> str:
    """What an alias stands for. Any other name stays as it is."""
    return ALIASES.get(backbone, backbone)
