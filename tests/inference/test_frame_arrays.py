"""Frames in memory, in place of files."""

import numpy as np
import pytest
import torch
from PIL import Image

from reelkeep import DataError, Learner, read_frames
from support.samples import write_classes

CLIP = np.random.default_rng(0).integers(0, 256, (13, 90, 120, 3), np.uint8)


@pytest.fixture
def learner(tiny):
    learner = Learner(backbone=tiny, settings={"sharpness": 3}, cache=False)
    learner.learn({"light": [CLIP, CLIP[::-1] | 64], "dark": CLIP // 4})
    return learner


def test_every_form_of_an_array_gives_the_scores_of_its_frame_folder(learner, tmp_path):
    for number, frame in enumerate(CLIP):
        Image.fromarray(frame).save(tmp_path / f"{number}.png")
    (expected,) = learner.predict(tmp_path)
    pictures, strided = map(Image.fromarray, CLIP), np.asfortranarray(CLIP)
    for form in CLIP, [CLIP], CLIP[None], list(CLIP), pictures, strided, torch.tensor(CLIP):
        (found,) = learner.predict(form)
        assert (found.input, found.top) == ("frames[0]", expected.top)
    mixed = learner.predict([CLIP // 4, tmp_path, list(CLIP)])
    assert [each.input for each in mixed] == ["frames[0]", str(tmp_path), "frames[2]"]
    assert [each.label for each in mixed] == ["dark", "light", "light"]
    assert learner.predict(np.array([str(tmp_path)])) == [expected]


def test_arrays_are_known_by_their_content(learner):
    report = learner.learn({"light": [CLIP // 2 + 99, np.asfortranarray(CLIP)]})
    assert (report.learned, report.skipped) == (1, 1)
    assert learner.evaluate({"dark": CLIP // 5}).accuracy == 100
    assert learner.forget_clips(CLIP.copy()).per_class == {"light": 1}


def test_read_frames_gives_what_predict_takes(tiny, tmp_path):
    learner, clips = Learner(backbone=tiny), write_classes(tmp_path, ["red", "blue"])
    learner.learn(clips)
    for path in clips.glob("*/*"):
        assert learner.predict(read_frames(path, 20))[0].label == path.parent.name


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (CLIP / 255, "its values are float64"),
        (CLIP.transpose(0, 3, 1, 2), r"its shape is \(13, 3, 90, 120\)"),
        (CLIP[0], r"its shape is \(90, 120, 3\)"),
        (CLIP[:0], r"its shape is \(0, 90"),
        ([CLIP[0], CLIP[1, :50]], "not one array"),
        ([Image.new("HSV", (9, 9))], "its pictures are HSV"),
        (None, "not a NoneType"),
        ([7], "its shape is"),
    ],
)
def test_an_array_that_would_take_a_guess_is_refused(given, cause):
    with pytest.raises(DataError, match=cause):
        Learner().learn({"a": given})
