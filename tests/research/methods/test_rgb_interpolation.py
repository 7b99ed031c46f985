"""RGB frame interpolation."""

import numpy as np
import pytest
from PIL import Image

from reelkeep import Learner
from reelkeep.model.folder import ModelFolder
from reelkeep.research.methods.rgb_interpolation import between

TEXTURE = Image.fromarray(np.random.default_rng(0).integers(256, size=(12, 18, 3), dtype=np.uint8))


def panned(pixels):
    return np.asarray(TEXTURE.resize((144, 96)))[:, pixels : pixels + 96]


@pytest.mark.parametrize("count", [1, 3])
def test_pictures_follow_the_motion_and_are_no_mere_blend(count):
    made = between(panned(0), panned(8), count)
    assert len(made) == count
    for number, picture in enumerate(made, 1):
        share = number / (count + 1)
        truth, blend = panned(int(8 * share)), (1 - share) * panned(0) + share * panned(8)
        ours, blended = (
            np.abs(each - 1.0 * truth)[16:-16, 16:-16].mean() for each in (picture, blend)
        )
        assert ours < blended / 2


def test_the_method_remembers_interpolated_frames_and_no_pictures(tiny, tmp_path):
    (clip := tmp_path / "clips/a/0").mkdir(parents=True)
    for number, grey in enumerate([0, 20, 255, 0, 200, 90]):  # Frames 1 and 4 are kept.
        Image.new("RGB", (32, 32), (grey, 90, 90)).save(clip / f"{number}.bmp")
    (steady := tmp_path / "steady/a/0").mkdir(parents=True)
    for number, grey in enumerate([20, 20, 80, 140, 200, 200]):
        Image.new("RGB", (32, 32), (grey, 90, 90)).save(steady / f"{number}.bmp")

    def stored(method, data, frames):
        settings = {"frames": 6, "stored_frames": frames, "frame_choice": "uniform", "epochs": 1}
        with Learner.open(tmp_path / method, method, tiny, settings=settings) as learner:
            learner.learn(data)
        return ModelFolder(tmp_path / method).load()[0].state["episodic"]["values"][0]

    ours = stored("rgb-interpolation", tmp_path / "clips", 2)
    expected = stored("replay", tmp_path / "steady", 6)
    np.testing.assert_allclose(ours[[0, 1, 4, 5]], expected[[0, 1, 4, 5]], atol=1e-5)
    step = np.linalg.norm(expected[2] - expected[1])
    assert np.linalg.norm(ours[2:4] - expected[2:4], axis=1).max() < step / 4
    assert Learner.load(tmp_path / "rgb-interpolation").info().memory.paper == 2 * 224 * 224 * 3
