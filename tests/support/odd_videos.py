"""Write small video files with the oddities found in everyday collections.

Usage: odd_videos.py OUT_DIR

Displayed correctly, every playable file shows the same upright picture:

* a red marker over the top-left quarter of the width and height (black in greyscale.mp4);
* a centred white square whose side is a third of the height;
* a background of grey level 40 + 160 * (time since the first frame) / duration.

OUT_DIR/expected.json maps each name to one of:

* {"ok": true, "width", "height", "duration"}: the displayed size of the first frame, and
  seconds from the start of the first frame to the end of the last (null for frame folders,
  whose frames are evenly spaced);
* {"ok": "partial"}: cut short, but the opening frames still decode;
* {"ok": false, "cause"}: holds no usable video.
"""

import argparse
import io
import json
import os
import re
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

Size = tuple[int, int]
Entry = dict[str, Any]

SIZE, FPS, FRAMES = (128, 96), 25, 50
ENCODERS = {
    "libx264": {"crf": "12", "g": "12", "bf": "0", "sc_threshold": "0"},
    "libx265": {"crf": "12", "x265-params": "log-level=none:pools=none"},
    "libvpx": {"b": "500k", "qmin": "4", "qmax": "4", "g": "12"},
    "libvpx-vp9": {"crf": "10", "b": "0", "g": "12"},
    "mpeg4": {"qmin": "2", "qmax": "2", "sc_threshold": "1000000000"},
}


def picture(progress: float, size: Size = SIZE, marker: str = "red") -> Image.Image:
    """Draw the picture as displayed at `progress` (0 to 1) through a clip."""
    width, height = size
    image = Image.new("RGB", size, (round(40 + 160 * progress),) * 3)
    side = height // 3
    left, top = (width - side) // 2, (height - side) // 2
    image.paste("white", (left, top, left + side, top + side))
    image.paste(marker, (0, 0, width // 4, height // 4))
    return image


def playable(size: Size = SIZE, duration: float | None = FRAMES / FPS) -> Entry:
    return {"ok": True, "width": size[0], "height": size[1], "duration": duration}


def tone(stream: av.AudioStream, seconds: float) -> list[av.Packet]:
    wave = 0.1 * np.sin(np.arange(round(seconds * stream.codec_context.rate), dtype=np.float32) / 3)
    frame = av.AudioFrame.from_ndarray(wave[None], format="fltp", layout="mono")
    frame.sample_rate, frame.pts = stream.codec_context.rate, 0
    return stream.encode(frame) + stream.encode(None)


def write(
    path: Path,
    codec: str | None = "libx264",
    *,
    ticks: Sequence[int] = range(FRAMES),
    length: int = FRAMES,
    rate: int = FPS,
    start: int = 0,
    size: Size = SIZE,
    pix_fmt: str = "yuv420p",
    full_range: bool = False,
    rotation: int = 0,
    mirror: bool = False,
    sar: int = 1,
    audio: float = 0,
    title: str = "",
    encoder: dict[str, str] | None = None,
    muxer: dict[str, str] | None = None,
) -> Entry:
    """Encode one frame per tick of a clip `length` ticks long, at `rate` ticks a second.

    The stored pixels are the displayed picture with `mirror`, `rotation` (anticlockwise)
    and `sar` (pixel width over height) undone. `title` is stored as Latin-1.
    """
    options = {"fflags": "+bitexact", **(muxer or {})}
    with av.open(str(path), "w", container_options=options) as out:
        packets: list[av.Packet] = []
        if title:
            out.metadata["title"] = "@" * len(title)
        if codec:
            settings = {"threads": "1", **ENCODERS[codec], **(encoder or {})}
            video: Any = out.add_stream(codec, rate, options=settings)
            width, height = size[::-1] if rotation % 180 else size
            video.codec_context.width, video.codec_context.height, video.codec_context.pix_fmt = (
                width // sar,
                height,
                pix_fmt,
            )
            video.codec_context.sample_aspect_ratio = Fraction(sar)
            video.codec_context.color_range = color_range = 2 if full_range else 1
        if audio:
            packets += tone(out.add_stream("aac", 8000, layout="mono"), audio)
        if codec:
            coded: list[av.Packet] = []
            for tick in ticks:
                image = picture(tick / length, size, "black" if pix_fmt == "gray" else "red")
                if mirror:
                    image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
                image = image.rotate(-rotation, expand=True)
                image = image.resize(
                    (video.codec_context.width, video.codec_context.height), Image.Resampling.BOX
                )
                frame = av.video.reformatter.VideoReformatter().reformat(
                    av.VideoFrame.from_image(image), format=pix_fmt,
                    dst_color_range=color_range, threads=1,
                )  # fmt: skip
                frame.pts, frame.time_base = start + tick, Fraction(1, rate)
                coded += video.encode(frame)
            coded += video.encode(None)
            spans = {start + a: b - a for a, b in zip(ticks, [*ticks[1:], length], strict=True)}
            for packet in coded:
                packet.duration = spans[packet.pts]
            packets += coded
        out.mux(sorted(packets, key=lambda p: p.dts * p.time_base))
    if title:  # PyAV writes only UTF-8, so the title replaces a placeholder.
        path.write_bytes(path.read_bytes().replace(b"@" * len(title), title.encode("latin-1"), 1))
    if rotation or mirror:
        set_matrix(path, rotation, mirror)
    return playable(size, length / rate)


def set_matrix(path: Path, rotation: int, mirror: bool) -> None:
    """Turn and mirror the track of an MP4 in its header, which PyAV 17 has no call for."""
    cos, sin = (round(65536 * f(np.radians(rotation))) for f in (np.cos, np.sin))
    flip = -1 if mirror else 1
    data = bytearray(path.read_bytes())
    place = data.rindex(b"tkhd") + 44
    data[place : place + 20] = np.array([flip * cos, -sin, 0, flip * sin, cos], ">i4").tobytes()
    path.write_bytes(data)


def write_gif(path: Path) -> Entry:
    first, *rest = (picture(i / FRAMES) for i in range(FRAMES))
    first.save(path, save_all=True, append_images=rest, duration=1000 // FPS)
    return playable()


def write_folder(path: Path, extras: Sequence[str] = ()) -> Entry:
    path.mkdir(exist_ok=True)
    for i in range(12):
        picture(i / 12).save(path / f"{i + 1}.jpg", quality=95)
    for name in extras:
        (path / name).write_bytes(bytes(64))
    return playable(duration=None)


def write_resolution_change(path: Path) -> Entry:
    """Join two halves of different sizes in one stream, as a video call recording does."""
    halves = []
    for ticks, size in (range(FRAMES // 2), SIZE), (range(FRAMES // 2, FRAMES), (192, 144)):
        write(path, "libvpx", ticks=ticks, length=FRAMES, size=size)
        halves.append(io.BytesIO(path.read_bytes()))
    with (
        av.open(halves[0]) as first,
        av.open(halves[1]) as second,
        av.open(str(path), "w", container_options={"fflags": "+bitexact"}) as out,
    ):
        stream = out.add_stream_from_template(first.streams.video[0], opaque=True)
        for packet in (p for half in (first, second) for p in half.demux() if p.size):
            packet.stream, packet.duration = stream, 1000 // FPS
            out.mux(packet)
    return playable()


def write_packed(path: Path) -> Entry:
    """Store each B-frame in the AVI chunk before it and leave a placeholder, as DivX does."""
    entry = write(path, "mpeg4", encoder={"bf": "1", "g": "300"})
    with av.open(io.BytesIO(path.read_bytes())) as source:
        chunks = [bytes(packet) for packet in source.demux() if packet.size]
    chunks[0] = re.sub(rb"Lavc[\d.]+", b"DivX503b1393p", chunks[0])
    vop = b"\0\0\1\xb6"
    for i, chunk in enumerate(chunks):
        if chunk[chunk.index(vop) + 4] >> 6 == 2:
            chunks[i - 1] += chunk
            # An uncoded P-frame: type, marker bits around a 5-bit time, then stuffing.
            chunks[i] = vop + (0b0101_00000_10_01111 | (i % FPS) << 7).to_bytes(2, "big")
    with av.open(str(path), "w", container_options={"fflags": "+bitexact"}) as out:
        stream = out.add_mux_stream("mpeg4", FPS, width=SIZE[0], height=SIZE[1])
        stream.time_base = Fraction(1, FPS)
        for i, chunk in enumerate(chunks):
            packet = av.Packet(chunk)
            packet.stream, packet.time_base = stream, Fraction(1, FPS)
            packet.pts, packet.dts, packet.is_keyframe = i, i, i == 0
            out.mux(packet)
    return entry


def add_cover(path: Path) -> None:
    """Put blue cover art ahead of the tracks of an MP4 whose `moov` box comes last."""

    def box(kind: bytes, body: bytes) -> bytes:
        return (len(body) + 8).to_bytes(4, "big") + kind + body

    jpeg = io.BytesIO()
    Image.new("RGB", (200, 200), "blue").save(jpeg, "JPEG")
    items = box(b"ilst", box(b"covr", box(b"data", b"\0\0\0\x0d" + bytes(4) + jpeg.getvalue())))
    handler = box(b"hdlr", bytes(8) + b"mdirappl" + bytes(9))
    cover = box(b"udta", box(b"meta", bytes(4) + handler + items))
    data = path.read_bytes()
    moov = data.rindex(b"moov") - 4
    trak = data.index(b"trak", moov) - 4
    path.write_bytes(data[:moov] + box(b"moov", data[moov + 8 : trak] + cover + data[trak:]))


def truncate(path: Path, keep: float) -> None:
    os.truncate(path, int(path.stat().st_size * keep))


def make(out: Path) -> dict[str, Entry]:
    """Write every file into `out` and return what each one should yield."""
    out = out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    live = {"live": "1"}
    uneven = {"rate": 100, "length": 200, "ticks": [*range(40), *range(40, 200, 16)]}
    clips: dict[str, dict[str, Any]] = {
        "baseline.mp4": {"encoder": {"profile": "baseline"}},
        "long_gop_bframes.mp4": {
            "ticks": range(250),
            "length": 250,
            "encoder": {"g": "300", "bf": "3", "b_strategy": "0"},
        },
        "rotate_90.mp4": {"rotation": 90, "size": (96, 128)},
        "rotate_180.mp4": {"rotation": 180},
        "rotate_270.mp4": {"rotation": 270, "size": (96, 128)},
        "mirrored.mp4": {"mirror": True},
        "anamorphic.mp4": {"sar": 2},
        "anamorphic_rotate_90.mp4": {"sar": 2, "rotation": 90, "size": (96, 128)},
        "variable_rate.mp4": uneven,
        "late_start.mp4": {"start": 10 * FPS},
        "late_start.mkv": {"start": 10 * FPS},
        "edit_list_trim.mp4": {"ticks": range(-10, FRAMES)},
        "fragmented.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
        "no_frame_count.webm": {"codec": "libvpx-vp9"},
        "no_duration.webm": {"codec": "libvpx", "muxer": live},
        "no_duration.mkv": {"muxer": live},
        "longer_audio.mkv": {"audio": 4},
        "raw_stream.h264": {},
        "transport_stream.ts": {"start": 35, "encoder": {"bf": "2", "b_strategy": "0"}},
        "mpeg4_bframes.avi": {"codec": "mpeg4", "encoder": {"bf": "2"}},
        "dropped_frames.avi": {"codec": "mpeg4", "ticks": [*range(10), *range(10, FRAMES, 3)]},
        "latin1_metadata.avi": {"codec": "mpeg4", "title": "Café à Orléans"},
        "three_frames.mp4": {"ticks": range(3), "length": 3},
        "one_frame.mp4": {"ticks": range(1), "length": 1},
        "odd_size.avi": {"codec": "mpeg4", "size": (131, 97)},
        "greyscale.mp4": {"pix_fmt": "gray", "full_range": True},
        "ten_bit.mp4": {"codec": "libx265", "pix_fmt": "yuv420p10le"},
        "full_range.mkv": {"codec": "libvpx-vp9", "full_range": True},
        "interlaced.mp4": {"encoder": {"flags": "+ildct+ilme"}},
        "cover_art.mp4": {"audio": 2},
        "UPPER_CASE.MOV": {},
        "a b [1] (走ß) #2;c&d.mp4": {},
    }
    if os.name != "nt":  # Windows does not allow a colon in a file name.
        clips["12:30 take [2].mp4"] = {}
    expected = {name: write(out / name, **settings) for name, settings in clips.items()}
    add_cover(out / "cover_art.mp4")

    for name, writer in {
        "animated.gif": write_gif,
        "packed_bframes.avi": write_packed,
        "resolution_change.webm": write_resolution_change,
        "frames_unpadded": write_folder,
    }.items():
        expected[name] = writer(out / name)
    name = "frames_with_hidden_files"
    expected[name] = write_folder(out / name, [".DS_Store", "._1.jpg", "Thumbs.db"])

    write(out / "truncated.webm", "libvpx")
    write(out / "truncated_faststart.mp4", muxer={"movflags": "faststart"})
    for name in "truncated.webm", "truncated_faststart.mp4":
        truncate(out / name, 0.7)
        expected[name] = {"ok": "partial"}

    write(out / "truncated_no_moov.mp4")
    truncate(out / "truncated_no_moov.mp4", 0.5)
    write(out / "audio_only.mp4", None, audio=2)
    write(out / "audio_with_cover.mp4", None, audio=2)
    add_cover(out / "audio_with_cover.mp4")
    (out / "empty.mp4").write_bytes(b"")
    (out / "error_page.mp4").write_bytes(b"<!DOCTYPE html><html><h1>404 Not Found</h1></html>\n")
    (out / "._baseline.mp4").write_bytes(b"\0\5\26\7\0\2\0\0Mac OS X        ".ljust(4096, b"\0"))
    for name, cause in {
        "truncated_no_moov.mp4": "cut off before the moov box",
        "audio_only.mp4": "no video stream",
        "audio_with_cover.mp4": "no video stream, only cover art",
        "empty.mp4": "empty file",
        "error_page.mp4": "an HTML page, not a video",
        "._baseline.mp4": "a macOS sidecar file, not a video",
    }.items():
        expected[name] = {"ok": False, "cause": cause}

    (out / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")
    return expected


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write small, odd but ordinary video files.")
    parser.add_argument("out_dir", type=Path, metavar="OUT_DIR")
    make(parser.parse_args().out_dir)
