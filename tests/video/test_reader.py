import os
import shutil
import tracemalloc

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from reelkeep import SettingsError, VideoError, read_frames
from reelkeep.video import decode
from reelkeep.video.container import Video
from support.numbered import numbered, numbers_of
from support.samples import write_video

# For the files whose frames are not 50 even ones: each frame's start, and the clip's length.
CLOCKS = {
    "long_gop_bframes.mp4": (range(250), 250),
    "variable_rate.mp4": ([*range(40), *range(40, 200, 16)], 200),
    "dropped_frames.avi": ([*range(10), *range(10, 50, 3)], 50),
    "three_frames.mp4": (range(3), 3),
    "one_frame.mp4": (range(1), 1),
    "frames_unpadded": (range(12), 12),
    "frames_with_hidden_files": (range(12), 12),
}
CAUSES = {
    "truncated_no_moov.mp4": "moov box",
    "audio_only.mp4": "no video stream$",
    "audio_with_cover.mp4": "only cover art",
    "empty.mp4": "empty file",
    "error_page.mp4": "HTML page",
    "._baseline.mp4": "macOS sidecar",
}


def test_all_46_odd_inputs_are_covered(odd):
    _, expected = odd
    assert len(expected) == 46 - (os.name == "nt")
    assert {name for name, entry in expected.items() if entry["ok"] is False} == CAUSES.keys()


@pytest.mark.parametrize("count", [1, 8, 25])
def test_odd_videos_show_what_a_player_shows(odd, count, monkeypatch, caplog, subtests):
    folder, expected = odd
    monkeypatch.chdir(folder)  # Relative names: a colon must not read as a protocol.
    for name, entry in expected.items():
        if entry["ok"] is not True:
            continue
        with subtests.test(name):
            frames, width, height = read_frames(name, count), entry["width"], entry["height"]
            assert (frames.shape, frames.dtype) == ((count, height, width, 3), np.uint8)
            marker = (0, 0, 0) if name == "greyscale.mp4" else (255, 0, 0)
            assert np.abs(frames[:, height // 8, width // 8].astype(int) - marker).max() < 20
            # The square is square: as wide as it is high.
            white = frames[0].min(-1) > (255 + int(frames[0, -1, -1, 1])) / 2
            assert abs(white[height // 2].sum() - height // 3) <= 2
            assert abs(white[:, width // 2].sum() - height // 3) <= 2

            ticks, length = CLOCKS.get(name, (range(50), 50))
            due = [(2 * i + 1) * length / (2 * count) for i in range(count)]
            grey = [40 + 160 * max(t for t in ticks if t <= time) / length for time in due]
            seen = frames[:, -height // 8, -width // 8].mean(-1)
            # Frames are 3.2 grey levels apart. Codecs shift all levels a little, and alike.
            error = seen - grey
            assert np.abs(error).max() < 4.5 and np.ptp(error) < 3.1
    assert [line.split(",")[0] for line in caplog.messages] == ["one_frame.mp4: a single picture"]


@pytest.mark.parametrize("name", ["truncated.webm", "truncated_faststart.mp4"])
def test_a_cut_off_file_gives_its_opening_and_a_warning(odd, name, caplog):
    grey = read_frames(odd[0] / name)[:, -10, -10, 1].astype(int)
    assert grey[0] < 52 and (np.diff(grey) > 0).all() and grey[-1] < 160
    assert "cut short" in caplog.text


@pytest.mark.parametrize(("name", "cause"), CAUSES.items())
def test_an_unusable_file_is_named_with_its_cause(odd, name, cause):
    with pytest.raises(VideoError, match=f"{name}: .*{cause}"):
        read_frames(odd[0] / name)


LONG = {
    "closed.mp4": {"g": "60", "bf": "3", "b_strategy": "0", "sc_threshold": "0"},
    "open.mp4": {"g": "60", "bf": "3", "x264-params": "open-gop=1:b-adapt=0:scenecut=0"},
    "b.mkv": {"g": "60", "bf": "3", "b_strategy": "0"},
    "b.ts": {"g": "60", "bf": "3", "b_strategy": "0"},
    "b.flv": {"g": "60", "bf": "2"},
    "h264.avi": {"g": "60", "bf": "3", "b_strategy": "0"},
    "plain.avi": {"codec": "mpeg4", "g": "60"},
    "b.avi": {"codec": "mpeg4", "g": "60", "bf": "2"},
    "b.mpg": {"codec": "mpeg2video", "g": "15", "bf": "2"},
    "raw.h264": {"g": "60", "bf": "3", "b_strategy": "0"},
}


@pytest.fixture(scope="module")
def long_videos(tmp_path_factory):
    """24 seconds at 25 frames a second."""
    folder = tmp_path_factory.mktemp("long")
    for name, options in LONG.items():
        write_video(folder / name, map(numbered, range(600)), 25, **options)
    return folder


@pytest.mark.parametrize("name", LONG)
@given(first=st.integers(0, 599), length=st.integers(1, 600), count=st.integers(1, 12))
def test_any_time_range_gives_exactly_its_frames(long_videos, name, first, length, count):
    range_ = {"start_seconds": first / 25, "end_seconds": (first + length) / 25}
    span = min(length, 600 - first)
    due = [first + (2 * i + 1) * span // (2 * count) for i in range(count)]
    assert numbers_of(read_frames(long_videos / name, count, **range_)) == due


@pytest.mark.parametrize("name", ["closed.mp4", "b.mkv", "b.ts", "plain.avi"])
def test_a_late_range_is_reached_by_seeking(long_videos, name, monkeypatch):
    fed, real = [], Video.decode
    monkeypatch.setattr(Video, "decode", lambda *given: fed.append(1) or real(*given))
    assert numbers_of(read_frames(long_videos / name, 1, start_seconds=22)) == [575]
    assert 0 < len(fed) < 130


def test_a_seek_that_lands_too_late_is_noticed(long_videos, monkeypatch):
    real = decode._seek
    monkeypatch.setattr(
        decode, "_seek", lambda video, index, key, repeats: real(video, index, 599, repeats)
    )
    assert numbers_of(read_frames(long_videos / "b.ts", 2)) == [150, 450]


def test_recordings_joined_end_to_end_play_one_after_the_other(tmp_path):
    halves = [write_video(tmp_path / f"{n}.ts", map(numbered, range(n, n + 50))) for n in (0, 50)]
    (tmp_path / "both.ts").write_bytes(b"".join(half.read_bytes() for half in halves))
    assert numbers_of(read_frames(tmp_path / "both.ts", 4)) == [12, 37, 62, 87]


@pytest.mark.parametrize(
    ("zeroed", "shown", "warning"),
    [
        (slice(40, None), [5, 15, 25, 35], "first 4.0 s"),
        (slice(30, 80), [12, 29, 29, 87], "stand in"),
    ],
)
def test_frames_that_do_not_decode_get_a_warning(tmp_path, caplog, zeroed, shown, warning):
    path = write_video(
        tmp_path / "a.mp4", map(numbered, range(100)), bf="0", g="20", sc_threshold="0"
    )
    with av.open(str(path)) as container:
        lost = [(p.pos, p.size) for p in container.demux() if p.size][zeroed]
    with path.open("r+b") as file:
        for place, size in lost:
            file.seek(place)
            file.write(bytes(size))
    assert numbers_of(read_frames(path, 4)) == shown
    assert warning in caplog.text


def test_a_cut_off_matroska_file_with_sound_gets_a_warning(odd, tmp_path, caplog):
    content = (odd[0] / "longer_audio.mkv").read_bytes()
    (tmp_path / "cut.mkv").write_bytes(content[: len(content) // 4])
    read_frames(tmp_path / "cut.mkv")
    assert "cut short" in caplog.text


@given(seed=st.integers(0, 10**6))
def test_random_damage_gives_frames_or_a_video_error(odd, tmp_path_factory, seed):
    random = np.random.default_rng(seed)
    name = random.choice(["baseline.mp4", "late_start.mkv", "packed_bframes.avi", "animated.gif"])
    content = np.fromfile(odd[0] / name, np.uint8)
    content[random.integers(len(content), size=30)] = random.integers(256, size=30)
    path = tmp_path_factory.mktemp("damaged") / name
    content.tofile(path)
    try:
        assert len(read_frames(path)) == 8
    except VideoError as error:
        assert name in str(error)


def test_only_the_sampled_frames_are_held(tmp_path):
    path = write_video(tmp_path / "a.mp4", [np.zeros((240, 320, 3), np.uint8)] * 300)
    read_frames(path, 1)  # Imports are not what is measured.
    tracemalloc.start()
    frames = read_frames(path, 4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * frames.nbytes


def test_high_definition_colours_use_their_own_matrix(tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", 10, options={"colorspace": "bt709", "crf": "5"})
        stream.codec_context.width = stream.codec_context.height = 64
        yuv = np.concatenate(
            [np.full(n, v, np.uint8) for n, v in ((4096, 173), (1024, 42), (1024, 26))]
        )
        frame = av.VideoFrame.from_ndarray(yuv.reshape(96, 64), "yuv420p")  # BT.709's pure green
        container.mux(stream.encode(frame) + stream.encode(None))
    assert np.abs(read_frames(tmp_path / "a.mp4", 1)[0, 32, 32].astype(int) - (0, 255, 0)).max() < 5


@pytest.mark.parametrize(
    ("start", "end", "cause"),
    [(5, 6, "ends at 2 s"), (1, 1, "empty"), (-1, 1, "negative"), (float("nan"), 1, "empty")],
)
def test_a_bad_time_range_is_refused(odd, start, end, cause):
    with pytest.raises(VideoError, match=cause):
        read_frames(odd[0] / "baseline.mp4", start_seconds=start, end_seconds=end)


def test_other_bad_requests_are_refused(odd, tmp_path):
    with pytest.raises(SettingsError, match="at least 1"):
        read_frames(odd[0] / "baseline.mp4", 0)
    with pytest.raises(VideoError, match="no such file"):
        read_frames(tmp_path / "gone.mp4")
    with pytest.raises(VideoError, match="no pictures"):
        read_frames(tmp_path)
    with pytest.raises(VideoError, match="no time range"):
        read_frames(odd[0] / "frames_unpadded", start_seconds=1)
    (tmp_path / "1.jpg").write_text("not a picture")
    with pytest.raises(VideoError, match=r"1\.jpg cannot be read"):
        read_frames(tmp_path)


def test_a_playlist_opens_nothing_else(odd, tmp_path):
    shutil.copy(odd[0] / "baseline.mp4", tmp_path / "other.mp4")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(VideoError, match="playlist"):
        read_frames(tmp_path / "list.mp4")


def test_frame_folders_follow_exif_and_scale_16_bit_pictures(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # Turned a quarter.
    Image.new("RGB", (40, 20), "white").save(tmp_path / "1.jpg", exif=exif)
    Image.fromarray(np.full((10, 10), 0x8000, np.uint16)).save(tmp_path / "2.png")
    frames = read_frames(tmp_path, 2)
    assert frames.shape == (2, 40, 20, 3)
    assert frames[:, 5, 5, 0].tolist() == [255, 128]
