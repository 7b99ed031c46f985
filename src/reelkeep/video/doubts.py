"""Signs that a clip, though it can be read, is not what the user takes it for."""

from collections.abc import Iterator, Sequence

import numpy as np

from reelkeep.core.arrays import Floats, Pixels
from reelkeep.video.container import Video, moving_streams
from reelkeep.video.display import grey_bits
from reelkeep.video.index import FALLBACK_RATE, FrameIndex

STILL = "a single picture, which shows no movement; give a video, or a folder with all its frames"
LEVELS = "give the setting levels=auto, or levels=LOW,HIGH in the file's own values"
# Out of 255 levels: the least that deep pixels should span, and that any picture should reach.
LEAST_CONTRAST, LEAST_BRIGHTNESS = 64, 32
# People round the end of a range up to a whole second.
OVERSHOOT_SECONDS = 1
MOST_PAUSED_SHARE = 0.25


def about_streams(video: Video) -> Iterator[str]:
    """Streams of a single picture, such as thumbnails and chapter images, do not count."""
    streams = [each for each in moving_streams(video.container) if each.frames != 1]
    if len(streams) > 1 and video.stream in streams:
        yield (
            f"it has {len(streams)} video streams, and only number "
            f"{streams.index(video.stream) + 1} is read; save the one that you mean as its own file"
        )
    yield from about_rate(video)


def about_rate(video: Video) -> Iterator[str]:
    """A single picture has no rate either, but needs none."""
    if video.is_raw and not video.stream.codec_context.framerate and not _is_one_picture(video):
        yield (
            f"it states no frame rate, so its times are guessed at {FALLBACK_RATE} frames per "
            "second; give it the true rate with `ffmpeg -r RATE -i RAW -c copy OUT.mkv`"
        )


def _is_one_picture(video: Video) -> bool:
    return video.holds_pictures and not video.is_in("mjpeg")


def deep_bits(video: Video) -> int:
    """Return the bits of grey pixels that have more than 8, or else 0."""
    bits = grey_bits(video.stream.codec_context.format)
    return bits if bits > 8 else 0


def about_levels(frames: Sequence[Pixels], bits: int) -> Iterator[str]:
    """`bits` is the depth of the stored values, if that is over 8."""
    darkest, brightest = 255, 0
    for frame in frames:
        darkest, brightest = min(darkest, int(frame.min())), max(brightest, int(frame.max()))
        if brightest - darkest >= LEAST_CONTRAST:
            return
    if bits:
        yield f"its {bits}-bit values come out almost flat; {LEVELS}"
    elif darkest < brightest < LEAST_BRIGHTNESS and len(frames) > 1:  # One may be of a fade.
        yield f"it is very dark, with no level above {brightest} of 255; {LEVELS}"


def about_times(index: FrameIndex, seconds: Floats, end: float) -> Iterator[str]:
    """`seconds` are the times that were sampled, of a range that was to run until `end`."""
    if index.complete and len(index.stamps) == 1:
        yield STILL
        return
    if index.duration_seconds + OVERSHOOT_SECONDS < end < np.inf and not index.cut_short:
        yield (
            f"the range runs past the end, since the video ends at {index.duration_seconds:g} s; "
            "if these are frame numbers, call the columns start_frame and end_frame"
        )
    since, paused = index.pauses(seconds)
    if paused.sum() > max(MOST_PAUSED_SHARE * len(seconds), 1):
        yield (
            f"its timestamps have a gap after {since[paused][0]:.1f} s, so the same frame is read "
            "several times; if the clock jumped there, re-encode the file or give a time range"
        )
