"""Typed settings with presets, and the stored description of a feature source."""

import difflib
from collections.abc import Container, Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from reelkeep.core.errors import SettingsError
from reelkeep.core.spec import (
    FeatureShape,
    FeatureSpec,
    Framing,
    Levels,
    Region,
    Speed,
    Zoom,
    joined_shape,
)

DEFAULT_PRESET = "default"
DEFAULT_FRAMES = 8
# Only some encoders have these settings, and a custom method may use their names for its own.
ENCODER_SETTINGS = {"size", "block", "patches"}


class Settings(BaseModel):
    """A field declared with `frozen=True` shapes what is stored, so a model cannot change it.

    Field defaults are the default preset. Models store every resolved value, so a field added
    after a release needs a migration that gives older models the value that leaves them unchanged.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    @classmethod
    def resolve(cls, preset: str, values: Mapping[str, Any], owner: str) -> Self:
        """The preset's settings with `values` on top. `owner` names the method in errors."""
        if preset != DEFAULT_PRESET and preset not in cls.presets:
            names = ", ".join([DEFAULT_PRESET, *cls.presets])
            raise SettingsError(f"{owner} has no preset {preset!r}.", f"Its presets: {names}.")
        # A family of methods shares presets; each method takes the keys that it has.
        base = {k: v for k, v in cls.presets.get(preset, {}).items() if k in cls.model_fields}
        return cls._parse({**base, **values}, owner)

    def updated(self, values: Mapping[str, Any], owner: str) -> Self:
        """These settings of an existing model, with `values` on top."""
        changed = self._parse({**self.model_dump(), **values}, owner)
        for key, field in type(self).model_fields.items():
            old, new = getattr(self, key), getattr(changed, key)
            if field.frozen and old != new:
                raise SettingsError(
                    f"{key}={new} does not fit this model, which was started with {key}={old}.",
                    "Leave the setting out, or start a new model.",
                )
        return changed

    @classmethod
    def _parse(cls, values: Mapping[str, Any], owner: str) -> Self:
        known = sorted({*cls.model_fields, *FeatureSettings.model_fields})
        for key in sorted(values.keys() - cls.model_fields.keys()):
            raise SettingsError(
                f"{owner} has no setting {key!r}.",
                *(f"Did you mean {match!r}?" for match in difflib.get_close_matches(key, known, 1)),
                f"Its settings: {', '.join(known)}.",
            )
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            causes = (
                "".join(f"{key}={fault['input']}: " for key in fault["loc"][:1])
                + fault["msg"].removeprefix("Value error, ")
                for fault in error.errors()
            )
            raise SettingsError(f"Bad setting: {'; '.join(causes)}.") from None


class FeatureSettings(Settings):
    """How clips become features, whatever the method."""

    framing: Framing = Field(default="squash", frozen=True)
    # None: the backbone's usual number, or as many as a feature file has.
    frames: int | None = Field(default=None, ge=1, le=256, frozen=True)
    # For encoders that take any size, are read at a middle block, or skip the patches that stay
    # still. None: their default.
    size: int | None = Field(default=None, ge=16, le=1024, frozen=True)
    block: int | None = Field(default=None, ge=1, frozen=True)
    patches: int | None = Field(default=None, ge=2, frozen=True)
    region: Region | None = Field(default=None, frozen=True)
    levels: Levels | None = Field(default=None, frozen=True)
    # With "auto", a new source chooses from its first clips, and stores that choice here.
    zoom: Literal["auto", "off", Zoom] = Field(default="off", frozen=True)
    speed: Speed = Field(default="exact", frozen=True)
    views: int = Field(default=0, ge=0, le=64)
    flip: bool = False
    adapter: bool = Field(default=False, frozen=True)
    # None: a quarter of the backbone's width.
    adapter_width: int | None = Field(default=None, ge=1, le=8192, frozen=True)
    # None: the method's `epochs`, or the training loop's default.
    adapter_epochs: int | None = Field(default=None, ge=1, frozen=True)
    adapter_rate: float = Field(default=3e-4, gt=0, frozen=True)
    # The size of a micro-batch in training through the encoder. None: 1 on a CPU, 4 on a GPU.
    clips_at_once: int | None = Field(default=None, ge=1)

    @property
    def chosen_zoom(self) -> Zoom | None:
        return None if self.zoom == "auto" or self.zoom == "off" else self.zoom

    def bottleneck(self, width: int) -> int:
        return self.adapter_width or max(width // 4, 1)


def split_settings(
    values: Mapping[str, Any], own: Container[str] = ()
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Sort settings into those of the features and those of the method, whose `own` keys win."""
    features = {
        k: v for k, v in values.items() if k in FeatureSettings.model_fields and k not in own
    }
    return features, {k: v for k, v in values.items() if k not in features}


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
        del settings["clips_at_once"], settings["zoom"]  # The encoders' specs have the zoom.
        spec = _one_or_several([spec.identity() for spec in self.encoders])
        text = self.text_weights
        return {"features": settings, "spec": spec, "text_weights": text, "shape": self.shape}

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)

    def with_settings(self, **values: Any) -> Self:
        return self.changed(settings=self.settings.model_copy(update=values))


def _one_or_several(specs: list[dict[str, Any]]) -> dict[str, Any] | None:
    return {"encoders": specs} if len(specs) > 1 else next(iter(specs), None)
