"""Opening a file and finding its video stream, within limits on its size."""

import errno
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from reelkeep.core.errors import VideoError

# Above 8K video (33 megapixels) and the photos of 48- and 64-megapixel cameras.
MAX_FRAME_PIXELS = 80_000_000
MAX_FRAME_COUNT = 100_000
MAX_SAMPLE_BYTES = 16 * 2**30

# FFmpeg can render text files as video, with these codecs.
TEXT_CODECS = {"ansi", "bintext", "idf", "xbin"}
PLAYLIST_FORMATS = ("hls", "dash")
RAW_FORMATS = ("h264", "hevc", "m4v", "obu", "mpjpeg")
INDEXED_FORMATS = ("mov", "matroska", "avi")
PYAV_VERSION = tuple(map(int, av.__version__.split(".")[:2]))
# Opening a file decodes a little of it. Given options for that, older versions of PyAV crash on
# formats that announce their streams late, such as FLV.
PROBE_TAKES_OPTIONS = PYAV_VERSION >= (18, 1)
# Old files have tags that are not UTF-8. PyAV 19 accepts them, and has dropped this argument.
LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if PYAV_VERSION < (19,) else {}
# FFmpeg stops searching for an MPEG-TS packet after twice this many bytes, and must be called
# again.
RESYNC_BYTES = 2**15

Packets = Iterator["av.Packet[av.VideoStream]"]


@dataclass(frozen=True)
class Video:
    """An open video file, for one thread at a time. `held` caches all its packets, or is empty."""

    path: Path
    container: InputContainer
    stream: av.VideoStream
    held: list["av.Packet[av.VideoStream]"] = field(default_factory=list)
    streamed: bool = False  # If so, `path` is only a name.
    can_reconnect: bool = False

    def is_in(self, *formats: str) -> bool:
        return self.container.format.name.split(",")[0] in formats

    @property
    def is_raw(self) -> bool:
        """Whether it has no timestamps, so that FFmpeg makes them up."""
        return self.holds_pictures or self.is_in(*RAW_FORMATS)

    @property
    def is_recording(self) -> bool:
        """A file on a web server states its size, and a finished playlist its duration."""
        if self.is_in(*PLAYLIST_FORMATS):
            return bool(self.container.duration)
        return (self.container.size or 0) > 0

    @property
    def holds_pictures(self) -> bool:
        """Whether it is one picture, or several end to end."""
        return self.container.format.name.endswith("_pipe") or self.is_in("image2", "mjpeg")

    def shown_width(self, stored: int) -> int:
        return max(round(stored * (self.stream.sample_aspect_ratio or 1)), 1)

    def packets(self) -> Packets:
        """Yield the stream's packets, up to the file's end or to damage that hides the rest."""
        for _ in range(1 + max(self.container.size or 0, 0) // RESYNC_BYTES):
            try:
                yield from (packet for packet in self.container.demux(self.stream) if packet.size)
            except BlockingIOError:
                continue
            except (av.FFmpegError, IndexError):  # IndexError: damage that looks like a new stream
                pass
            return

    def decode(self, packet: "av.Packet[av.VideoStream] | None") -> list[av.VideoFrame]:
        """Decode a packet and return the frames that are now ready. None drains the decoder."""
        codec = self.stream.codec_context
        try:
            return codec.decode(packet)
        except av.FFmpegError as error:
            # A decoder that refuses a frame size either keeps that size, or resets it to zero.
            if error.errno == errno.ERANGE or (error.errno == errno.EINVAL and not codec.width):
                raise too_large(self.path) from None
            raise
        finally:
            check_frame_size(self.path, codec.width, codec.height)


@contextmanager
def open_video(path: Path) -> Iterator[Video]:
    """Open `path` as a video. Neither its name nor its content can make FFmpeg open another."""
    guard = decoder_guard()
    if not PROBE_TAKES_OPTIONS:
        _check_header(path)
    with _open(path, {}, guard if PROBE_TAKES_OPTIONS else {}) as video:
        codec = video.stream.codec_context
        if not codec.width:  # FFmpeg resets a frame size over `max_pixels` to zero.
            _check_header(path)
        _check_size(video)
        codec.options = guard
        codec.thread_count = 1  # Most callers run files in parallel.
        if video.is_in(*INDEXED_FORMATS):
            _ignore_other_streams(video)
        try:
            yield video
        finally:
            # PyAV 17 can hang when it frees a decoder whose threads are still at work.
            codec.flush_buffers()


def picture_stream(container: InputContainer, path: Path | str) -> av.VideoStream:
    moving = moving_streams(container)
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


def moving_streams(container: InputContainer) -> list[av.VideoStream]:
    return [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]


def changes_setup(packet: "av.Packet[av.VideoStream]") -> bool:
    """Return whether a packet brings new decoder settings. Only the first one read has them."""
    return packet.is_keyframe and packet.has_sidedata("new_extradata")


def decoder_guard() -> dict[str, str]:
    """Decoders count their padding towards `max_pixels`, so allow an eighth more."""
    return {"max_pixels": str(MAX_FRAME_PIXELS * 9 // 8)}


def check_frame_size(path: Path | str, width: int, height: int) -> None:
    if width * height > MAX_FRAME_PIXELS:
        raise too_large(path, f" ({width} x {height})")


def check_count(path: Path, count: int) -> None:
    if count > MAX_FRAME_COUNT:
        raise VideoError(
            path, f"{count:,} frames are over the limit of {MAX_FRAME_COUNT:,}; ask for fewer"
        )


def check_sample_size(path: Path, count: int, width: int, height: int) -> None:
    if count * width * height * 3 > MAX_SAMPLE_BYTES:
        raise VideoError(
            path,
            f"{count:,} frames of {width} x {height} are over the limit of "
            f"{MAX_SAMPLE_BYTES / 2**30:g} GiB; ask for fewer",
        )


def too_large(path: Path | str, size: str = "") -> VideoError:
    limit = f"{MAX_FRAME_PIXELS / 1e6:g} megapixels"
    return VideoError(path, f"its frame size{size} is over the limit of {limit}; scale it down")


@contextmanager
def _open(path: Path, options: dict[str, str], probe_options: dict[str, str]) -> Iterator[Video]:
    if not stat.S_ISREG(path.stat().st_mode):
        raise VideoError(path, "not a regular file")
    # Given a file object, FFmpeg cannot take a colon for a protocol; given no protocols, it cannot
    # follow a playlist to other files or hosts.
    options = {**options, "protocol_whitelist": "none"}
    with path.open("rb") as file:
        try:
            container = av.open(
                file, "r", container_options=options, options=probe_options, **LENIENT_TAGS
            )
        except (av.FFmpegError, OSError):
            raise VideoError(path, _why_unreadable(path)) from None
        with container:
            yield Video(path, container, picture_stream(container, path))


def _check_header(path: Path) -> None:
    """Check the size that the file states, with no decoder allowed to run."""
    with _open(path, {"codec_whitelist": "none"}, {}) as video:
        _check_size(video)


def _ignore_other_streams(video: Video) -> None:
    for other in video.container.streams:
        if other is not video.stream and hasattr(other, "discard"):  # PyAV 17 lacks it.
            other.discard = av.stream.Discard.all


def _check_size(video: Video) -> None:
    codec = video.stream.codec_context
    width = max(codec.width, video.shown_width(codec.width))
    check_frame_size(video.path, width, codec.height)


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
