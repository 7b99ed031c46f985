"""When each frame is on screen, measured from the packets because headers are often wrong."""

import re
from array import array
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from reelkeep.core.arrays import Floats, Ints
from reelkeep.core.errors import VideoError
from reelkeep.video.container import open_video, packets

FALLBACK_RATE = 25
MISSING = -(2**63)


@dataclass(frozen=True)
class FrameIndex:
    """`stamps` are the frames' timestamps in display order, in ticks of `tick_seconds`.

    With `by_position`, the stamps on decoded frames cannot be trusted: a frame's place in the
    stream tells which one it is, so the stream must be decoded from its start.
    """

    stamps: Ints
    keyframes: Ints
    tick_seconds: float
    duration_seconds: float
    by_position: bool
    declared_seconds: float | None

    @property
    def seconds(self) -> Floats:
        """Each frame's start, from the start of the first."""
        ticks: Floats = (self.stamps - self.stamps[0]).astype(np.float64)
        return ticks * self.tick_seconds

    def number(self, stamp: int) -> int:
        """The frame on screen at a timestamp; -1 before the first."""
        return int(np.searchsorted(self.stamps, stamp, side="right")) - 1

    def on_screen(self, seconds: Floats) -> Ints:
        # The margin keeps a time that falls exactly on a frame's start in that frame.
        return np.searchsorted(self.seconds, seconds + 1e-6, side="right") - 1

    @property
    def cut_short(self) -> bool:
        end = self.duration_seconds + max(int(self.stamps[0]), 0) * self.tick_seconds
        return self.declared_seconds is not None and end < 0.9 * self.declared_seconds - 0.1


def frame_index(path: Path) -> FrameIndex:
    """Index a file, once for all the time ranges that are read from it."""
    status = path.stat()
    return _scan(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=16)
def _scan(path: Path, _version: tuple[int, ...]) -> FrameIndex:
    with open_video(path) as (container, stream):
        rows = array("q")
        for packet in packets(container, stream):
            if not packet.is_discard:  # An edit list hides these.
                pts, dts = (MISSING if t is None else t for t in (packet.pts, packet.dts))
                rows.extend((pts, dts, packet.duration or 0, packet.is_keyframe))
        if not rows:
            raise VideoError(path, "its video stream holds no frames")
        shown, decoded, lengths, is_key = np.frombuffer(rows, np.int64).reshape(-1, 4).T
        tick = float(stream.time_base or 1)
        usual = max(round(1 / float(stream.guessed_rate or FALLBACK_RATE) / tick), 1)

        # Raw streams have no clock, and in joined recordings it starts again.
        no_clock = bool((shown == MISSING).any() or (np.diff(shown) * tick < -10).any())
        no_clock |= bool((np.diff(decoded[decoded != MISSING]) * tick < -0.5).any())
        # AVI stores only the order of decoding; packed B-frames keep that fault when remuxed.
        codec = stream.codec_context
        shuffled = codec.has_b_frames and (container.format.name == "avi" or codec.name == "mpeg4")
        # A program stream stamps only some frames, and after a seek the others are guessed wrong.
        shuffled |= container.format.name == "mpeg"
        if no_clock:
            lengths = np.where(lengths > 0, lengths, usual)
            shown = np.cumsum(lengths) - lengths
        elif container.format.name == "avi" and (decoded != MISSING).all():
            shuffled = shuffled or bool((shown != decoded).any())
            shown = decoded
        stamps = np.sort(shown)
        last = int(lengths[np.argmax(shown)])
        if last <= 0:
            last = int(np.median(np.diff(stamps))) if len(stamps) > 1 else usual
        return FrameIndex(
            stamps=stamps,
            keyframes=np.sort(shown[is_key == 1]),
            tick_seconds=tick,
            duration_seconds=float(stamps[-1] - stamps[0] + max(last, 1)) * tick,
            by_position=no_clock or shuffled,
            declared_seconds=_declared_seconds(container, stream),
        )


def _declared_seconds(container: InputContainer, stream: av.VideoStream) -> float | None:
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3])  # Matroska's way.
    if container.duration and len(container.streams) == 1:  # Audio may outlast the picture.
        return float(container.duration / av.time_base)
    return None
