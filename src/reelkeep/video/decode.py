"""The two decoders: a quick one for intact files, and a careful one for any file.

The quick one gives up at anything unexpected. `FrameReader` chooses between them.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.frame import PictureType

from reelkeep.core.arrays import Ints, Pixels
from reelkeep.core.errors import VideoError
from reelkeep.core.machine import usable_cores
from reelkeep.video.container import INDEXED_FORMATS, Video, open_video
from reelkeep.video.display import Display
from reelkeep.video.index import FrameIndex, ShortcutError, packets_from
from reelkeep.video.rendering import Rendering

Numbered = Iterator[tuple[int, av.VideoFrame]]

# A seek has a cost of its own, so it must save at least this many frames.
SEEK_SAVES_FRAMES = 48
# Undamaged streams may lose a frame or two at their end to placeholders and decoder delay.
LOST_FRAMES_TOLERATED = 2
# An MPEG-4 packet of at most this size only repeats the previous frame.
REPEAT_BYTES = 16

# Codecs whose keyframes need nothing from earlier packets, such as a palette or a previous frame.
CODECS = {"h264", "hevc", "mpeg4", "vp8", "vp9", "av1", "prores", "mjpeg"}
QUICK_SEEK_SAVES_FRAMES = 3

MOST_THREADS = 4
# Simpler codecs decode a frame in less time than it takes to hand it to a thread.
FRAME_THREAD_CODECS = {"h264", "hevc"}
# Each thread must open the file and decode its first frame, which pays off only with this much
# work.
FRAMES_PER_THREAD = 16
PIXELS_PER_THREAD = 10_000_000


@dataclass
class FrameRun:
    """The numbers of the frames that are decoded in one pass, starting at the keyframe `key`."""

    key: int
    numbers: list[int] = field(default_factory=list)

    @property
    def length(self) -> int:
        return self.numbers[-1] - self.key + 1


class QuickDecoder:
    """Decodes runs in any order. Raises `ShortcutError` unless every frame comes as indexed."""

    def __init__(self, video: Video, index: FrameIndex, *renderings: Rendering) -> None:
        self.video, self.index, self.renderings = video, index, renderings
        self.displays: list[Display] = []  # One for each rendering, once a frame has been decoded.
        self.skips = False
        codec = video.stream.codec_context
        # Error concealment depends on what was decoded before, so damage must raise instead. The
        # H.264 decoder flags corrupt frames itself, and would raise at any seek into an open GOP.
        if codec.name != "h264":
            codec.options = {**codec.options, "err_detect": "explode"}

    def pictures(self, run: FrameRun) -> Iterator[Pixels]:
        return (self.displays[0].show(frame) for frame in self.frames(run))

    def frames(self, run: FrameRun) -> Iterator[av.VideoFrame]:
        repeats = Counter(run.numbers)
        numbers = list(repeats)
        # The file's first frame sets the size, and tells the decoder of its encoder's quirks.
        if not self.displays and run.key > 0:
            list(self.frames(FrameRun(0, [0])))
        elif not self.displays and numbers[0] > 0:
            numbers.insert(0, 0)
        for number, frame in zip(numbers, self._frames(run.key, numbers), strict=True):
            if not self.displays:
                self.displays = [Display.of(self.video, frame, each) for each in self.renderings]
                self.skips = self._may_skip(frame)
            yield from [frame] * repeats[number]

    def _frames(self, key: int, numbers: list[int]) -> Iterator[av.VideoFrame]:
        stamps = self.index.stamps[numbers].tolist()
        key_stamp = int(self.index.stamps[key])
        frames = self._decoded(key_stamp, set(stamps))
        whole = key == 0  # Containers may wrongly flag a frame as a keyframe.
        for stamp in stamps:
            for frame in frames:
                if frame.pts is None or frame.pts > stamp or frame.is_corrupt:
                    raise ShortcutError
                whole |= frame.pts == key_stamp and frame.pict_type == PictureType.I
                if frame.pts >= key_stamp and not whole:
                    raise ShortcutError
                if frame.pts == stamp:
                    yield frame
                    break
            else:
                raise ShortcutError

    def _decoded(self, key_stamp: int, wanted: set[int]) -> Iterator[av.VideoFrame]:
        codec = self.video.stream.codec_context
        try:
            for packet in packets_from(self.video, key_stamp):
                if self.skips:
                    codec.skip_frame = "DEFAULT" if packet.pts in wanted else "NONREF"
                wanted -= {packet.pts}
                yield from self.video.decode(packet)
                if self.skips and not wanted:
                    break  # Draining releases the last frame without decoding those after it.
            yield from self.video.decode(None)
        except av.FFmpegError:
            raise ShortcutError from None

    def _may_skip(self, first: av.VideoFrame) -> bool:
        """Return whether the decoder can safely skip non-reference frames."""
        codec = self.video.stream.codec_context
        # The two fields of an interlaced frame may come in two packets.
        if not self.index.reordered or first.interlaced_frame:
            return False
        if codec.name == "hevc":
            # With several temporal layers, a higher one may refer to such frames after all.
            record = codec.extradata or b""
            return len(record) > 21 and record[0] == 1 and (record[21] >> 3) & 7 == 1
        return codec.name == "h264"


def require_intact(video: Video, index: FrameIndex) -> None:
    codec = video.stream.codec_context.codec.canonical_name
    known = video.is_in(*INDEXED_FORMATS) and codec in CODECS
    if not known or index.by_position or index.cut_short or not np.diff(index.stamps).all():
        raise ShortcutError
    # AVI's timestamps count packets, so a packet that the scan missed shifts all later ones.
    if video.is_in("avi") and len(video.stream.index_entries) != len(index.stamps):
        raise ShortcutError


def plan_runs(index: FrameIndex, numbers: Ints) -> list[FrameRun]:
    runs: list[FrameRun] = []
    for number in numbers.tolist():
        key = index.keyframe_before(number)
        if not runs or key - runs[-1].numbers[-1] > QUICK_SEEK_SAVES_FRAMES:
            runs.append(FrameRun(key))
        runs[-1].numbers.append(number)
    return runs


def gather_frames(
    video: Video, index: FrameIndex, numbers: Ints, rendering: Rendering, threads: int
) -> list[Pixels]:
    """Decode the frames with these ascending numbers from an intact file.

    Runs that lie far apart get a decoder each. Otherwise the codec's own threads are used.
    """
    runs = plan_runs(index, numbers)
    codec, frames = video.stream.codec_context, sum(run.length for run in runs)
    worth = min(
        frames // FRAMES_PER_THREAD, frames * codec.width * codec.height // PIXELS_PER_THREAD
    )
    helpers = min(threads, len(runs), worth) - 1
    if helpers < 1:
        if threads > 1 and codec.name in FRAME_THREAD_CODECS:
            # One more thread than cores, as in FFmpeg: each thread often waits for another.
            codec.thread_type, codec.thread_count = "FRAME", threads + 1
        decoder = QuickDecoder(video, index, rendering)
        return [picture for run in runs for picture in decoder.pictures(run)]

    # With the longest runs first, the threads finish at about the same time.
    waiting = deque(sorted(enumerate(runs), key=lambda item: -item[1].length))
    done: list[list[Pixels]] = [[] for _ in runs]

    def work(own: Video) -> None:
        decoder = QuickDecoder(own, index, rendering)
        try:
            while item := _take(waiting):
                done[item[0]] = list(decoder.pictures(item[1]))
        finally:
            waiting.clear()  # After an error, the others stop too.

    def open_and_work() -> None:
        with open_video(video.path) as own:
            work(own)

    with ThreadPoolExecutor(helpers) as pool:
        futures = [pool.submit(open_and_work) for _ in range(helpers)]
        work(video)
        for future in futures:
            future.result()
    return [picture for pictures in done for picture in pictures]


def gather_for_each(
    video: Video, index: FrameIndex, numbers: Sequence[Ints], renderings: Sequence[Rendering]
) -> list[list[Pixels]]:
    """Decode an intact file once, and show each array of frame `numbers` in its own rendering."""
    wanted = sorted((number, owner) for owner, own in enumerate(numbers) for number in own)
    decoder, pictures = QuickDecoder(video, index, *renderings), [list[Pixels]() for _ in numbers]
    frames = chain.from_iterable(map(decoder.frames, plan_runs(index, np.array(wanted)[:, 0])))
    for frame, (_, owner) in zip(frames, wanted, strict=True):
        pictures[owner].append(decoder.displays[owner].show(frame))
    return pictures


def usable_threads() -> int:
    return min(usable_cores(), MOST_THREADS)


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
    """Carefully decode the frames with these ascending numbers, from any file.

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


def _take(waiting: deque[tuple[int, FrameRun]]) -> tuple[int, FrameRun] | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
