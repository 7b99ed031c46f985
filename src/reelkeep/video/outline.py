"""Indexing a long file only where it is sampled, by seeking through its container's own index."""

import math
from collections import deque
from dataclasses import replace

import av
import numpy as np

from reelkeep.core.arrays import Floats
from reelkeep.video.container import Packets, Video, changes_setup
from reelkeep.video.index import (
    RESTART_SECONDS,
    FrameIndex,
    cached_index,
    declared_seconds,
    frame_index,
    is_shuffled,
)
from reelkeep.video.seek import ShortcutError, packets_from

# Shorter files are quicker to scan.
LONG_SECONDS = 30
HEADER_ERROR_SECONDS = 1
# H.264 and HEVC store a frame behind at most 16 later ones, each in up to two packets.
LOOK_AHEAD = 33


def outline(video: Video) -> FrameIndex:
    """Index only the two ends of a long file, or all of any other. `video` must still be unread."""
    if index := cached_index(video.path):
        return index
    declared = declared_seconds(video)
    promised = declared or (video.container.duration or 0) / av.time_base
    if promised < LONG_SECONDS or not video.is_in("mov", "matroska") or is_shuffled(video):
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
