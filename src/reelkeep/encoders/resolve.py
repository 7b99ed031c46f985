"""Working out a feature source from what is stored, what the user asked for, and the data."""

import ctypes
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from reelkeep.core.errors import DataError, ModelError, Option, Remedy, Setting, SettingsError
from reelkeep.core.progress import Progress
from reelkeep.core.settings import FeatureSettings, SourceSpec
from reelkeep.core.spec import FeatureShape, FeatureSpec, Zoom, other_features, shape_of
from reelkeep.data.feature_set import FeatureSet
from reelkeep.encoders.describe import (
    check_settings,
    describe,
    family_of,
    known_shape,
    require_used,
    split_backbones,
)
from reelkeep.encoders.hub import download_backbones, require_plausible
from reelkeep.encoders.registry import DEFAULT_BACKBONE, IMAGE_BACKBONE, hub_name

# The settings that a user may state for features of unknown origin, along with their backbone.
DECLARABLE = {"framing", "speed", "region", "levels", "zoom"}
NVIDIA_DRIVER = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"
AMD_DRIVER = Path("/dev/kfd")


class Asked(NamedTuple):
    """The backbone that the user named, and the keys of the settings that they gave."""

    backbone: str | None = None
    settings: Collection[str] = ()


def relocate(source: SourceSpec, backbone: str | None) -> SourceSpec:
    """Point the source at the place where the user says that its weights are now."""
    if not (backbone and source.encoders):
        return source.changed(backbone=backbone or source.backbone)
    names = split_backbones(backbone)
    if len(names) != len(source.encoders):
        raise other_features(f"Backbone {backbone}", f"its backbone is {source.backbone}")
    encoders = tuple(map(_relocated, source.encoders, names))
    return source.changed(encoders=encoders, backbone=_joined_names(encoders))


def with_video_defaults(source: SourceSpec, asked: Asked, device: str) -> SourceSpec:
    """Give a new source the video encoders, the speed that suits the device, and `zoom=auto`.

    What the user asked for stays, and so does an image encoder if the settings need one.
    """
    if source.streams or source.settings.adapter:
        return source
    if "zoom" not in asked.settings:
        source = source.with_settings(zoom="auto")
    if source.settings.speed == "fast":
        return source
    backbone = source.backbone or DEFAULT_BACKBONE
    if "speed" not in asked.settings and _hub_names(backbone) == _hub_names(DEFAULT_BACKBONE):
        source = source.with_settings(speed="exact" if _is_gpu(device) else "int8")
    return source.changed(backbone=backbone)


def resolve_for_video(source: SourceSpec, progress: Progress) -> SourceSpec:
    """Give a source its encoders, if it has none yet."""
    if source.encoders:
        return source
    if source.backbone is None and source.streams:
        raise ModelError(
            "This model was learned from features of unknown origin, so it cannot read video yet.",
            Remedy(
                "Name the backbone that made them with {}, and their framing with {}, pad or "
                "squash.",
                Option("backbone"),
                Setting("framing", "crop"),
            ),
        )
    backbone = source.backbone or IMAGE_BACKBONE
    check_settings(backbone, source.settings)
    download_backbones(split_backbones(backbone), progress)
    encoders = _describe_all(source, backbone)
    require_used(backbone, source.settings, [spec.sizes for spec in encoders])
    _require_shape(source, shape_of(encoders), f"Backbone {_joined_names(encoders)}")
    return _adopted(source, encoders)


def with_zoom(source: SourceSpec, zoom: Zoom | None) -> SourceSpec:
    encoders = tuple(spec.model_copy(update={"zoom": zoom}) for spec in source.encoders)
    return source.changed(encoders=encoders).with_settings(zoom=zoom or "off")


def resolve_for_file(source: SourceSpec, asked: Asked, data: FeatureSet) -> SourceSpec:
    """Refuse a feature file that does not fit the source, and adopt what it says of its origin."""
    resolved = relocate(source, asked.backbone)
    if source.encoders:
        _require_same_encoders(source, data)
    elif data.encoders:
        _require_declared(source, asked, data)
        offered = [spec.sizes for spec in data.encoders]
        require_used(data.source, source.with_settings(frames=None).settings, offered)
        resolved = relocate(_adopted(source, data.encoders), resolved.backbone)
    elif asked.backbone:
        _require_could_be_from(asked.backbone, source.settings, data)
    _require_shape(source, data.shape, data.source)
    if not (source.streams or resolved.encoders):
        resolved = resolved.changed(streams=data.shape.streams).with_settings(frames=None)
    sampled = None, resolved.frames, *(spec.frames for spec in resolved.encoders)
    if "frames" in asked.settings and source.settings.frames not in sampled:
        raise DataError(
            f"it has {resolved.frames} frames per clip, not {source.settings.frames}.",
            "Leave the setting out, or extract the features again.",
            input=data.source,
        )
    adapted = any(spec.adapter for spec in resolved.encoders)
    if source.settings.adapter and not adapted:
        raise DataError(
            "an adapter is trained inside the encoder, so it needs the videos, not their features.",
            "Give clips, or leave out the adapter.",
            input=data.source,
        )
    if adapted and not source.settings.adapter and (source.streams or "adapter" in asked.settings):
        raise DataError(
            "its features were made with an adapter, and the model has none.",
            Remedy("Extract them again without {}.", Option("model")),
            input=data.source,
        )
    zoom = resolved.encoders[0].zoom if resolved.encoders else resolved.settings.chosen_zoom
    return with_zoom(resolved, zoom).with_settings(adapter=adapted)


def text_spec(source: SourceSpec, purpose: str) -> FeatureSpec:
    """Return the spec of the backbone whose text encoder fits the source's features."""
    if source.settings.adapter:
        raise SettingsError(
            f"{purpose} compares features with text, which this model's adapter has moved them "
            "away from.",
            "Use a model without an adapter.",
        )
    if source.backbone is None:
        raise unknown_origin(purpose)
    spec, *others = source.encoders or _describe_all(source, source.backbone)
    if others:
        raise SettingsError(
            f"{purpose} needs a single backbone with a text encoder, not {source.backbone}.",
            Remedy("Start a model with {}.", Option("backbone", IMAGE_BACKBONE)),
        )
    if source.shape and spec.shape.width != source.shape.width:
        raise DataError(
            f"The features have width {source.shape.width}, but those of {spec.backbone} have "
            f"{spec.shape.width}, before any projection.",
            "Name the backbone that made them.",
        )
    if source.text_weights not in (None, spec.weights):
        raise DataError(
            f"This model's class names were read by other weights than those of {spec.backbone}.",
            Remedy("Give {} the one that it was started with.", Option("backbone")),
        )
    return spec


def unknown_origin(purpose: str) -> DataError:
    return DataError(
        f"{purpose} needs the text encoder of the backbone that made these features, and their "
        "origin is unknown.",
        Remedy("Name it with {}, such as siglip or clip.", Option("backbone")),
    )


def _hub_names(backbone: str) -> set[str]:
    return set(map(hub_name, split_backbones(backbone)))


def _is_gpu(device: str) -> bool:
    """MPS counts only if it is named, since `exact` is not known to be quicker on it."""
    if device != "auto":
        return device != "cpu"
    if not _has_gpu_driver():  # Importing torch takes seconds, and int8 runs without it.
        return False
    from reelkeep.encoders.encoder import choose_device

    return choose_device(device).type == "cuda"


def _has_gpu_driver() -> bool:
    """torch calls the GPUs of both NVIDIA and AMD `cuda`."""
    try:
        ctypes.CDLL(NVIDIA_DRIVER)
    except OSError:
        return AMD_DRIVER.exists()
    return True


def _describe_all(source: SourceSpec, backbone: str) -> tuple[FeatureSpec, ...]:
    """Describe each backbone of A+B. For features of unknown origin, image encoders get one frame
    per step."""
    settings, shape = source.settings, source.shape

    def described(settings: FeatureSettings) -> tuple[FeatureSpec, ...]:
        names = split_backbones(backbone)
        return tuple(describe(name, settings, source.text_weights) for name in names)

    encoders = described(settings)
    if shape and shape != shape_of(encoders) and all(spec.per_frame for spec in encoders):
        return described(settings.model_copy(update={"frames": source.frames}))
    return encoders


def _joined_names(encoders: Sequence[FeatureSpec]) -> str:
    return "+".join(spec.backbone for spec in encoders)


def _adopted(source: SourceSpec, encoders: tuple[FeatureSpec, ...]) -> SourceSpec:
    """Take over the encoders. A model that has learned keeps the streams that it learned with."""
    streams = source.streams or shape_of(encoders).streams
    source = source.changed(backbone=_joined_names(encoders), encoders=encoders, streams=streams)
    for spec in filter(lambda spec: spec.block, encoders):
        source = source.with_settings(**spec.sizes)
    frames = source.settings.frames
    frames = frames if frames in [spec.frames for spec in encoders] else source.frames
    return source.with_settings(frames=frames, **encoders[0].model_dump(include=DECLARABLE))


def _relocated(spec: FeatureSpec, backbone: str) -> FeatureSpec:
    if hub_name(backbone) == hub_name(spec.backbone):
        return spec
    if (family := family_of(backbone)) != spec.family:  # Known before any weights are downloaded.
        raise DataError(
            f"Backbone {backbone} is a {family} model, but these features come from "
            f"{spec.backbone}, a {spec.family} model.",
            Remedy("Leave {} out, or start a new model.", Option("backbone")),
        )
    settings = FeatureSettings().model_copy(update=spec.model_dump(include=DECLARABLE) | spec.sizes)
    named = describe(backbone, settings, spec.weights)
    named = named.model_copy(update={"adapter": spec.adapter})
    spec.require_same(named, f"Backbone {backbone}")
    return named


def _require_same_encoders(source: SourceSpec, data: FeatureSet) -> None:
    if data.encoders and len(data.encoders) != len(source.encoders):
        names = f"they come from {_joined_names(data.encoders)}, not {source.backbone}"
        raise other_features(data.source, names)
    for ours, theirs in zip(source.encoders, data.encoders, strict=False):
        ours.require_same(theirs, data.source)


def _require_declared(source: SourceSpec, asked: Asked, data: FeatureSet) -> None:
    """Compare the file's settings with those given now, or along with an earlier backbone."""
    stated = dict(data.encoders[0]) | {"zoom": data.encoders[0].zoom or "off"}
    for key in sorted(DECLARABLE):
        declared = key in asked.settings or (source.streams and source.backbone)
        ours, theirs = getattr(source.settings, key), stated[key]
        if declared and ours != theirs and (key, ours) != ("zoom", "auto"):
            raise DataError(
                f"its {key} is {theirs}, not {ours}.",
                "Correct that setting, or extract the features again.",
                input=data.source,
            )


def _require_could_be_from(backbone: str, settings: FeatureSettings, data: FeatureSet) -> None:
    for name in split_backbones(backbone):
        require_plausible(name)
    if (shape := known_shape(backbone, settings)) and shape.width != data.shape.width:
        raise DataError(
            f"its features have width {data.shape.width}, but those of {backbone} have "
            f"{shape.width}.",
            Remedy("Name the backbone that made them, or leave {} out.", Option("backbone")),
            input=data.source,
        )


def _require_shape(source: SourceSpec, shape: FeatureShape, name: str) -> None:
    if source.shape and shape != source.shape:
        raise DataError(
            f"its features are {shape}, but the model takes {source.shape}.",
            "Use the backbone and number of frames that the model was started with.",
            input=name,
        )
