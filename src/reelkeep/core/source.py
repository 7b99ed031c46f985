"""The stored description of a feature source."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from reelkeep.core.settings import DEFAULT_FRAMES, ENCODER_SETTINGS, FeatureSettings
from reelkeep.core.spec import FeatureShape, FeatureSpec, joined_shape


class SourceSpec(BaseModel):
    """How a model's features are made, as far as that is known.

    `streams` is empty until the source has met data. `encoders` stays empty for features of
    unknown origin; `backbone` may then name that origin, which is checked when video first comes.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    settings: FeatureSettings = FeatureSettings()
    backbone: str | None = None
    encoders: tuple[FeatureSpec, ...] = ()
    streams: tuple[FeatureShape, ...] = ()
    text_weights: str | None = None  # The hash of the weights that have read class names.

    @property
    def shape(self) -> FeatureShape | None:
        return joined_shape(self.streams) if self.streams else None

    @property
    def frames(self) -> int:
        """The number of frames sampled from a clip. For unknown features, it is one per step."""
        if self.encoders:
            return max(spec.frames for spec in self.encoders)
        return self.settings.frames or (self.shape.frames if self.shape else DEFAULT_FRAMES)

    def shown_settings(self) -> dict[str, Any]:
        optional = *ENCODER_SETTINGS, "region", "levels"
        unused = {key for key in optional if getattr(self.settings, key) is None}
        return self.settings.model_dump(exclude=unused) | {"frames": self.frames}

    def shown_spec(self) -> dict[str, Any] | None:
        """Return `spec` as the JSON outputs have it: one encoder's, or several as `encoders`."""
        return _one_or_several([spec.model_dump(mode="json") for spec in self.encoders])

    def identity(self) -> dict[str, Any]:
        """Return all that affects results. A bench's stored fingerprints depend on these keys."""
        settings = self.shown_settings()
        del settings["clips_at_once"]
        spec = _one_or_several([spec.identity() for spec in self.encoders])
        text = self.text_weights
        return {"features": settings, "spec": spec, "text_weights": text, "shape": self.shape}

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)

    def with_settings(self, **values: Any) -> Self:
        return self.changed(settings=self.settings.model_copy(update=values))


def _one_or_several(specs: list[dict[str, Any]]) -> dict[str, Any] | None:
    return {"encoders": specs} if len(specs) > 1 else next(iter(specs), None)
