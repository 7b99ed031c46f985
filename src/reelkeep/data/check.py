"""Checking data without a model."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import VideoError
from reelkeep.core.parallel import ordered_map
from reelkeep.core.progress import Progress
from reelkeep.core.results import Problem
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.data.findings import Finding, Item, find_all
from reelkeep.data.identity import identify
from reelkeep.data.sources import DataSet
from reelkeep.video.ranges import survey_ranges
from reelkeep.video.reader import centres
from reelkeep.video.rendering import PLAIN, Rendering

FEWEST_RANGES_SURVEYED = 4


@dataclass(frozen=True)
class Verdict:
    """The result of test decoding a clip.

    A `fault` makes the clip unusable. With `damage`, a part of it can still be used.
    """

    fault: str | None = None
    damage: str | None = None
    doubts: tuple[str, ...] = ()


@dataclass(frozen=True)
class CheckReport:
    """Counts of usable clips by class and split, problems, and warnings about damaged clips."""

    classes: dict[str, int]
    splits: dict[str, dict[str, int]]
    problems: list[Finding]
    warnings: list[Problem]


def try_clips(
    clips: Sequence[Clip], positions: Floats, rendering: Rendering, progress: Progress
) -> list[Verdict]:
    """Test each clip by decoding its frames at `positions`, or by a survey of its file's ranges."""
    ranges = defaultdict(list)
    for row, clip in enumerate(clips):
        if clip.is_range and not clip.fault:
            ranges[clip.path].append(row)
    shared = [rows for rows in ranges.values() if len(rows) >= FEWEST_RANGES_SURVEYED]

    def survey(rows: list[int]) -> dict[int, Verdict]:
        times = [(clips[row].start_seconds, clips[row].end_seconds) for row in rows]
        found = zip(
            rows, survey_ranges(clips[rows[0]].path, times, positions, rendering), strict=True
        )
        return {row: Verdict(doubts=doubts) for row, doubts in found if doubts is not None}

    def sampled(row: int) -> dict[int, Verdict]:
        if fault := clips[row].fault:
            return {row: Verdict(fault)}
        try:
            sample = clips[row].sample(positions, rendering)
        except VideoError as error:
            return {row: Verdict(error.problem.cause)}
        return {row: Verdict(None, sample.damage, sample.doubts)}

    verdicts: dict[int, Verdict] = {}
    rest = (row for row in range(len(clips)) if row not in verdicts)
    with progress.stage("Checking clips", len(clips)) as advance:
        for found in chain(ordered_map(survey, shared), ordered_map(sampled, rest)):
            verdicts |= found
            for _ in found:
                advance()
    return [verdicts[row] for row in range(len(clips))]


def check_data(
    data: DataSet, frames: int, progress: Progress, rendering: Rendering = PLAIN
) -> CheckReport:
    findings: list[Finding] = []
    warnings: list[Problem] = []
    if isinstance(data, ClipSet):
        items, findings, warnings = _inspect(data, frames, rendering, progress)
    else:
        items = list(map(Item, data.ids, data.labels, data.splits, data.hashes))
    rows = sorted((item.label, item.split) for item in items)
    splits = {
        split: dict(counts)
        for split in ("train", "val", "test")
        if (counts := Counter(label for label, of in rows if of == split))
    }
    classes = dict(Counter(label for label, _ in rows))
    return CheckReport(classes, splits, findings + find_all(items), warnings)


def _inspect(
    data: ClipSet, frames: int, rendering: Rendering, progress: Progress
) -> tuple[list[Item], list[Finding], list[Problem]]:
    """Return the usable clips, the unusable and doubtful ones, and the damage that was found."""
    verdicts = try_clips(data.clips, centres(frames), rendering, progress)
    # Whole files are hashed, so that overlapping ranges of one recording can be detected.
    whole = (Clip(clip.path, fault=v.fault) for clip, v in zip(data.clips, verdicts, strict=True))
    files = identify(ClipSet(data.source, tuple(whole)), progress).clips
    items, findings, damaged = [], [], []
    for clip, verdict, file in zip(data.clips, verdicts, files, strict=True):
        if file.fault:
            findings.append(Finding(clip.name, file.fault, "unusable"))
            continue
        if verdict.damage:
            damaged.append(clip.problem(verdict.damage))
        findings += (Finding(clip.name, cause, "doubtful") for cause in verdict.doubts)
        span = clip.start_seconds or 0, clip.end_seconds or math.inf
        items.append(Item(clip.name, clip.label, clip.split, file.hash, *span))
    return items, findings, damaged
