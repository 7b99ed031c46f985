"""How long clips are."""

import math
from collections.abc import Sequence
from pathlib import Path

from reelkeep.core.errors import VideoError
from reelkeep.core.parallel import ordered_map
from reelkeep.data.clips import Clip
from reelkeep.video.reader import duration_seconds


def clip_seconds(clips: Sequence[Clip]) -> list[float]:
    """0 where it is not known, as for a frame folder."""
    paths = list(dict.fromkeys(clip.path for clip in clips))
    files = dict(zip(paths, ordered_map(_file_seconds, paths), strict=True))
    return [
        max(min(clip.end_seconds or math.inf, files[clip.path]) - (clip.start_seconds or 0), 0)
        for clip in clips
    ]


def _file_seconds(path: Path) -> float:
    try:
        return duration_seconds(path) or 0
    except VideoError:
        return 0
