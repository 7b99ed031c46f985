"""Small videos and features with known classes."""

import zlib
from pathlib import Path

import av
import numpy as np
from PIL import ImageColor

from reelkeep.core.settings import FeatureSettings
from reelkeep.encoders.describe import describe
from reelkeep.model.registry import settings_class
from reelkeep.testing.toy import toy_features

STORED = Path(__file__).parents[1] / "stored"
SHARED = Path(__file__).resolve().parents[3] / "shared"
# Settings under which each trained method learns the toy features in a moment.
QUICK = {"epochs": 8, "learning_rate": 0.01}
# For tests that need a trained model, but not a good one.
BRIEF = {"epochs": 1, "epoch_steps": 2, "tiny_epoch_steps": 2}
# The same for those that need a backbone, with a tiny one.
INSIDE = {"frames": 2, "epochs": 2, "prompt_epochs": 1, "clips_at_once": 16}
INSIDE |= {"temporal_layers": 1, "hidden": 32}
# The same for those that train a tiny ResNet.
TRAINED = {"frames": 2, "epochs": 2, "clips_at_once": 16, "norm_clips": 16, "dropout": 0}
TRAINED |= {"balancing_epochs": 1, "condensing_steps": 2}


def settings_for(method, settings):
    """Those of the settings that a method has."""
    known = {*FeatureSettings.model_fields, *settings_class(method).model_fields}
    return {key: value for key, value in settings.items() if key in known}


def write_video(path, frames, rate=10, codec="libx264", ticks=None, **options):
    """`ticks` are the frames' times, if they are not 0, 1, 2 and so on."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, options={"threads": "1", **options})
        for number, frame in enumerate(frames):
            if not number:
                stream.codec_context.height, stream.codec_context.width = frame.shape[:2]
            picture = av.VideoFrame.from_ndarray(frame, "rgb24")
            picture.pts = ticks[number] if ticks else None
            container.mux(stream.encode(picture))
        container.mux(stream.encode(None))
    return path


def write_classes(folder, colours, numbers=range(3)):
    """COLOUR/N.mp4: noisy clips whose class is their colour."""
    for colour in colours:
        for number in numbers:
            random = np.random.default_rng([zlib.crc32(colour.encode()), number])
            frames = ImageColor.getrgb(colour) + random.normal(0, 20, (10, 48, 64, 3))
            write_video(folder / colour / f"{number}.mp4", frames.clip(0, 255).astype(np.uint8))
    return folder


def write_split_features(path, names, train=8, test=4):
    parts = [toy_features(dict.fromkeys(names, n), seed) for seed, n in enumerate((train, test))]
    features, labels = (np.concatenate(column) for column in zip(*parts, strict=True))
    splits = ["train"] * (train * len(names)) + ["test"] * (test * len(names))
    np.savez(path, features=features, labels=labels, splits=splits)
    return path


def contents(folder):
    """Every file below a folder, with its bytes."""
    return {f.relative_to(folder): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def as_flags(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def write_splits(clips, names):
    """train/ and test/, each with two of the contract's toy clips a class."""
    (data := clips.folder / "data").mkdir()
    for seed, split in enumerate(["train", "test"]):
        clips.write(dict.fromkeys(names, 2), seed).rename(data / split)
    return data


def write_recording(path, seconds_by_colour, **options):
    """Like the clips of `write_classes`, one after another."""
    random = np.random.default_rng(0)
    colours = (name for name, seconds in seconds_by_colour.items() for _ in range(10 * seconds))
    frames = (ImageColor.getrgb(name) + random.normal(0, 20, (48, 64, 3)) for name in colours)
    return write_video(path, (frame.clip(0, 255).astype(np.uint8) for frame in frames), **options)


def spec_of(backbone, framing="squash", frames=8, **settings):
    return describe(str(backbone), FeatureSettings(framing=framing, frames=frames, **settings))
