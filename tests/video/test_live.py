"""The clock and the pace of a live stream."""

import time
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelkeep.video.container import open_video
from reelkeep.video.live_clock import StreamClock, clocked, sampled
from support.samples import write_recording


def times(stamps, arrivals=None):
    clock, found = StreamClock(0.1), []
    for number, stamp in enumerate(stamps):
        clock.advance(stamp, arrivals[number] if arrivals else number / 10)
        found.append(round(clock.seconds, 6))
    return found


@pytest.mark.parametrize(
    "stamps",
    [[7, 7.1, 7.2, 7.3], [7, 7.1, 9000, 9000.1], [7, 7.1, 0, 0.1], [None] * 4, [0] * 4],
    ids=["steady", "forwards", "backwards", "no timestamps", "stuck"],
)
def test_the_clock_is_steady_whatever_the_timestamps_do(stamps):
    assert times(stamps) == [0, 0.1, 0.2, 0.3]


def test_a_real_pause_counts_and_a_late_frame_does_not():
    assert times([0, 0.1, 5.1], [0, 0.1, 5.1]) == [0, 0.1, 5.1]
    assert times([0, 0.1, 0.2], [0, 0.1, 5.1]) == [0, 0.1, 0.2]
    assert times([0, 0.2, 0.1, 0.3]) == [0, 0.2, 0.2, 0.3]


def test_dropped_frames_are_no_jump():
    clock = StreamClock(0.1)
    clock.advance(0, 0)
    clock.advance(5, 0.01, skipped=49)
    assert clock.seconds == 5


@given(st.lists(st.none() | st.floats(-1e9, 1e9), max_size=30))
def test_time_never_goes_back_or_leaps(stamps):
    assert all(0 <= later - earlier <= 2.001 for earlier, later in pairwise(times(stamps)))


def test_decoding_that_is_behind_drops_frames_up_to_a_keyframe(tmp_path, monkeypatch):
    path = write_recording(tmp_path / "a.mkv", {"red": 20}, g="10", bf="0")
    now, dropped = [0.0], []
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    with open_video(path) as video:
        for number, frame in enumerate(sampled(clocked(video, int, lambda: dropped.append(1)), 1)):
            assert not frame.is_corrupt and frame.time <= number + 0.5
            now[0] += 4 * (number == 3)
    assert number == 19 and 20 <= len(dropped) <= 45


def test_a_stream_that_comes_too_fast_is_held_back(tmp_path, monkeypatch):
    now = [1.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def sleep(seconds):
        now[0] += seconds

    with open_video(write_recording(tmp_path / "a.mkv", {"red": 20})) as video:
        assert len(list(sampled(clocked(video, sleep, None), 1))) == 20
    assert 17 < now[0] - 1 < 20
