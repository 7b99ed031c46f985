"""Checking data without a model."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import VideoError
from reelkeep.core.parallel import ordered_map
from reelkeep.core.progress import Progress
from reelkeep.core.results import Problem
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.data.findings import Finding, Item, find_all
from reelkeep.data.identity import identify
from reelkeep.data.sources import DataSet
from reelkeep.video.reader import centres


@dataclass(frozen=True)
class Verdict:
    """The result of test decoding a clip.

    A `fault` makes the clip unusable. With `damage`, a part of it can still be used.
    """

    fault: str | None = None
    damage: str | None = None


@dataclass(frozen=True)
class CheckReport:
    """Counts of usable clips by class and split, problems, and warnings about damaged clips."""

    classes: dict[str, int]
    splits: dict[str, dict[str, int]]
    problems: list[Finding]
    warnings: list[Problem]


def try_clips(clips: Sequence[Clip], positions: Floats, progress: Progress) -> list[Verdict]:
    """Test each clip by decoding its frames at `positions`. The frames are not kept."""

    def verdict(clip: Clip) -> Verdict:
        try:
            return Verdict(clip.fault, None if clip.fault else clip.sample(positions).damage)
        except VideoError as error:
            return Verdict(error.problem.cause)

    verdicts = []
    with progress.stage("Checking clips", len(clips)) as advance:
        for result in ordered_map(verdict, clips):
            verdicts.append(result)
            advance()
    return verdicts


def check_data(data: DataSet, frames: int, progress: Progress) -> CheckReport:
    unusable: list[Finding] = []
    warnings: list[Problem] = []
    if isinstance(data, ClipSet):
        items, unusable, warnings = _inspect(data, frames, progress)
    else:
        items = list(map(Item, data.ids, data.labels, data.splits, data.hashes))
    rows = sorted((item.label, item.split) for item in items)
    splits = {
        split: dict(counts)
        for split in ("train", "val", "test")
        if (counts := Counter(label for label, of in rows if of == split))
    }
    classes = dict(Counter(label for label, _ in rows))
    return CheckReport(classes, splits, unusable + find_all(items), warnings)


def _inspect(
    data: ClipSet, frames: int, progress: Progress
) -> tuple[list[Item], list[Finding], list[Problem]]:
    """Return the usable clips, the unusable ones, and the damage found in the usable ones."""
    verdicts = try_clips(data.clips, centres(frames), progress)
    # Whole files are hashed, so that overlapping ranges of one recording can be detected.
    whole = (Clip(clip.path, fault=v.fault) for clip, v in zip(data.clips, verdicts, strict=True))
    files = identify(ClipSet(data.source, tuple(whole)), progress).clips
    items, unusable, damaged = [], [], []
    for clip, verdict, file in zip(data.clips, verdicts, files, strict=True):
        if file.fault:
            unusable.append(Finding(clip.name, file.fault, "unusable"))
            continue
        if verdict.damage:
            damaged.append(clip.problem(verdict.damage))
        span = clip.start_seconds or 0, clip.end_seconds or math.inf
        items.append(Item(clip.name, clip.label, clip.split, file.hash, *span))
    return items, unusable, damaged
