"""Checking data without a model: unusable clips, duplicates, conflicts and leaks."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, NamedTuple

from reelkeep.core.progress import Progress
from reelkeep.core.results import Problem
from reelkeep.core.text import counted
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.data.identity import identify, try_clips
from reelkeep.data.names import lookalikes
from reelkeep.data.sources import DataSet
from reelkeep.video.reader import centres
from reelkeep.video.rendering import PLAIN, Rendering

Kind = Literal["unusable", "doubtful", "duplicate", "conflict", "leak", "small", "lookalike"]
FEWEST_CLIPS = 3


@dataclass(frozen=True)
class Finding(Problem):
    kind: Kind


@dataclass(frozen=True)
class CheckReport:
    """Counts of usable clips by class and split, problems, and warnings about damaged clips."""

    classes: dict[str, int]
    splits: dict[str, dict[str, int]]
    problems: list[Finding]
    warnings: list[Problem]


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
