"""A model: a feature source, a classifier, and the record of the clips that it has learned."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from reelkeep.core.arrays import Arrays, Floats, FramesOf, State, stored_bytes
from reelkeep.core.errors import Option, Remedy, SettingsError
from reelkeep.core.files import digest
from reelkeep.core.progress import Progress
from reelkeep.core.results import AlertRule, TaskInfo
from reelkeep.data.feature_set import FeatureSet, Rows
from reelkeep.data.sources import DataSet
from reelkeep.encoders.source import FeatureSource
from reelkeep.encoders.views import ClipFrames
from reelkeep.model.classifier import AdditiveClassifier, Classifier, Resuming, TrainingClips
from reelkeep.model.kept_features import KeptFeatures
from reelkeep.model.record import Camera, ClassRecord, LearnedClip, Record
from reelkeep.model.registry import DEFAULT_METHOD, classifier_of, is_additive
from reelkeep.model.rejection import Familiarity, Measures
from reelkeep.model.thresholds import Calibrations

# The parts of a state that are not the classifier's.
ADAPTER, FAMILIARITY = "reelkeep.adapter", "reelkeep.familiarity"
THRESHOLDS, CAMERAS = "reelkeep.thresholds", "reelkeep.cameras"
ONSETS = "reelkeep.onsets"
OWN_PARTS = {ADAPTER, FAMILIARITY, THRESHOLDS, CAMERAS, ONSETS}
CLIPS_PER_CHUNK = 256
# A window that is over this many times as long as a class's events misses many of them, and one
# that is under this share of the median clip is too unlike the clips that were taught.
LONGEST_WINDOW, SHORTEST_WINDOW = 1.5, 1 / 3
# This much of an action that repeats is enough to tell it.
REPEATING_SECONDS = 4.0


@dataclass(frozen=True)
class Model:
    """A model never changes: learning and correcting give a new one, which shares what it can.

    `record`, `state` and `kept` are what its folder stores. `source` adds how it runs here: the
    device, the cache and the progress. `when_saved` has what is to be done once it is safe on disk.
    """

    record: Record
    source: FeatureSource
    state: State = field(default_factory=dict)
    kept: KeptFeatures = field(default_factory=KeptFeatures)
    when_saved: tuple[Callable[[], None], ...] = ()

    @classmethod
    def of(cls, record: Record, state: State | None = None, **options: Any) -> Self:
        """`options` are those of `FeatureSource`, such as `device` and `progress`."""
        return cls(record, FeatureSource(record.source), state or {}).running(**options)

    def running(self, **options: Any) -> Self:
        """Return the same model, with a new source that has these options."""
        return replace(self, source=FeatureSource(self.record.source, self.adapter, **options))

    @property
    def adapter(self) -> Arrays | None:
        return self.state.get(ADAPTER)

    @property
    def onset_arrays(self) -> Arrays:
        return self.state.get(ONSETS, {})

    @cached_property
    def classifier(self) -> Classifier[Any]:
        own = {name: part for name, part in self.state.items() if name not in OWN_PARTS}
        return classifier_of(self.record, own, self.source.device)

    @cached_property
    def familiarity(self) -> Familiarity:
        return Familiarity.of(self.record, self.state.get(FAMILIARITY))

    @property
    def window_seconds(self) -> float | None:
        """The usual window of a timeline: the median clip, unless a shorter one will do better."""
        if not (median := self.record.median_seconds):
            return None
        window = min(median, LONGEST_WINDOW * (self.record.shortest_seconds or median))
        if window > REPEATING_SECONDS and self.classifier.actions_repeat:
            window = REPEATING_SECONDS
        return max(window, SHORTEST_WINDOW * median)

    @property
    def counts_likeness(self) -> bool:
        """Whether familiarity has the classifier's likeness in it, which takes held-out clips."""
        return THRESHOLDS in self.state

    @cached_property
    def calibrations(self) -> Calibrations:
        if self.counts_likeness:
            return Calibrations.from_arrays(self.state[THRESHOLDS])
        return Calibrations(self.familiarity)

    def measure(self, features: Rows) -> Measures:
        own = self.familiarity.measure(features)
        if not self.counts_likeness:
            return own
        likeness = self.additive("measure likeness").likeness(features)
        return own._replace(familiarity=own.familiarity * likeness)

    def calibrations_for(self, camera: str | None) -> Calibrations:
        if camera is None or not self.record.camera(camera).trust:
            return self.calibrations
        return self.calibrations.for_camera(self.record.camera(camera).level)

    def offset(self, camera: str | None) -> Floats | None:
        """Return what is to be taken off a camera's features, once they are scaled to length 1."""
        if camera is None:
            return None
        trust, mean = self.record.camera(camera).trust, self.state[CAMERAS][digest(camera)]
        offset: Floats = (trust * (mean - self.familiarity.means.mean(0))).astype(np.float32)
        return offset

    @property
    def is_additive(self) -> bool:
        return is_additive(self.record.method)

    def require_additive(self, action: str) -> None:
        """Refuse the `action` if single clips cannot be taken out."""
        if not self.is_additive:
            raise SettingsError(
                f"{self.record.method} cannot {action}: only {DEFAULT_METHOD} keeps sums, from "
                "which a clip's share can be told.",
                Remedy(
                    "Learn a new model from the right clips, with {} if you will need this again.",
                    Option("method", DEFAULT_METHOD),
                ),
            )

    def additive(self, action: str) -> AdditiveClassifier[Any]:
        """Return the classifier for an `action` that `require_additive` allows."""
        self.require_additive(action)
        assert isinstance(self.classifier, AdditiveClassifier)
        return self.classifier

    @cached_property
    def names(self) -> list[str]:
        """The classes by name, so that a tie does not depend on the order of learning."""
        return sorted(self.record.names)

    @cached_property
    def labels(self) -> list[int]:
        """The classifier's label for each of the `names`."""
        return sorted(range(len(self.names)), key=self.record.names.__getitem__)

    def scores(
        self, features: Rows, frames: FramesOf | None = None, progress: Progress | None = None
    ) -> Floats:
        """Return probabilities (clips, `names`). `frames` decodes rows for a method that asks."""
        return self.classifier.scores(features, frames, progress or Progress())[:, self.labels]

    def scored_chunks(self, clips: FeatureSet) -> Iterator[tuple[FeatureSet, Floats]]:
        """Yield a few clips at a time with their scores, so that memory stays bounded."""
        # A method that runs the encoder shares all clips out among ranks, under one progress bar.
        size = len(clips) if self.classifier.settings.needs().frames else CLIPS_PER_CHUNK
        for start in range(0, len(clips), max(size, 1)):
            chunk = clips.select(range(start, min(start + size, len(clips))))
            frames = ClipFrames(chunk.clips, chunk.encoders[0], hold=False) if chunk.clips else None
            yield chunk, self.scores(chunk.features, frames, self.source.progress)

    def training_clips(self, data: FeatureSet) -> TrainingClips:
        """Present clips to the classifier. Classes that are new to the model come last."""
        record = self.record
        names = (*record.names, *sorted(set(data.labels) - set(record.names)))
        number, earlier = (
            {name: label for label, name in enumerate(names)},
            np.zeros(len(names), int),
        )
        earlier[: len(record.classes)] = [len(entry.clips) for entry in record.classes]
        labels, progress = np.array([number[name] for name in data.labels]), self.source.progress
        return TrainingClips(len(record.tasks), labels, earlier, record.seed, progress, data, names)

    def with_task(self, data: FeatureSet, checkpoints: Path | None = None) -> Self:
        """Let the classifier learn one more task. Long training resumes from `checkpoints`."""
        record, task, added = self.record, self.training_clips(data), defaultdict(list)
        lengths, places = data.seconds or (0,) * len(data), data.places or (None,) * len(data)
        for label, key, seconds, at in zip(data.labels, data.hashes, lengths, places, strict=True):
            clip = LearnedClip(key, task.index, seconds=round(seconds, 3) or None, place=at)
            added[label].append(clip)
        resuming = Resuming(checkpoints, record.identity, [])
        classifier = self.classifier.learned(task, resuming)

        entries = *record.classes, *(ClassRecord(name=n) for n in task.names[len(record.classes) :])
        classes = (
            e.model_copy(update={"clips": (*e.clips, *added.get(e.name, ()))}) for e in entries
        )
        tasks = (*record.tasks, TaskInfo(tuple(sorted(added)), len(data)))
        after = self.changed(classes=tuple(classes), tasks=tasks).with_classifier(classifier)
        return replace(after, when_saved=(*self.when_saved, *resuming.when_saved))

    def saved(self) -> Self:
        """Delete what only served to resume its training."""
        for finish in self.when_saved:
            finish()
        return replace(self, when_saved=()) if self.when_saved else self

    def with_classifier(self, classifier: Classifier[Any]) -> Self:
        """Replace the classifier, and count the model's memory again."""
        memory = replace(
            own := classifier.memory(),
            episodic=own.episodic + self.kept.nbytes,
            semantic=own.semantic + stored_bytes(self.adapter or {}),
        )
        state = classifier.state | {
            name: self.state[name] for name in self.state.keys() & OWN_PARTS
        }
        return replace(self.changed(memory=asdict(memory)), state=state)

    def with_familiarity(self, familiarity: Familiarity) -> Self:
        return self._with_part(FAMILIARITY, familiarity.arrays())

    def with_calibrations(self, calibrations: Calibrations | None) -> Self:
        """Replace those from held-out clips. Without any, the thresholds come from sums."""
        return self._with_part(THRESHOLDS, calibrations.arrays() if calibrations else {})

    def with_camera(self, name: str, camera: Camera, mean: Floats) -> Self:
        """`mean` is that of the camera's features."""
        means = self.state.get(CAMERAS, {}) | {digest(name): mean.astype(np.float32)}
        return self.changed(cameras=self.record.cameras | {name: camera})._with_part(CAMERAS, means)

    def without_camera(self, name: str) -> Self:
        self.record.camera(name)
        cameras = {key: own for key, own in self.record.cameras.items() if key != name}
        means = {key: self.state[CAMERAS][key] for key in map(digest, cameras)}
        return self.changed(cameras=cameras)._with_part(CAMERAS, means)

    def with_alerts(self, rules: Mapping[str, AlertRule], onset_arrays: Arrays) -> Self:
        """Replace the alerts. Of the onset detectors' arrays, those that they use are kept."""
        used = tuple(digest(name) for name, rule in rules.items() if rule.onset is not None)
        arrays = {key: own for key, own in onset_arrays.items() if key.startswith(used)}
        tunings = {name: own for name, own in self.record.tunings.items() if name in rules}
        return self.changed(alerts=dict(rules), tunings=tunings)._with_part(ONSETS, arrays)

    def _with_part(self, name: str, arrays: Arrays) -> Self:
        others = {key: part for key, part in self.state.items() if key != name}
        return replace(self, state=others | ({name: arrays} if arrays else {}))

    def with_kept(self, kept: KeptFeatures) -> Self:
        """Replace the kept features, which count in the model's memory."""
        memory, more = dict(self.record.memory), kept.nbytes - self.kept.nbytes
        memory |= {key: memory.get(key, 0) + more for key in ("episodic", "total")}
        return replace(self.changed(memory=memory), kept=kept)

    def without_kept(self) -> Self:
        """Drop the kept features, the clips' names, and the paths of feature files."""
        after = self.with_notes(lambda _, clip: clip._replace(name=None))
        return after.changed(feature_files={}).with_kept(KeptFeatures())

    def with_source(self, source: FeatureSource) -> Self:
        """Replace the source, and store its spec from now on."""
        return replace(self.changed(source=source.spec), source=source)

    def reading(self, *sets: DataSet) -> Self:
        """Resolve the source for some data, or refuse data that does not fit. Nothing is stored."""
        source = self.source
        for data in sets:
            source = source.resolved_for(data)
        return replace(self, source=source)

    def with_record(self, record: Record) -> Self:
        return replace(self, record=record)

    def with_notes(self, noted: Callable[[str, LearnedClip], LearnedClip]) -> Self:
        return self.with_record(self.record.with_notes(noted))

    def changed(self, **fields: Any) -> Self:
        """Replace fields of the record."""
        return self.with_record(self.record.changed(**fields))
