"""What every method must do."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pytest
import torch

from reelkeep.engine.steps import restore
from reelkeep.learner import Learner
from reelkeep.methods.base import Method
from reelkeep.methods.scoring import score
from reelkeep.storage.folder import ModelFolder
from reelkeep.testing.toy import toy_features, write_features

Tasks = Sequence[Mapping[str, int]]

# The one part of a state that `memory` leaves out: a trained temporal encoder and classifier.
UNCOUNTED = "head"
SEQUENCES: dict[str, Tasks] = {
    "one class at a time": [{"a": 8}, {"b": 8}, {"c": 8}, {"d": 8}],
    "one clip a class": [{"a": 1}, {"b": 1, "c": 1}, {"d": 1}],
    "unequal tasks and classes": [{"a": 40, "b": 1, "c": 5}, {"d": 2}, {"e": 30, "f": 3}],
    "known classes return": [{"a": 8, "b": 8}, {"c": 8, "a": 3}, {"b": 30}, {"a": 1}],
}


class MethodContract:
    """Subclass it as `TestSomething` in a test file, and set `method`.

    `settings` must let the method learn a few easy clips of width 24. `least_accuracy` is what
    every class must keep after every task; it is 0 for a method that forgets by design.
    """

    method: ClassVar[str]
    preset: ClassVar[str] = "default"
    settings: ClassVar[Mapping[str, Any]] = {}
    least_accuracy: ClassVar[float] = 80

    @pytest.fixture(autouse=True)
    def _use_folder(self, tmp_path: Path) -> None:
        self.folder = tmp_path

    @pytest.mark.parametrize("tasks", SEQUENCES.values(), ids=list(SEQUENCES))
    def test_no_sequence_of_tasks_erases_a_class(self, tasks: Tasks) -> None:
        learner = self._learner()
        for counts in tasks:
            self._teach(learner, [counts])
            test = write_features(self.folder / "test.npz", dict.fromkeys(learner.classes, 10), 99)
            assert all(sum(row.values()) == pytest.approx(1) for row in _scores(learner, test))
            assert min(learner.evaluate(test).per_class.values()) >= self.least_accuracy
        assert sorted(learner.classes) == sorted({name for counts in tasks for name in counts})

    @pytest.mark.parametrize("shape", [{"frames": 1}, {"frames": 3, "width": 35}, {"noise": 0}])
    def test_any_shape_of_features_is_learned(self, shape: dict[str, int]) -> None:
        learner = self._teach(self._learner(), [{"a": 6, "b": 6}], **shape)
        assert learner.evaluate(self.folder / "task.npz").accuracy == 100

    def test_features_of_all_zeros_give_no_nan(self) -> None:
        np.savez(self.folder / "zeros.npz", features=np.zeros((2, 8, 24)), labels=["a", "b"])
        learner = self._learner()
        learner.learn(self.folder / "zeros.npz")
        assert all(0.5 <= p.score <= 1 for p in learner.predict(self.folder / "zeros.npz"))

    def test_saving_and_loading_between_tasks_changes_nothing(self) -> None:
        tasks = SEQUENCES["known classes return"]
        straight, learner = self._teach(self._learner(), tasks), self._learner()
        for number, counts in enumerate(tasks):
            torch.manual_seed(number)  # The caller's randomness must play no part.
            self._teach(learner, [counts]).save(self.folder / "model")
            learner = Learner.load(self.folder / "model")
        test = write_features(self.folder / "test.npz", {"a": 5, "c": 5, "z": 5}, 99, noise=1)
        assert _scores(learner, test) == _scores(straight, test)
        assert learner.info() == straight.info()

    def test_the_callers_random_state_is_left_alone(self) -> None:
        before = torch.get_rng_state()
        self._teach(self._learner(), [{"a": 3}, {"b": 3}]).predict(self.folder / "task.npz")
        assert torch.equal(torch.get_rng_state(), before)

    def test_a_prediction_does_not_depend_on_its_batch(self) -> None:
        learner = self._teach(self._learner(), [{"a": 5, "b": 5}, {"c": 5}])
        features, _ = toy_features({"a": 30, "z": 40}, 99, noise=1)
        np.savez(self.folder / "all.npz", features=features)
        together = _scores(learner, self.folder / "all.npz")
        for row in 0, 31, 45, 69:
            np.savez(self.folder / "one.npz", features=features[[row]])
            assert _scores(learner, self.folder / "one.npz") == [together[row]]

    def test_memory_counts_every_stored_array_and_is_as_planned(self) -> None:
        tasks = SEQUENCES["unequal tasks and classes"]
        method = self._restored(tasks)
        parts = [arrays for name, arrays in method.state().items() if name != UNCOUNTED]
        assert method.memory().total == sum(a.nbytes for part in parts for a in part.values())
        sizes = [list(counts.values()) for counts in tasks]
        assert method.settings.planned_memory(method.shape, sizes) in (None, method.memory())

    def test_forgetting_a_class_keeps_the_others(self) -> None:
        method = self._restored([{"a": 8, "b": 8, "c": 8}])
        before = method.memory().total
        method.forget(1)
        assert method.memory().total < before or before == 0
        method.load_state(method.state())
        scores = score(method.predictor(), toy_features({"a": 5, "c": 5}, 99)[0], method.device)
        assert scores.shape == (10, 2) and scores.argmax(1).tolist() == [0] * 5 + [1] * 5

    def test_the_predictor_gives_logits_and_an_embedding(self) -> None:
        method = self._restored([{"a": 3, "b": 3}])
        logits, embedding = method.predictor()(torch.randn(5, 8, 24, device=method.device))
        assert logits.shape == (5, 2) and embedding.ndim == 2 and len(embedding) == 5

    def _learner(self) -> Learner:
        return Learner(self.method, preset=self.preset, settings=self.settings, seed=5)

    def _teach(self, learner: Learner, tasks: Tasks, **options: Any) -> Learner:
        for counts in tasks:
            seed = len(learner.info().tasks)
            learner.learn(write_features(self.folder / "task.npz", counts, seed, **options))
        return learner

    def _restored(self, tasks: Tasks) -> Method[Any]:
        self._teach(self._learner(), tasks).save(self.folder / "model")
        return restore(ModelFolder(self.folder / "model").load()[0], "auto")


def _scores(learner: Learner, data: Path) -> list[dict[str, float]]:
    return [{c.label: c.score for c in p.top} for p in learner.predict(data, top=99)]
