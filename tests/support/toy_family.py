"""A whole backbone family in one file. It mixes a clip's frames, and halves their number."""

import json

from reelkeep.core.spec import Stream
from reelkeep.encoders.families.base import Family, Layout
from reelkeep.testing.tiny import SIZE, VISION


class ToyFamily(Family):
    model_types, pooling = ("videomae",), "mean"

    def layout(self, sizes, settings):
        return Layout(8, (Stream(name="tubelets", steps=4, width=sizes.width),))

    def load(self, checkpoint, spec):
        return checkpoint.load("VideoMAEModel")

    def encode(self, model, pixels, spec):
        return [model(pixel_values=pixels).last_hidden_state.unflatten(1, (4, -1)).mean(2)]


def save_toy_backbone(folder):
    import transformers

    transformers.set_seed(0)
    config = transformers.VideoMAEConfig(**VISION, num_frames=8, tubelet_size=2)
    transformers.VideoMAEModel(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": SIZE}))
    return folder
