"""The public API."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from reelkeep.core.errors import DataError, ModelError, SettingsError
from reelkeep.core.progress import choose_progress
from reelkeep.core.ranks import from_all_ranks, from_first_rank, rank
from reelkeep.core.results import ClassScore, Evaluation, LearnReport, Memory, ModelInfo, Prediction
from reelkeep.core.settings import DEFAULT_PRESET
from reelkeep.core.text import counted
from reelkeep.data.clips import ClipSet, class_name
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import Data, DataSet, PathLike, Paths, open_data, open_inputs, take_split
from reelkeep.engine.accuracy import accuracy, accuracy_by_class
from reelkeep.engine.feed import Feed
from reelkeep.engine.needs import made_ready
from reelkeep.engine.novelty import learned_before, new_rows
from reelkeep.engine.setup import method_settings, new_record, with_choices, with_settings
from reelkeep.features.cache import TRAINING
from reelkeep.methods.registry import DEFAULT_METHOD, admit
from reelkeep.storage.folder import ModelFolder
from reelkeep.storage.snapshot import Snapshot

if TYPE_CHECKING:
    from reelkeep.engine.scorer import Scorer
    from reelkeep.training.resume import Checkpoints

log = logging.getLogger(__name__)


class Learner:
    """A video classifier that learns new classes task after task.

    `backbone` defaults to the one that a feature file names, or else to SigLIP. `settings` go on
    top of the `preset`. `cache` keeps encoded clips on disk; `progress` shows long work on
    standard error.
    """

    _snapshot: Snapshot
    _feed: Feed
    _device: str
    _scorer: "Scorer | None"
    _lineage: set[str]  # The digests of the snapshots that it was loaded from or saved as.
    _checkpoints: "list[Checkpoints]"  # Of the tasks since the last save.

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
        snapshot = Snapshot(new_record(admit(method), preset, settings or {}, seed))
        self._start(snapshot, backbone, settings, device, cache, progress)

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

        `backbone` says where its weights now are, or names the origin of features that came
        without a spec. `settings` apply to the tasks to come. `method` is needed only for a
        custom one, whose file a model never runs unasked.
        """
        snapshot, digest = ModelFolder(Path(path)).load()
        record = with_settings(with_choices(snapshot.record, method=method), settings or {})
        snapshot = Snapshot(record, snapshot.state)
        learner = cls.__new__(cls)
        learner._start(snapshot, backbone, settings, device, cache, progress)
        learner._lineage.add(digest)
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
    ) -> Iterator[Self]:
        """Load or start the model at `path`, keep other writers out, and save it on success."""
        options: dict[str, Any] = {"backbone": backbone, "settings": settings}
        options |= {"device": device, "cache": cache, "progress": progress}
        folder = ModelFolder(Path(path))
        with nullcontext() if rank() else folder.writing():  # Rank 0 writes for all.
            if from_first_rank(folder.holds_model()):
                learner = cls.load(path, method=method, **options)
                record = with_choices(learner._snapshot.record, preset=preset, seed=seed)
                learner._snapshot = Snapshot(record, learner._snapshot.state)
            else:
                preset = preset or DEFAULT_PRESET
                learner = cls(method or DEFAULT_METHOD, preset=preset, seed=seed or 0, **options)
            from_all_ranks(None)  # Nothing is saved before all have loaded.
            yield learner
            if not rank():
                learner.save(path)

    @property
    def classes(self) -> list[str]:
        """The class names, in the order in which they were learned."""
        return self._snapshot.record.names

    def learn(self, data: Data, *, skip_bad: bool = False) -> LearnReport:
        """Learn one task from the training clips that are new to the model.

        If it fails, the learner is as it was. With `skip_bad`, unusable clips are left out.
        """
        from reelkeep.engine.adapter import with_adapter
        from reelkeep.engine.steps import learn_task, task_checkpoints

        offered = take_split(open_data(data), "train")
        record = self._feed.fit(self._snapshot.record, offered)
        record = made_ready(record, sorted({*self.classes, *offered.labels} - {""}))
        offered = self._feed.identified(offered)
        new = offered.select(new_rows(record, offered))
        snapshot = Snapshot(record, self._snapshot.state)
        if record.features.adapter and not record.tasks and isinstance(new, ClipSet):
            snapshot = with_adapter(record, self._feed.usable(record, new, skip_bad), self._feed)
        if len(new) and method_settings(record).needs().keeps_frames:
            log.warning("%s keeps pictures from the videos in the model's folder.", record.method)
        task = self._feed.features(snapshot, new, augment=True, skip_bad=skip_bad)
        skipped = len(offered) - len(new)
        if not len(task) and not skipped:
            raise DataError(f"{offered.source}: none of the clips can be used.")
        if len(task):
            folder = self._feed.cache_folder(TRAINING)
            checkpoints = task_checkpoints(snapshot, task, self._device, folder)
            snapshot = learn_task(snapshot, task, self._device, self._feed.progress, checkpoints)
            self._checkpoints.append(checkpoints)
        new_classes = tuple(snapshot.record.names[len(self.classes) :])
        self._snapshot, self._scorer = snapshot, None
        per_class = dict(sorted(Counter(task.labels).items()))
        return LearnReport(len(task), skipped, per_class, new_classes, task.problems)

    def predict(
        self,
        inputs: Paths,
        *,
        top: int = 5,
        skip_bad: bool = False,
        zero_shot: str | Iterable[str] = (),
    ) -> list[Prediction]:
        """A prediction for each clip in video files, folders, list files and feature files.

        With `skip_bad`, an unusable clip gets a warning and none: match them up by `input`.
        `zero_shot` names classes that were never taught, which then compete with the others.
        """
        if top < 1:
            raise SettingsError(f"top must be at least 1, not {top}.")
        scorer, predictions = self._ready(), []
        untaught = self._untaught(zero_shot)
        names = [*scorer.names, *untaught]
        for data in open_inputs(inputs):
            clips = self._features(data, skip_bad)
            for name, scores in zip(clips.ids, scorer.scores(clips, untaught), strict=True):
                ranked = np.argsort(-scores, kind="stable")[:top]
                best = tuple(ClassScore(names[i], float(scores[i])) for i in ranked)
                predictions.append(Prediction(name, best[0].label, best[0].score, best))
        return predictions

    def evaluate(
        self, data: Data, *, split: str = "test", skip_bad: bool = False, zero_shot: bool = False
    ) -> Evaluation:
        """Accuracy on one split, or on all of data that has none.

        Clips of classes that the model has not learned are left out, and counted. With
        `zero_shot`, they are scored by their names instead.
        """
        scorer, offered = self._ready(), take_split(open_data(data), split)
        untaught = self._untaught(filter(None, offered.labels) if zero_shot else ())
        known = {"", *scorer.names, *untaught}  # A clip without a label is to be reported.
        unlearned = Counter(label for label in offered.labels if label not in known)
        rows = [row for row, label in enumerate(offered.labels) if label in known]
        clips = self._features(offered.select(rows), skip_bad)
        if not len(clips):
            raise DataError(
                f"{offered.source}: no usable clip belongs to a class that the model knows "
                f"({', '.join(scorer.names[:10])}{', ...' * (len(scorer.names) > 10)})."
            )
        if unlearned:
            clip_count, classes = (
                counted(unlearned.total(), "clip"),
                counted(len(unlearned), "class"),
            )
            log.warning("Left out %s of %s that the model has not learned.", clip_count, classes)
        if seen := learned_before(self._snapshot.record, clips):
            log.warning("The model learned from %d of these clips, which flatters it.", seen)
        guesses = scorer.labels(clips, untaught)
        per_class = accuracy_by_class(clips.labels, guesses)
        overall = accuracy(clips.labels, guesses)
        selector = scorer.selector_accuracy(clips)
        return Evaluation(overall, len(clips), per_class, dict(unlearned), clips.problems, selector)

    def info(self) -> ModelInfo:
        record = self._snapshot.record
        return ModelInfo(
            method=record.method,
            backbone=record.backbone if record.tasks else self._feed.backbone,
            classes=tuple(record.names),
            tasks=record.tasks,
            memory=Memory(**{k: v for k, v in record.memory.items() if k != "total"}),
            clips={entry.name: len(entry.clips) for entry in record.classes},
            preset=record.preset,
            seed=record.seed,
            settings=record.settings | record.features.model_dump(),
            spec=record.spec.model_dump(mode="json") if record.spec else None,
        )

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Save to a new or empty folder, or over an earlier state of this model.

        Only with `overwrite` is another model replaced; it stays as the previous snapshot.
        """
        self._require_learned()
        replaceable = None if overwrite else self._lineage
        self._lineage.add(ModelFolder(Path(path)).save(self._snapshot, replaceable))
        while self._checkpoints:
            self._checkpoints.pop().discard()

    def _start(
        self,
        snapshot: Snapshot,
        backbone: PathLike | None,
        settings: Mapping[str, Any] | None,
        device: str,
        cache: bool,
        progress: bool,
    ) -> None:
        name = None if backbone is None else str(backbone)
        self._snapshot = snapshot
        self._device = str(device)
        self._feed = Feed(name, settings or {}, self._device, cache, choose_progress(progress))
        self._scorer = None
        self._lineage = set()
        self._checkpoints = []

    def _untaught(self, names: str | Iterable[str]) -> list[str]:
        wanted = {class_name(name) for name in ([names] if isinstance(names, str) else names)}
        if "" in wanted:
            raise DataError("A zero-shot class name is empty.")
        if untaught := sorted(wanted - set(self.classes)):
            self._ready().zero_shot  # noqa: B018  Refused now, not after encoding.
        return untaught

    def _features(self, data: DataSet, skip_bad: bool) -> FeatureSet:
        record = self._feed.fit(self._snapshot.record, data)
        data = self._feed.identified(data)
        return self._feed.features(
            self._snapshot.changed(spec=record.spec), data, augment=False, skip_bad=skip_bad
        )

    def _ready(self) -> "Scorer":
        from reelkeep.engine.scorer import Scorer

        self._require_learned()
        if self._scorer is None:
            snapshot = Snapshot(self._feed.located(self._snapshot.record), self._snapshot.state)
            self._scorer = Scorer(snapshot, self._device, self._feed.progress)
        return self._scorer

    def _require_learned(self) -> None:
        if not self._snapshot.record.tasks:
            raise ModelError("This learner knows no class yet. Call `learn` first.")
