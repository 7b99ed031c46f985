"""Opening a video file and finding its picture stream."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from reelkeep.core.errors import VideoError

# FFmpeg can draw text files as moving pictures.
TEXT_CODECS = {"ansi", "bintext", "idf", "xbin"}


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Open `path` and nothing else, whatever its name or content."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise VideoError(path, "not a regular file")
    # Given a file object, FFmpeg cannot take a colon for a protocol; given no protocols, it cannot
    # follow a playlist to other files or hosts.
    with path.open("rb") as file:
        try:
            container = av.open(
                file, "r", metadata_errors="replace", options={"protocol_whitelist": "none"}
            )
        except (av.FFmpegError, OSError):
            raise VideoError(path, _why_unreadable(path)) from None
        with container:
            stream = _picture_stream(container, path)
            # Decoder threads can hang when decoding stops early; callers run files in parallel.
            stream.codec_context.thread_count = 1
            yield container, stream


def packets(
    container: InputContainer, stream: av.VideoStream
) -> Iterator["av.Packet[av.VideoStream]"]:
    """The stream's packets up to the end of the file, or up to damage that hides the rest."""
    try:
        yield from (packet for packet in container.demux(stream) if packet.size)
    except (av.FFmpegError, IndexError):  # IndexError: damage that looks like a new stream
        return


def _picture_stream(container: InputContainer, path: Path) -> av.VideoStream:
    moving = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not moving:
        cover = ", only cover art" if container.streams.video else ""
        raise VideoError(path, f"no video stream{cover}")
    best = container.streams.best("video")
    stream = next((s for s in moving if s is best), moving[0])
    if stream.codec_context is None:
        raise VideoError(path, "its video codec is not supported; convert it to H.264")
    if stream.codec_context.name in TEXT_CODECS:
        raise VideoError(path, "a text file, not a video")
    return stream


def _why_unreadable(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(256)
    if not head:
        return "empty file"
    if head.startswith(b"\0\5\26\7"):
        return "a macOS sidecar file, not a video"
    if head.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return "an HTML page, not a video; download it again"
    if head.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not a video; run `git lfs pull`"
    if head.startswith((b"#EXTM3U", b"ffconcat")):
        return "a playlist, not a video"
    if head[4:8] == b"ftyp":
        return "an MP4 without a readable index (moov box), probably cut off; copy it again"
    return "not a video in any known format"
