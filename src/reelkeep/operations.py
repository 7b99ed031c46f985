"""The public API that needs no `Learner`: checking and encoding data, and a model's folder."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from reelkeep.core.arrays import Arrays
from reelkeep.core.errors import Command, DataError, ModelError, Option, Remedy, SettingsError
from reelkeep.core.files import require_writable
from reelkeep.core.progress import choose_progress
from reelkeep.core.ranks import rank, rank_count
from reelkeep.core.results import Problem
from reelkeep.core.settings import DEFAULT_FRAMES, DEFAULT_PRESET, FeatureSettings, SourceSpec
from reelkeep.core.text import counted, listed
from reelkeep.data.check import CheckReport, check_data
from reelkeep.data.clips import ClipSet
from reelkeep.data.feature_files import write_feature_file
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.identity import with_lengths
from reelkeep.data.reading import PathLike, Reading
from reelkeep.data.sources import Data, open_data
from reelkeep.encoders.resolve import Asked
from reelkeep.encoders.source import FeatureSource
from reelkeep.model.configure import updated_source
from reelkeep.model.files import read_record
from reelkeep.model.folder import ModelFolder
from reelkeep.model.hub import local_folder
from reelkeep.model.manifest import read_manifest
from reelkeep.model.record import Record
from reelkeep.video.rendering import Rendering


def check(
    data: Data,
    *,
    picture: PathLike | None = None,
    backbone: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    videos: PathLike | None = None,
    tier: str | None = None,
    fps: float | None = None,
    gaps: str | None = None,
    progress: bool = True,
) -> CheckReport:
    """Count each class's clips, and find unusable ones, duplicates, leaks and doubtful classes.

    Args:
        data: As for `Learner.learn`, like `videos`, `tier`, `fps` and `gaps`.
        picture: A `.png` file, in which to draw some clips of each class as an encoder sees them.
        backbone: The encoder whose view the picture shows. Without one, nothing is downloaded.
        settings: Settings of the features, such as `region`. The picture shows the `zoom` that a
            new model would choose.
        progress: Whether to show long work on standard error.

    Returns:
        The counts and the problems. Only a problem of the kind `unusable` stops learning.

    Raises:
        DataError: The data cannot be read, or the picture cannot be drawn.
        SettingsError: A setting does not exist or is out of range.
    """
    chosen = FeatureSettings.resolve(DEFAULT_PRESET, {"zoom": "auto", **(settings or {})}, "check")
    clips = open_data(data, reading=Reading(videos, tier, fps, gaps))
    if picture:
        from reelkeep.report.contact_sheet import draw_contact_sheet, previewer

        if not isinstance(clips, ClipSet):
            raise DataError(
                "features hold no pictures.",
                Remedy("Leave out {}.", Option("picture")),
                input=clips.source,
            )
        require_writable(Path(picture), "picture", ".png")
        preview = previewer(clips, chosen, str(backbone or ""), choose_progress(progress))
        draw_contact_sheet([each for each in clips.clips if not each.fault], preview, Path(picture))
    rendering = Rendering(None, chosen.region, chosen.levels)
    return check_data(clips, chosen.frames or DEFAULT_FRAMES, choose_progress(progress), rendering)


@dataclass(frozen=True)
class Extraction:
    """What `extract` wrote.

    Attributes:
        clips: The number of clips in the file.
        shape: The frames and the width of one clip's features.
        problems: The unusable clips that were left out.
    """

    clips: int
    shape: tuple[int, int]
    problems: tuple[Problem, ...]


def extract(
    data: Data,
    out: PathLike,
    *,
    backbone: PathLike | None = None,
    model: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    ray: str | None = None,
    workers: int | None = None,
    skip_bad: bool = False,
    videos: PathLike | None = None,
    tier: str | None = None,
    fps: float | None = None,
    gaps: str | None = None,
    device: str = "auto",
    cache: bool = True,
    progress: bool = True,
) -> Extraction:
    """Encode clips into a feature file, which can be given wherever the clips can.

    Args:
        data: As for `Learner.learn`, like `skip_bad`, `videos`, `tier`, `fps` and `gaps`. The
            clips need no labels.
        out: The file to write, ending in `.npz`.
        backbone: As for `Learner`, like `device`, `cache` and `progress`.
        model: A saved model, to encode as it does, with its adapter.
        settings: Settings of the features.
        ray: Where to encode on Ray: `HOST:PORT`, `auto`, or `local` for a new cluster.
        workers: With `ray`, the number of workers. The default is one per GPU, or else per core.

    Returns:
        What was written and left out.

    Raises:
        DataError: The data cannot be read, or the file cannot be written.
        UnusableClipsError: Some clips cannot be used, and `skip_bad` is off.
        BackboneError: The backbone cannot be fetched or loaded.
        SettingsError: A setting does not exist, or does not fit the model.
    """
    from reelkeep.encoders.cluster import Cluster

    if workers and not ray:
        raise SettingsError(
            "Workers are only for Ray.",
            Remedy("Give {} too, or leave out {}.", Option("ray"), Option("workers")),
        )
    if ray and rank_count() > 1:
        raise SettingsError("Ray and torchrun each share out the clips.", "Use one of them.")
    source = FeatureSource(
        *_source_to_extract(model, settings or {}),
        asked=Asked(None if backbone is None else str(backbone), set(settings or {})),
        device=str(device),
        use_cache=cache,
        progress=choose_progress(progress),
        cluster=Cluster(ray, workers) if ray else None,
        video_defaults=True,
    )
    clips = open_data(data, need_labels=False, reading=Reading(videos, tier, fps, gaps))
    if isinstance(clips, FeatureSet):
        raise DataError(
            "these are features already.", "Give a folder or a list of clips.", input=clips.source
        )
    require_writable(Path(out), "out", ".npz")
    source = source.resolved_for(clips)
    features = source.features(source.identify(clips), augment=True, skip_bad=skip_bad)
    if not len(features):
        raise DataError("none of the clips can be used.", input=clips.source)
    if not rank():
        source.unload()  # Writing gets the backbone's memory.
        try:
            write_feature_file(Path(out), with_lengths(features))
        except OSError as error:
            raise DataError(f"cannot be written: {error.strerror}.", input=out) from None
    return Extraction(len(features), features.shape, features.problems)


@dataclass(frozen=True)
class Revision:
    """The state of a model's folder. It differs after every change and every undo.

    Attributes:
        current: The model's digest.
        previous: The digest of its undo copy, or None if there is nothing to undo.
    """

    current: str
    previous: str | None


class SavedModel:
    """A model's folder, which can be inspected, locked and deleted without loading the model.

    Args:
        path: The folder. It need not exist.

    Raises:
        ModelError: The path names a model on the hub, which needs `fetch`.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self._folder = ModelFolder(self.path)

    @classmethod
    def fetch(cls, model: PathLike) -> Self:
        """Find a model that is only to be read.

        Args:
            model: A folder, or `hf://OWNER/NAME`, which is downloaded into the hub's cache.

        Returns:
            The model's folder on this machine.
        """
        return cls(local_folder(model))

    def exists(self) -> bool:
        """Return whether the folder holds a model."""
        return self._folder.holds_model()

    def revision(self) -> Revision:
        """Return the folder's present state, or raise `ModelError` if it holds no model."""
        manifest = read_manifest(self.path)
        return Revision(manifest.current, manifest.previous)

    def last_change(self) -> str | None:
        """Describe what `undo` would take back.

        Returns:
            A phrase such as `adding 5 clips to “waving”`, or None without a readable undo copy.
        """
        revision = self.revision()
        if revision.previous:
            with suppress(ModelError):
                before = read_record(self.path, revision.previous)
                return _describe_change(before, read_record(self.path, revision.current))
        return None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes from changing the model. This thread still can.

        Raises:
            ModelBusyError: Another writer holds the model.
            ModelError: The folder holds something else, or cannot be written.
        """
        with self._folder.writing():
            yield

    def undo(self) -> None:
        """Take back the last change as `Learner.undo` does, but load nothing afterwards."""
        self._folder.undo()

    def delete(self) -> None:
        """Delete the model, its undo copy and its clips' cache entries. Other files stay."""
        self._folder.delete_model()


def _source_to_extract(
    model: PathLike | None, settings: Mapping[str, Any]
) -> tuple[SourceSpec, Arrays | None]:
    """Return the source spec and adapter of a model, or else a new spec with these settings."""
    if model:
        stored, _ = ModelFolder(local_folder(model)).load()
        plain = stored.record.source.with_settings(views=0)
        return updated_source(plain, settings, "extract"), stored.adapter
    chosen = FeatureSettings.resolve(DEFAULT_PRESET, settings, "extract")
    if chosen.adapter:
        raise SettingsError(
            "An adapter belongs to a model.",
            Remedy(
                "Train one with {}, and name the model with {}.", Command("learn"), Option("model")
            ),
        )
    return SourceSpec(settings=chosen), None


def _describe_change(before: Record, after: Record) -> str:
    """Return a phrase such as `teaching the new class “waving” (5 clips)`."""
    clips_before = {entry.name: len(entry.clips) for entry in before.classes}
    gone = [name for name in before.names if name not in after.names]
    parts = []
    for entry in after.classes:
        name = entry.name
        if name not in clips_before and entry.former and entry.former[-1] in gone:
            gone.remove(name := entry.former[-1])
            parts.append(f"renaming “{name}” to “{entry.name}”")
        added = len(entry.clips) - clips_before.get(name, 0)
        clips = counted(abs(added), "clip")
        if name not in clips_before:
            parts.append(f"teaching the new class “{name}” ({clips})")
        elif added > 0:
            parts.append(f"adding {clips} to “{entry.name}”")
        elif added < 0:
            parts.append(f"taking {clips} from “{entry.name}”")
    parts += [f"removing the class “{name}”" for name in gone]
    cameras = (name for name, own in after.cameras.items() if before.cameras.get(name) != own)
    parts += [f"calibrating the camera “{name}”" for name in cameras]
    alerts = (name for name, own in after.alerts.items() if before.alerts.get(name) != own)
    parts += [f"tuning the alert “{name}”" for name in alerts]
    parts += [f"removing the alert “{name}”" for name in before.alerts if name not in after.alerts]
    return listed(parts) or "a change that kept every class's name and number of clips"
