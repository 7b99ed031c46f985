"""Seeking, skipping, threads and streaming give the very frames of a plain decode."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from reelkeep import VideoError, read_frames
from reelkeep.video import decode, index, reader
from reelkeep.video.container import PROBE_TAKES_OPTIONS, Video
from reelkeep.video.reader import centres, duration_seconds, sample_clip, stream_frames
from reelkeep.video.rendering import Rendering
from support.numbered import numbered, numbers_of
from support.samples import write_video

RATE, FRAMES = 5, 240
UNEVEN = np.cumsum(np.random.default_rng(0).choice([1, 1, 1, 2, 7], FRAMES)).tolist()
PAUSED = [number + 20 * RATE * (number > 101) for number in range(FRAMES)]
H264 = {"g": "20", "bf": "3", "b_strategy": "0", "sc_threshold": "0"}
HEVC = "log-level=none:pools=none:frame-threads=1:keyint=20"
INDEXED = {
    "closed.mp4": {},
    "closed.mkv": {},
    "open.mp4": {"x264-params": "open-gop=1"},
    "uneven.mp4": {"ticks": UNEVEN, "g": "4"},
    "uneven.mkv": {"ticks": UNEVEN},
    "paused.mp4": {"ticks": PAUSED},
    "paused.mkv": {"ticks": PAUSED},
    "trimmed.mp4": {"ticks": range(-7, FRAMES - 7)},
    "hevc.mp4": {"codec": "libx265", "preset": "ultrafast", "x265-params": HEVC},
}
SCANNED = {"stream.ts": {}}


def write(path, codec="libx264", ticks=range(FRAMES), **options):
    with av.open(str(path), "w") as container:
        video = container.add_stream(codec, RATE, options={"threads": "1", **H264, **options})
        video.codec_context.height, video.codec_context.width = numbered(0).shape[:2]
        for number, tick in enumerate(ticks):
            frame = av.VideoFrame.from_ndarray(numbered(number), "rgb24")
            frame = frame.reformat(format="yuv420p", threads=1)
            frame.pts, frame.time_base = tick, Fraction(1, RATE)
            container.mux(video.encode(frame))
        container.mux(video.encode(None))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shortcuts")
    for name, options in (INDEXED | SCANNED).items():
        write(folder / name, **options)
    return folder


def streamed(*arguments):
    return (frame.picture for frame in stream_frames(*arguments))


def plainly(path, seconds):
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
    starts = np.array([frame.time - frames[0].time for frame in frames])
    shown = np.searchsorted(starts, seconds + 1e-6, side="right") - 1
    return np.stack([frames[n].to_ndarray(format="rgb24", threads=1) for n in shown])


@pytest.fixture
def no_scan(monkeypatch):
    index._kept.cache_clear()
    monkeypatch.setattr(index, "_scan", lambda video: pytest.fail("the whole file was scanned"))


@pytest.mark.parametrize("name", INDEXED)
def test_a_long_file_is_sampled_exactly_without_a_scan(folder, name, monkeypatch, request):
    path = folder / name
    length = index.frame_index(path).duration_seconds
    request.getfixturevalue("no_scan")
    assert duration_seconds(path) == length
    # One decoder, one with its own threads, and several.
    for count, start, end, workers, pixels in [
        (8, 0, length, 1, 1),
        (40, 0, length, 2, 10**9),
        (13, 7.4, length, 3, 1),
        (5, length - 1, length, 1, 1),
    ]:
        monkeypatch.setattr(decode, "PIXELS_PER_THREAD", pixels)
        monkeypatch.setattr(decode, "FRAMES_PER_THREAD", 1)
        sample = sample_clip(path, centres(count), start, end, threads=workers)
        assert np.array_equal(sample.frames, plainly(path, start + centres(count) * (end - start)))
        assert (sample.seconds, sample.damage) == (end - start, None)


def test_a_seek_that_overshoots_falls_back_to_the_scan(folder, monkeypatch):
    real = decode.packets_from
    monkeypatch.setattr(decode, "packets_from", lambda video, stamp: real(video, 2 * stamp))
    assert numbers_of(read_frames(folder / "closed.mp4", 2)) == [60, 180]


def test_a_stream_refreshed_in_stripes_is_not_entered_at_its_false_keyframes(tmp_path):
    with av.open(str(path := tmp_path / "a.mp4"), "w") as container:
        options = {"threads": "1", "x264-params": "intra-refresh=1:keyint=50"}
        video = container.add_stream("libx264", 25, options, width=96, height=32)
        for number in range(1000):
            stripes = np.repeat((number >> np.arange(12) & 1) * 200 + 20, 8).astype(np.uint8)
            picture = np.tile(stripes[:, None], (32, 1, 3))
            container.mux(video.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(video.encode(None))
    assert np.array_equal(read_frames(path, 8), plainly(path, centres(8) * 40))


def test_a_long_file_that_is_cut_off_is_not_taken_at_its_word(folder, tmp_path):
    content = (folder / "closed.mkv").read_bytes()
    (path := tmp_path / "cut.mkv").write_bytes(content[: len(content) // 2])
    sample = sample_clip(path, centres(4), None, None)
    assert "cut short" in sample.damage and sample.seconds == duration_seconds(path) < 30
    shown = numbers_of(list(streamed(path, np.arange(48.0))))
    assert shown[:15] == list(range(0, 75, RATE)) and len(shown) == np.ceil(sample.seconds)


@pytest.mark.skipif(not PROBE_TAKES_OPTIONS, reason="this PyAV needs a look at the header first")
def test_a_short_clip_is_opened_once(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mp4", map(numbered, range(20)))
    opened, real = [], av.open
    monkeypatch.setattr(av, "open", lambda *given, **more: opened.append(1) or real(*given, **more))
    assert numbers_of(read_frames(path, 2)) == [5, 15]
    assert len(opened) == 1


@pytest.mark.parametrize("name", INDEXED | SCANNED)
def test_a_stream_gives_the_frame_on_screen_at_each_time(folder, name, monkeypatch):
    monkeypatch.setattr(reader, "TIMES_AT_ONCE", 16)
    seconds = np.concatenate([np.arange(0, 3, 0.1), [3, 3, 21.3], np.arange(40, 45, 0.7)])
    frames = list(streamed(folder / name, np.append(seconds, 1e6)))
    assert np.array_equal(frames, plainly(folder / name, seconds))


@pytest.mark.parametrize("name", ["closed.mp4", "stream.ts"])
def test_a_stream_is_lazy_and_seeks_over_gaps(folder, name, monkeypatch):
    fed, real = [], Video.decode
    monkeypatch.setattr(Video, "decode", lambda *given: fed.append(1) or real(*given))
    frames = streamed(folder / name, np.array([0, 1, 2, 47.0]))
    next(frames)
    assert len(fed) < 5
    assert numbers_of(list(frames)) == [5, 10, 235]
    assert len(fed) < 80


def test_a_stream_goes_on_past_damage_and_ends_where_nothing_decodes(folder, tmp_path):
    content = bytearray((folder / "closed.mp4").read_bytes())
    with av.open(str(folder / "closed.mp4")) as container:
        places = [(p.pos, p.size) for p in container.demux() if p.size]
    for place, size in places[40:60] + places[200:]:
        content[place : place + size] = bytes(size)
    (path := tmp_path / "a.mp4").write_bytes(content)
    shown = numbers_of(list(streamed(path, np.arange(2, 48, 4))))
    assert shown == [10, 30, 39, *range(70, 200, 20)]


def test_streams_and_durations_refuse_what_the_reader_refuses(odd, folder):
    assert duration_seconds(odd[0] / "frames_unpadded") is None
    assert sample_clip(odd[0] / "frames_unpadded", centres(1), None, None).seconds is None
    assert not list(streamed(folder / "closed.mp4", np.array([])))
    for name, cause in ("empty.mp4", "empty file"), ("gone.mp4", "no such file"):
        with pytest.raises(VideoError, match=cause):
            duration_seconds(odd[0] / name)
        with pytest.raises(VideoError, match=cause):
            next(streamed(odd[0] / name, np.zeros(1)))
    with pytest.raises(VideoError, match="no clock"):
        next(streamed(odd[0] / "frames_unpadded", np.zeros(1)))
    for seconds in [2, 1], [-1], [np.nan]:
        with pytest.raises(VideoError, match="must ascend"):
            next(streamed(folder / "closed.mp4", np.array(seconds)))


def test_odd_videos_stream_as_they_are_sampled(odd, subtests):
    for name, entry in odd[1].items():
        if entry.get("duration"):
            with subtests.test(name):
                length = reader.duration_seconds(odd[0] / name)
                assert length == pytest.approx(entry["duration"], abs=0.05)
                frames = list(streamed(odd[0] / name, centres(5) * length))
                assert np.array_equal(frames, read_frames(odd[0] / name, 5))


@pytest.mark.parametrize(
    "name", ["anamorphic_rotate_90.mp4", "mirrored.mp4", "transport_stream.ts", "frames_unpadded"]
)
def test_side_scales_down_and_never_up(odd, name):
    def frame(side):
        return sample_clip(odd[0] / name, centres(1), None, None, Rendering(side)).frames[0]

    full = frame(None)
    wanted = np.asarray(Image.fromarray(full).reduce(2))
    assert frame(48).shape == wanted.shape
    assert np.abs(frame(48).astype(int) - wanted).mean() < 3
    assert np.array_equal(frame(96), full) and np.array_equal(frame(500), full)
    if not (odd[0] / name).is_dir():
        assert np.array_equal(next(streamed(odd[0] / name, np.ones(1), Rendering(48))), frame(48))


@pytest.mark.parametrize("name", INDEXED | SCANNED)
@pytest.mark.parametrize("times", [(None, None), (3.3, 5), (30, 999)])
def test_sampling_in_two_ways_at_once_gives_what_each_does_alone(folder, name, times):
    positions, renderings = [centres(8), centres(16)], [Rendering(20), Rendering(24)]
    together = reader.sample_together(folder / name, positions, *times, renderings)
    for sample, own, rendering in zip(together, positions, renderings, strict=True):
        alone = sample_clip(folder / name, own, *times, rendering)
        np.testing.assert_array_equal(sample.frames, alone.frames)
        assert (sample.seconds, sample.doubts) == (alone.seconds, alone.doubts)
