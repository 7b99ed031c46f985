"""PIVOT, and classes that were never taught."""

import numpy as np
import pytest
import torch

from reelkeep import DataError, Learner, SettingsError, Task
from reelkeep.core.spec import FeatureShape
from reelkeep.data.feature_files import read_feature_file
from reelkeep.encoders.backbone import Backbone
from reelkeep.encoders.describe import known_geometry
from reelkeep.encoders.families.clip import PIVOT_BACKBONE
from reelkeep.inference.evaluate import accuracy
from reelkeep.model.folder import ModelFolder
from reelkeep.research.contract import Clips
from reelkeep.research.methods.pivot import Pivot, PromptBank
from reelkeep.research.nn.pivot import video_text_loss
from reelkeep.research.settings.prompts import PivotSettings
from reelkeep.testing.tiny import SIZE, WIDTH, save_tiny_backbone
from support.samples import INSIDE, SHARED, as_flags, contents, write_splits

TRAINED = INSIDE | {"epochs": 12, "learning_rate": 0.01}
NO_PROMPTS = {k: v for k, v in TRAINED.items() if k not in ("prompt_epochs", "clips_at_once")}


@pytest.fixture
def clips(tmp_path, tiny):
    return Clips(tmp_path, tiny)


def state_of(learner, folder):
    learner.save(folder)
    return ModelFolder(folder).load()[0].state


@pytest.mark.parametrize(("tasks", "count"), [(0, 9_457_664), (10, 9_496_064), (20, 9_534_464)])
def test_trainable_parameters_are_those_of_the_appendix(tasks, count):
    sizes, settings = known_geometry(PIVOT_BACKBONE), PivotSettings.resolve("paper", {}, "pivot")
    method = Pivot(settings, FeatureShape(8, sizes.width), torch.device("cpu"))
    method.encoder = method._new_encoder(np.zeros((sizes.text_width, sizes.width), "f"), 100)
    method.keys, method.bank, method.backbone = torch.zeros(1, 512), PromptBank(), None
    for index in range(tasks):
        method.bank.grow(index + 1, method._new_prompts(Task(index, [], [], 0, None, None)))
    assert sum(values.numel() for values in method.predictor().parameters()) == count


def test_the_loss_is_symmetric_within_the_batch():
    clips, texts = torch.tensor([[1.0, 0], [1, 0]]), torch.eye(2)
    # Clips to texts: one right and one wrong, by a logit of 2. Texts to clips: both undecided.
    expected = (np.logaddexp(0, -2) + np.logaddexp(0, 2)) / 4 + np.log(2) / 2
    assert float(video_text_loss(clips, texts, torch.tensor(2.0))) == pytest.approx(expected)


def test_pivot_through_the_commands_with_siglip(cli, clips, tmp_path):
    model, siglip = tmp_path / "model", save_tiny_backbone("siglip", tmp_path / "siglip")
    flags = as_flags(
        TRAINED
        | {"epochs": 30, "learning_rate": 0.005, "exemplars": 2, "prompt_length": 2, "prompts": 2}
    )
    first = clips.write({"a": 3, "b": 3}, 0)
    said = cli("learn", model, first, "--method", "pivot", "--backbone", siglip, *flags).err
    assert "pivot keeps pictures from the videos" in said
    cli("learn", model, clips.write({"c": 3}, 1))

    test = clips.write({"a": 2, "b": 2, "c": 2}, 9)
    result = cli("evaluate", model, test, "--json").json
    assert (result["accuracy"], result["selector_accuracy"]) == (100, 100)
    assert cli("predict", model, test / "c/000", "--json").json["label"] == "c"
    # b's clips called a get the right task's prompts, and c's do not.
    misnamed = Learner.load(model).evaluate({"a": [test / "a/000", test / "b", test / "c/000"]})
    assert (misnamed.accuracy, misnamed.selector_accuracy) == (25, 75)
    memory, frames = cli("info", model, "--json").json["memory"], 3 * 2 * 2
    assert memory["paper"] == frames * 224 * 224 * 3
    assert memory["episodic"] == frames * (SIZE * SIZE * 3 + WIDTH * 4)
    assert ModelFolder(model).load()[0].state["prompts"]["spatial"].shape == (2, 4, WIDTH)


def test_stored_pictures_share_the_budget_and_outlive_the_videos(clips, tiny, tmp_path):
    learner = Learner("pivot", tiny, settings=INSIDE | {"budget": 6})

    def stored():
        state = state_of(learner, tmp_path / "model")
        return [part["frames"] for name, part in sorted(state.items()) if "frames" in part]

    learner.learn(first := clips.write({"a": 5, "b": 5}, 0))
    before = stored()
    first.rename(tmp_path / "gone")
    learner.learn(clips.write({"c": 5}, 1))
    assert [len(own) for own in before] == [3, 3] and [len(own) for own in stored()] == [2, 2, 2]
    assert {clip.tobytes() for clip in stored()[0]} < {clip.tobytes() for clip in before[0]}
    assert stored()[0].mean((0, 1, 2, 3)) == pytest.approx([40, 40, 215], abs=5)
    with pytest.raises(SettingsError, match="budget=6 leaves no stored clip for some of 7"):
        learner.learn(clips.write(dict.fromkeys("defz", 1), 2))


def test_a_task_of_known_classes_adds_no_prompts(clips, tiny, tmp_path):
    learner = Learner("pivot", tiny, settings=INSIDE)
    for seed, counts in enumerate([{"a": 2, "b": 2}, {"a": 2}, {"b": 1, "c": 2}]):
        learner.learn(clips.write(counts, seed))
    assert state_of(learner, tmp_path / "model")["prompts"]["owners"].tolist() == [0, 0, 1]


def test_without_prompts_it_runs_on_a_feature_file_and_keeps_no_picture(cli, clips, tiny, tmp_path):
    features, model = tmp_path / "f.npz", tmp_path / "model"
    video = clips.write({"a": 3, "b": 3}, 0)
    cli("extract", video, "--out", features, "--backbone", tiny, "--set", "frames=2")
    said = cli("learn", model, features, "--method", "pivot-no-prompts", *as_flags(NO_PROMPTS)).err
    assert "pictures" not in said and b"frames" not in b"".join(contents(model / "arrays").values())
    assert (
        cli("evaluate", model, clips.write({"a": 2, "b": 2}, 9), "--json").json["accuracy"] == 100
    )
    refusal = cli("learn", tmp_path / "other", features, "--method", "pivot", code=2).err
    assert "needs the videos, not their features" in refusal


@pytest.mark.parametrize("method", ["pivot", "pivot-no-prompts"])
def test_a_backbone_without_text_is_refused_before_encoding(method, cli, clips, encoded, tmp_path):
    dinov2, data = save_tiny_backbone("dinov2", tmp_path / "d"), clips.write({"a": 1}, 0)
    said = cli("learn", tmp_path / "m", data, "--method", method, "--backbone", dinov2, code=2).err
    assert f"{method} needs a backbone with a text encoder" in said
    assert not encoded and not (tmp_path / "m").exists()


def test_features_of_unknown_origin_need_their_backbone_named(tmp_path, tiny):
    np.savez(path := tmp_path / "f.npz", features=np.eye(2, WIDTH)[:, None], labels=["a", "b"])
    with pytest.raises(DataError, match="Name it with `backbone`"):
        Learner("pivot-no-prompts").learn(path)
    assert Learner("pivot-no-prompts", tiny, settings={"hidden": 8}).learn(path).learned == 2


def test_other_weights_cannot_read_a_later_tasks_names(tmp_path, tiny):
    def task(*names):
        features = np.random.default_rng(len(names)).normal(size=(len(names), 1, WIDTH))
        np.savez(tmp_path / "f.npz", features=features, labels=names)
        return tmp_path / "f.npz"

    with Learner.open(tmp_path / "m", "pivot-no-prompts", tiny, settings={"hidden": 8}) as learner:
        learner.learn(task("a", "b"))
    other = save_tiny_backbone("clip", tmp_path / "other", seed=1)
    with pytest.raises(DataError, match="read by other weights"):
        Learner.load(tmp_path / "m", backbone=other).learn(task("c"))


@pytest.mark.parametrize(
    ("setting", "cause"), [("budget=3", "leaves no stored clip"), ("heads=5", "must divide")]
)
def test_a_bench_refuses_settings_before_encoding(setting, cause, cli, clips, tiny, encoded):
    command = ["bench", write_splits(clips, "abcd"), "--increment", 2, "--backbone", tiny]
    command += ["--method", "gist,pivot", "--set", setting, "--out", clips.folder / "out"]
    assert cause in cli(*command, code=2).err and not encoded


def test_it_starts_from_the_zero_shot_accuracy_that_stands_beside_it(cli, clips, tiny):
    data, template = write_splits(clips, "abcdef"), "see {}"
    command = ["bench", data, "--increment", 6, "--backbone", tiny, "--method", "pivot-no-prompts"]
    command += as_flags(NO_PROMPTS | {"learning_rate": 1e-12, "epochs": 1, "template": template})
    (run,) = cli(*command, "--out", clips.folder / "out", "--json", "--no-report").json["runs"]

    cli("extract", data / "test", "--out", clips.folder / "f.npz", "--backbone", tiny)
    test = read_feature_file(clips.folder / "f.npz")
    text = Backbone(lambda: test.encoders[0], torch.device("cpu")).text
    cosines = test.features.mean(1) @ text.projection.T @ text.embed("abcdef", template).T
    guesses = ["abcdef"[best] for best in cosines.argmax(1)]
    assert run["zero_shot_accuracy"] == run["final_accuracy"] == accuracy(test.labels, guesses)
    assert {guess for _, guess, _ in run["confusions"]} == set(guesses)


def test_names_that_read_the_same_are_refused(clips, tiny):
    root = clips.write({"a": 1, "b": 1}, 0)
    with pytest.raises(DataError, match="'BrushHair' and 'brush_hair' read the same"):
        Learner("pivot-no-prompts", tiny).learn({"BrushHair": root / "a", "brush_hair": root / "b"})


def test_untaught_names_take_their_share_and_leave_the_models_odds(cli, clips, tiny, tmp_path):
    model, data = tmp_path / "model", clips.write({"a": 2, "b": 2}, 0)
    cli("learn", model, data, "--backbone", tiny)

    def scores(*flags):
        top = cli("predict", model, data / "a/000", "--json", *flags).json["top"]
        return {entry["label"]: entry["score"] for entry in top}

    plain, wider = scores(), scores("--zero-shot", "run, a", "--zero-shot", "Jump")
    assert wider.keys() == {"a", "b", "run", "Jump"} and sum(wider.values()) == pytest.approx(1)
    assert wider["a"] / wider["b"] == pytest.approx(plain["a"] / plain["b"])
    assert "is empty" in cli("predict", model, data, "--zero-shot", "run,", code=2).err


def test_zero_shot_needs_a_text_encoder(cli, clips, tmp_path):
    vit, data = save_tiny_backbone("vit", tmp_path / "vit"), clips.write({"a": 1, "b": 1}, 0)
    cli("learn", tmp_path / "m", data, "--backbone", vit)
    said = cli("predict", tmp_path / "m", data, "--zero-shot", "run", code=2).err
    assert "needs a backbone with a text encoder" in said


@pytest.mark.hub
@pytest.mark.shared
def test_real_siglip_names_classes_that_were_never_taught(tmp_path):
    with np.load(SHARED / "data/features/ucf16.npz") as archive:
        arrays = {key: archive[key] for key in ("features", "labels", "splits")}
    for name, classes in ("taught", 2), ("all", 4):
        rows = np.isin(arrays["labels"], ["Archery", "Punch", "BabyCrawling", "PushUps"][:classes])
        np.savez(tmp_path / name, **{key: values[rows] for key, values in arrays.items()})
    learner = Learner(backbone="siglip")
    learner.learn(tmp_path / "taught.npz")
    result = learner.evaluate(tmp_path / "all.npz", zero_shot=True)
    assert len(result.per_class) == 4 and min(result.per_class.values()) > 70
