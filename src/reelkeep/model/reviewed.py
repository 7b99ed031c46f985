"""Teaching the windows of a camera that someone has reviewed, and taking them back."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import DataError
from reelkeep.core.files import digest
from reelkeep.core.results import TaskInfo
from reelkeep.core.spec import FeatureSpec
from reelkeep.model.clip_features import checksum, find_features
from reelkeep.model.edit import with_clips_changed
from reelkeep.model.kept_features import KeptFeatures, rounded
from reelkeep.model.model import Model
from reelkeep.model.record import Example, LearnedClip


class ReviewedWindow(NamedTuple):
    """`at` is its time of day. Its features are None if they are no longer stored."""

    label: str
    camera: str
    at: str
    features: Floats | None
    source: str | None  # The `source_digest` of the encoders that made them.


def source_digest(specs: Sequence[FeatureSpec]) -> str:
    """Name all that decides what features mean, which leaves out where the weights were found."""
    return digest([spec.model_dump(mode="json", exclude={"backbone"}) for spec in specs])


def why_not_teachable(model: Model) -> str | None:
    """A window is taught only if it can be taken back."""
    if not model.is_additive:
        return f"{model.record.method} cannot take single clips back"
    return "the model keeps no features" if model.record.keep_features is False else None


def with_windows(model: Model, windows: Mapping[str, ReviewedWindow | None]) -> Model:
    """Give each event's window its label, or with None leave it out. Asking twice changes nothing.

    A window's clip has the id of its event. One whose features do not fit the model is left out.
    """
    if cause := why_not_teachable(model):
        raise DataError(f"Nothing was taught, because {cause}.")
    record, source = model.record, source_digest(model.source.for_video.encoders)
    known = {each.clip.hash: each for each in record.examples if each.clip.hash in windows}
    features = find_features(model, list(known.values()), [], "Remove the clips instead.")
    removed, added, task = [], [], _task_for_windows(model)
    for event, window in windows.items():
        old = known.get(event)
        if old and not (window and window.label == old.label):
            removed.append(old)
            added += [Example(window.label, old.clip)] if window else []
        elif window and not old and window.features is not None and window.source == source:
            views, name = rounded(window.features)[None], f"{window.at} {window.camera}"
            clip = LearnedClip(event, task, window.camera, views=0, name=name, window=True)
            clip = clip._replace(checksum=checksum(views), rounded=True)
            features |= KeptFeatures.of([(clip.features_key, views)])
            added.append(Example(window.label, clip))
    if not (removed or added):
        return model
    tasks = record.tasks + (TaskInfo((), 0),) * (task == len(record.tasks))
    after = model.changed(tasks=tasks).with_kept(model.kept | features)
    after = with_clips_changed(after, features, removed, added)
    *earlier, last = after.record.tasks
    return after if last.clips else after.changed(tasks=tuple(earlier))


def _task_for_windows(model: Model) -> int:
    """Windows share a task until other clips are learned."""
    last = len(model.record.tasks) - 1
    return last + (not any(clip.window for _, clip in model.record.examples if clip.task == last))
