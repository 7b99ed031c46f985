"""The adapter: learned on the base task, then frozen."""

import json

import numpy as np
import pytest
from PIL import Image

from reelkeep import DataError, Learner, ModelError, SettingsError
from reelkeep.core.files import arrays_hash
from reelkeep.model.folder import ModelFolder
from reelkeep.research import adapter as adapting
from reelkeep.research.contract import Clips
from reelkeep.research.memory import adapter_bytes
from reelkeep.testing.tiny import WIDTH
from support.samples import as_flags, write_splits

ADAPTED = {"adapter": True, "frames": 2, "adapter_epochs": 2, "adapter_rate": 0.01}


@pytest.fixture
def trainings(monkeypatch):
    calls, real = [], adapting.train_adapter
    monkeypatch.setattr(adapting, "train_adapter", lambda *given: calls.append(1) or real(*given))
    return calls


def write_orders(folder, count, seed):
    """Frames of random colours that brighten, and the very same frames backwards."""
    random = np.random.default_rng(seed)
    for number in range(count):
        frames = random.uniform(0, 60, (4, 8, 8, 3)) + np.reshape([0, 60, 120, 180], (4, 1, 1, 1))
        for name, ordered in ("brightens", frames), ("darkens", frames[::-1]):
            (clip := folder / name / str(number)).mkdir(parents=True)
            for place, frame in enumerate(ordered):
                Image.fromarray(frame.astype(np.uint8)).save(clip / f"{place}.bmp")
    return folder


def test_with_the_adapter_a_mean_over_frames_sees_their_order(tiny, tmp_path):
    train, test = write_orders(tmp_path / "train", 4, 0), write_orders(tmp_path / "test", 10, 1)

    def accuracy(**settings):
        method = "examples/nearest_mean.py:NearestMean"  # It averages over frames.
        learner = Learner(method, tiny, settings={"frames": 4, **settings})
        learner.learn(train)
        return learner.evaluate(test).accuracy

    assert 35 <= accuracy() <= 65  # A clip and its reverse differ only by rounding.
    assert accuracy(adapter=True, adapter_epochs=25, adapter_rate=0.01) == 100


def test_it_is_frozen_after_the_base_task_whose_memory_it_encoded(cli, tiny, tmp_path, trainings):
    clips, model, features = Clips(tmp_path, tiny), tmp_path / "model", tmp_path / "f.npz"
    flags = as_flags(ADAPTED | {"epochs": 3, "stored_frames": 2})
    base = clips.write({"a": 2, "b": 2}, 0)
    cli("learn", model, base, "--method", "essential", "--backbone", tiny, *flags)
    first = ModelFolder(model).load()[0]
    cli("learn", model, clips.write({"c": 2}, 1))
    second = ModelFolder(model).load()[0]
    assert len(trainings) == 1
    assert (
        arrays_hash(second.adapter)
        == arrays_hash(first.adapter)
        == second.record.source.encoders[0].adapter
    )
    prompts = 2 * 2 * WIDTH * 4
    assert second.record.memory["semantic"] == prompts + adapter_bytes(WIDTH, WIDTH // 4, 2, 2)

    def encoded(*flags):
        cli("extract", base, "--out", features, *flags)
        return {clip.tobytes() for clip in np.load(features)["features"]}

    stored = {clip.tobytes() for clip in first.state["episodic"]["values"]}
    assert not stored & encoded("--backbone", tiny, "--set", "frames=2")
    assert "adapter is null" in cli("evaluate", model, features, code=2).err
    assert stored == encoded("--model", model)
    assert cli("evaluate", model, features, "--json").json["accuracy"] == 100

    other = Learner()
    other.learn(features)
    with pytest.raises(ModelError, match="another model's adapter"):
        other.predict(base)


def test_runs_on_one_base_task_share_an_adapter(cli, tiny, tmp_path, trainings):
    data = write_splits(Clips(tmp_path, tiny), "abcd")
    command = ["bench", data, "--increment", 2, "--backbone", tiny, "--no-report"]
    command += as_flags(ADAPTED | {"epochs": 1, "rehearsal_epochs": 1})
    cli(*command, "--ablation", "encoder", "--no-cache", "--out", tmp_path / "uncached")
    assert len(trainings) == 1
    cli(*command, "--ablation", "encoder", "--out", tmp_path / "first")
    assert "Reusing the adapter" in cli(*command, "--method", "replay", "--out", tmp_path / "b").err
    assert len(trainings) == 2
    cli(*command, "--method", "gist,replay", "--seeds", "1000,1", "--out", tmp_path / "seeds")
    assert len(trainings) == 3
    cli("cache", "clear")
    cli(*command, "--method", "replay", "--out", tmp_path / "b")  # It is finished.
    assert len(trainings) == 3
    runs = json.loads((tmp_path / "seeds/results.json").read_text())["runs"]
    assert [run["final_accuracy"] for run in runs[:2]] == [100, 100]


def test_what_cannot_have_an_adapter_is_refused(tiny, tmp_path):
    clips = Clips(tmp_path, tiny)
    with pytest.raises(DataError, match="needs at least two"):
        Learner(backbone=tiny, settings=ADAPTED).learn(clips.write({"a": 2}, 0))
    with pytest.raises(SettingsError, match="Leave out the adapter"):
        Learner("l2p", tiny, settings=ADAPTED).learn(clips.write({"a": 1, "b": 1}, 0))
    np.savez(tmp_path / "f.npz", features=np.ones((2, 2, 4)), labels=["a", "b"])
    with pytest.raises(DataError, match="needs the videos"):
        Learner(settings=ADAPTED).learn(tmp_path / "f.npz")
