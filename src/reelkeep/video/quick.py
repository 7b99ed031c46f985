"""The fast path: decoding chosen frames of an intact file. It gives up at anything unexpected."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import av
import numpy as np
from av.video.frame import PictureType

from reelkeep.core.arrays import Ints, Pixels
from reelkeep.video.container import INDEXED_FORMATS, Video
from reelkeep.video.display import Display
from reelkeep.video.index import FrameIndex
from reelkeep.video.rendering import Rendering
from reelkeep.video.seek import ShortcutError, packets_from

# Codecs whose keyframes need nothing from earlier packets, such as a palette or a previous frame.
CODECS = {"h264", "hevc", "mpeg4", "vp8", "vp9", "av1", "prores", "mjpeg"}
SEEK_SAVES_FRAMES = 3


@dataclass
class FrameRun:
    """The numbers of the frames that are decoded in one pass, starting at the keyframe `key`."""

    key: int
    numbers: list[int] = field(default_factory=list)

    @property
    def length(self) -> int:
        return self.numbers[-1] - self.key + 1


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
        if not runs or key - runs[-1].numbers[-1] > SEEK_SAVES_FRAMES:
            runs.append(FrameRun(key))
        runs[-1].numbers.append(number)
    return runs


class QuickDecoder:
    """Decodes runs in any order. Raises `ShortcutError` unless every frame comes as indexed."""

    def __init__(self, video: Video, index: FrameIndex, rendering: Rendering) -> None:
        self.video, self.index, self.rendering = video, index, rendering
        self.display: Display | None = None
        self.skips = False
        codec = video.stream.codec_context
        # Error concealment depends on what was decoded before, so damage must raise instead. The
        # H.264 decoder flags corrupt frames itself, and would raise at any seek into an open GOP.
        if codec.name != "h264":
            codec.options = {**codec.options, "err_detect": "explode"}

    def pictures(self, run: FrameRun) -> Iterator[Pixels]:
        repeats = Counter(run.numbers)
        numbers = list(repeats)
        # The file's first frame sets the size, and tells the decoder of its encoder's quirks.
        if self.display is None and run.key > 0:
            list(self.pictures(FrameRun(0, [0])))
        elif self.display is None and numbers[0] > 0:
            numbers.insert(0, 0)
        for number, frame in zip(numbers, self._frames(run.key, numbers), strict=True):
            if self.display is None:
                self.display = Display.of(self.video, frame, self.rendering)
                self.skips = self._may_skip(frame)
            for _ in range(repeats[number]):
                yield self.display.show(frame)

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
