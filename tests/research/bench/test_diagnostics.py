import json
import sys
from dataclasses import replace

import numpy as np
import pytest

from reelkeep.data.sources import open_data
from reelkeep.encoders.resolve import Asked
from reelkeep.model.configure import new_record
from reelkeep.model.model import Model
from reelkeep.research.bench import diagnostics
from reelkeep.research.bench.diagnostics import diagnose, retrieval_distances
from reelkeep.research.bench.request import resolved
from reelkeep.research.methods.diagnostics import RetrievalProbe
from reelkeep.research.methods.essential import Essential
from reelkeep.testing.toy import write_features

WITH_TSNE = True


def learned(folder, method, **settings):
    """A model after two tasks, and the tasks' clips."""
    counts = {"z": 40, "y": 40}, {"a": 6, "b": 6}
    tasks = [open_data(write_features(folder / f"{i}.npz", own)) for i, own in enumerate(counts)]
    model = Model.of(
        resolved(new_record(method, "default", settings, 7), Asked(), tasks[0]), device="cpu"
    )
    for task in tasks:
        model = model.with_task(task)
    return model, tasks


@pytest.fixture(scope="module")
def essential(tmp_path_factory):
    return learned(tmp_path_factory.mktemp("tasks"), "essential", epochs=2, stored_frames=2)


def test_distances_on_a_worked_example():
    dense = np.zeros((1, 2, 2))
    upsampled, retrieved = np.array([[[0, 0], [3, 4]]]), np.array([[[0, 1], [2, 0]]])
    probe = RetrievalProbe(dense, upsampled, retrieved, None, dense[:, :1], None, None)
    assert retrieval_distances(probe) == {"upsampled": 2.5, "learned": 1.5, "random": None}


def test_diagnostics_are_bounded_seeded_and_json(essential):
    model, tasks = essential
    found = diagnose(model, tasks)
    assert json.loads(json.dumps(found, allow_nan=False)) == diagnose(model, tasks)
    assert [(row["task"], row["clips"]) for row in found["distances"]] == [(1, 64), (2, 12)]
    shared = {"dense": 80, "sparse": 20, "learned": 80}
    sizes = {view: {k: len(p) for k, p in own.items()} for view, own in found["tsne"].items()}
    assert sizes == {
        "retrieval": shared | {"random": 80},
        "prompt": shared | {"before": 8, "after": 8},
    }

    def values(prefix):
        parts = (arrays for name, arrays in model.state.items() if name.startswith(prefix))
        return sum(array.size for arrays in parts for array in arrays.values())

    assert found["parameters"] == {
        "predictor": values("head") - 24,  # The centre is a mean, not a parameter.
        "retrieval": values("retrieval"),
        "prompts": 2 * 8 * 24,
    }


def test_retrieval_without_a_prompt_has_one_view(essential, monkeypatch):
    real, labels = Essential.probe_retrieval, []

    def promptless(*given):
        labels.append(set(given[3].tolist()))
        none = dict.fromkeys(["retrieved_with_random_prompt", "prompt_before", "prompt_after"])
        return replace(real(*given), **none)

    monkeypatch.setattr(Essential, "probe_retrieval", promptless)
    monkeypatch.setattr(diagnostics, "POINTS_PER_KIND", 8)  # One clip.
    found = diagnose(*essential)
    assert labels == [{0, 1}, {2, 3}]
    assert {view: list(own) for view, own in found["tsne"].items()} == {
        "retrieval": ["dense", "sparse", "learned"]
    }


def test_without_scikit_learn_only_the_views_are_missing(essential, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.manifold", None)
    found = diagnose(*essential)
    assert found["tsne"] is None and len(found["distances"]) == 2


def test_a_method_that_trains_and_retrieves_nothing(tmp_path):
    assert diagnose(*learned(tmp_path, "gist")) == {
        "parameters": {"predictor": 0, "retrieval": 0, "prompts": 0},
        "distances": [],
        "fresh_prompt": True,
        "tsne": {},
    }
