"""Which patches of a clip get encoded."""

import numpy as np
import pytest
import torch

from reelkeep.encoders.families.vjepa2_tokens import moving_patches

SIDE, FRAMES = 8, 8  # Patches across, and frames.


def scene(random):
    """A still, detailed picture with a camera's noise, in about the units of normalised pixels."""
    picture = random.normal(0, 0.5, (3, 16 * SIDE, 16 * SIDE))
    return picture + random.normal(0, 0.03, (FRAMES, *picture.shape))


def chosen(clip, count):
    places = moving_patches(torch.tensor(clip[None], dtype=torch.float32), 16, 2, count)
    steps, rest = np.divmod(places.reshape(-1, count).numpy(), SIDE**2)
    assert (steps == np.arange(len(steps))[:, None]).all()
    return [{divmod(int(place), SIDE) for place in step} for step in rest]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("colour", [(2, 2, 2), (1.5, -1.5, 0)], ids=["bright", "same brightness"])
def test_they_follow_a_moving_thing_though_the_exposure_changes(seed, colour):
    random = np.random.default_rng(seed)
    clip, path = scene(random), random.integers(SIDE, size=(FRAMES // 2, 2)).tolist()
    for number, frame in enumerate(clip):
        row, column = path[number // 2]
        frame[:, 16 * row :, 16 * column :][:, :16, :16] += np.reshape(colour, (3, 1, 1))
        frame += random.uniform(-2, 2)
    assert chosen(clip, 1) == [{tuple(place)} for place in path]


def test_where_nothing_moves_they_show_detail():
    clip = np.zeros((FRAMES, 3, 16 * SIDE, 16 * SIDE))
    clip[..., 48:64, 80:96] = np.random.default_rng(0).normal(0, 1, (16, 16))
    assert chosen(clip, 1) == [{(3, 5)}] * 4


def test_ties_go_to_the_first_patches():
    assert chosen(np.ones((2, 3, 16 * SIDE, 16 * SIDE)), 3) == [{(0, 0), (0, 1), (0, 2)}]


def test_clips_of_a_batch_do_not_affect_each_other():
    clips = torch.randn(3, 4, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    alone = [moving_patches(clip[None], 16, 2, 5) for clip in clips]
    assert torch.equal(moving_patches(clips, 16, 2, 5), torch.cat(alone))
