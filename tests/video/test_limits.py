import struct
import zlib

import av
import numpy as np
import pytest
from PIL import Image

from reelkeep import VideoError, read_frames
from reelkeep.video import container as limits
from reelkeep.video.container import Video
from reelkeep.video.reader import stream_frames
from support.odd_videos import write
from support.samples import write_video

TOO_LARGE = "frame size.* is over the limit of .* megapixels; scale it down"


def black(width, height):
    return [np.zeros((height, width, 3), np.uint8)] * 3


@pytest.mark.parametrize("size", [(7680, 4320), (8192, 4320), (8064, 6048), (9248, 6936)])
def test_8k_and_large_photos_are_within_the_limit(tmp_path, size):
    limits.check_frame_size(tmp_path, *size)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.ts", "libx264"),
        ("a.h264", "libx264"),
        ("a.flv", "libx264"),
        ("a.webm", "libvpx"),
        ("a.avi", "mpeg4"),
        ("a.mkv", "ffv1"),
    ],
)
def test_large_frames_are_refused_undecoded(tmp_path, monkeypatch, name, codec):
    path = write_video(tmp_path / name, black(320, 240), codec=codec)
    monkeypatch.setattr(limits, "MAX_FRAME_PIXELS", 20_000)
    decoded, real = [], Video.decode
    monkeypatch.setattr(Video, "decode", lambda *given: decoded.extend(real(*given)) or [])
    with pytest.raises(VideoError, match=f"{name}: its {TOO_LARGE}"):
        read_frames(path)
    assert not decoded


def test_pixels_that_stretch_past_the_limit_are_refused(tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", 10)
        stream.codec_context.width = stream.codec_context.height = 1024
        stream.codec_context.sample_aspect_ratio = 100
        frame = av.VideoFrame.from_ndarray(black(1024, 1024)[0], "rgb24")
        container.mux(stream.encode(frame) + stream.encode(None))
    with pytest.raises(VideoError, match="102400 x 1024"):
        read_frames(tmp_path / "a.mp4")


def test_frames_that_grow_past_the_limit_are_refused(odd, tmp_path, monkeypatch):
    for name, size in ("1.h264", (128, 96)), ("2.h264", (192, 144)):
        write(tmp_path / name, size=size)
    joined = tmp_path / "joined.h264"
    joined.write_bytes(b"".join((tmp_path / name).read_bytes() for name in ("1.h264", "2.h264")))
    monkeypatch.setattr(limits, "MAX_FRAME_PIXELS", 20_000)
    assert len(read_frames(odd[0] / "resolution_change.webm", end_seconds=0.5)) == 8
    for path in odd[0] / "resolution_change.webm", joined:
        with pytest.raises(VideoError, match=TOO_LARGE):
            read_frames(path)
        with pytest.raises(VideoError, match=TOO_LARGE):
            list(stream_frames(path, np.arange(0, 4, 0.5)))


@pytest.mark.parametrize("side", [9000, 60_000])
def test_a_large_picture_is_refused_by_its_header(tmp_path, side):
    Image.new("RGB", (8, 8)).save(tmp_path / "1.png")
    content = bytearray((tmp_path / "1.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "2.png").write_bytes(content)
    with pytest.raises(VideoError, match=rf"2\.png: its {TOO_LARGE}"):
        read_frames(tmp_path)


@pytest.mark.parametrize("name", ["baseline.mp4", "transport_stream.ts", "frames_unpadded"])
def test_too_many_frames_are_refused(odd, name, monkeypatch):
    with pytest.raises(VideoError, match="limit of 100,000; ask for fewer"):
        read_frames(odd[0] / name, 10**12)
    monkeypatch.setattr(limits, "MAX_SAMPLE_BYTES", 2**20)
    with pytest.raises(VideoError, match=r"100 frames of 128 x 96 .* ask for fewer"):
        read_frames(odd[0] / name, 100)
