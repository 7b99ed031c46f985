import time

from reelkeep.video.container import open_video
from reelkeep.video.live import sampled_frames
from support.samples import write_recording


def test_decoding_that_is_behind_drops_frames_up_to_a_keyframe(tmp_path, monkeypatch):
    path = write_recording(tmp_path / "a.mkv", {"red": 20}, g="10", bf="0")
    now, dropped = [0.0], []
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    with open_video(path) as video:
        for number, frame in enumerate(sampled_frames(video, 1, int, lambda: dropped.append(1))):
            assert not frame.is_corrupt and frame.time <= number + 0.5
            now[0] += 4 * (number == 3)
    assert number == 19 and 20 <= len(dropped) <= 45


def test_a_stream_that_comes_too_fast_is_held_back(tmp_path, monkeypatch):
    now = [1.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def sleep(seconds):
        now[0] += seconds

    with open_video(write_recording(tmp_path / "a.mkv", {"red": 20})) as video:
        assert len(list(sampled_frames(video, 1, sleep, None))) == 20
    assert 17 < now[0] - 1 < 20
