"""Checking data without a model: unusable clips, duplicates, conflicts and leaks."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Literal, NamedTuple

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import VideoError
from reelkeep.core.machine import ordered_map
from reelkeep.core.progress import Progress
from reelkeep.core.results import Problem
from reelkeep.core.text import counted
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.data.identity import identify
from reelkeep.data.names import lookalikes
from reelkeep.data.sources import DataSet
from reelkeep.video.reader import centres
from reelkeep.video.rendering import PLAIN, Rendering

Kind = Literal["unusable", "doubtful", "duplicate", "conflict", "leak", "small", "lookalike"]
FEWEST_CLIPS = 3


@dataclass(frozen=True)
class Finding(Problem):
    kind: Kind


class Item(NamedTuple):
    """A clip or a row of features. `content` is a hash of its whole file, or of the row."""

    name: str
    label: str
    split: str
    content: str
    start_seconds: float = 0
    end_seconds: float = math.inf

    @property
    def identity(self) -> tuple[str, float, float]:
        return self.content, self.start_seconds, self.end_seconds


def find_all(items: Sequence[Item]) -> list[Finding]:
    classes: defaultdict[str, list[Item]] = defaultdict(list)
    for item in items:
        classes[item.label].append(item)
    ordered = dict(sorted(classes.items()))
    return [
        *_duplicates(items),
        *_conflicts(items),
        *_leaks(items),
        *_small(ordered, any(item.split == "train" for item in items)),
        *_lookalikes(ordered),
    ]


def _duplicates(items: Sequence[Item]) -> Iterator[Finding]:
    firsts: dict[object, int] = {}
    for at, item in enumerate(items):
        if (first := firsts.setdefault((item.identity, item.label, item.split), at)) != at:
            other = items[first].name
            same = "listed more than once" if other == item.name else f"the same clip as {other}"
            yield Finding(item.name, f"{same}, a duplicate; remove one", "duplicate")


def _conflicts(items: Sequence[Item]) -> Iterator[Finding]:
    firsts: dict[object, Item] = {}
    for item in items:
        if (first := firsts.setdefault(item.identity, item)).label != item.label:
            cause = (
                f"one clip under two labels: {item.label!r} here, and {first.label!r} as "
                f"{first.name}; keep the right one"
            )
            yield Finding(item.name, cause, "conflict")


def _leaks(items: Sequence[Item]) -> Iterator[Finding]:
    learned: defaultdict[str, list[Item]] = defaultdict(list)
    for item in sorted(items, key=lambda item: item.start_seconds):
        if item.split == "train":
            learned[item.content].append(item)
    exact = {part.identity: part for parts in learned.values() for part in reversed(parts)}
    # For each file's train ranges, sorted by start: the range so far that ends last.
    furthest = {
        content: list(accumulate(parts, _ending_last)) for content, parts in learned.items()
    }
    for item in items:
        if item.split == "train" or item.content not in learned:
            continue
        begun = bisect_left(learned[item.content], item.end_seconds, key=lambda p: p.start_seconds)
        other = exact.get(item.identity) or furthest[item.content][begun - 1]
        if begun and other.end_seconds > item.start_seconds:
            how = "is the same as" if other.identity == item.identity else "overlaps"
            cause = (
                f"in both train and {item.split}: it {how} the train clip {other.name}; "
                "keep it in one split"
            )
            yield Finding(item.name, cause, "leak")


def _ending_last(first: Item, second: Item) -> Item:
    return second if second.end_seconds > first.end_seconds else first


def _small(classes: dict[str, list[Item]], train_only: bool) -> Iterator[Finding]:
    for label, items in classes.items():
        counting = {i.identity: i.name for i in items if i.split == "train" or not train_only}
        if len(counting) < FEWEST_CLIPS:
            count = counted(len(counting), "train clip" if train_only else "clip")
            files = ", ".join(counting.values()) or f"{items[0].name} is in {items[0].split}"
            cause = f"a very small class, with {count} ({files}); give it {FEWEST_CLIPS} or more"
            yield Finding(label, cause, "small")


def _lookalikes(classes: dict[str, list[Item]]) -> Iterator[Finding]:
    for name, other in lookalikes(classes, []):
        cause = (
            f"this class (with {classes[name][0].name}) differs from {other!r} (with "
            f"{classes[other][0].name}) only in case or separators; rename it if they are one"
        )
        yield Finding(name, cause, "lookalike")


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
        from reelkeep.video.survey import survey_ranges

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
