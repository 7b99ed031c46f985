"""ResNet. A frame's feature is the mean of the last stage's map."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from reelkeep.core.settings import DEFAULT_FRAMES, FeatureSettings
from reelkeep.core.spec import FeatureSpec, Geometry, Preprocessing
from reelkeep.encoders.checkpoint import Checkpoint
from reelkeep.encoders.families.base import BICUBIC, Family, Layout, read_config

if TYPE_CHECKING:
    from torch import Tensor

DEPTHS, STEM, CROP_SHARE = (3, 4, 6, 3), 64, 0.875
WIDE, NARROW = (256, 512, 1024, 2048), (64, 128, 256, 512)
UNCROPPED_SIZE = 384  # From this size on, transformers' processor does not crop.


def _geometry(
    widths: Sequence[int],
    bottleneck: bool,
    depths: Sequence[int] = DEPTHS,
    stem: int = STEM,
    side: int = 224,
    first_stage_halves: bool = False,
) -> Geometry:
    patches, entering = [3 * 7 * 7], stem
    for stage, (width, depth) in enumerate(zip(widths, depths, strict=True)):
        for block in range(depth):
            halves = block == 0 and (stage > 0 or first_stage_halves)
            patches += [entering] * (halves or entering != width)  # The shortcut's convolution.
            inner = width // 4
            patches += [entering, 9 * inner, inner] if bottleneck else [9 * entering, 9 * width]
            entering = width
    return Geometry(widths[-1], sum(depths), side, 0, 0, tuple(widths), tuple(patches))


class ResNetFamily(Family):
    model_types, pooling, speeds = ("resnet",), "mean", ("exact",)
    resample = BICUBIC
    known_sizes: ClassVar = {
        "microsoft/resnet-50": _geometry(WIDE, bottleneck=True),
        "microsoft/resnet-34": _geometry(NARROW, bottleneck=False),
    }

    def geometry(self, folder: Path) -> Geometry:
        config = read_config(folder)
        return _geometry(
            config.get("hidden_sizes", WIDE),
            config.get("layer_type", "bottleneck") == "bottleneck",
            config.get("depths", DEPTHS),
            config.get("embedding_size", STEM),
            self.preprocessing(folder).size,
            config.get("downsample_in_first_stage", False),
        )

    def preprocessing(self, folder: Path) -> Preprocessing:
        setup = super().preprocessing(folder)
        if setup.size >= UNCROPPED_SIZE or setup.resize != setup.size:
            return setup
        share = self.processor(folder).get("crop_pct") or CROP_SHARE
        return setup.model_copy(update={"resize": int(setup.size / share)})

    def layout(self, sizes: Geometry, settings: FeatureSettings) -> Layout:
        return Layout(settings.frames or DEFAULT_FRAMES, size=settings.size)

    def load(self, checkpoint: Checkpoint, spec: FeatureSpec) -> Any:
        return checkpoint.load("ResNetModel")

    def encode(self, model: Any, pixels: "Tensor", spec: FeatureSpec) -> list["Tensor"]:
        maps = model(pixel_values=pixels.flatten(0, 1)).last_hidden_state
        return [maps.mean((2, 3)).reshape(*pixels.shape[:2], -1)]
