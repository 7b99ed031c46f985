"""When each frame is on screen, measured from the packets because headers are often wrong."""

import math
import re
from array import array
from collections import deque
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from reelkeep.core.arrays import Floats, Ints
from reelkeep.core.errors import VideoError
from reelkeep.video.container import Packets, Video, changes_setup, open_video

FALLBACK_RATE = 25
MISSING = -(2**63)
# A keyframe whose timestamp jumps back by more than this means that the clock has restarted. Other
# frames may jump back that far next to a pause.
RESTART_SECONDS = 10
# For a file within both limits, the packets read for the index are kept for decoding.
HELD_BYTES = 4 * 2**20
HELD_PACKETS = 2000
PAUSE_SECONDS, PAUSE_FRAMES = 2, 4  # A gap longer than both counts as a pause.

# Seeks go by decoding time, which runs ahead of display time, so the keyframe found may be shown
# too late. The seek is then tried again, this much earlier.
EARLIER_BY_SECONDS = (0, 0.25, 2, 16)

# Shorter files are quicker to scan.
LONG_SECONDS = 30
HEADER_ERROR_SECONDS = 1
# H.264 and HEVC store a frame behind at most 16 later ones, each in up to two packets.
LOOK_AHEAD = 33


class ShortcutError(Exception):
    """The fast path met something unexpected, so the caller must fall back to the slow one."""


@dataclass(frozen=True)
class FrameIndex:
    """The timestamps of a file's frames. `stamps` is in display order, in `tick_seconds` units.

    With `by_position`, the timestamps of decoded frames cannot be trusted: a frame is identified by
    its position in the stream, so the stream must be decoded from its start. With `reordered`,
    frames are stored out of display order. An index that is not `complete` covers only some
    stretches of the file, including the first and the last.
    """

    stamps: Ints
    keyframes: Ints
    tick_seconds: float
    duration_seconds: float
    by_position: bool
    declared_seconds: float | None
    reordered: bool
    complete: bool = True

    @property
    def seconds(self) -> Floats:
        """Each frame's start time, counted from the first frame."""
        ticks: Floats = (self.stamps - self.stamps[0]).astype(np.float64)
        return ticks * self.tick_seconds

    def number(self, stamp: int) -> int:
        """Return the number of the frame on screen at a timestamp, or -1 before the first."""
        return int(np.searchsorted(self.stamps, stamp, side="right")) - 1

    def keyframe_before(self, number: int) -> int:
        """Return the number of the keyframe at which decoding must start to reach this frame."""
        earlier = int(np.searchsorted(self.keyframes, self.stamps[number], side="right"))
        return self.number(int(self.keyframes[earlier - 1])) if earlier else 0

    def on_screen(self, seconds: Floats) -> Ints:
        # The margin keeps a time that falls exactly on a frame's start in that frame.
        return np.searchsorted(self.seconds, seconds + 1e-6, side="right") - 1

    def pauses(self, seconds: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """Return since when the frame at each time has been on screen, and whether that is long."""
        starts = self.seconds
        usual = np.median(np.diff(starts)) if len(starts) > 1 else np.inf
        since = starts[self.on_screen(seconds)]
        return since, seconds - since > max(PAUSE_SECONDS, PAUSE_FRAMES * usual)

    @property
    def missing_seconds(self) -> float:
        """How much earlier the frames end than the header says."""
        end = self.duration_seconds + max(int(self.stamps[0]), 0) * self.tick_seconds
        return (self.declared_seconds or end) - end

    @property
    def cut_short(self) -> bool:
        return self.missing_seconds > 0.1 * (self.declared_seconds or 0) + 0.1


def frame_index(path: Path, unread: Video | None = None) -> FrameIndex:
    """Index a file. The index is cached, so that all time ranges of one file share it.

    If the file is open and not yet read, pass it as `unread` to save opening it again.
    """
    kept = _slot(path)
    if not kept:
        with nullcontext(unread) if unread else open_video(path) as video:
            kept.append(_scan(video, _held_if_few(video)))
    return kept[0]


def outline(video: Video) -> FrameIndex:
    """Index only the two ends of a long file, or all of any other. `video` must still be unread."""
    if index := _cached_index(video.path):
        return index
    declared = declared_seconds(video)
    promised = declared or (video.container.duration or 0) / av.time_base
    if promised < LONG_SECONDS or not video.is_in("mov", "matroska") or _is_shuffled(video):
        return frame_index(video.path, video)
    survey = _Survey(video)
    survey.read_past(-math.inf)
    if not survey.places:
        raise ShortcutError
    first = min(survey.places)
    survey.seek(first + round(promised / survey.tick))
    survey.read_past(math.inf)
    stamps = np.array(sorted(survey.places))
    end = (survey.last + survey.last_length) * survey.tick
    duration = float(survey.last - first + survey.last_length) * survey.tick
    # Headers count from the first frame or from zero. Audio may outlast the video.
    error = min(abs(duration - promised), abs(end - promised))
    if error > HEADER_ERROR_SECONDS or survey.last_length <= 0 or stamps[0] != first:
        raise ShortcutError
    return FrameIndex(
        stamps=stamps,
        keyframes=np.array(sorted(survey.keyframes), np.int64),
        tick_seconds=survey.tick,
        duration_seconds=duration,
        by_position=False,
        declared_seconds=declared,
        reordered=survey.reordered,
        complete=False,
    )


def with_times(video: Video, index: FrameIndex, seconds: Floats) -> FrameIndex:
    """Extend `index` with the frames on screen at ascending `seconds`, back to their keyframes."""
    if index.complete:
        return index
    survey, first, entries = _Survey(video), int(index.stamps[0]), video.stream.index_entries
    for time in seconds.tolist():
        # One tick of margin on either side allows for rounding.
        stamp = first + int((time + 1e-6) / index.tick_seconds)
        key = entries.search_timestamp(stamp)
        if not survey.recent or (key >= 0 and entries[key].timestamp > survey.last):
            survey.seek(max(stamp - 1, first))
        survey.read_past(stamp + 1)
    stamps = np.union1d(index.stamps, np.fromiter(survey.places, np.int64))
    if stamps[0] != first or stamps[-1] != index.stamps[-1]:
        raise ShortcutError
    keyframes = np.union1d(index.keyframes, np.fromiter(survey.keyframes, np.int64))
    return replace(
        index, stamps=stamps, keyframes=keyframes, reordered=index.reordered or survey.reordered
    )


def index_from(video: Video, packets: Packets) -> FrameIndex:
    """Index a file from all its packets, which the caller reads anyway, and cache the index."""
    index = _scan(video, packets)
    _slot(video.path)[:] = [index]
    return index


def packets_from(video: Video, stamp: int) -> Packets:
    """Return the packets from a keyframe shown at or before `stamp`, and reset the decoder."""
    if video.held:
        starts = [i for i, packet in enumerate(video.held) if _starts_by(packet, stamp)]
        if not starts:
            raise ShortcutError
        video.stream.codec_context.flush_buffers()
        return islice(video.held, starts[-1], None)
    for seconds in EARLIER_BY_SECONDS:
        try:
            aim = stamp - round(seconds / float(video.stream.time_base or 1))
            video.container.seek(aim, stream=video.stream)
        except (av.FFmpegError, OverflowError):
            break
        packets = video.packets()
        first = next(packets, None)
        if first is not None and _starts_by(first, stamp):
            return chain([first], packets)
    raise ShortcutError


def declared_seconds(video: Video) -> float | None:
    container, stream = video.container, video.stream
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3])  # Matroska's way.
    if container.duration and len(container.streams) == 1:  # Audio may outlast the picture.
        return float(container.duration / av.time_base)
    return None


def _is_shuffled(video: Video) -> bool:
    """Return whether the headers show that decoded frames will carry each other's timestamps."""
    codec = video.stream.codec_context
    # AVI stores only the order of decoding; packed B-frames keep that fault when remuxed.
    if codec.has_b_frames and (video.is_in("avi") or codec.name == "mpeg4"):
        return True
    # An MPEG program stream stamps only some frames; after a seek, the others are guessed wrong.
    return video.is_in("mpeg")


def _cached_index(path: Path) -> FrameIndex | None:
    return next(iter(_slot(path)), None)


def _slot(path: Path) -> list[FrameIndex]:
    status = path.stat()
    return _kept(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=64)
def _kept(_path: Path, _version: tuple[int, ...]) -> list[FrameIndex]:
    """Return the cache slot for one version of a file: a list that is empty or holds its index."""
    return []


def _scan(video: Video, packets: Packets) -> FrameIndex:
    stream = video.stream
    rows = array("q")
    for packet in packets:
        if not packet.is_discard:  # An edit list hides these.
            pts = MISSING if packet.pts is None else packet.pts
            dts = MISSING if packet.dts is None else packet.dts
            rows.extend((pts, dts, packet.duration or 0, packet.is_keyframe))
    if not rows:
        raise VideoError(video.path, "its video stream holds no frames")
    shown, decoded, lengths, is_key = np.frombuffer(rows, np.int64).reshape(-1, 4).T
    tick = float(stream.time_base or 1)
    usual = max(round(1 / float(stream.guessed_rate or FALLBACK_RATE) / tick), 1)

    # Raw streams have no timestamps, and in concatenated recordings the timestamps restart.
    restarts = (np.diff(shown) * tick < -RESTART_SECONDS) & (is_key[1:] == 1)
    no_clock = bool((shown == MISSING).any() or restarts.any())
    no_clock |= bool((np.diff(decoded[decoded != MISSING]) * tick < -0.5).any())
    shuffled = _is_shuffled(video)
    if no_clock:
        lengths = np.where(lengths > 0, lengths, usual)
        shown = np.cumsum(lengths) - lengths
    elif video.is_in("avi") and (decoded != MISSING).all():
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
        declared_seconds=declared_seconds(video),
        reordered=bool((np.diff(shown) < 0).any()),
    )


def _held_if_few(video: Video) -> Packets:
    packets = video.packets()
    if video.path.stat().st_size > HELD_BYTES:
        return packets
    first = list(islice(packets, HELD_PACKETS))
    if len(first) < HELD_PACKETS and not any(map(changes_setup, first)):
        video.held.extend(first)
    return chain(first, packets)


def _starts_by(packet: "av.Packet[av.VideoStream]", stamp: int) -> bool:
    return packet.is_keyframe and packet.pts is not None and packet.pts <= stamp


class _Survey:
    """Records packets' timestamps. Raises `ShortcutError` at any that no intact file has."""

    def __init__(self, video: Video) -> None:
        self.video = video
        self.tick = float(video.stream.time_base or 1)
        self.packets: Packets = video.packets()
        self.recent: deque[int] = deque(maxlen=LOOK_AHEAD)
        self.places: dict[int, int | None] = {}
        self.keyframes: set[int] = set()
        self.last, self.last_length = -(2**63), 0
        self.reordered = False

    def seek(self, stamp: int) -> None:
        self.packets = packets_from(self.video, stamp)
        self.recent.clear()

    def read_past(self, stamp: float) -> None:
        """Read on until no later packet can hold a frame shown at or before `stamp`."""
        while len(self.recent) < LOOK_AHEAD or self.recent[0] <= stamp or min(self.recent) <= stamp:
            packet = next(self.packets, None)
            if packet is None:
                return
            if not packet.is_discard:  # An edit list hides these.
                self._note(packet)

    def _note(self, packet: "av.Packet[av.VideoStream]") -> None:
        stamp = packet.pts
        if stamp is None or changes_setup(packet):
            raise ShortcutError
        if self.places.setdefault(stamp, packet.pos) != packet.pos:
            raise ShortcutError
        if self.recent and stamp < self.recent[-1]:
            self.reordered = True
            if packet.is_keyframe and (self.recent[-1] - stamp) * self.tick > RESTART_SECONDS:
                raise ShortcutError
        self.recent.append(stamp)
        if packet.is_keyframe:
            self.keyframes.add(stamp)
        if stamp > self.last:
            self.last, self.last_length = stamp, packet.duration or 0
