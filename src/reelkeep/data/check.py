"""Finding unusable clips without a model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import VideoError
from reelkeep.core.parallel import ordered_map
from reelkeep.core.progress import Progress
from reelkeep.core.results import Problem
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.data.sources import DataSet
from reelkeep.video.reader import centres


@dataclass(frozen=True)
class Verdict:
    """A `fault` makes a clip unusable; with `damage`, a part of it can still be used."""

    fault: str | None = None
    damage: str | None = None


@dataclass(frozen=True)
class CheckReport:
    """Usable clips by class and by split, unusable ones, and damaged ones that can be used."""

    classes: dict[str, int]
    splits: dict[str, dict[str, int]]
    problems: list[Problem]
    warnings: list[Problem]


def try_clips(clips: Sequence[Clip], positions: Floats, progress: Progress) -> list[Verdict]:
    """Decode each clip's frames at `positions`, and throw them away."""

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
    problems, warnings = [], []
    if isinstance(data, ClipSet):
        verdicts = try_clips(data.clips, centres(frames), progress)
        pairs = list(zip(data.clips, verdicts, strict=True))
        problems = [clip.problem(v.fault) for clip, v in pairs if v.fault]
        warnings = [clip.problem(v.damage) for clip, v in pairs if v.damage]
        data = data.select([i for i, v in enumerate(verdicts) if not v.fault])
    rows = sorted(zip(data.labels, data.splits, strict=True))
    splits: dict[str, dict[str, int]] = {
        split: dict(Counter(label for label, of in rows if of == split))
        for split in ("train", "val", "test")
        if split in data.splits
    }
    return CheckReport(dict(Counter(label for label, _ in rows)), splits, problems, warnings)
