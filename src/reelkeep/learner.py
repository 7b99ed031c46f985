"""The public API."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from reelkeep.core.errors import DataError, ModelError, SettingsError
from reelkeep.core.progress import choose_progress
from reelkeep.core.ranks import from_all_ranks, from_first_rank, rank
from reelkeep.core.results import (
    Evaluation,
    LearnReport,
    Memory,
    ModelInfo,
    Prediction,
    Timeline,
)
from reelkeep.core.settings import DEFAULT_PRESET
from reelkeep.data.clips import ClipSet, class_name
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import Data, DataSet, PathLike, Paths, open_data, open_inputs, take_split
from reelkeep.engine.answers import evaluation, predictions
from reelkeep.engine.corrections import renamed, without_class
from reelkeep.engine.familiarity import REJECT_RATE
from reelkeep.engine.feed import Feed
from reelkeep.engine.naming import for_testing
from reelkeep.engine.origin import Origin
from reelkeep.engine.setup import new_record, with_choices, with_settings
from reelkeep.features.encoding import LocalEncoding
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
    _origin: Origin
    _feed: Feed
    _scorer: "Scorer | None"
    _lineage: set[str]  # The digests of the snapshots that it was loaded from or saved as.
    _erased: set[str]  # Those of them that hold a class which it has forgotten since.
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
        from reelkeep.engine.learning import learn_from

        offered = take_split(open_data(data), "train")
        learned = learn_from(self._snapshot, offered, self._origin, self._feed, skip_bad)
        self._snapshot, self._scorer = learned.snapshot, None
        self._checkpoints.append(learned.checkpoints)
        return learned.report

    def forget(self, name: str) -> None:
        """Remove a class and what is stored of its clips. Saving then deletes the undo copy too."""
        self._require_learned()
        self._snapshot, self._scorer = without_class(self._snapshot, name, self._feed.device), None
        self._erased |= self._lineage

    def rename(self, old: str, new: str) -> None:
        self._snapshot, self._scorer = renamed(self._snapshot, old, new), None

    @classmethod
    def undo(cls, path: PathLike) -> Self:
        """Take back the last saved change of the model at `path`, and load what is left."""
        ModelFolder(Path(path)).undo()
        return cls.load(path)

    def predict(
        self,
        inputs: Paths,
        *,
        top: int = 5,
        skip_bad: bool = False,
        zero_shot: str | Iterable[str] = (),
        reject: bool = False,
        reject_rate: float = REJECT_RATE,
    ) -> list[Prediction]:
        """A prediction for each clip in video files, folders, list files and feature files.

        With `skip_bad`, an unusable clip gets a warning and none: match them up by `input`.
        `zero_shot` names classes that were never taught, which then compete with the others.
        With `reject`, a clip unlike every class is unknown, as are about `reject_rate` percent of
        the clips of taught classes.
        """
        if top < 1:
            raise SettingsError(f"top must be at least 1, not {top}.")
        scorer, untaught = self._ready(), self._untaught(zero_shot)
        threshold = scorer.familiarity.threshold(reject_rate) if reject else None
        return [
            prediction
            for data in open_inputs(inputs)
            for prediction in predictions(
                scorer, self._features(data, skip_bad), top, untaught, threshold
            )
        ]

    def timeline(
        self,
        recording: PathLike,
        *,
        window: float | None = None,
        stride: float | None = None,
        reject: bool | None = None,
        reject_rate: float = REJECT_RATE,
    ) -> Timeline:
        """The segments of a video file of any length. Times are in seconds.

        `window` is by default the median training clip's length. `reject` is on if the model can.
        """
        from reelkeep.deploy.timeline import make_timeline

        scorer = self._ready()
        if reject is None and (obstacle := scorer.familiarity.obstacle):
            log.warning("Nothing is marked unknown: %s.", obstacle)
            reject = False
        threshold = None if reject is False else scorer.familiarity.threshold(reject_rate)
        options = {"window": window, "stride": stride, "threshold": threshold}
        return make_timeline(
            Path(recording), scorer, self._encoding(), self._feed.progress, **options
        )

    def export(self, path: PathLike) -> list[Path]:
        """Write an ONNX model, its description and an example that runs it. Returns their paths."""
        from reelkeep.deploy.export import export_model
        from reelkeep.engine.scorer import Scorer

        self._require_learned()
        return export_model(Scorer(self._located(), "cpu"), self._encoding(), Path(path))

    def prepare(self) -> None:
        """Load all that predicting video needs now. After it, threads may predict side by side."""
        self._ready()
        self._encoding().load()

    def evaluate(
        self, data: Data, *, split: str = "test", skip_bad: bool = False, zero_shot: bool = False
    ) -> Evaluation:
        """Accuracy on one split, or on all of data that has none.

        Clips of classes that the model has not learned are left out, and counted. With
        `zero_shot`, they are scored by their names instead.
        """
        scorer, offered = self._ready(), take_split(open_data(data), split)
        offered = for_testing(self._snapshot.record, offered)
        untaught = self._untaught(filter(None, offered.labels) if zero_shot else ())
        known = {"", *scorer.names, *untaught}  # A clip without a label is to be reported.
        unlearned = Counter(label for label in offered.labels if label not in known)
        rows = [row for row, label in enumerate(offered.labels) if label in known]
        clips = self._features(offered.select(rows), skip_bad)
        return evaluation(scorer, clips, untaught, unlearned)

    def info(self) -> ModelInfo:
        record = self._snapshot.record
        return ModelInfo(
            method=record.method,
            backbone=record.backbone if record.tasks else self._origin.backbone,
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
        self._lineage.add(ModelFolder(Path(path)).save(self._snapshot, replaceable, self._erased))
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
        self._origin = Origin(name, settings or {})
        self._feed = Feed(str(device), cache, choose_progress(progress))
        self._scorer = None
        self._lineage, self._erased = set(), set()
        self._checkpoints = []

    def _untaught(self, names: str | Iterable[str]) -> list[str]:
        wanted = {class_name(name) for name in ([names] if isinstance(names, str) else names)}
        if "" in wanted:
            raise DataError("A zero-shot class name is empty.")
        if untaught := sorted(wanted - set(self.classes)):
            self._ready().zero_shot  # noqa: B018  Refused now, not after encoding.
        return untaught

    def _features(self, data: DataSet, skip_bad: bool) -> FeatureSet:
        record = self._origin.fit(self._snapshot.record, data)
        data = self._feed.identified(data)
        return self._feed.features(
            self._snapshot.changed(spec=record.spec), data, augment=False, skip_bad=skip_bad
        )

    def _encoding(self) -> LocalEncoding:
        record = self._origin.fit(self._snapshot.record, ClipSet("video", ()))
        return self._feed.encoding(Snapshot(record, self._snapshot.state))

    def _located(self) -> Snapshot:
        return Snapshot(self._origin.located(self._snapshot.record), self._snapshot.state)

    def _ready(self) -> "Scorer":
        from reelkeep.engine.scorer import Scorer

        self._require_learned()
        if self._scorer is None:
            self._scorer = Scorer(self._located(), self._feed.device, self._feed.progress)
        return self._scorer

    def _require_learned(self) -> None:
        if not self._snapshot.record.tasks:
            raise ModelError("This learner knows no class yet. Call `learn` first.")
