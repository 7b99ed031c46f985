"""Extract the features of clips into a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reelkeep.core.arrays import Arrays
from reelkeep.core.errors import DataError, Option, Remedy, SettingsError
from reelkeep.core.files import require_writable
from reelkeep.core.ranks import rank
from reelkeep.core.settings import DEFAULT_PRESET, FeatureSettings, SourceSpec
from reelkeep.data.feature_files import write_feature_file
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.identity import with_lengths
from reelkeep.data.reading import Reading
from reelkeep.data.sources import open_data
from reelkeep.encoders.source import FeatureSource
from reelkeep.model.configure import updated_source
from reelkeep.model.folder import ModelFolder
from reelkeep.model.hub import local_folder


def extract_to_file(
    source: FeatureSource, data: Path, out: Path, skip_bad: bool, reading: Reading
) -> FeatureSet:
    clips = open_data(data, need_labels=False, reading=reading)
    if isinstance(clips, FeatureSet):
        raise DataError(
            "these are features already.", "Give a folder or a list of clips.", input=data
        )
    require_writable(out, "out", ".npz")
    source = source.resolved_for(clips)
    features = source.features(source.identify(clips), augment=True, skip_bad=skip_bad)
    if not len(features):
        raise DataError("none of the clips can be used.", input=data)
    if not rank():
        source.unload()  # Writing gets the backbone's memory.
        try:
            write_feature_file(out, with_lengths(features))
        except OSError as error:
            raise DataError(f"cannot be written: {error.strerror}.", input=out) from None
    return features


def source_to_extract(
    model: Path | None, settings: Mapping[str, Any]
) -> tuple[SourceSpec, Arrays | None]:
    """Return the source spec and adapter of a model, or else a new spec with these settings."""
    if model:
        stored, _ = ModelFolder(local_folder(model)).load()
        plain = stored.record.source.with_settings(views=0)
        return updated_source(plain, settings, "extract"), stored.adapter
    chosen = FeatureSettings.resolve(DEFAULT_PRESET, settings, "extract")
    if chosen.adapter:
        raise SettingsError(
            "An adapter is trained by `learn`.", Remedy("Name the model with {}.", Option("model"))
        )
    return SourceSpec(settings=chosen), None
