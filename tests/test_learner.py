import shutil

import numpy as np
import pytest

import reelkeep
from reelkeep import (
    BackboneError,
    DataError,
    Learner,
    ModelError,
    SettingsError,
    TrainingError,
    UnusableClipsError,
)
from reelkeep.testing.tiny import save_tiny_backbone
from reelkeep.testing.toy import write_features
from support.samples import QUICK, write_classes


@pytest.fixture
def clips(tmp_path):
    return write_classes(tmp_path / "clips", ["red", "blue"])


@pytest.fixture
def learner(tiny, clips):
    learner = Learner(backbone=tiny)
    learner.learn(clips)
    return learner


def test_every_public_name_exists():
    assert all(getattr(reelkeep, name).__name__ == name for name in reelkeep.__all__)


def test_old_classes_are_known_after_their_videos_are_gone(learner, clips, tmp_path):
    shutil.rmtree(clips)
    green = write_classes(tmp_path / "more", ["green"]) / "green"
    assert learner.learn({"green": list(green.iterdir())}).new_classes == ("green",)
    learner.save(tmp_path / "model")
    test = write_classes(tmp_path / "test", ["red", "green", "blue"], [7])
    first, *_ = predictions = Learner.load(tmp_path / "model").predict(test, top=2)
    assert [p.label for p in predictions] == ["blue", "green", "red"]
    assert first.input == str(test / "blue/7.mp4")
    assert len(first.top) == 2 and first.score == first.top[0].score > first.top[1].score


def test_a_grown_folder_teaches_only_its_new_clips(learner, clips, encoded):
    encoded.clear()
    (clips / "red/0.mp4").rename(clips / "red/renamed.mp4")
    write_classes(clips, ["red", "green"], [3, 4])
    shutil.copy(clips / "green/3.mp4", clips / "green/copy.mp4")
    report = learner.learn(clips)
    assert (report.learned, report.skipped, len(encoded)) == (4, 7, 4)
    assert report.per_class == {"green": 2, "red": 2} and report.new_classes == ("green",)
    assert (learner.learn(clips).learned, len(learner.info().tasks)) == (0, 2)


def test_all_unusable_clips_are_listed_before_any_is_encoded(tiny, clips, odd, encoded):
    bad = ["audio_only.mp4", "empty.mp4", "error_page.mp4"]
    for name in [*bad, "truncated.webm"]:
        shutil.copy(odd[0] / name, clips / "red")
    (clips / "red/link.mp4").symlink_to(clips / "nowhere")
    learner = Learner(backbone=tiny)
    with pytest.raises(UnusableClipsError, match="`skip_bad=True`") as error:
        learner.learn(clips)
    assert [p.input for p in error.value.problems] == [
        str(clips / "red" / n) for n in [*bad, "link.mp4"]
    ]
    assert not encoded and not learner.classes
    report = learner.learn(clips, skip_bad=True)
    assert (report.learned, report.problems) == (7, error.value.problems)


def test_nothing_usable_is_an_error_even_when_skipping(tiny, odd):
    with pytest.raises(DataError, match="none of the clips can be used"):
        Learner(backbone=tiny).learn({"a": odd[0] / "empty.mp4"}, skip_bad=True)


def test_time_ranges_of_one_file_are_separate_clips(tiny, odd, tmp_path):
    video = odd[0] / "long_gop_bframes.mp4"
    rows = [f"{video},{'dark' if s < 5 else 'light'},,{s},{s + 1}" for s in (0, 1, 8, 9)]
    (tmp_path / "list.csv").write_text("\n".join(rows))
    learner = Learner(backbone=tiny)
    assert learner.learn(tmp_path / "list.csv").learned == 4
    predictions = learner.predict(tmp_path / "list.csv")
    assert [p.label for p in predictions] == ["dark", "dark", "light", "light"]
    assert predictions[2].input == f"{video}#t=8,9"


def test_evaluation_counts_what_it_leaves_out(learner, tmp_path):
    test = write_classes(tmp_path / "test", ["red", "blue", "green"], [7, 8])
    (test / "blue/8.mp4").rename(test / "red/wrong.mp4")
    result = learner.evaluate(test)
    assert (result.accuracy, result.clips, result.unlearned) == (75, 4, {"green": 2})
    assert result.per_class == pytest.approx({"blue": 100, "red": 200 / 3})
    with pytest.raises(DataError, match="no usable clip belongs to a class that the model knows"):
        learner.evaluate({"green": test / "green"})


def test_evaluating_on_training_clips_gets_a_warning(learner, clips, caplog):
    learner.evaluate(write_classes(clips, ["red"], [9]))
    assert "learned from 6 of these clips" in caplog.text


def test_a_failed_task_leaves_the_learner_as_it_was(tmp_path):
    data = write_features(tmp_path / "ab.npz", {"a": 4, "b": 4})
    with Learner.open(tmp_path / "model", "essential", settings=QUICK) as learner:
        learner.learn(data)
    learner = Learner.load(tmp_path / "model", settings={"learning_rate": 1e20})
    before = learner.info(), learner.predict(data)
    with pytest.raises(TrainingError, match="diverged"):
        learner.learn(write_features(tmp_path / "c.npz", {"c": 4}))
    assert (learner.info(), learner.predict(data)) == before


def test_an_empty_learner_says_so(tmp_path):
    for call in Learner().predict, Learner().evaluate, Learner().save:
        with pytest.raises(ModelError, match="knows no class"):
            call(tmp_path / "x")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "no method 'magic'.*essential"),
        ({"preset": "best"}, "no preset 'best'.*paper, authors"),
        ({"settings": {"epoch": 3}}, "Did you mean 'epochs'"),
        ({"settings": {"epochs": 0}}, "epochs=0.*greater than or equal to 1"),
        ({"settings": {"alpha": "nan"}}, "alpha=nan.*finite"),
        ({"settings": {"framing": "zoom"}}, "'crop', 'pad' or 'squash'"),
        ({"seed": -1}, "from 0 to"),
        ({"seed": 1.5}, "whole number"),
    ],
)
def test_bad_choices_name_the_allowed_ones(options, message):
    with pytest.raises(SettingsError, match=message):
        Learner(**{"method": "essential"} | options)


def test_a_model_keeps_its_settings_and_refuses_those_that_do_not_fit(tmp_path):
    model = tmp_path / "model"
    with Learner.open(model, "replay", preset="authors", settings={"epochs": 1}) as learner:
        learner.learn(write_features(tmp_path / "a.npz", {"a": 2}))
    with Learner.open(model, "replay", preset="authors", settings={"exemplars": "3"}):
        pass
    settings = Learner.load(model).info().settings
    assert (settings["epochs"], settings["exemplars"], settings["reference_batch"]) == (1, 3, 256)
    for change in {"method": "joint"}, {"preset": "paper"}, {"settings": {"stored_frames": 4}}:
        with pytest.raises(SettingsError, match="start a new model"), Learner.open(model, **change):
            pass


class TestFeatureSpec:
    @pytest.fixture
    def extract(self, cli, tiny, clips, tmp_path):
        def run(*flags, backbone=tiny):
            cli("extract", clips, "--out", tmp_path / "f.npz", "--backbone", backbone, *flags)
            return tmp_path / "f.npz"

        return run

    def test_learn_adopts_a_files_spec_and_knows_its_clips(self, extract, clips):
        learner = Learner()
        learner.learn(file := extract("--set", "framing=pad", "--set", "frames=4"))
        assert learner.info().spec["framing"] == learner.info().settings["framing"] == "pad"
        assert learner.predict(clips) == learner.predict(file)
        assert learner.learn(clips).skipped == 6

    def test_another_spec_is_refused(self, learner, extract, tmp_path):
        with pytest.raises(DataError, match='framing is "pad", the model\'s is "squash"'):
            learner.learn(extract("--set", "framing=pad"))
        other = save_tiny_backbone("clip", tmp_path / "other", seed=1)
        with pytest.raises(DataError, match=r"weights of .*other differ"):
            learner.predict(extract(backbone=other))

    @pytest.mark.parametrize("asked", [{"framing": "crop"}, {"frames": 4}, {"views": 2}])
    def test_a_setting_that_a_file_contradicts_is_refused(self, extract, asked):
        with pytest.raises(DataError, match=r"f\.npz: "):
            Learner(settings=asked).learn(extract())

    def test_features_without_a_spec_are_checked_by_shape(self, learner, tmp_path):
        assert learner.learn(write_features(tmp_path / "fits.npz", {"x": 2})).learned == 2
        wide = write_features(tmp_path / "wide.npz", {"red": 2}, width=32)
        for call in learner.learn, learner.predict, learner.evaluate:
            with pytest.raises(
                DataError, match="width 32, but the model takes 8 frames x width 24"
            ):
                call(wide)

    def test_video_is_refused_until_the_origin_is_named(self, extract, tiny, clips, tmp_path):
        with np.load(extract("--set", "framing=crop")) as arrays:
            np.savez(tmp_path / "bare.npz", features=arrays["features"], labels=arrays["labels"])
        with Learner.open(tmp_path / "model") as learner:
            learner.learn(tmp_path / "bare.npz")
        with pytest.raises(ModelError, match="`backbone`"):
            learner.predict(clips)
        named = Learner.load(tmp_path / "model", backbone=tiny, settings={"framing": "crop"})
        expected = [p.top for p in learner.predict(tmp_path / "bare.npz")]
        assert [p.top for p in named.predict(clips)] == expected

    def test_specs_cannot_mix_behind_features_without_one(self, extract, tiny, tmp_path):
        bare = write_features(tmp_path / "bare.npz", {"x": 2})
        with Learner.open(tmp_path / "m", backbone=tiny, settings={"framing": "crop"}) as declared:
            declared.learn(bare)
        with pytest.raises(DataError, match="its framing is squash, not crop"):
            Learner.load(tmp_path / "m").learn(extract())
        unknown = Learner()
        unknown.learn(bare)
        unknown.learn(extract())
        with pytest.raises(DataError, match="framing is"):
            unknown.learn(extract("--set", "framing=pad"))
        with pytest.raises(BackboneError, match="'sigilp' was not found"):
            Learner(backbone="sigilp").learn(bare)

    def test_clips_without_labels_can_be_extracted_and_predicted(self, learner, cli, tiny, clips):
        cli("extract", clips / "red", "--out", clips / "f.npz", "--backbone", tiny)
        assert learner.predict(clips / "f.npz") == learner.predict(clips / "red")

    def test_a_backbone_that_moved_is_found_by_naming_it(self, tiny, clips, tmp_path):
        here = shutil.copytree(tiny, tmp_path / "here")
        with Learner.open(tmp_path / "model", backbone=here) as learner:
            learner.learn(clips)
        there = here.rename(tmp_path / "there")
        with pytest.raises(BackboneError, match="`backbone`"):
            Learner.load(tmp_path / "model", cache=False).predict(clips)
        moved = Learner.load(tmp_path / "model", backbone=there, cache=False)
        assert moved.predict(clips) == learner.predict(clips)
