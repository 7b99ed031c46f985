"""What a zoom shows of a clip, and which zoom a new model chooses."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelkeep.core.progress import Progress
from reelkeep.core.settings import SourceSpec
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.encoders.zoom import zoomed
from reelkeep.encoders.zoom_choice import choose_zoom
from reelkeep.video.reader import centres
from support.scenes import FRAMES, HEIGHT, WIDTH, filmed, redness, room, walking, waving

EVEN = list(range(1, FRAMES, 3))
ACROSS = walking((20, 70), (236, 70))


def seen(frames, zoom):
    return np.stack(zoomed(list(frames), zoom, [centres(16)])[0])


def numbers(frames):
    """Return the numbers of the frames that pacing picks."""
    pictures = list(frames)
    (picked,) = zoomed(pictures, "paced", [centres(16)])
    return np.array([[each is own for each in pictures].index(True) for own in picked])


def actor_x(frames):
    return np.array([np.nonzero(redness(frame))[1].mean() / frame.shape[1] for frame in frames])


@pytest.mark.parametrize("zoom", ["still", "follow"])
@pytest.mark.parametrize("place", [(128, 72), (20, 12), (236, 132)])
def test_an_actor_who_stays_in_place_gets_a_small_square_that_holds_still(zoom, place):
    frames = seen(filmed(waving(*place), noise=0), zoom)
    assert frames.shape[1] == frames.shape[2] == pytest.approx(0.28 * HEIGHT, abs=3)
    assert (redness(frames).sum((1, 2)) == 16 * 16).all()
    assert np.ptp(frames[:, ~redness(frames).any(0)], axis=0).max() == 0


def test_a_still_square_keeps_the_path_and_one_that_follows_keeps_the_actor_large():
    still, followed = (seen(filmed(ACROSS), zoom) for zoom in ("still", "follow"))
    assert (np.diff(actor_x(still)) > 0.04).all()
    assert (
        followed.shape[2] == round(0.28 * HEIGHT)
        and (redness(followed).sum((1, 2)) == 16 * 16).all()
    )
    assert actor_x(followed)[1:-1] == pytest.approx(0.5, abs=0.1)


def test_someone_upright_is_followed_by_the_head_and_not_by_the_feet():
    frames = filmed(*(np.add(ACROSS, [0, down]) for down in range(-32, 33, 16)))
    shown = redness(seen(frames, "follow")).any(2)
    assert not shown[:, 0].any() and shown[:, -1].all() and (shown.sum(1) > 0.75 * 80).all()


def test_a_reflection_on_a_part_of_the_floor_does_not_pull_the_square_off_the_head():
    body = [np.add(ACROSS, [0, down]) for down in range(-40, 9, 16)]
    shiny = (np.arange(FRAMES) < FRAMES // 3)[:, None]
    reflection = [body[-1] + shiny * [0, down] for down in (16, 32, 48)]
    assert not redness(seen(filmed(*body, *reflection), "follow"))[:, 0].any()


@pytest.mark.parametrize(
    "tracks",
    [
        [waving(40, 40), waving(200, 100)],
        [waving(40, 40, end=0.45), waving(200, 100, start=0.55)],
        [ACROSS, np.add(ACROSS[::-1], [0, 40])],
    ],
    ids=["together", "in turn", "passing"],
)
def test_neither_of_two_people_is_cut_off_while_moving(tracks):
    frames = seen(filmed(*tracks), "follow")
    moving = sum(np.gradient(track, axis=0).any(1) for track in tracks)[EVEN]
    assert np.mean(redness(frames).sum((1, 2)) >= 0.9 * 16 * 16 * moving) >= 0.9


def flickering(frames):
    gains = np.random.default_rng(0).uniform(0.7, 1.1, (len(frames), 1, 1, 1))
    return (frames * gains).clip(0, 255).astype(np.uint8)


def panning(pixels):
    wide = room(width=2 * WIDTH)
    return np.stack([wide[:, at : at + WIDTH] for at in np.linspace(0, pixels, FRAMES).astype(int)])


@pytest.mark.parametrize(
    "make",
    [
        filmed,
        lambda: filmed(noise=25),
        lambda: flickering(filmed()),
        lambda: np.zeros((FRAMES, HEIGHT, WIDTH, 3), np.uint8),
        lambda: np.zeros((FRAMES, 1, 2, 3), np.uint8),
    ],
    ids=["empty room", "noise", "flicker", "black", "two pixels"],
)
def test_without_an_actor_the_frames_are_whole_and_evenly_spaced(make):
    np.testing.assert_array_equal(seen(frames := make(), "follow+paced"), frames[EVEN])


@pytest.mark.parametrize(
    "make",
    [
        lambda: panning(200),
        lambda: panning(40),
        lambda: filmed(waving(128, 72, reach=55), size=140),
    ],
    ids=["quick pan", "slow pan", "large actor"],
)
def test_a_moving_camera_or_a_large_actor_keeps_the_whole_picture(make):
    assert seen(frames := make(), "follow+paced").shape[1:3] == (HEIGHT, WIDTH)
    assert np.abs(numbers(frames) - EVEN).max() <= 3


def test_flicker_does_not_move_the_square():
    frames = filmed(waving(60, 50))
    assert seen(flickering(frames), "still").shape == pytest.approx(
        seen(frames, "still").shape, 0.1
    )


def test_pacing_spends_most_frames_on_the_action_but_skips_no_rest_and_is_not_drawn_by_a_flash():
    frames = filmed(waving(128, 72, start=0.5, end=0.8))
    frames[5, :, :100] = 255
    picked = numbers(frames) / FRAMES
    assert np.mean((picked >= 0.48) & (picked <= 0.8)) > 0.6
    assert picked[0] < 0.2 and picked[-1] > 0.8 and (np.diff(picked) >= 0).all()


@given(st.integers(1, 40), st.integers(1, 40), st.floats(0, 1), st.integers(0, 9))
def test_any_footage_gives_frames_of_one_size(width, height, share, seed):
    random = np.random.default_rng(seed)
    frames = np.zeros((FRAMES, height, width, 3), np.uint8)
    for frame in frames[random.random(FRAMES) < share]:
        frame[random.integers(height) :][:5, random.integers(width) :][:, :5] = 255
    frames[random.random(FRAMES) < share, : height // 3, : width // 3] = 200
    assert seen(frames, "follow+paced").size > 0


def chosen(track_of, count=8, split="train", **options):
    """`track_of` takes a clip's class, 0 or 1, and its random numbers."""
    clips = (
        Clip(Path(str(n)), str(n % 2), split, frames=filmed(track, noise=0, **options))
        for n in range(count)
        for track in [track_of(n % 2, np.random.default_rng(n))]
    )
    return choose_zoom(ClipSet("clips", tuple(clips)), SourceSpec(), Progress())


def anywhere(random):
    return random.uniform(40, 216), random.uniform(40, 104)


def wave(label, random, **options):
    return waving(*anywhere(random), (label, 1 - label), **options)


def walk_and_wave(label, random):
    """The class is the wave, whichever way the actor walks."""
    return ACROSS[:: random.choice([1, -1])] + waving(
        0, random.uniform(-40, 40), (0, label), reach=2
    )


@pytest.mark.parametrize(
    ("track_of", "options", "expected"),
    [
        (wave, {}, "still"),
        (wave, {"count": 7}, None),
        (wave, {"size": 100}, None),
        (lambda *given: wave(*given, start=0.3, end=0.7), {}, "still+paced"),
        (lambda *given: wave(*given, start=0.3, end=0.7), {"size": 100}, "paced"),
        (lambda label, _: waving(60 + 130 * label, 72), {}, None),
        (lambda label, random: wave(0, random, start=0.2, end=0.4 + 0.4 * label), {}, "still"),
        (lambda label, _: ACROSS[:: 1 - 2 * label], {"count": 24}, "still"),
        (walk_and_wave, {"count": 24}, "follow"),
        (walk_and_wave, {}, "still"),
        (walk_and_wave, {"count": 24, "split": "test"}, "still"),
    ],
    ids=[
        "small",
        "too few clips",
        "large",
        "loosely trimmed",
        "large and loosely trimmed",
        "the place is the class",
        "the speed is the class",
        "the path is the class",
        "the path is not the class",
        "too few to tell the path",
        "test labels are not read",
    ],
)
def test_a_mode_is_chosen_only_where_it_helps_and_hides_no_class(track_of, options, expected):
    assert chosen(track_of, **options) == expected


def test_a_clip_of_three_frames_keeps_them_all_when_paced():
    frames = filmed(ACROSS, noise=0)[[5, 24, 40]].repeat(16, 0)
    assert set(numbers(frames) // 16) == {0, 1, 2}
