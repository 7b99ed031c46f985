"""A new camera gets labels and one message. A new action or an empty room stays unknown."""

import numpy as np
import pytest
from PIL import ImageColor

from reelkeep import Learner
from support.samples import write_video
from support.scenes import filmed, waving

TAUGHT = "red", "blue"


def footage(colour, seed, tint=0):
    """Return one second in which an actor waves, or else of an `empty` room or of `darkness`."""
    track = waving(*np.random.default_rng(seed).uniform([100, 60], [156, 84]), reach=30)
    if colour in ("empty", "darkness"):
        frames = filmed(seed=seed) * (colour == "empty")
    else:
        frames = filmed(track, size=70, seed=seed, colour=ImageColor.getrgb(colour))
    return (frames[::3, ::2, ::2] + np.array([0, tint, 0])).clip(0, 255).astype(np.uint8)


def recording(path, seconds_by_colour, tint=0):
    colours = [name for name, seconds in seconds_by_colour for _ in range(seconds)]
    pieces = [footage(name, 99 + n, tint * (name != "darkness")) for n, name in enumerate(colours)]
    return write_video(path, np.concatenate(pieces), 16, preset="ultrafast")


@pytest.fixture(scope="module")
def model(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("cameras")
    for colour in TAUGHT:
        for seed in range(12):
            path = folder / f"clips/{colour}/{seed}.mp4"
            write_video(path, footage(colour, seed), 16, preset="ultrafast")
    with Learner.open(folder / "model", backbone=tiny, cache=False) as learner:
        learner.learn(folder / "clips")
    return folder / "model"


def shares(timeline):
    """Return the share of the time that each label gets."""
    found = {}
    for part in timeline["segments"]:
        seconds = part["end"] - part["start"]
        found[part["label"]] = found.get(part["label"], 0) + seconds / timeline["duration"]
    return found


def test_a_new_camera_is_labelled_and_spoken_of_once(cli, model, tmp_path):
    day = recording(tmp_path / "day.mp4", [("red", 3), ("blue", 3)], tint=20)
    default, lenient, strict = (
        cli("predict", model, day, "--timeline", "--json", *flags)
        for flags in ([], ["--no-reject"], ["--reject"])
    )
    assert default.json == lenient.json and shares(default.json).keys() == set(TAUGHT)
    assert default.err.count("looks new") == 1 and "`reelkeep calibrate`" in default.err
    assert shares(strict.json).keys() == {"unknown"} and "looks new" not in strict.err + lenient.err

    watched = cli("watch", model, day)
    assert "red" in watched.out and "blue" in watched.out and "unknown" not in watched.out
    assert watched.err.count("looks new") == 1


@pytest.mark.parametrize(
    ("story", "tint", "unknown"),
    [
        ([("red", 3), ("white", 2), ("blue", 3)], 0, 0.25),
        ([("empty", 8), ("red", 2)], 0, 0.8),
        ([("empty", 4)], 0, 1),
        ([("darkness", 6), ("red", 2)], 60, 0.75),
    ],
    ids=["untaught action", "mostly empty", "all empty", "dark at a new camera"],
)
def test_what_was_not_taught_stays_unknown(story, tint, unknown, cli, model, tmp_path):
    result = cli(
        "predict", model, recording(tmp_path / "a.mp4", story, tint), "--timeline", "--json"
    )
    assert shares(result.json)["unknown"] == pytest.approx(unknown, abs=0.15)
    assert ("looks new" in result.err) == bool(tint)


def test_a_calibrated_camera_gets_labels_and_unknown(cli, model, tmp_path):
    Learner.load(model).save(model := tmp_path / "model")
    minutes = recording(tmp_path / "minutes.mp4", [("red", 7), ("blue", 7)], tint=60)
    report = cli("calibrate", model, minutes, "--camera", "ward 2", "--json").json
    assert (
        report["clips"] == 14 and report["unknown_before"] == 100 and report["unknown_after"] < 20
    )
    day = recording(tmp_path / "day.mp4", [("red", 3), ("white", 2), ("blue", 3)], tint=60)
    result = cli("predict", model, day, "--timeline", "--json", "--camera", "ward 2")
    expected = {"red": 0.375, "unknown": 0.25, "blue": 0.375}
    assert (
        shares(result.json) == pytest.approx(expected, abs=0.15) and "looks new" not in result.err
    )

    (tmp_path / "day.csv").write_text("path,label,start,end\nday.mp4,red,0,3\nday.mp4,blue,5,8\n")
    command = "evaluate", model, tmp_path / "day.csv", "--timeline", "--reject", "--json"
    assert cli(*command).json["time_accuracy"] == 0
    assert cli(*command, "--camera", "ward 2").json["time_accuracy"] > 80
    assert "Its cameras: 'ward 2'" in cli("watch", model, day, "--camera", "ward", code=2).err
    assert "10 s of recording" in cli("calibrate", model, day, "--camera", "x", code=2).err


@pytest.mark.parametrize("story", [[("empty", 12)], [("empty", 24), ("red", 3), ("blue", 3)]])
def test_calibrating_on_an_empty_room_leaves_it_unknown(story, cli, model, tmp_path, cache_folder):
    Learner.load(model).save(model := tmp_path / "model")
    said = cli("calibrate", model, recording(tmp_path / "a.mp4", story), "--camera", "one").err
    assert ("nothing happens" in said) == (len(story) == 1)
    day = recording(tmp_path / "day.mp4", [("red", 3), ("empty", 4), ("blue", 3)])
    result = cli("predict", model, day, "--timeline", "--json", "--camera", "one").json
    assert shares(result) == pytest.approx({"red": 0.3, "unknown": 0.4, "blue": 0.3}, abs=0.15)

    assert list(cache_folder.rglob("*.f32"))
    cli("forget", model, "--camera", "one")
    assert not list(cache_folder.rglob("*.f32"))
