"""A backbone's feature spec and sizes, from its config files and without loading it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from reelkeep.core.errors import BackboneError, ReelkeepError, SettingsError
from reelkeep.core.settings import ENCODER_SETTINGS, FeatureSettings
from reelkeep.core.spec import FeatureShape, FeatureSpec, Geometry, Speed, joined_shape
from reelkeep.encoders.families.base import Family, read_config
from reelkeep.encoders.hub import checkpoint_of, config_folder, find_checkpoint
from reelkeep.encoders.registry import FAMILIES, KNOWN_CHECKPOINTS, family_named, hub_name
from reelkeep.encoders.zoom import SURVEYED_FRAMES


def split_backbones(backbone: str) -> list[str]:
    """Split A+B into its backbones. The name of an existing folder may hold a plus."""
    names = [backbone] if Path(backbone).is_dir() else [n.strip() for n in backbone.split("+")]
    if "" in names or len(set(map(hub_name, names))) < len(names):
        raise BackboneError(f"Backbone {backbone!r}: join different backbones, as in siglip+vit.")
    return names


def describe(backbone: str, settings: FeatureSettings, weights: str | None = None) -> FeatureSpec:
    """Make the spec of one backbone. `weights` is the hash to prefer if it has several formats."""
    checkpoint = find_checkpoint(backbone, weights)
    with _reading_config(backbone):
        family = family_named(name := _family_in(checkpoint.folder, backbone))
        _require_speed(backbone, family, settings.speed)
        sizes = family.geometry(checkpoint.folder)
        layout, setup = family.layout(sizes, settings), family.preprocessing(checkpoint.folder)
        if settings.chosen_zoom and layout.frames > SURVEYED_FRAMES:
            raise SettingsError(
                f"A zoom picks from {SURVEYED_FRAMES} frames, so it cannot give {layout.frames}.",
                "Leave out one of the two settings.",
            )
        if layout.size:  # A crop keeps the same share of the frame at every size.
            resize = round(setup.resize * layout.size / setup.size)
            setup = setup.model_copy(update={"size": layout.size, "resize": resize})
        return FeatureSpec(
            backbone=checkpoint.name,
            revision=checkpoint.revision,
            family=name,
            weights=checkpoint.weights,
            pooling=family.pooling,
            width=sizes.width,
            preprocessing=setup,
            framing=settings.framing,
            frames=layout.frames,
            speed=settings.speed,
            streams=layout.streams,
            block=layout.block,
            patches=layout.patches,
            region=settings.region,
            levels=settings.levels,
            zoom=settings.chosen_zoom,
        )


def check_settings(backbone: str, settings: FeatureSettings) -> None:
    """Refuse settings that A or A+B cannot use, as far as that is known without a download."""
    sizes = {name: known_geometry(name) for name in split_backbones(backbone)}
    families = {name: family_named(family_of(name)) for name, known in sizes.items() if known}
    for name, family in families.items():
        _require_speed(name, family, settings.speed)
    offered = []
    for name, known in sizes.items():
        if known is None:
            return
        layout = families[name].layout(known, settings)
        offered.append(layout._asdict() | {"size": layout.size or known.side})
    require_used(backbone, settings, offered)


def require_used(
    name: str, settings: FeatureSettings, offered: Sequence[Mapping[str, int | None]]
) -> None:
    """Refuse a setting that no encoder follows. `offered` has each encoder's own values."""
    for key in "frames", *sorted(ENCODER_SETTINGS):
        values = [own[key] for own in offered]
        if (asked := getattr(settings, key)) not in (None, *values):
            has = " and ".join(f"{key}={value}" for value in values if value) or "no such setting"
            raise SettingsError(
                f"{key}={asked} does not fit {name}, which has {has}.", "Leave it out."
            )


def family_of(backbone: str) -> str:
    """Name a backbone's family. At most its config.json is downloaded for that."""
    if hub_name(backbone) in KNOWN_CHECKPOINTS:
        return KNOWN_CHECKPOINTS[hub_name(backbone)].family
    with _reading_config(backbone):
        return _family_in(config_folder(backbone), backbone)


def geometry(spec: FeatureSpec) -> Geometry:
    return family_named(spec.family).geometry(checkpoint_of(spec).folder)


def known_geometry(backbone: str) -> Geometry | None:
    """Return the sizes of a single backbone, or None if finding them would take a download."""
    if hub_name(backbone) in KNOWN_CHECKPOINTS:
        return family_named(family_of(backbone)).known_sizes[hub_name(backbone)]
    if not Path(backbone).is_dir():
        return None
    with _reading_config(backbone):
        return family_named(family_of(backbone)).geometry(Path(backbone))


def known_shape(backbone: str, settings: FeatureSettings) -> FeatureShape | None:
    """Return the shape of the features of A or A+B, or None if that would take a download."""
    shapes = []
    for name in split_backbones(backbone):
        if (sizes := known_geometry(name)) is None:
            return None
        frames, streams, *_ = family_named(family_of(name)).layout(sizes, settings)
        declared = [FeatureShape(stream.steps, stream.width) for stream in streams]
        shapes += declared or [FeatureShape(frames, sizes.width)]
    return joined_shape(shapes)


def require_text(backbone: str, sizes: Geometry, purpose: str) -> None:
    if not sizes.text_width:
        raise BackboneError(
            f"{purpose} needs a backbone with a text encoder, and {backbone} has none.",
            "Use siglip or clip, with both of its towers.",
        )


def _require_speed(backbone: str, family: Family, speed: Speed) -> None:
    if speed not in family.speeds:
        raise SettingsError(
            f"{backbone} has no speed {speed}.", f"Use {' or '.join(family.speeds)}."
        )


def _family_in(folder: Path, backbone: str) -> str:
    kind = read_config(folder).get("model_type")
    # Most families are named after their model type, so that one alone needs to be imported.
    for name in sorted(FAMILIES, key=lambda name: not str(kind).startswith(name)):
        if kind in family_named(name).model_types:
            return name
    raise BackboneError(
        f"Backbone {backbone} is a {kind} model.", f"Supported: {', '.join(FAMILIES)}."
    )


@contextmanager
def _reading_config(backbone: str) -> Iterator[None]:
    try:
        yield
    except ReelkeepError:
        raise
    except FileNotFoundError as error:
        raise BackboneError(
            f"Backbone {backbone}: it has no {Path(error.filename).name}."
        ) from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BackboneError(f"Backbone {backbone}: its config is damaged ({error}).") from None
