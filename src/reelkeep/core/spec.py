"""The feature spec: everything that decides which features one encoder gives for a clip.

The streams of several encoders are kept joined, as one array, so that every method can use any
encoders. Joining loses only each vector's length.
"""

import json
import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, PositiveInt, model_serializer

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import Command, DataError, Option, Remedy, Setting

Framing = Literal["crop", "pad", "squash"]
Speed = Literal["exact", "int8", "fast"]
# A square around what moves, held `still` or free to `follow`, and frames `paced` by their change.
Zoom = Literal["still", "follow", "paced", "still+paced", "follow+paced"]


def _numbers(value: Any, count: int, form: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, value.split(",") if isinstance(value, str) else value))
    except (TypeError, ValueError):
        numbers = ()
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        raise ValueError(f"write it as {form}")
    return numbers


def _region(value: Any) -> tuple[float, ...]:
    x, y, width, height = region = _numbers(value, 4, "X,Y,W,H")
    if min(x, y) < 0 or min(width, height) <= 0:
        raise ValueError("X and Y must be 0 or more, and W and H above 0")
    if max(region) <= 1 and max(x + width, y + height) > 1 + 1e-9:
        raise ValueError("as fractions of the frame, X + W and Y + H must be at most 1")
    if max(region) > 1 and any(number % 1 for number in region):
        raise ValueError("give whole pixels, or else only fractions from 0 to 1")
    return region


def _levels(value: Any) -> Any:
    if isinstance(value, str) and value == "auto":
        return value
    low, high = _numbers(value, 2, "auto or LOW,HIGH")
    if low >= high:
        raise ValueError("LOW must be below HIGH")
    return low, high


# The part of each frame that is encoded: X, Y, W and H in pixels, or fractions if none is over 1.
Region = Annotated[tuple[float, float, float, float], BeforeValidator(_region)]
# The values that become black and white. With "auto", they are each frame's own extremes.
Levels = Annotated[Literal["auto"] | tuple[float, float], BeforeValidator(_levels)]


class FeatureShape(NamedTuple):
    """The shape of one clip's features. `frames` counts their steps in time.

    An image encoder gives one step per frame; a video encoder may give fewer.
    """

    frames: int
    width: int

    @property
    def streams(self) -> tuple["FeatureShape", ...]:
        """The shapes of the streams that lie side by side in these features."""
        return (self,)

    def __str__(self) -> str:
        return f"{self.frames} frames x width {self.width}"


class _JoinedShape(FeatureShape):
    parts: tuple[FeatureShape, ...]

    @property
    def streams(self) -> tuple[FeatureShape, ...]:
        return self.parts


def joined_shape(streams: Sequence[FeatureShape]) -> FeatureShape:
    """Return the shape of streams side by side, with as many steps as the longest has."""
    if len(streams) == 1:
        return streams[0]
    shape = _JoinedShape(max(each.frames for each in streams), sum(each.width for each in streams))
    shape.parts = tuple(streams)
    return shape


class Geometry(NamedTuple):
    """A backbone's sizes. `text_width` is 0 without a text encoder."""

    width: int
    layers: int
    side: int
    text_width: int
    frames: int = 0  # The number that a video encoder was trained with.
    stage_widths: tuple[int, ...] = ()  # A ResNet's channels after each stage.
    patch_widths: tuple[int, ...] = ()  # How many values each of its convolutions reads at a place.


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Preprocessing(_Frozen):
    """How frames are prepared. The encoder sees `size` x `size` pixels.

    Crop framing first scales the short side to `resize`. `resample` is a Pillow filter. `mean` and
    `std` apply to values from 0 to 1.
    """

    size: PositiveInt
    resize: PositiveInt
    resample: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


class Stream(_Frozen):
    """One output of an encoder: `steps` vectors for each clip."""

    name: str
    steps: PositiveInt
    width: PositiveInt


class FeatureSpec(_Frozen):
    """One encoder and its input. `backbone` and `revision` only say where the weights were found.

    An image encoder has no `streams`: it gives one vector of `width` for each of the `frames`.
    """

    backbone: str
    revision: str | None
    family: str
    weights: str  # The hash of the backbone's weights.
    pooling: str
    width: PositiveInt
    preprocessing: Preprocessing
    framing: Framing
    frames: PositiveInt
    sampling: Literal["centres"] = "centres"
    speed: Speed = "exact"
    adapter: str | None = None  # The hash of the adapter's weights.
    streams: tuple[Stream, ...] = ()
    block: PositiveInt | None = None  # The middle block that gives a stream, counted from 1.
    patches: PositiveInt | None = None  # How many patches of each step are encoded.
    region: Region | None = None
    levels: Levels | None = None
    zoom: Zoom | None = None

    @model_serializer(mode="wrap")
    def _without_unused(self, serialise: Any) -> dict[str, Any]:
        """Leave out what format version 1 lacks, unless it is used: cache keys depend on this."""
        added = "streams", "block", "patches", "region", "levels", "zoom"
        return {key: value for key, value in serialise(self).items() if value or key not in added}

    @property
    def per_frame(self) -> bool:
        """Whether each frame's feature depends on that frame alone."""
        return not (self.streams or self.adapter)

    @property
    def reuses_frames(self) -> bool:
        """Whether a frame has the same feature in every window that holds it."""
        return self.per_frame and not self.zoom

    @property
    def sizes(self) -> dict[str, int | None]:
        """This encoder's values of the settings that some encoders can vary."""
        size = self.preprocessing.size
        return {"frames": self.frames, "size": size, "block": self.block, "patches": self.patches}

    @property
    def stream_shapes(self) -> list[FeatureShape]:
        declared = [FeatureShape(stream.steps, stream.width) for stream in self.streams]
        return declared or [FeatureShape(self.frames, self.width)]

    @property
    def shape(self) -> FeatureShape:
        return joined_shape(self.stream_shapes)

    def identity(self) -> dict[str, Any]:
        """Return the fields on which two specs must agree for their features to mix."""
        return self.model_dump(mode="json", exclude={"backbone", "revision"})

    def require_same(self, other: "FeatureSpec", source: str) -> None:
        """Refuse `other`, which comes from `source`, unless it gives the same features."""
        ours, theirs = self.identity(), other.identity()
        if self.weights != other.weights:
            causes = [f"the weights of {other.backbone} differ from the model's ({self.backbone})"]
        else:
            ours, theirs = ({"zoom": "off"} | each for each in (ours, theirs))
            causes = [
                f"{key} is {json.dumps(theirs.get(key))}, "
                f"the model's is {json.dumps(ours.get(key))}"
                for key in ours | theirs
                if theirs.get(key) != ours.get(key)
            ]
        if causes:
            same_zoom = Remedy(
                "A zoom is chosen from the first clips, unless you give it: {}.",
                Setting("zoom", self.zoom or "off"),
            )
            raise other_features(
                source, "; ".join(causes), *[same_zoom] * (self.zoom != other.zoom)
            )


def other_features(source: str, cause: str, *remedies: Remedy) -> DataError:
    return DataError(
        f"these are not the features that the model uses: {cause}.",
        Remedy(
            "Use the model's backbone and settings, as {} does, or start a new model.",
            Command("extract", Option("model")),
        ),
        *remedies,
        input=source,
    )


def shape_of(encoders: Sequence[FeatureSpec]) -> FeatureShape:
    return joined_shape([shape for spec in encoders for shape in spec.stream_shapes])


def aligned(stream: Any, shape: FeatureShape) -> Any:
    """Prepare a stream (..., steps, width) for its place in features of `shape`.

    Its vectors are scaled to length 1, and its steps repeated. A single stream stays as it is.
    Like `split_streams`, it works on NumPy arrays and torch tensors alike.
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
