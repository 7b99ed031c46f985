"""Several streams as one array, and back. These work on NumPy arrays and torch tensors alike.

Features are kept joined, so that every method can use any encoders. Joining loses only each
vector's length.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from reelkeep.core.arrays import Floats
from reelkeep.core.spec import FeatureShape


def aligned(stream: Any, shape: FeatureShape) -> Any:
    """Prepare a stream (..., steps, width) for its place in features of `shape`.

    Its vectors are scaled to length 1, and its steps repeated. A single stream stays as it is.
    """
    if len(shape.streams) == 1:
        return stream
    unit = stream / ((stream * stream).sum(-1)[..., None] ** 0.5).clip(min=1e-12)
    return unit[..., [step * stream.shape[-2] // shape.frames for step in range(shape.frames)], :]


def join_streams(streams: Sequence[Floats], shape: FeatureShape) -> Floats:
    return np.concatenate([aligned(stream, shape) for stream in streams], -1)


def split_streams(features: Any, shape: FeatureShape) -> list[Any]:
    """Return the streams in joined features (..., steps, width), each with its own steps."""
    streams, start = [], 0
    for steps, width in shape.streams:
        stream, start = features[..., start : start + width], start + width
        firsts = [-(-step * shape.frames // steps) for step in range(steps)]
        streams.append(stream if steps == shape.frames else stream[..., firsts, :])
    return streams
