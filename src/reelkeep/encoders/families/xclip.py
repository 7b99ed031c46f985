"""X-CLIP (Ni et al., 2022). Its one stream is each frame's class token, after the last LayerNorm.

The frames of a clip exchange messages in every block. Its multi-frame head is not used, since that
separates classes less well than the class tokens do.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from reelkeep.core.settings import FeatureSettings
from reelkeep.core.spec import FeatureSpec, Geometry, Stream
from reelkeep.encoders.checkpoint import Checkpoint
from reelkeep.encoders.families.base import IMAGENET_MEAN, IMAGENET_STD, Family, Layout, read_config

if TYPE_CHECKING:
    from torch import Tensor

FRAMES = 8


class XclipFamily(Family):
    model_types, pooling = ("xclip",), "class-token"
    mean, std = IMAGENET_MEAN, IMAGENET_STD
    known_sizes: ClassVar = {"microsoft/xclip-base-patch32": Geometry(768, 12, 224, 0, FRAMES)}

    def geometry(self, folder: Path) -> Geometry:
        config = read_config(folder)
        frames = config.get("vision_config", config).get("num_frames", FRAMES)
        return super().geometry(folder)._replace(frames=frames)

    def layout(self, sizes: Geometry, settings: FeatureSettings) -> Layout:
        """It takes exactly the frames that it was trained with."""
        stream = Stream(name="class-tokens", steps=sizes.frames, width=sizes.width)
        return Layout(sizes.frames, (stream,))

    def load(self, checkpoint: Checkpoint, spec: FeatureSpec) -> Any:
        model = checkpoint.load("XCLIPModel").vision_model
        # Only class tokens are read, so the last block's MLP need not see the patches.
        last_norm = model.encoder.layers[-1].layer_norm2
        last_norm.register_forward_pre_hook(lambda _, given: given[0][:, :1])
        return model

    def encode(self, model: Any, pixels: "Tensor", spec: FeatureSpec) -> list["Tensor"]:
        tokens = model(pixel_values=pixels.flatten(0, 1)).pooler_output
        return [tokens.reshape(*pixels.shape[:2], -1)]
