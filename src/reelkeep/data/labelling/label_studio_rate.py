"""The rate at which Label Studio counted frames: that of its Video tag, not that of the video."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from statistics import median_low
from typing import Any

from reelkeep.data.labelling.recording import Stretch

DEFAULT_FPS, TEMPLATE_FPS = 24, 25
MOST_DOUBT_SECONDS = 0.5
FPS_FIELDS = "fps", "framerate", "frame_rate"
VIDEO_TAG = re.compile(r"<Video\s[^>]*>", re.IGNORECASE)
FRAME_RATE = re.compile(r"""\bframerate\s*=\s*["']([^"']*)""", re.IGNORECASE)


def per_second(rate: Any) -> float:
    """Label Studio takes a rate below 1 for the seconds that a frame lasts."""
    try:
        if 0 < (number := float(rate)) < math.inf:
            return number if number >= 1 else round(1 / number, 6)
    except ValueError:
        pass
    raise ValueError(f"a task's frame rate is {rate!r}; give the right one as --fps")


def configured_rate(config: str, data: Mapping[str, Any]) -> float | None:
    """Read the rate from the labelling interface, which only some exports include."""
    if not (tag := VIDEO_TAG.search(config)):
        return None
    written = found[1].lower() if (found := FRAME_RATE.search(tag[0])) else ""
    return per_second((data.get(written[1:]) if written[:1] == "$" else written) or DEFAULT_FPS)


def measured_rate(values: Iterable[Mapping[str, Any]]) -> float | None:
    """A box gives the time of each keyframe, or the video's length in both frames and seconds."""
    for value in values:
        if timed := [each for each in value.get("sequence") or () if each.get("time")]:
            return per_second(round(timed[-1]["frame"] / timed[-1]["time"], 3))
        if value.get("framesCount") and value.get("duration"):
            return per_second(round(value["framesCount"] / value["duration"], 3))
    return None


def field_rate(data: Mapping[str, Any]) -> float | None:
    return next((per_second(data[key]) for key in FPS_FIELDS if data.get(key)), None)


def assumed_rate(stretches: Sequence[Stretch], video_fps: float | None) -> float:
    """Choose among the likely rates, if it matters little which of them is right."""
    rates = [DEFAULT_FPS, TEMPLATE_FPS, *([video_fps] if video_fps else [])]
    ends = (each.end + 1 if each.end is not None else each.start or 0 for each in stretches)
    last = max(ends, default=0)
    if (doubt := round(last / min(rates) - last / max(rates), 6)) > MOST_DOUBT_SECONDS:
        own = f", and the video has {video_fps:.4g}" if video_fps else ""
        raise ValueError(
            f"it does not say at what rate Label Studio counted frames. The default is "
            f"{DEFAULT_FPS} a second, the video template sets {TEMPLATE_FPS}{own}, which puts "
            f"frame {last:.0f} up to {doubt:.1f} s apart. Give the frameRate of the Video tag in "
            f"the project's labelling interface as --fps, or --fps {DEFAULT_FPS} if it has none"
        )
    return median_low(rates)
