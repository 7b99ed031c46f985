"""What a backbone family defines: how to read its config files, load it and run it."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from reelkeep.core.settings import DEFAULT_FRAMES, FeatureSettings
from reelkeep.core.spec import FeatureSpec, Geometry, Preprocessing, Speed, Stream
from reelkeep.encoders.checkpoint import Checkpoint

if TYPE_CHECKING:
    from torch import Tensor

    from reelkeep.encoders.families.blocks import Parts

Colour = tuple[float, float, float]
CLIP_MEAN: Colour = (0.48145466, 0.4578275, 0.40821073)
CLIP_STD: Colour = (0.26862954, 0.26130258, 0.27577711)
IMAGENET_MEAN: Colour = (0.485, 0.456, 0.406)
IMAGENET_STD: Colour = (0.229, 0.224, 0.225)
BILINEAR, BICUBIC = 2, 3  # Pillow's numbers for these filters.


class Layout(NamedTuple):
    """What an encoder is given and gives. An image encoder leaves out `streams`."""

    frames: int
    streams: tuple[Stream, ...] = ()
    size: int | None = None  # None keeps the size that the checkpoint states.
    block: int | None = None
    patches: int | None = None


class Family(ABC):
    """transformers leaves default values out of saved configs, so each family states its own."""

    model_types: ClassVar[tuple[str, ...]]
    pooling: ClassVar[str]
    # The sizes of the registry's checkpoints, with which plans and refusals need no download.
    known_sizes: ClassVar[Mapping[str, Geometry]] = {}
    speeds: ClassVar[tuple[Speed, ...]] = ("exact", "int8")
    resample: ClassVar[int] = BILINEAR
    mean: ClassVar[Colour] = (0.5, 0.5, 0.5)
    std: ClassVar[Colour] = (0.5, 0.5, 0.5)
    # The processor's own file, and its key in the processor_config.json that transformers 5 saves.
    processor_config: ClassVar[tuple[str, str]] = "preprocessor_config.json", "image_processor"

    @abstractmethod
    def load(self, checkpoint: Checkpoint, spec: FeatureSpec) -> Any:
        """Return the torch module."""

    @abstractmethod
    def encode(self, model: Any, pixels: "Tensor", spec: FeatureSpec) -> list["Tensor"]:
        """Turn normalised (clips, frames, 3, size, size) into streams (clips, steps, width)."""

    @abstractmethod
    def layout(self, sizes: Geometry, settings: FeatureSettings) -> Layout:
        """Apply those of the settings that this family can vary, and ignore the others."""

    def geometry(self, folder: Path) -> Geometry:
        config = read_config(folder)
        tower = config.get("vision_config", config)
        width, layers = tower.get("hidden_size", 768), tower.get("num_hidden_layers", 12)
        return Geometry(width, layers, self.preprocessing(folder).size, 0)

    def processor(self, folder: Path) -> Any:
        """Read the processor's config."""
        file, key = self.processor_config
        if (folder / file).is_file():
            return read_config(folder, file)
        return read_config(folder, "processor_config.json")[key]

    def preprocessing(self, folder: Path) -> Preprocessing:
        config = self.processor(folder)
        resize = _side(config.get("size", 224))
        crops = config.get("crop_size") and config.get("do_center_crop", True)
        normalises = config.get("do_normalize", True)
        return Preprocessing(
            size=_side(config["crop_size"]) if crops else resize,
            resize=resize,
            resample=config.get("resample", self.resample),
            mean=config.get("image_mean", self.mean) if normalises else (0, 0, 0),
            std=config.get("image_std", self.std) if normalises else (1, 1, 1),
        )


class ImageFamily(Family):
    """Encodes each frame by itself, with a vision transformer that can be taken apart."""

    speeds = ("exact", "int8", "fast")
    text_model: ClassVar[str | None] = None  # transformers' class that has both towers.
    pads_text: ClassVar[bool] = False

    @abstractmethod
    def take_apart(self, model: Any) -> "Parts": ...

    def pool(self, output: Any) -> Any:
        """Pick each frame's feature from the model's output."""
        return output.pooler_output

    def encode(self, model: Any, pixels: "Tensor", spec: FeatureSpec) -> list["Tensor"]:
        features = self.pool(model(pixel_values=pixels.flatten(0, 1)))
        return [features.reshape(*pixels.shape[:2], -1)]

    def layout(self, sizes: Geometry, settings: FeatureSettings) -> Layout:
        return Layout(settings.frames or DEFAULT_FRAMES)


def read_config(folder: Path, name: str = "config.json") -> Any:
    return json.loads((folder / name).read_bytes())


def _side(size: int | Mapping[str, int]) -> int:
    return size if isinstance(size, int) else size.get("shortest_edge") or size["height"]
