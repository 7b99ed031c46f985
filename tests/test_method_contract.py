"""What every method in the registry must do."""

import numpy as np
import pytest
import torch

from reelkeep import Learner
from reelkeep.engine.steps import restore
from reelkeep.methods.registry import METHODS, method_class, settings_class
from reelkeep.methods.scoring import score
from reelkeep.storage.folder import ModelFolder
from support.samples import QUICK, toy_features, write_features

# The trained head is the only part of a state that `memory` leaves out.
UNCOUNTED = {"head"}
FORGETS_BY_DESIGN = {"finetune"}
SEQUENCES = {
    "one class at a time": [{"a": 8}, {"b": 8}, {"c": 8}, {"d": 8}],
    "one clip a class": [{"a": 1}, {"b": 1, "c": 1}, {"d": 1}],
    "unequal tasks and classes": [{"a": 40, "b": 1, "c": 5}, {"d": 2}, {"e": 30, "f": 3}],
    "known classes return": [{"a": 8, "b": 8}, {"c": 8, "a": 3}, {"b": 30}, {"a": 1}],
}


@pytest.fixture(params=METHODS)
def method(request):
    return request.param


def new_learner(method, **options):
    fields = method_class(method).settings_type.model_fields
    return Learner(method, settings={k: v for k, v in QUICK.items() if k in fields}, **options)


def teach(learner, folder, tasks, first=0, **options):
    for number, counts in enumerate(tasks, first):
        learner.learn(write_features(folder / "task.npz", counts, seed=number, **options))
    return learner


def all_scores(learner, data):
    return [{c.label: c.score for c in p.top} for p in learner.predict(data, top=99)]


@pytest.mark.parametrize("tasks", SEQUENCES.values(), ids=SEQUENCES)
def test_no_sequence_of_tasks_erases_a_class(method, tasks, tmp_path):
    learner = new_learner(method)
    for number, counts in enumerate(tasks):
        teach(learner, tmp_path, [counts], number)
        test = write_features(tmp_path / "test.npz", dict.fromkeys(learner.classes, 10), seed=99)
        assert [sum(row.values()) for row in all_scores(learner, test)] == pytest.approx(
            [1] * 10 * len(learner.classes)
        )
        if method not in FORGETS_BY_DESIGN:
            assert min(learner.evaluate(test).per_class.values()) >= 80
    assert sorted(learner.classes) == sorted({name for counts in tasks for name in counts})


@pytest.mark.parametrize("shape", [{"frames": 1}, {"frames": 3, "width": 35}, {"noise": 0}])
def test_any_shape_of_features_is_learned(method, shape, tmp_path):
    learner = teach(new_learner(method), tmp_path, [{"a": 6, "b": 6}], **shape)
    assert learner.evaluate(tmp_path / "task.npz").accuracy == 100


def test_features_of_all_zeros_give_no_nan(method, tmp_path):
    np.savez(tmp_path / "zeros.npz", features=np.zeros((2, 8, 24)), labels=["a", "b"])
    learner = new_learner(method)
    learner.learn(tmp_path / "zeros.npz")
    assert all(0.5 <= p.score <= 1 for p in learner.predict(tmp_path / "zeros.npz"))


def test_saving_and_loading_between_tasks_changes_nothing(method, tmp_path):
    tasks = SEQUENCES["known classes return"]
    straight = teach(new_learner(method, seed=5), tmp_path, tasks)
    learner = new_learner(method, seed=5)
    for number, counts in enumerate(tasks):
        torch.manual_seed(number)  # The caller's randomness plays no part.
        teach(learner, tmp_path, [counts], number).save(tmp_path / "model")
        learner = Learner.load(tmp_path / "model")
    test = write_features(tmp_path / "test.npz", {"a": 5, "c": 5, "z": 5}, seed=99, noise=1)
    assert all_scores(learner, test) == all_scores(straight, test)
    assert learner.info() == straight.info()


def test_the_callers_random_state_is_left_alone(method, tmp_path):
    before = torch.get_rng_state()
    teach(new_learner(method), tmp_path, [{"a": 3}, {"b": 3}]).predict(tmp_path / "task.npz")
    assert torch.equal(torch.get_rng_state(), before)


def test_a_prediction_does_not_depend_on_its_batch(method, tmp_path):
    learner = teach(new_learner(method), tmp_path, [{"a": 5, "b": 5}, {"c": 5}])
    features, _ = toy_features({"a": 30, "z": 40}, seed=99, noise=1)
    np.savez(tmp_path / "all.npz", features=features)
    together = all_scores(learner, tmp_path / "all.npz")
    for row in 0, 31, 45, 69:
        np.savez(tmp_path / "one.npz", features=features[[row]])
        assert all_scores(learner, tmp_path / "one.npz") == [together[row]]


def test_memory_counts_every_stored_array(method, tmp_path):
    learner = teach(new_learner(method), tmp_path, SEQUENCES["known classes return"])
    learner.save(tmp_path / "model")
    state = ModelFolder(tmp_path / "model").load()[0].state
    parts = [arrays for name, arrays in state.items() if name not in UNCOUNTED]
    assert learner.info().memory.total == sum(a.nbytes for part in parts for a in part.values())


def test_planned_memory_is_the_real_one(method, tmp_path):
    tasks = SEQUENCES["unequal tasks and classes"]
    teach(new_learner(method), tmp_path, tasks).save(tmp_path / "model")
    restored = restore(ModelFolder(tmp_path / "model").load()[0], "auto")
    sizes = [list(counts.values()) for counts in tasks]
    assert restored.settings.planned_memory(restored.shape, sizes) == restored.memory()
    assert settings_class(method) is method_class(method).settings_type


def test_forgetting_a_class_keeps_the_others(method, tmp_path):
    teach(new_learner(method), tmp_path, [{"a": 8, "b": 8, "c": 8}]).save(tmp_path / "model")
    snapshot = ModelFolder(tmp_path / "model").load()[0]
    restored = restore(snapshot, "auto")
    before = restored.memory().total
    restored.forget(1)
    assert restored.memory().total < before or before == 0
    restored.load_state(restored.state())
    features, _ = toy_features({"a": 5, "c": 5}, seed=99)
    scores = score(restored.predictor(), features, restored.device)
    assert scores.shape == (10, 2) and scores.argmax(1).tolist() == [0] * 5 + [1] * 5


def test_the_predictor_gives_logits_and_an_embedding(method, tmp_path):
    teach(new_learner(method), tmp_path, [{"a": 3, "b": 3}]).save(tmp_path / "model")
    restored = restore(ModelFolder(tmp_path / "model").load()[0], "auto")
    logits, embedding = restored.predictor()(torch.randn(5, 8, 24, device=restored.device))
    assert logits.shape == (5, 2) and embedding.ndim == 2 and len(embedding) == 5
