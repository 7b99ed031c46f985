"""The contract tests that every method must pass.

Their training data is toy features, or toy clips for a method that needs a backbone.
"""

import tempfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pytest
import torch
from PIL import Image

from reelkeep.encoders.describe import geometry
from reelkeep.encoders.encoder import choose_device
from reelkeep.learner import Learner
from reelkeep.model.configure import new_record
from reelkeep.model.folder import ModelFolder
from reelkeep.model.model import FAMILIARITY, THRESHOLDS, Model
from reelkeep.model.registry import admit, method_settings
from reelkeep.testing.toy import toy_features, write_features

Counts = Mapping[str, int]
# Corners of the colour cube, which even a random encoder tells apart.
COLOURS = dict(zip("abcdefz", [4, 2, 1, 6, 3, 5, 7], strict=True))

Tasks = Sequence[Mapping[str, int]]
# What `memory` leaves out: the trained network and classifier, and what rejection needs.
UNCOUNTED = "head", FAMILIARITY, THRESHOLDS

SEQUENCES: dict[str, Tasks] = {
    "one class at a time": [{"a": 8}, {"b": 8}, {"c": 8}, {"d": 8}],
    "one clip per class": [{"a": 1}, {"b": 1, "c": 1}, {"d": 1}],
    "unequal tasks and classes": [{"a": 40, "b": 1, "c": 5}, {"d": 2}, {"e": 30, "f": 3}],
    "known classes return": [{"a": 8, "b": 8}, {"c": 8, "a": 3}, {"b": 30}, {"a": 1}],
}


class MethodContract:
    """The tests that every method must pass, as a pytest base class.

    Subclass it as `TestSomething` in a test file, and set `method`. The tests teach a few easy
    clips as features of width 24. A method that needs text or frames is taught clips of plain
    colours instead, through a tiny random CLIP, or a ResNet if it trains its backbone.

    Attributes:
        method: The method's name, or `FILE.py:CLASS` for a custom one.
        preset: The preset to test.
        settings: Settings on top of the preset. They must let the method learn such tiny data.
        brief_settings: Settings on top of those that shorten training, for the tests that check
            no accuracy.
        least_accuracy: The accuracy, in percent, that every class must keep after every task. Set
            it to 0 for a method that forgets by design.
        least_latest_accuracy: The accuracy that the largest class of each task must reach when it
            is learned. A method that forgets by design should set it.
    """

    method: ClassVar[str]
    preset: ClassVar[str] = "default"
    settings: ClassVar[Mapping[str, Any]] = {}
    brief_settings: ClassVar[Mapping[str, Any]] = {}
    least_accuracy: ClassVar[float] = 80
    least_latest_accuracy: ClassVar[float] = 0

    @pytest.fixture(autouse=True)
    def _prepare(self, tmp_path: Path, tmp_path_factory: pytest.TempPathFactory) -> None:
        self.folder, self.data = tmp_path, Features(tmp_path)
        record = new_record(admit(self.method), self.preset, self.settings, 0)
        self.needs = method_settings(record).needs()
        if self.needs.text or self.needs.frames or record.source.settings.adapter:
            from reelkeep.testing.tiny import save_tiny_backbone

            family = "resnet" if self.needs.trains_backbone else "clip"
            if not (backbone := tmp_path_factory.getbasetemp() / f"contract-{family}").exists():
                save_tiny_backbone(family, backbone)
            self.data = Clips(tmp_path, backbone)

    @pytest.mark.parametrize("tasks", SEQUENCES.values(), ids=list(SEQUENCES))
    def test_no_sequence_of_tasks_erases_a_class(self, tasks: Tasks) -> None:
        learner = self._learner()
        for counts in tasks:
            self._teach(learner, [counts])
            test = self.data.write(dict.fromkeys(learner.classes, self.data.test_clips), 99)
            assert all(sum(row.values()) == pytest.approx(1) for row in _scores(learner, test))
            accuracies = learner.evaluate(test).per_class
            assert min(accuracies.values()) >= self.least_accuracy
            assert accuracies[max(counts, key=counts.__getitem__)] >= self.least_latest_accuracy
        assert sorted(learner.classes) == sorted({name for counts in tasks for name in counts})

    @pytest.mark.parametrize("shape", [{"frames": 1}, {"frames": 3, "width": 35}, {"noise": 0}])
    def test_any_shape_of_features_is_learned(self, shape: dict[str, int]) -> None:
        frames = {"frames": shape["frames"]} if self.data.backbone and "frames" in shape else {}
        learner, clips = self._learner(**frames), self.data.write({"a": 6, "b": 6}, 0, **shape)
        learner.learn(clips)
        assert learner.evaluate(clips).accuracy == 100

    def test_features_of_all_zeros_give_no_nan(self) -> None:
        learner, clips = self._brief_learner(), self.data.blank()
        learner.learn(clips)
        assert all(0.5 <= prediction.score <= 1 for prediction in learner.predict(clips))

    def test_saving_and_loading_between_tasks_changes_nothing(self) -> None:
        tasks = SEQUENCES["known classes return"]
        straight, learner = self._teach(self._brief_learner(), tasks), self._brief_learner()
        for number, counts in enumerate(tasks):
            torch.manual_seed(number)  # The caller's randomness must play no part.
            self._teach(learner, [counts]).save(self.folder / "model")
            learner = Learner.load(self.folder / "model", cache=False)
        test = self.data.write({"a": 5, "c": 5, "z": 5}, 99, noise=1)
        assert _scores(learner, test) == _scores(straight, test)
        assert learner.info() == straight.info()

    def test_the_callers_random_state_is_left_alone(self) -> None:
        before = torch.get_rng_state()
        self._teach(self._brief_learner(), [{"a": 3}, {"b": 3}]).predict(
            self.data.write({"a": 1}, 9)
        )
        assert torch.equal(torch.get_rng_state(), before)

    def test_a_prediction_does_not_depend_on_its_batch(self) -> None:
        learner = self._teach(self._brief_learner(), [{"a": 5, "b": 5}, {"c": 5}])
        rows = [0, 31, 34]
        everything, singles = self.data.together_and_alone({"a": 15, "z": 20}, rows)
        together = _scores(learner, everything)
        assert [_scores(learner, single) for single in singles] == [[together[r]] for r in rows]

    def test_memory_counts_every_stored_array_and_is_as_planned(self) -> None:
        tasks = SEQUENCES["unequal tasks and classes"]
        model = self._taught(self._brief_learner(), tasks)
        parts = [arrays for name, arrays in model.state.items() if name not in UNCOUNTED]
        stored = sum(array.nbytes for part in parts for array in part.values())
        assert model.record.memory["total"] == stored
        classifier, spec = model.classifier, next(iter(model.record.source.encoders), None)
        given = classifier.shape, [list(counts.values()) for counts in tasks]
        if spec:
            planned = classifier.settings.planned_memory_in(geometry(spec), *given)
        else:
            planned = classifier.settings.planned_memory(*given)
        assert planned in (None, classifier.memory())

    def test_forgetting_a_class_keeps_the_others(self) -> None:
        before, model = (
            self._taught(self._learner(), [{"a": 8, "b": 8, "c": 8}]),
            self.folder / "model",
        )
        with Learner.open(model) as learner:
            learner.forget("b")
        assert _bytes(ModelFolder(model).load()[0]) < _bytes(before)
        learner = Learner.load(model, cache=False)
        predictions = learner.predict(self.data.write({"a": 5, "c": 5}, 99))
        assert [p.label for p in predictions] == ["a"] * 5 + ["c"] * 5
        assert len(predictions[0].top) == 2
        assert self._teach(learner, [{"b": 2}]).classes == ["a", "c", "b"]

    def test_the_predictor_gives_logits_and_an_embedding(self) -> None:
        model = self._taught(self._brief_learner(), [{"a": 3, "b": 3}])
        classifier, spec = model.classifier, next(iter(model.record.source.encoders), None)
        inputs = [torch.randn(5, *classifier.shape)]
        if spec and self.needs.frames:
            side = spec.preprocessing.size
            inputs.append(torch.randint(256, (5, spec.frames, side, side, 3), dtype=torch.uint8))
        module, device = classifier.torch_module(), choose_device("auto")
        logits, embedding = module.to(device)(*(each.to(device) for each in inputs))
        assert logits.shape == (5, 2) and embedding.ndim == 2 and len(embedding) == 5

    def _learner(self, **settings: Any) -> Learner:
        # With the cache, a second run of the same task would be resumed from the first.
        chosen, backbone = {**self.settings, **settings}, self.data.backbone
        return Learner(
            self.method, backbone, preset=self.preset, settings=chosen, seed=5, cache=False
        )

    def _brief_learner(self) -> Learner:
        return self._learner(**self.brief_settings)

    def _teach(self, learner: Learner, tasks: Tasks) -> Learner:
        for counts in tasks:
            seed = len(learner.info().tasks)
            learner.learn(self.data.write(counts, seed))
        return learner

    def _taught(self, learner: Learner, tasks: Tasks) -> Model:
        self._teach(learner, tasks).save(self.folder / "model")
        return ModelFolder(self.folder / "model").load()[0]


class Features:
    """Writes toy feature files, each to a new folder below `folder`."""

    backbone: Path | None = None
    test_clips = 10

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def write(self, counts: Counts, seed: int, **options: Any) -> Path:
        return write_features(self._new_folder() / "clips.npz", counts, seed, **options)

    def blank(self) -> Path:
        """Write one all-zero clip for each of the classes a and b. Their signs tell them apart."""
        path = self._new_folder() / "zeros.npz"
        np.savez(path, features=[np.zeros((8, 24)), -np.zeros((8, 24))], labels=["a", "b"])
        return path

    def together_and_alone(self, counts: Counts, rows: list[int]) -> tuple[Path, list[Path]]:
        features, folder = toy_features(counts, 99, noise=1)[0], self._new_folder()
        np.savez(folder / "all.npz", features=features)
        for row in rows:
            np.savez(folder / f"{row}.npz", features=features[[row]])
        return folder / "all.npz", [folder / f"{row}.npz" for row in rows]

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))


class Clips(Features):
    """Writes toy clips: frame folders of two noisy frames in their class's colour."""

    test_clips = 3

    def __init__(self, folder: Path, backbone: Path) -> None:
        self.folder, self.backbone = folder, backbone

    def write(self, counts: Counts, seed: int, **options: Any) -> Path:
        root = self._new_folder()
        for name, count in counts.items():
            colour = 40 + 175 * (COLOURS[name] >> np.arange(3) & 1)
            random = np.random.default_rng([zlib.crc32(name.encode()), seed])
            noise = 40 * options.get("noise", 0.3) * random.normal(size=(count, 2, 8, 8, 3))
            for number, frames in enumerate((colour + noise).clip(0, 255)):
                _write_frames(root / name / f"{number:03}", frames)
        return root

    def blank(self) -> Path:
        root = self._new_folder()
        for name, side in ("a", 8), ("b", 9):
            _write_frames(root / name / "0", np.zeros((2, side, side, 3)))
        return root

    def together_and_alone(self, counts: Counts, rows: list[int]) -> tuple[Path, list[Path]]:
        root = self.write(counts, 99, noise=1)
        clips = sorted(root.glob("*/*"))
        return root, [clips[row] for row in rows]


def _write_frames(folder: Path, frames: Any) -> None:
    folder.mkdir(parents=True)
    for number, frame in enumerate(frames):
        Image.fromarray(frame.astype(np.uint8)).save(folder / f"{number}.bmp")


def _bytes(model: Model) -> int:
    parts = (part for name, part in model.state.items() if name not in (FAMILIARITY, THRESHOLDS))
    return sum(array.nbytes for part in parts for array in part.values())


def _scores(learner: Learner, data: Path) -> list[dict[str, float]]:
    return [{c.label: c.score for c in p.top} for p in learner.predict(data, top=99)]
