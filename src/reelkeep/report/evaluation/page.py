"""An evaluation as one HTML page that needs no other file."""

import io
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from reelkeep.core.errors import DataError, VideoError
from reelkeep.core.evaluation import Evaluation
from reelkeep.core.files import atomic_write
from reelkeep.core.results import ModelInfo
from reelkeep.core.text import counted, listed, printable
from reelkeep.core.timeline_evaluation import TimelineEvaluation
from reelkeep.core.version import VERSION
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.data.sources import DataSet
from reelkeep.report.evaluation import figures, timelines
from reelkeep.report.evaluation.plots import plots
from reelkeep.report.pages import filled
from reelkeep.video.reader import centres
from reelkeep.video.rendering import Rendering

WORST_CLIPS, WORST_RECORDINGS, MOST_CONFUSIONS = 24, 30, 30
STRIP_FRAMES, STRIP_HEIGHT = 4, 96


def write_page(
    path: Path,
    result: Evaluation | TimelineEvaluation,
    model: str,
    digest: str,
    info: ModelInfo,
    data: DataSet,
) -> None:
    """`digest` tells the state of the model that was evaluated, as its model.json has it."""
    facts = {
        "Snapshot": digest[:16],
        "Data": data.source,
        "Method": info.method,
        "Backbone": info.backbone or "unknown",
        "Learned": f"{counted(len(info.classes), 'class')}, "
        f"{counted(sum(info.clips.values()), 'clip')}",
        "Evaluated": f"{date.today()}, with reelkeep {VERSION}",
    }
    shared: dict[str, Any] = {"model": model, "facts": facts, "warnings": _warnings(result)}
    if isinstance(result, TimelineEvaluation):
        page = filled(
            "timelines.html",
            **shared,
            findings=timelines.findings(result),
            table=timelines.classes(result),
            plots=timelines.plots(result, WORST_RECORDINGS),
            recordings=len(result.recordings),
        )
    else:
        videos = {clip.name: clip for clip in data.clips} if isinstance(data, ClipSet) else {}
        rendering = Rendering(
            STRIP_HEIGHT, info.settings.get("region"), info.settings.get("levels")
        )
        worst = result.mistakes[:WORST_CLIPS]
        confusions = figures.confusions(result, MOST_CONFUSIONS)
        page = filled(
            "evaluation.html",
            **shared,
            findings=figures.findings(result),
            plots=plots(result),
            tables=[figures.classes(result), figures.groups(result), confusions],
            mistakes=len(result.mistakes),
            worst=[(each, _strip(videos.get(each.input), rendering)) for each in worst],
        )
    try:
        with atomic_write(path, sync=False) as file:
            file.write(printable(page, keep="\n").encode())
    except OSError as error:
        raise DataError(f"{path}: cannot be written: {error.strerror}.") from None


def _warnings(result: Evaluation | TimelineEvaluation) -> list[str]:
    lines = []
    if result.learned_from:
        lines.append(
            f"The model learned from {result.learned_from} of these clips, which flatters it."
        )
    if result.unlearned:
        clips = counted(sum(result.unlearned.values()), "clip")
        lines.append(f"Left out {clips} of untaught classes: {listed(result.unlearned)}.")
    return lines


def _strip(clip: Clip | None, rendering: Rendering) -> bytes | None:
    """Return a few of the clip's frames side by side, as JPEG."""
    if clip is None:
        return None
    try:
        frames = clip.sample(centres(STRIP_FRAMES), rendering).frames
    except VideoError:  # Its features came from the cache, or the file has gone since.
        return None
    Image.fromarray(np.hstack(frames)).save(content := io.BytesIO(), "JPEG", quality=80)
    return content.getvalue()
