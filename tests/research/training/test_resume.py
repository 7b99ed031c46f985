"""Training through the encoder: what stays frozen, batches in pieces, and resuming."""

import numpy as np
import pytest
import torch

from reelkeep import Learner
from reelkeep.core.files import arrays_hash
from reelkeep.encoders.encoder import load_pretrained
from reelkeep.model.folder import ModelFolder
from reelkeep.research.contract import Clips
from reelkeep.research.nn.layers import to_arrays
from reelkeep.research.training.loop import Accumulator
from reelkeep.research.training.resume import CheckpointFolder
from support.samples import INSIDE, as_flags, spec_of, write_splits

POOLS = {"frames": 2, "epochs": 3, "batch_size": 3, "views": 1}
SETTINGS = {
    "pivot": INSIDE | POOLS | {"prompt_epochs": 3, "clips_at_once": 1},
    "l2p": POOLS | {"exemplars": 1},
    "coda-prompt": POOLS,
    "gist": {"frames": 2, "adapter": True, "adapter_epochs": 3, "views": 1},
    "tcd": {"frames": 2, "epochs": 3, "batch_size": 3, "balancing_epochs": 1},
    "stsp": {"frames": 2, "epochs": 3, "batch_size": 3},
    "framemaker": {"frames": 2, "epochs": 3, "balancing_epochs": 1, "condensing_steps": 2},
}
ON_RESNET = "tcd", "stsp", "framemaker"


@pytest.fixture
def teach(tiny, tiny_resnet, tmp_path):
    """Gives the state after each of two tasks."""
    tasks = [Clips(tmp_path, tiny).write(c, 0) for c in ({"a": 2, "b": 2}, {"c": 2, "d": 1})]

    def run(method, name, **settings):
        states, backbone = [], tiny_resnet if method in ON_RESNET else tiny
        for task in tasks:
            options = {"settings": SETTINGS[method] | settings}
            with Learner.open(tmp_path / name, method, backbone, **options) as learner:
                learner.learn(task)
            states.append(ModelFolder(tmp_path / name).load()[0].state)
        return states

    return run


@pytest.fixture
def saves(monkeypatch):
    """The stages of the epochs that were saved. It stops the run after the one at `stop_after`."""

    class Saves(list):
        stop_after = None

    stages, real = Saves(), CheckpointFolder.save

    def save(self, stage, arrays):
        real(self, stage, arrays)
        stages.append(stage)
        if len(stages) == stages.stop_after:
            raise KeyboardInterrupt

    monkeypatch.setattr(CheckpointFolder, "save", save)
    return stages


@pytest.mark.parametrize("method", SETTINGS)
def test_the_encoder_stays_as_it_was_and_a_stopped_run_resumes(method, teach, saves, request, cli):
    backbone = request.getfixturevalue("tiny_resnet" if method in ON_RESNET else "tiny")
    encoder = load_pretrained(spec_of(backbone, "squash", 2), torch.device("cpu"))  # It is shared.
    weights = arrays_hash(to_arrays(encoder))
    straight, epochs = teach(method, "straight")[-1], list(saves)
    assert arrays_hash(to_arrays(encoder)) == weights
    assert all(values.grad is None for values in encoder.parameters())

    cli("cache", "clear")
    saves.clear()
    # Each of these is midway through a stage.
    saves.stop_after = {"pivot": 14, "gist": 2, "framemaker": 4}.get(method, 5)
    with pytest.raises(KeyboardInterrupt):
        teach(method, "stopped")
    resumed = teach(method, "stopped")[-1]
    assert saves == epochs
    assert {k: arrays_hash(v) for k, v in resumed.items()} == {
        k: arrays_hash(v) for k, v in straight.items()
    }


def test_older_tasks_prompts_never_change(teach):
    first, second = (state["prompts"] for state in teach("pivot", "pivot", epochs=1))
    for kind in "spatial", "temporal":
        assert len(second[kind]) == 2 and second[kind][:1].tobytes() == first[kind].tobytes()
    first, second = (state["prompts"] for state in teach("coda-prompt", "coda", epochs=1))
    assert len(second) == 2 * len(first)
    assert all(second[name].tobytes() == values.tobytes() for name, values in first.items())


@pytest.mark.parametrize("method", ["pivot", "l2p", "coda-prompt"])
def test_prompts_learn_the_same_from_a_batch_in_pieces(method, teach):
    plain = {"views": 0, "optimiser": "sgd", "epochs": 1, "learning_rate": 0.05}
    rate = "prompt_rate" if method == "pivot" else "learning_rate"
    whole, pieces, untrained = (
        teach(method, str(number), **plain | changes)[0]["prompts"]
        for number, changes in enumerate(
            [{"clips_at_once": 9}, {"clips_at_once": 1}, {rate: 1e-30}]
        )
    )
    for name in whole.keys() - {"owners"}:
        update = whole[name] - untrained[name]
        assert np.abs(update).max() > 0
        tolerance = 1e-3 * np.abs(update).max() + 2e-7
        np.testing.assert_allclose(pieces[name] - untrained[name], update, atol=tolerance)


def test_a_step_that_overflows_in_float16_is_taken_again(monkeypatch):
    monkeypatch.setattr("reelkeep.encoders.encoder.half_type", lambda _: torch.float16)
    weight = torch.nn.Linear(1, 1, bias=False)
    accumulator = Accumulator(weight, lambda *_: (100 * weight.weight.half()).float().sum(), 1)
    accumulator.backward(np.arange(2), np.random.default_rng(0))
    assert weight.weight.grad.item() == 100


def test_a_damaged_checkpoint_is_ignored_and_a_saved_model_leaves_none(teach, saves, cache_folder):
    saves.stop_after = 2
    with pytest.raises(KeyboardInterrupt):
        teach("coda-prompt", "model")
    (file,) = cache_folder.glob("training/*/*.arrays")
    file.write_bytes(file.read_bytes()[:-9])
    teach("coda-prompt", "model")
    assert len(saves) == 2 + 2 * 3 and not list(cache_folder.glob("training/*"))


def test_a_bench_resumes_within_its_first_task(cli, tiny, tmp_path, saves):
    data = write_splits(Clips(tmp_path, tiny), "abcd")
    command = ["bench", data, "--increment", 2, "--backbone", tiny, "--out", tmp_path / "out"]
    command += ["--method", "pivot,l2p,coda-prompt,pivot-no-prompts", "--no-cache", "--no-report"]
    command += as_flags(INSIDE)
    saves.stop_after = 1
    cli(*command, code=130)
    result = cli(*command)
    assert "Task 1, temporal encoder: resuming after epoch 1" in result.err
    assert "zero-shot %" in result.out and "selector %" in result.out
    runs = cli(*command, "--json").json["runs"]
    assert [run["selector_accuracy"] is None for run in runs] == [False, True, True, True]
    assert [run["zero_shot_accuracy"] is None for run in runs] == [False, True, True, False]
    assert not (tmp_path / "out/checkpoints").exists()
