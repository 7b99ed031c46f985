"""The public API."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from reelkeep.core.errors import Command, DataError, ModelError, Remedy
from reelkeep.core.evaluation import AlertEvaluation, Evaluation, TimelineEvaluation
from reelkeep.core.progress import choose_progress
from reelkeep.core.ranks import from_all_ranks, from_first_rank, rank
from reelkeep.core.results import (
    CameraReport,
    ClipInfo,
    LearnReport,
    Memory,
    ModelInfo,
    Move,
    Removal,
    Suspect,
)
from reelkeep.core.settings import DEFAULT_PRESET
from reelkeep.core.text import listed
from reelkeep.data.clips import class_name
from reelkeep.data.reading import PathLike, Reading
from reelkeep.data.sources import (
    Data,
    DataSet,
    Inputs,
    open_data,
    open_inputs,
    take_split,
)
from reelkeep.encoders.resolve import Asked
from reelkeep.inference.api import PredictionMethods
from reelkeep.inference.predictor import ModelBackend, Predictor
from reelkeep.model.configure import new_record, with_choices, with_settings
from reelkeep.model.edit import renamed
from reelkeep.model.folder import Erasure, ModelFolder
from reelkeep.model.hub import local_folder, shown_name
from reelkeep.model.manifest import read_manifest
from reelkeep.model.model import Model
from reelkeep.model.registry import DEFAULT_METHOD, admit
from reelkeep.model.rejection import REJECT_RATE

if TYPE_CHECKING:
    from reelkeep.model.forget import Forgetting, Removed
    from reelkeep.model.reviewed import ReviewedWindow

log = logging.getLogger(__name__)


class Learner(PredictionMethods):
    """A video classifier that learns new classes task after task.

    Args:
        method: A method's name, or `FILE.py:CLASS` for a custom one.
        backbone: An alias, hub name or folder, or several joined by `+`. The default is the one
            that a feature file names, or else `xclip+vjepa2` for `gist`, and `siglip` for the
            other methods on features.
        preset: A named set of the method's settings.
        settings: Settings of the features or the method, on top of the preset.
        seed: Seeds all randomness.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        cache: Whether to keep encoded clips in the feature cache.
        progress: Whether to show long work on standard error.

    Raises:
        SettingsError: The method, the preset or a setting does not exist or is out of range.
    """

    _origin: str | None = None  # The folder or the name on the hub that it was loaded from.
    _sites: Mapping[str, str | None] = {}  # The origins of the groups that it has merged in.
    _model: Model
    _prepared: Predictor[ModelBackend] | None  # The model's, once something has needed it.
    _lineage: set[str]  # The digests of the snapshots that it was loaded from or saved as.
    _erased: set[str]  # Those of them that hold something which it has forgotten since.
    _erasure: Erasure  # What it has forgotten since the last save.
    _resumed: Erasure  # What a killed command had forgotten, and `open` has finished erasing.

    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        backbone: PathLike | None = None,
        *,
        preset: str = DEFAULT_PRESET,
        settings: Mapping[str, Any] | None = None,
        seed: int = 0,
        device: str = "auto",
        cache: bool = True,
        progress: bool = True,
    ) -> None:
        model = Model.of(new_record(admit(method), preset, settings or {}, seed))
        self._start(model, backbone, settings, device, cache, progress)

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        method: str | None = None,
        backbone: PathLike | None = None,
        settings: Mapping[str, Any] | None = None,
        device: str = "auto",
        cache: bool = True,
        progress: bool = True,
    ) -> Self:
        """Open a saved model.

        Args:
            path: The model's folder, or `hf://OWNER/NAME` with any `@REVISION`.
            method: Needed only for a custom method, whose file a model never runs unasked.
            backbone: Where the backbone's weights are now, or what made features without a spec.
            settings: Settings for the tasks to come.
            device: As for the constructor, like `cache` and `progress`.

        Returns:
            A learner with the model's current state.

        Raises:
            ModelError: The folder is not a model, is damaged, or needs a newer reelkeep.
            SettingsError: The method or a setting does not fit the model.
        """
        model, digest = ModelFolder(local_folder(path)).load()
        record = with_settings(with_choices(model.record, method=method), settings or {})
        learner = cls.__new__(cls)
        learner._start(model.with_record(record), backbone, settings, device, cache, progress)
        if model.counts_likeness and record.settings != model.record.settings:
            learner._change_to(learner._model)
        learner._lineage.add(digest)
        learner._origin = shown_name(path)
        return learner

    @classmethod
    @contextmanager
    def open(
        cls,
        path: PathLike,
        method: str | None = None,
        backbone: PathLike | None = None,
        *,
        preset: str | None = None,
        settings: Mapping[str, Any] | None = None,
        seed: int | None = None,
        device: str = "auto",
        cache: bool = True,
        progress: bool = True,
        create: bool = True,
    ) -> Iterator[Self]:
        """Load or start a model, keep other writers out, and save it if the block succeeds.

        Args:
            path: The model's folder, which may be new or empty. The other arguments are the
                constructor's; an existing model supplies those that are left out.
            create: Whether to start a model if there is none. Otherwise that is an error.

        Yields:
            The learner.

        Raises:
            ModelBusyError: Another writer holds the model.
            ModelError: The folder holds something else, or cannot be written.
            SettingsError: The method, the preset or a setting does not fit the model.
        """
        options: dict[str, Any] = {"backbone": backbone, "settings": settings}
        options |= {"device": device, "cache": cache, "progress": progress}
        folder = ModelFolder(Path(path))
        if not create:
            read_manifest(folder.path)
        with nullcontext() if rank() else folder.writing():  # Rank 0 writes for all.
            if from_first_rank(folder.holds_model()):
                learner = cls.load(path, method=method, **options)
                record = with_choices(learner._model.record, preset=preset, seed=seed)
                learner._model = learner._model.with_record(record)
            else:
                preset = preset or DEFAULT_PRESET
                learner = cls(method or DEFAULT_METHOD, preset=preset, seed=seed or 0, **options)
            learner._resumed = folder.resumed
            from_all_ranks(None)  # Nothing is saved before all have loaded.
            yield learner
            if not rank():
                learner.save(path)

    @property
    def classes(self) -> list[str]:
        """The class names, in the order in which they were learned."""
        return self._model.record.names

    @property
    def can_reject(self) -> bool:
        """Whether the model has learned enough to tell what is unknown."""
        return bool(self.classes) and not self._model.familiarity.uncalibrated_reason

    @property
    def clip_seconds(self) -> float | None:
        """The median length of the training clips, if known."""
        return self._model.record.median_seconds

    def learn(
        self,
        data: Data,
        *,
        skip_bad: bool = False,
        relabel: bool = True,
        keep_features: bool | None = None,
        cross_validate: bool = True,
        videos: PathLike | None = None,
        tier: str | None = None,
        fps: float | None = None,
        gaps: str | None = None,
    ) -> LearnReport:
        """Learn one task from the training clips that are new to the model.

        If it fails, the learner is as it was.

        Args:
            data: Class folders, a list file, a labelling tool's export, a feature file, or a
                mapping from class names to paths or frame arrays.
            skip_bad: Whether to go on without clips that cannot be used.
            relabel: Whether a known clip moves to the label that `data` gives it, and a corrected
                time range replaces the learned ones that it overlaps. False refuses such data.
            keep_features: By default, `gist` stores the features of the videos that it learns.
                True stores those from feature files too. False stores none, and deletes any that
                it has. The choice holds for later tasks.
            cross_validate: Whether to cross-validate, if the method is quick enough for that.
            videos: The folder of a list's or an export's videos, if they are not beside it.
            tier: The ELAN tier, Label Studio control or CVAT attribute that holds the classes.
                With a tier for each action, their names joined by commas.
            fps: The rate at which frame numbers were counted.
            gaps: A class for the stretches of the recordings that have no label.

        Returns:
            What was learned and skipped, the cross-validation, and clips that seem mislabelled.

        Raises:
            DataError: The data cannot be read, or does not fit the model's features, gives a clip
                two labels, or corrects clips that cannot be corrected.
            UnusableClipsError: Some clips cannot be used, and `skip_bad` is off.
            BackboneError: The backbone cannot be fetched or loaded.
            TrainingError: Training diverged.
            SettingsError: The method has no use for kept features.
        """
        from reelkeep.model.learn import Choices, learn_from

        whole = open_data(data, reading=Reading(videos, tier, fps, gaps))
        choices = Choices(skip_bad, relabel, keep_features, cross_validate)
        learned, report = learn_from(self._model, whole, choices)
        if keep_features is False and (self._model.kept or self._model.record.feature_files):
            self._erased |= self._lineage
        self._warn_of_alerts(learned, changed=bool(report.learned or report.relabelled))
        self._model, self._prepared = learned, None
        return report

    def forget(self, name: str, *, data: Inputs = (), inexact: bool = False) -> None:
        """Remove a class. With `gist`, the model is then as if it had never learned that class.

        Saving then deletes the undo copy and the clips' cache entries too.

        Args:
            name: The class to remove.
            data: The clips' videos or features, if neither the model nor the cache has those.
            inexact: Whether to go on without them. The class's share of the variances then stays.
                A model that was told to keep no features always goes on.

        Raises:
            DataError: The model has no such class, or no other class, or features are missing.
        """
        self._go_on_from(self._forgetting(open_inputs(data)).a_class(name, inexact))

    def forget_clips(
        self,
        clips: Inputs | Mapping[str, Inputs],
        *,
        videos: PathLike | None = None,
        tier: str | None = None,
        fps: float | None = None,
        gaps: str | None = None,
    ) -> Removal:
        """Remove clips, as if they had never been learned.

        The learned ranges within them go too, and the gaps of a recording that loses all its other
        ranges. Saving then deletes the undo copy and the clips' cache entries.

        Args:
            clips: Videos or features, as for `predict` or `learn`. Labels and splits are ignored.
            videos: As for `learn`, like `tier`, `fps` and `gaps`.

        Returns:
            What was removed.

        Raises:
            DataError: A clip cannot be read, or the model has learned none of them, or no others.
            SettingsError: The method cannot remove clips.
        """
        self._require_learned()
        reading = Reading(videos, tier, fps, gaps)
        if isinstance(clips, Mapping):
            given = [open_data(clips, reading=reading)]
        else:
            given = open_inputs(clips, reading)
        return self._go_on_from(self._forgetting(given).given_clips())

    def forget_group(self, name: str, *, data: Inputs = ()) -> Removal:
        """Remove a group's clips as `forget_clips` does. Its test clips leave the cache too.

        Args:
            name: The group, as the `group` column of a list had it.
            data: As for `forget`.

        Returns:
            What was removed.

        Raises:
            DataError: The model has no such group, or no other clips, or features are missing.
            SettingsError: The method cannot remove clips.
        """
        return self._go_on_from(self._forgetting(open_inputs(data)).group(name))

    def calibrate(self, data: Inputs, camera: str, *, skip_bad: bool = False) -> CameraReport:
        """Store a camera's offset and threshold, which its name then selects in predicting.

        Args:
            data: A few unlabelled minutes from that camera, as for `predict`. Recordings are cut
                into windows.
            camera: Its name. An earlier calibration under that name is replaced.
            skip_bad: Whether to go on without clips that cannot be used.

        Returns:
            How much of the offset is taken off, and how much of the footage is unknown.

        Raises:
            DataError: The data cannot be read, does not fit the model's features, or is too short.
            SettingsError: The method scores pixels instead of features.
        """
        from reelkeep.model.cameras import with_camera

        self._require_learned()
        self._model, report = with_camera(self._model, camera, open_inputs(data), skip_bad)
        self._prepared = None
        return report

    def forget_camera(self, name: str) -> None:
        """Remove a camera's calibration. Saving then deletes the undo copy and its cache entries.

        Args:
            name: The name that `calibrate` was given.

        Raises:
            DataError: The model has no such camera.
        """
        from reelkeep.encoders.cache import camera_group, group_tag

        self._model, self._prepared = self._model.without_camera(name := class_name(name)), None
        self._erased |= self._lineage
        self._erasure |= Erasure(tags={group_tag(camera_group(name))})

    def tune(
        self,
        data: Data,
        alerts: Mapping[str, str | Iterable[str]] | None = None,
        *,
        false_per_hour: float = 1,
        window: float | None = None,
        split: str | None = None,
        camera: str | None = None,
        skip_bad: bool = False,
        videos: PathLike | None = None,
        tier: str | None = None,
        fps: float | None = None,
        gaps: str | None = None,
    ) -> AlertEvaluation:
        """Choose and store the threshold, the window and the hold of alerts.

        Each recording is scored by the model without the clips that it has learned of it.

        Args:
            data: Labelled recordings, as for `evaluate_timeline`.
            alerts: Each alert's name and its classes. The default is the model's own alerts.
            false_per_hour: The most false alerts per hour that each may raise on the recordings.
            window: The window's seconds, if they are not to be chosen.
            split: The split to use. The default is all but `test`.
            camera: As for `predict`, like `skip_bad`.
            videos: As for `learn`, like `tier`, `fps` and `gaps`.

        Returns:
            The chosen settings, and the events found, the false alerts and the delays with them.

        Raises:
            DataError: The data cannot be read or held out, or no setting finds an event within
                the budget.
            SettingsError: An alert's name or the window does not fit.
        """
        from reelkeep.inference.tune import tune

        labelled = open_data(data, reading=Reading(videos, tier, fps, gaps, whole_gaps=True))
        tuned, result = tune(
            self._predictor().backend.model,
            labelled,
            alerts or {},
            false_per_hour=false_per_hour,
            window=window,
            split=split,
            camera=camera,
            skip_bad=skip_bad,
        )
        model = self._model.changed(tunings=tuned.record.tunings)
        self._model = model.with_alerts(tuned.record.alerts, tuned.onset_arrays)
        self._prepared = None
        return result

    def forget_alert(self, name: str) -> None:
        """Remove an alert. Its classes stay.

        Args:
            name: The name that `tune` was given.

        Raises:
            DataError: The model has no such alert.
        """
        rules = dict(self._model.record.alerts)
        if not rules.pop(class_name(name), None):
            raise DataError(f"The model has no alert {name!r}.")
        self._model, self._prepared = self._model.with_alerts(rules, self._model.onset_arrays), None

    def clips(self) -> list[ClipInfo]:
        """List the clips that the model has learned, class by class."""
        return [
            ClipInfo(c.short_hash, c.name, label, c.group, None if c.task is None else c.task + 1)
            for label, c in self._model.record.examples
        ]

    def suspects(self, label: str) -> dict[str, Suspect]:
        """Find a class's clips that seem mislabelled, as `learn` does, of those with kept features.

        Args:
            label: The class.

        Returns:
            The suspects by the ids that `clips` gives them, the most doubtful first.

        Raises:
            DataError: The model has no such class.
        """
        from reelkeep.model.suspects import suspects_among

        return suspects_among(self._model, label)

    def remove_clips(self, ids: str | Iterable[str], *, data: Inputs = ()) -> Removal:
        """Remove clips as `forget_clips` does, by the ids that `clips` gives them.

        Args:
            ids: The clips' ids.
            data: As for `forget`.

        Returns:
            What was removed.

        Raises:
            DataError: The model has no such clip, or no others, or features are missing.
            SettingsError: The method cannot remove clips.
        """
        forgetting = self._forgetting(open_inputs(data))
        return self._go_on_from(forgetting.clips_with_ids(_each_of(ids)), correcting=True)

    def move_clips(self, ids: str | Iterable[str], to: str, *, data: Inputs = ()) -> list[Move]:
        """Move clips to another class, as if they had been learned under its name.

        Args:
            ids: The ids that `clips` gives them.
            to: Their class, which may be a new one.
            data: As for `forget`.

        Returns:
            The number of clips that each class gave up.

        Raises:
            DataError: The model has no such clip, the name is empty, or features are missing.
            SettingsError: The method cannot relabel clips.
        """
        from reelkeep.model.correct import with_clips_moved

        self._require_learned()
        model, moves = with_clips_moved(self._model, given := open_inputs(data), _each_of(ids), to)
        self._change_to(model, given)
        return list(moves)

    def merge(self, other: "Learner | PathLike", *, join_groups: bool = False) -> None:
        """Add all that another model has learned, as if this one had learned its clips.

        Args:
            other: A learner, or a model to `load`. It stays as it is.
            join_groups: Whether groups of the same name are the same. Otherwise they become
                `SITE/NAME`, after their models' folders, unless they share a clip.

        Raises:
            DataError: Its features come from another source, or both models have learned a clip
                under different labels, or one whose features are missing.
            SettingsError: The method cannot be merged, or the settings differ.
        """
        from reelkeep.model.merge import Site, merged

        theirs = other if isinstance(other, Learner) else Learner.load(other)
        self._require_learned()
        theirs._require_learned()
        first, second = (Site(each._model, each._origin, each._sites) for each in (self, theirs))
        both = merged(first, second, join_groups)
        self._change_to(both.model)
        self._sites = both.group_origins
        self._lineage |= theirs._lineage
        self._erased |= theirs._erased
        self._erasure |= theirs._erasure

    def rename(self, old: str, new: str, *, merge: bool = False) -> None:
        """Give a class another name. Data that uses the old name can still be evaluated.

        Args:
            old: The class's name.
            new: Its new name.
            merge: Whether to join it to the class `new`, if there is one.

        Raises:
            DataError: The model has no class `old`, or `new` is empty, or taken without `merge`.
            SettingsError: The method cannot join classes.
        """
        after = renamed(self._model, old, new, merge)
        if len(after.names) < len(self._model.names):
            self._change_to(after)
        else:
            self._model, self._prepared = after, None

    @classmethod
    def undo(cls, path: PathLike) -> Self:
        """Take back the last saved change of a model. One step is kept.

        Args:
            path: The model's folder.

        Returns:
            A learner with the state before that change.

        Raises:
            ModelError: There is nothing to undo, or the folder cannot be written.
        """
        ModelFolder(Path(path)).undo()
        return cls.load(path)

    def export(self, path: PathLike, *, camera: str | None = None) -> list[Path]:
        """Write the encoder and the classifier as one ONNX model.

        Args:
            path: The file to write, ending in `.onnx`.
            camera: A calibrated camera, whose offset and threshold the export is to have.

        Returns:
            The paths of the model, its description, and an example that runs it.

        Raises:
            ModelError: The method or the backbone cannot be exported.
            DataError: The path does not end in `.onnx`.
        """
        from reelkeep.inference.export.write import export_model

        self._require_learned()
        on_cpu = self._located().running(device="cpu")
        encodings = self._model.source.for_video.local_encodings()
        return export_model(
            Predictor(ModelBackend(on_cpu)).for_camera(camera), encodings, Path(path)
        )

    def prepare(self) -> None:
        """Load everything that predicting video needs. Threads may then predict side by side.

        Raises:
            ModelError: The model knows no class, or does not know its backbone.
            BackboneError: The backbone cannot be fetched or loaded.
        """
        self._predictor().backend.load()

    def evaluate(
        self,
        data: Data,
        *,
        split: str = "test",
        skip_bad: bool = False,
        zero_shot: bool = False,
        reject: bool = False,
        reject_rate: float = REJECT_RATE,
        camera: str | None = None,
        videos: PathLike | None = None,
        tier: str | None = None,
        fps: float | None = None,
        gaps: str | None = None,
    ) -> Evaluation:
        """Measure accuracy, precision, recall and confusions on labelled clips.

        Args:
            data: As for `learn`.
            split: The split to use. Data without splits is used whole.
            skip_bad: Whether to go on without clips that cannot be used.
            zero_shot: Whether to score untaught classes by their names.
            reject: Whether to reject as `predict` does, and to expect `unknown` for clips of
                untaught classes. With neither option, those clips are left out, and counted.
            reject_rate: As for `predict`, like `camera`.
            videos: As for `learn`, like `tier`, `fps` and `gaps`.

        Returns:
            The figures in percent: overall, for each class and for each group.

        Raises:
            DataError: The data cannot be read, or has no clip of a known class.
            ModelError: The model knows no class, or cannot reject yet.
        """
        from reelkeep.inference.evaluate import evaluate

        return evaluate(
            self._predictor().for_camera(camera),
            take_split(open_data(data, reading=Reading(videos, tier, fps, gaps)), split),
            skip_bad=skip_bad,
            zero_shot=zero_shot,
            reject_rate=reject_rate if reject else None,
        )

    def evaluate_timeline(
        self,
        data: Data,
        *,
        split: str = "test",
        window: float | None = None,
        stride: float | None = None,
        reject: bool | None = None,
        reject_rate: float = REJECT_RATE,
        camera: str | None = None,
        skip_bad: bool = False,
        videos: PathLike | None = None,
        tier: str | None = None,
        fps: float | None = None,
        gaps: str | None = None,
    ) -> TimelineEvaluation:
        """Score the timelines of labelled recordings.

        Args:
            data: A list with time ranges, or a labelling tool's export.
            split: As for `evaluate`, like `skip_bad`.
            window: As for `timeline`, like `stride`, `reject_rate` and `camera`.
            reject: As for `timeline`. With True, `unknown` is also expected for stretches of
                untaught classes, which are otherwise left out.
            videos: As for `learn`, like `tier`, `fps` and `gaps`.

        Returns:
            The share of time right, segmental F1, and each class's found and false events.

        Raises:
            DataError: The data cannot be read, or has no stretch of a known class.
        """
        from reelkeep.inference.evaluate_timelines import evaluate_timelines
        from reelkeep.inference.timeline import make_timeline

        self._require_learned()
        labelled = open_data(data, reading=Reading(videos, tier, fps, gaps, whole_gaps=True))
        predictor = self._predictor().for_camera(camera).rejecting(reject, reject_rate)
        return evaluate_timelines(
            self._model.record,
            labelled,
            lambda path: make_timeline(predictor, path, window, stride),
            split=split,
            score_untaught=bool(reject),
            skip_bad=skip_bad,
        )

    def evaluate_alerts(
        self,
        data: Data,
        *,
        split: str = "test",
        camera: str | None = None,
        skip_bad: bool = False,
        videos: PathLike | None = None,
        tier: str | None = None,
        fps: float | None = None,
        gaps: str | None = None,
    ) -> AlertEvaluation:
        """Score the alerts that `watch` would raise on labelled recordings.

        Args:
            data: As for `evaluate_timeline`, like the other arguments.

        Returns:
            Each alert's events found, false alerts and delays.

        Raises:
            DataError: The data cannot be read.
            ModelError: The model has no alert.
        """
        from reelkeep.inference.evaluate_alerts import evaluate_alerts

        labelled = open_data(data, reading=Reading(videos, tier, fps, gaps, whole_gaps=True))
        return evaluate_alerts(self._predictor().for_camera(camera), labelled, split, skip_bad)

    def info(self) -> ModelInfo:
        """Return the model's method, backbone, classes, tasks, memory and settings."""
        record, kept = self._model.record, self._model.kept
        return ModelInfo(
            method=record.method,
            backbone=record.source.backbone if record.tasks else self._model.source.asked.backbone,
            classes=tuple(record.names),
            tasks=record.tasks,
            memory=Memory(**{k: v for k, v in record.memory.items() if k != "total"}),
            clips={entry.name: len(entry.clips) for entry in record.classes},
            preset=record.preset,
            seed=record.seed,
            settings=record.settings | record.source.shown_settings(),
            spec=record.source.shown_spec(),
            groups=dict(sorted(Counter(c.group for _, c in record.examples if c.group).items())),
            kept_features=sum(clip.features_key in kept for _, clip in record.examples),
            cameras=tuple(sorted(record.cameras)),
            alerts=dict(record.alerts),
            outdated_alerts=tuple(record.outdated_alerts),
        )

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Save the model, either whole or not at all.

        Args:
            path: A new or empty folder, or one that holds an earlier state of this model.
            overwrite: Whether to replace another model, which then stays as the undo copy.

        Raises:
            ModelBusyError: The folder holds another model, or has changed since it was loaded.
            ModelError: The model knows no class, or the folder cannot be written.
        """
        self._require_learned()
        replaceable = None if overwrite else self._lineage
        folder = ModelFolder(Path(path))
        self._lineage.add(folder.save(self._model, replaceable, self._erased, self._erasure))
        self._erasure = Erasure()
        self._model = self._model.saved()

    def push(
        self,
        name: PathLike,
        *,
        public: bool = False,
        keep_features: bool = False,
        confirm: Callable[[str], bool] | None = None,
    ) -> str:
        """Log what the model holds of its clips, and upload it to the Hugging Face hub.

        Args:
            name: `hf://OWNER/NAME`, which is created if it does not exist.
            public: Whether everyone may download it. An existing repository must agree.
            keep_features: Whether to upload the kept features, and the names of clips and groups.
            confirm: Is given a question after that log, and answers whether to upload.

        Returns:
            The name of the uploaded revision, for `load`.

        Raises:
            ModelError: The upload failed or was declined, or the repository holds something else.
        """
        from reelkeep.model.push import push

        self._require_learned()
        return push(self._model, name, public, confirm, keep_features)

    def _start(
        self,
        model: Model,
        backbone: PathLike | None,
        settings: Mapping[str, Any] | None,
        device: str,
        cache: bool,
        progress: bool,
    ) -> None:
        self._model = model.running(
            asked=Asked(None if backbone is None else str(backbone), set(settings or {})),
            device=str(device),
            use_cache=cache,
            progress=choose_progress(progress),
            video_defaults=model.record.method == DEFAULT_METHOD,
        )
        self._prepared = None
        self._lineage, self._erased = set(), set()
        self._erasure, self._resumed = Erasure(), Erasure()

    def _change_to(self, model: Model, given: Sequence[DataSet] = ()) -> None:
        """Go on with a model that has other clips, labels or settings."""
        from reelkeep.model.held_out import calibrated
        from reelkeep.model.onset import with_detectors_corrected

        self._warn_of_alerts(model, changed=True)
        self._model, self._prepared = with_detectors_corrected(calibrated(model, given)), None

    def _set_windows(self, windows: Mapping[str, "ReviewedWindow | None"]) -> None:
        """Follow verdicts on a site's events. No undo may bring back one that was taken back."""
        from reelkeep.model.reviewed import with_windows

        if (after := with_windows(self._model, windows)) is not self._model:
            if set(self._model.record.examples) - set(after.record.examples):
                self._erased |= self._lineage
            self._change_to(after)

    def _warn_of_alerts(self, after: Model, changed: bool) -> None:
        for name in self._model.record.alerts:
            if name not in after.record.alerts:
                log.warning("The alert %r is gone with its last class.", name)
        if changed and (outdated := after.record.outdated_alerts):
            again = Remedy("To know the rates again, run {}.", Command("tune"))
            log.info(
                "The model has changed much since the tuning of %s. %s", listed(outdated), again
            )

    def _forgetting(self, given: list[DataSet]) -> "Forgetting":
        from reelkeep.model.forget import Forgetting

        self._require_learned()
        return Forgetting.of(self._model, given, self._resumed)

    def _go_on_from(self, removed: "Removed", correcting: bool = False) -> Removal:
        from reelkeep.model.onset import without_forgotten_detectors

        erasure = None if correcting else removed.erasure
        after = without_forgotten_detectors(self._model, removed.model, erasure)
        self._change_to(after, removed.given)
        self._erased |= self._lineage
        self._erasure |= removed.erasure
        return removed.report

    def _located(self) -> Model:
        return self._model.changed(source=self._model.source.located.spec)

    def _predictor(self) -> Predictor[ModelBackend]:
        self._require_learned()
        if self._prepared is None:
            self._prepared = Predictor(ModelBackend(self._located()))
        return self._prepared

    def _require_learned(self) -> None:
        if not self._model.record.tasks:
            raise ModelError(
                "This learner knows no class yet.", Remedy("Call {} first.", Command("learn"))
            )


def _each_of(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)
