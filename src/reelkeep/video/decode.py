"""The slow path: decoding chosen frames of any file, even with damage or without timestamps."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import av
from av.video.frame import PictureType

from reelkeep.core.arrays import Ints, Pixels
from reelkeep.core.errors import VideoError
from reelkeep.video.container import INDEXED_FORMATS, Video, open_video
from reelkeep.video.display import Display
from reelkeep.video.index import FrameIndex
from reelkeep.video.rendering import Rendering
from reelkeep.video.seek import ShortcutError

Numbered = Iterator[tuple[int, av.VideoFrame]]

# A seek has a cost of its own, so it must save at least this many frames.
SEEK_SAVES_FRAMES = 48
# Undamaged streams may lose a frame or two at their end to placeholders and decoder delay.
LOST_FRAMES_TOLERATED = 2
# An MPEG-4 packet of at most this size only repeats the previous frame.
REPEAT_BYTES = 16


class Decoded(NamedTuple):
    """A decoded picture, with what is needed to detect damage.

    `reached` is the number of the last frame decoded so far. `lag` is by how many frames the
    picture is behind the one that was asked for.
    """

    picture: Pixels
    reached: int
    lag: int


def decode_frames(
    path: Path, index: FrameIndex, numbers: Ints, rendering: Rendering
) -> Iterator[Decoded]:
    """Yield the frames with these ascending numbers.

    Where a frame does not decode, the one before it stays on screen, as in a player.
    """
    done = 0
    try:
        for decoded in _decode(path, index, numbers, rendering, seek=not index.by_position):
            yield decoded
            done += 1
    except ShortcutError:
        yield from _decode(path, index, numbers[done:], rendering, seek=False)


def _decode(
    path: Path, index: FrameIndex, numbers: Ints, rendering: Rendering, seek: bool
) -> Iterator[Decoded]:
    with open_video(path) as video:
        repeats: set[int] = set()
        frames = _numbered(video, index, repeats)
        current = next(frames, None)
        if current is None:
            raise VideoError(path, "none of its frames can be decoded")
        display = Display.of(video, current[1], rendering)
        ahead = None
        for number in map(int, numbers):
            key = index.keyframe_before(number)
            if seek and key - (ahead or current)[0] >= SEEK_SAVES_FRAMES:
                frames = _seek(video, index, key, repeats)
                current, ahead = next(frames, None), None
                # A stream with periodic intra refresh flags keyframes that are not whole pictures.
                if current is None or current[0] > number or current[1].pict_type == PictureType.P:
                    raise ShortcutError
            while current[0] < number:
                ahead = ahead or next(frames, None)
                if ahead is None or ahead[0] > number:
                    break
                current, ahead = ahead, None
            # A stream that is read by position may repeat any frame on purpose.
            lag = 0 if index.by_position or number in repeats else number - current[0]
            yield Decoded(display.show(current[1]), (ahead or current)[0], lag)


def _seek(video: Video, index: FrameIndex, key: int, repeats: set[int]) -> Numbered:
    # Some containers seek by decoding time, which runs a little ahead, or to any packet near the
    # time. Aiming a few frames early lands at or before the keyframe, which is then waited for.
    aim = key if video.is_in(*INDEXED_FORMATS) else max(key - 16, 0)
    try:
        video.container.seek(int(index.stamps[aim]), stream=video.stream)
    except av.FFmpegError:
        raise ShortcutError from None
    return _numbered(video, index, repeats, from_keyframe=True)


def _numbered(
    video: Video, index: FrameIndex, repeats: set[int], from_keyframe: bool = False
) -> Numbered:
    """Yield decoded frames in display order, each with its number in the index.

    The numbers of packets that only repeat the previous frame are added to `repeats`.
    """
    fed, delay, number = -1, None, -1
    is_mpeg4 = video.stream.codec_context.name == "mpeg4"
    for packet in chain(video.packets(), [None]):  # None drains the decoder.
        if packet is not None:
            from_keyframe &= not packet.is_keyframe
            if from_keyframe:
                continue
            fed += not packet.is_discard
        try:
            decoded = video.decode(packet)
        except av.FFmpegError:
            continue
        if packet is not None and packet.size <= REPEAT_BYTES and is_mpeg4 and not decoded:
            repeats.add(index.number(packet.pts or 0))
        for frame in decoded:
            if index.by_position or frame.pts is None:
                # The decoder's output lags by a fixed number of packets, and a packet that only
                # repeats a frame gives no output.
                delay = fed if delay is None else delay
                number = max(number + 1, fed - delay)
            else:
                number = index.number(frame.pts)
            if number >= 0:
                yield number, frame
