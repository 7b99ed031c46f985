"""A corrected list of a recording's ranges gives the model that only saw that list."""

import pytest

from reelkeep import Learner, VideoError
from reelkeep.data.clips import Clip
from support.samples import write_recording

FIRST = ["red,0,3", "blue,8,12"]


@pytest.fixture
def listed(tmp_path):
    """Writes a list of `label,start,end` rows for day.mp4, and one range of night.mp4."""
    write_recording(tmp_path / "day.mp4", {"red": 4, "green": 4, "blue": 4, "yellow": 4})
    write_recording(tmp_path / "night.mp4", {"red": 2, "green": 2})

    def write(rows, night=True):
        lines = [*(f"day.mp4,{row}" for row in rows), *["night.mp4,red,0,2"] * night]
        header = "path,label,start,end" + ",split" * (rows[0].count(",") > 2)
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        path.write_text("\n".join([header, *lines]))
        return path

    return write


def ranges(learner):
    return {(clip.label, clip.name.rpartition("/")[2]) for clip in learner.clips()}


@pytest.mark.parametrize("way", ["kept", "not kept", "feature files"])
@pytest.mark.parametrize(
    "rows",
    [
        ["red,0,4", "blue,8,12"],
        ["red,0,3", "green,4,8", "blue,8,12"],
        ["red,0,3"],
        ["red,0,1", "red,1,3", "green,8,12"],
        ["red,0,4", "green,4,8", "blue,8,12", "yellow,12,16"],
    ],
    ids=["boundary", "action in a gap", "row deleted", "split and relabelled", "no gap left"],
)
@pytest.mark.slow
def test_a_corrected_list_gives_the_clean_model(rows, way, cli, listed, tiny, tmp_path):
    def learn(name, rows):
        data = [listed(rows), "--gaps", "idle", "--backbone", tiny, "--no-cache"]
        if way == "feature files":
            cli("extract", *data, "--out", file := data[0].with_suffix(".npz"))
            data = [file]
        flags = ["--no-keep-features"] * (way == "not kept")
        cli("learn", tmp_path / name, *data, *flags, "--no-cross-validate")
        return Learner.load(tmp_path / name, backbone=tiny)

    learn("model", FIRST)
    corrected, clean = learn("model", rows), learn("clean", rows)
    assert {(c.id, c.label) for c in corrected.clips()} == {(c.id, c.label) for c in clean.clips()}
    now, expected = (
        each.timeline(tmp_path / "day.mp4", reject=False).segments for each in (corrected, clean)
    )
    assert [(s.label, s.start) for s in now] == [(s.label, s.start) for s in expected]
    assert [s.score for s in now] == pytest.approx([s.score for s in expected], abs=1e-3)


@pytest.fixture
def learner(listed, tiny):
    learner = Learner(backbone=tiny)
    learner.learn(listed(FIRST), gaps="idle")
    return learner


def test_a_list_without_gaps_replaces_only_what_it_overlaps(learner, listed):
    before = ranges(learner)
    report = learner.learn(listed(["red,0,4", "green,7,8.5"], False))
    assert report.replaced == {"idle": 1, "red": 1}
    assert before - ranges(learner) == {("red", "day.mp4#t=0,3"), ("idle", "day.mp4#t=3,8")}


def test_a_list_that_only_adds_a_class_turns_no_learned_action_into_a_gap(learner, listed):
    assert learner.learn(listed(["yellow,12,16"], False), gaps="idle").replaced == {"idle": 1}
    again = learner.learn(listed(["yellow,12,16"], False), gaps="idle")
    assert (again.learned, again.moves, again.replaced) == (0, (), {})
    assert {name for name in ranges(learner) if "day" in name[1]} == {
        *(("red", "day.mp4#t=0,3"), ("idle", "day.mp4#t=4,8")),
        *(("blue", "day.mp4#t=8,12"), ("yellow", "day.mp4#t=12,16")),
    }


@pytest.mark.parametrize(
    "lists",
    [
        [["red,0,3"], FIRST, ["red,0,3"]],
        [["yellow,0,0.5", "blue,0.5,12"], ["blue,0.5,12"]],
        [["red,,"], ["red,0,4"]],
        [["red,0,4"], ["blue,,"]],
        [["red,0,4,train"], ["red,0,4,train", "blue,8,12,test"]],
    ],
    ids=["added and deleted", "sliver deleted", "from whole", "to whole", "test range added"],
)
@pytest.mark.parametrize("keep", [None, False])
def test_only_the_last_of_several_lists_counts(lists, keep, listed, tiny):
    corrected, clean = (Learner(backbone=tiny, cache=False) for _ in range(2))
    for learner, rows in *((corrected, rows) for rows in lists), (clean, lists[-1]):
        learner.learn(listed(rows, False), gaps="idle", keep_features=keep, cross_validate=False)
    assert {(c.id, c.label) for c in corrected.clips()} == {(c.id, c.label) for c in clean.clips()}


def test_a_short_action_does_not_replace_the_long_one_around_it(learner, listed):
    assert learner.learn(listed(["cough,9,10"], False)).replaced == {}


def test_merging_drops_the_gaps_that_the_other_model_has_labelled(learner, listed, tiny):
    corrected = Learner(backbone=tiny)
    corrected.learn(listed([*FIRST, "yellow,12,16", "green,4,8"]), gaps="idle")
    learner.merge(corrected)
    assert ranges(learner) == ranges(corrected)


def test_a_replacement_is_announced_can_be_refused_and_can_be_undone(
    cli, learner, listed, tmp_path
):
    learner.save(model := tmp_path / "model")
    data = listed(["red,0,2.5"])
    assert (
        "overlaps 1 learned range of 'red'" in cli("learn", model, data, "--no-relabel", code=2).err
    )
    assert "Replaced 1 range that the list corrects (1 of red)" in cli("learn", model, data).out
    assert ranges(Learner.undo(model)) == ranges(learner)


def test_a_range_that_cannot_be_read_replaces_nothing(learner, listed, monkeypatch):
    def unreadable(clip, *_):
        raise VideoError(clip.path, "damaged")

    before = ranges(learner)
    monkeypatch.setattr(Clip, "sample", unreadable)
    monkeypatch.setattr(Clip, "samples", unreadable)
    assert len(learner.learn(listed(["red,0,4"]), skip_bad=True).problems) == 1
    assert ranges(learner) == before


@pytest.mark.parametrize("way", ["list", "corrected list", "video", "list, no video", "no video"])
def test_a_forgotten_recording_takes_its_gaps_and_its_cached_ranges(
    way, cli, learner, listed, tmp_path
):
    learner.predict(listed(["green,4.5,7"]))
    learner.save(model := tmp_path / "model")
    given = listed(["red,0,4", "blue,8,11"] if way == "corrected list" else FIRST, False)
    if "no video" in way:
        (tmp_path / "day.mp4").unlink()
    cli("forget", model, "--clips", tmp_path / "day.mp4" if way in ("video", "no video") else given)
    assert ranges(Learner.load(model)) == {("red", "night.mp4#t=0,2"), ("idle", "night.mp4#t=2,4")}
    assert cli("cache", "--json").json["entries"] == 2


@pytest.mark.parametrize("gaps", [None, "idle"])
def test_one_forgotten_range_leaves_the_others_of_its_recording(gaps, learner, listed):
    assert learner.forget_clips(listed(FIRST[:1], False), gaps=gaps).per_class == {"red": 1}
    last = next(clip.id for clip in learner.clips() if clip.label == "blue")
    assert learner.remove_clips(last).per_class == {"blue": 1, "idle": 2}
