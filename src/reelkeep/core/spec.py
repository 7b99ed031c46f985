"""The feature spec: everything that decides which features a clip gives."""

import json
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, PositiveInt

from reelkeep.core.errors import DataError

Framing = Literal["crop", "pad", "squash"]
Speed = Literal["exact", "int8", "fast"]


class FeatureShape(NamedTuple):
    frames: int
    width: int

    def __str__(self) -> str:
        return f"{self.frames} frames x width {self.width}"


class Geometry(NamedTuple):
    """A backbone's sizes. `text_width` is 0 without a text encoder."""

    width: int
    layers: int
    side: int
    text_width: int


class Preprocessing(BaseModel):
    """The encoder sees `size` x `size` pixels. Crop framing first scales the short side to
    `resize`. `resample` is a Pillow filter; `mean` and `std` apply to values from 0 to 1."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    size: PositiveInt
    resize: PositiveInt
    resample: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


class FeatureSpec(BaseModel):
    """`backbone` and `revision` only say where the weights were found; `weights` is their hash."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    backbone: str
    revision: str | None
    family: str
    weights: str
    pooling: str
    width: PositiveInt
    preprocessing: Preprocessing
    framing: Framing
    frames: PositiveInt
    sampling: Literal["centres"] = "centres"
    speed: Speed = "exact"
    adapter: str | None = None  # The hash of its weights.

    @property
    def shape(self) -> FeatureShape:
        return FeatureShape(self.frames, self.width)

    def identity(self) -> dict[str, Any]:
        """The fields on which two specs must agree for their features to mix."""
        return self.model_dump(mode="json", exclude={"backbone", "revision"})

    def require_same(self, other: "FeatureSpec", source: str) -> None:
        """Refuse `other`, which comes from `source`, unless it gives the same features."""
        ours, theirs = self.identity(), other.identity()
        if self.weights != other.weights:
            causes = [f"the weights of {other.backbone} differ from the model's ({self.backbone})"]
        else:
            causes = [
                f"{key} is {json.dumps(theirs[key])}, the model's is {json.dumps(value)}"
                for key, value in ours.items()
                if theirs[key] != value
            ]
        if causes:
            raise DataError(
                f"{source}: these are not the features that the model uses: {'; '.join(causes)}. "
                "Use the model's backbone and settings, or start a new model."
            )
