"""Inputs that are easy to misread."""

import shutil
import subprocess
import sys

import av
import numpy as np
import pytest
from PIL import Image

from reelkeep import DataError, VideoError, read_frames
from reelkeep.data.sources import open_data
from reelkeep.video.reader import centres, sample_clip
from reelkeep.video.rendering import Rendering
from support.numbered import numbered, numbers_of
from support.samples import SHARED, write_video

EVEN = list(range(1, 16, 2))


def frames_in(folder, names, frames=None):
    folder.mkdir(parents=True, exist_ok=True)
    for name, frame in zip(names, frames or map(numbered, range(len(names))), strict=True):
        Image.fromarray(frame).save(folder / name)
    return folder


def animation(path):
    first, *rest = (Image.fromarray(numbered(number)) for number in range(16))
    path.parent.mkdir(parents=True, exist_ok=True)
    first.save(path, save_all=True, append_images=rest, duration=40, lossless=True)
    return path


def touched(root, names):
    for name in names.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def found(path):
    return [(clip.label, clip.split, clip.path.name) for clip in open_data(path).clips]


@pytest.mark.shared
def test_the_field_reports_are_all_read_right():
    command = [sys.executable, "-B", SHARED / "field_inputs" / "check.py"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    "names",
    [
        [f"{(248 + n) / 25}.png" for n in range(16)],
        [f"t_{n / 8:g}.png" for n in range(16)],
        [f"take7.{n + 1}.png" for n in range(16)],
        [f"{n // 5}.{n % 5 * 6}.png" for n in range(16)],
    ],
)
def test_frames_named_by_time_or_count_keep_their_order(names, tmp_path):
    assert numbers_of(read_frames(frames_in(tmp_path, names))) == EVEN


def test_series_with_their_own_clocks_get_a_warning(tmp_path):
    frames_in(tmp_path, [f"{n}.{end}" for n in range(8) for end in ("100.jpg", "111.png")])
    assert "alternate" in sample_clip(tmp_path, centres(8), None, None).doubts[0]


def test_animations_among_their_thumbnails_are_clips(tmp_path):
    frames_in(animation(tmp_path / "wave" / "b.gif").parent, ["a.jpg", "b.jpg"])
    assert found(tmp_path) == [("wave", "", "b.gif")]


def test_two_series_in_one_folder_are_refused(tmp_path):
    frames_in(tmp_path, [f"{kind}_{n}.png" for kind in ("left", "right") for n in range(8)])
    with pytest.raises(VideoError, match="several series"):
        read_frames(tmp_path)


@pytest.mark.parametrize("suffix", [".webp", ".tif", ".png", ".gif"])
def test_animations_are_clips_beside_videos_and_alone(suffix, tmp_path):
    path = animation(tmp_path / "wave" / f"a{suffix}")
    assert numbers_of(read_frames(path)) == EVEN
    assert found(tmp_path) == [("wave", "", path.name)]
    frames_in(touched(path.parent, "b.mp4"), ["b.jpg"])
    assert found(tmp_path) == [("wave", "", path.name), ("wave", "", "b.mp4")]


@pytest.mark.parametrize(("low", "high", "kind"), [(7900, 8100, np.uint16), (0.2, 0.7, np.float32)])
def test_deep_pictures_get_a_warning_or_levels(low, high, kind, tmp_path):
    frames = [np.where(numbered(number)[..., 0], high, low).astype(kind) for number in range(1, 17)]
    frames_in(tmp_path, [f"{number}.tif" for number in range(16)], frames)
    assert "levels=auto" in sample_clip(tmp_path, centres(8), None, None).doubts[0]
    for levels in "auto", (low, high):
        sample = sample_clip(tmp_path, centres(8), None, None, Rendering(levels=levels))
        assert numbers_of(sample.frames) == [number + 1 for number in EVEN] and not sample.doubts
        assert (np.min(sample.frames), np.max(sample.frames)) == (0, 255)


def test_dark_footage_gets_a_warning_or_levels(tmp_path):
    path = write_video(tmp_path / "a.mp4", (numbered(number) // 12 for number in range(16)))
    assert "very dark" in sample_clip(path, centres(8), None, None).doubts[0]
    lifted = sample_clip(path, centres(8), None, None, Rendering(levels=(0, 21)))
    assert numbers_of(lifted.frames) == EVEN


def test_a_drawing_on_a_clear_ground_shows(tmp_path):
    ink = [np.dstack([0 * numbered(number), numbered(number)[..., 0]]) for number in range(1, 17)]
    frames = read_frames(frames_in(tmp_path, [f"{number}.png" for number in range(16)], ink))
    assert numbers_of(255 * (frames == 0)) == [number + 1 for number in EVEN]


def test_a_clock_jump_is_named(tmp_path):
    ticks = [number + 9000 * (number > 7) for number in range(16)]
    path = write_video(tmp_path / "a.ts", map(numbered, range(16)), ticks=ticks, bf="0")
    assert "gap after 0.7 s" in sample_clip(path, centres(8), None, None).doubts[0]


def test_a_second_camera_is_named(tmp_path):
    with av.open(str(path := tmp_path / "a.mkv"), "w") as file:
        streams = [file.add_stream("ffv1", 10, width=160, height=32) for _ in range(2)]
        for number in range(8):
            for stream in streams:
                file.mux(stream.encode(av.VideoFrame.from_ndarray(numbered(number), "rgb24")))
    assert "2 video streams" in sample_clip(path, centres(8), None, None).doubts[0]


def test_splits_inside_class_folders(tmp_path):
    touched(tmp_path, "wave/train/a.mp4 wave/Test/b.mp4 clap/train/p1/c.mp4 clap/d.mp4")
    clips = {clip.path.name: clip for clip in open_data(tmp_path).clips}
    assert [clips[f"{name}.mp4"].split for name in "abc"] == ["train", "test", "train"]
    assert "outside its class's split folders" in clips["d.mp4"].fault


@pytest.mark.parametrize(
    "names",
    [
        "set/wave/a.mp4 set/clap/b.mp4",
        "set/train/wave/a.mp4 set/val/clap/b.mp4",
        "train/rgb/wave/a.mp4 train/rgb/clap/b.mp4",
    ],
)
def test_a_folder_round_the_classes_gets_a_warning(names, tmp_path, caplog):
    open_data(touched(tmp_path, names))
    assert "all its clips lie in subfolders (clap, wave)" in caplog.text


def test_people_in_subfolders_of_classes_get_no_warning(tmp_path, caplog):
    assert len(found(touched(tmp_path, "wave/p1/a.mp4 wave/p2/b.mp4 clap/p1/c.mp4"))) == 3
    assert not caplog.text


def test_companions_of_videos_and_frames_are_not_clips(tmp_path, caplog):
    touched(tmp_path / "wave", "a.MOV a.HEIC b.MP4 b.LRF c.LRF take/boxes.pkl")
    frames_in(tmp_path / "wave" / "take", [f"{number}.jpg" for number in range(8)])
    assert [name for *_, name in found(tmp_path)] == ["a.MOV", "b.MP4", "c.LRF", "take"]
    found(touched(tmp_path, "wave/take/boxes.bin"))
    assert "pictures are left out, because boxes.bin is taken for a video" in caplog.text


@pytest.mark.parametrize(
    "text",
    ["one 4 7\ntwo 3 8\n", "video_id,label,frames,label_id\none,7,4,0\ntwo,8,4,1\n"],
)
def test_lists_with_frame_counts(text, tmp_path):
    shutil.copytree(frames_in(tmp_path / "one", [f"{n}.jpg" for n in range(4)]), tmp_path / "two")
    (tmp_path / "list.txt").write_text(text)
    assert found(tmp_path / "list.txt") == [("7", "", "one"), ("8", "", "two")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.mp4 0 1\nb.mp4 1 2\n", "start and end, which leaves no label"),
        ("video_id,start,stop,verb\na,0,1,open\n", "is the path, so it names no video"),
    ],
)
def test_unclear_lists_are_refused_by_cause(text, cause, tmp_path):
    (tmp_path / "list.txt").write_text(text)
    with pytest.raises(DataError, match=cause):
        open_data(tmp_path / "list.txt")


def test_times_in_labels_or_past_the_end_are_pointed_out(cli, tmp_path):
    write_video(tmp_path / "a.mp4", map(numbered, range(30)))
    rows = "".join(f"a.mp4,c1 0.1 0.5;c2 0.0 1.0,{first},{first + 28}\n" for first in (0, 1))
    (tmp_path / "list.csv").write_text(f"path,label,start,end\n{rows}")
    result = cli("check", tmp_path / "list.csv")
    assert "seems to hold times" in result.err and "start_frame and end_frame" in result.out


def test_a_survey_of_ranges_finds_what_sampling_does(cli, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (80, 64, 64, 3), np.uint8)
    content = bytearray(write_video(tmp_path / "a.mp4", noise, g="10").read_bytes())
    third = len(content) // 3
    content[third : 2 * third] = bytes(third)
    (tmp_path / "b.mp4").write_bytes(content)
    rows = (f"{name}.mp4,x,train,{at},{at + 2}\n" for name in "ab" for at in (0, 2, 4, 6, 9))
    (tmp_path / "list.csv").write_text("".join(rows))
    report = cli("check", tmp_path / "list.csv", "--json", code=2).json
    flawed = {each["input"].rpartition("/")[2] for each in report["problems"] + report["warnings"]}
    assert {name for name in flawed if name.startswith("a.")} == {"a.mp4#t=9,11"}
    assert {"b.mp4#t=2,4", "b.mp4#t=4,6"} & flawed
