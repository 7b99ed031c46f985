"""iCaRL, BiC and UCIR."""

import numpy as np
import pytest
import torch

from reelkeep import Learner
from reelkeep.core.spec import FeatureShape
from reelkeep.research.memory import herd
from reelkeep.research.methods import bic
from reelkeep.research.methods.distilling import Batch
from reelkeep.research.registry import method_class, settings_class
from reelkeep.testing.toy import write_features
from support.samples import QUICK


def two_tasks(folder, method, noise=0.3, **settings):
    learner = Learner(method, settings=QUICK | settings)
    for counts in {"a": 30, "b": 30}, {"c": 30, "d": 30}:
        learner.learn(write_features(folder / "task.npz", counts, noise=noise))
    return learner, write_features(folder / "test.npz", dict.fromkeys("abcd", 50), 9, noise=noise)


def loss_of(method, **fields):
    """For a clip of class 0, with two old classes, a new one, and a cross-entropy of 1."""
    settings = settings_class(method)(trend=0)
    built = method_class(method)(settings, FeatureShape(1, 2), torch.device("cpu"))
    built.head = built._new_head()
    built.head.classifier.weight.data = torch.tensor([[1.0, 0], [0, 1], [3, 4]])
    unused = dict.fromkeys(["logits", "embeddings", "old_logits", "old_embeddings"])
    given = {name: torch.tensor([values]).float() for name, values in fields.items()}
    return built.loss_against_old(
        Batch(torch.tensor([0]), **unused | given), torch.tensor(1.0)
    ).item()


def test_each_loss_on_a_worked_example():
    # The old logits give sigmoids of 3/4 and 1/2, and the new ones 9/10 and 1/2.
    outputs = {"logits": [np.log(9), 0, 5], "old_logits": [np.log(3), 0]}
    assert loss_of("icarl", **outputs) == pytest.approx(1 - np.log(0.9**0.75 * 0.1**0.25 * 0.5))
    # At temperature 2, the old softmax is sqrt(3) : 1 and the new one is 3 : 1.
    first = 3**0.5 / (1 + 3**0.5)
    distilled = -first * np.log(3 / 4) - (1 - first) * np.log(1 / 4)
    assert loss_of("bic", **outputs) == pytest.approx(2 / 3 * distilled + 1 / 3)
    # The embedding turned by a quarter: 5 x sqrt(2 / 1) x 1. Its cosines are 1 to its own class
    # and 0.6 to the new one, 0.1 short of the margin.
    turned = {"embeddings": [2.0, 0], "old_embeddings": [0.0, 1]}
    assert loss_of("ucir", **outputs, **turned) == pytest.approx(1 + 5 * 2**0.5 + 0.1)


def test_herding_keeps_the_mean():
    # The mean is 4. The nearest is 3; with 6 the pair's mean is 4.5; with 1, it is 3.3.
    assert herd(np.array([[0.0], [1], [3], [6], [10]]), 3).tolist() == [2, 3, 1]


def test_bics_correction_wins_old_classes_back(tmp_path, monkeypatch):
    def old_accuracy():
        learner, test = two_tasks(
            tmp_path, "bic", noise=1.2, exemplars=4, held_out=0.5, stored_frames=8
        )
        accuracy = learner.evaluate(test).per_class
        return (accuracy["a"] + accuracy["b"]) / 2

    corrected = old_accuracy()
    monkeypatch.setattr(bic, "correct_bias", lambda *_: None)
    assert corrected > old_accuracy() + 5


@pytest.mark.parametrize("method", ["icarl", "bic"])
def test_smile_and_temporal_consistency_change_the_run_but_not_the_memory(tmp_path, method):
    options = {}, {"smile": True}, {"temporal_consistency": True}
    runs = [two_tasks(tmp_path, method, exemplars=3, stored_frames=4, **each) for each in options]
    assert {learner.info().memory.paper for learner, _ in runs} == {4 * 12 * 24 * 4}
    assert len({learner.predict(test)[0].score for learner, test in runs}) == 3
    assert all(learner.evaluate(test).accuracy > 90 for learner, test in runs)
