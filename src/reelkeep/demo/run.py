"""The demo from start to end."""

import logging
from pathlib import Path

from reelkeep.bench.results.schema import Run
from reelkeep.bench.runner.bench import Bench
from reelkeep.core.errors import DataError
from reelkeep.core.progress import Progress
from reelkeep.demo.clips import render_clips
from reelkeep.demo.plot import accuracy_over_tasks

log = logging.getLogger(__name__)

METHODS = ("gist", "essential", "finetune")
CLASSES_PER_TASK = 2
PLOT = "accuracy.png"
MARKER = ".reelkeep-demo"


def run_demo(out: Path, backbone: str, device: str, progress: Progress) -> list[Run]:
    if not (out / MARKER).exists():
        for name in "clips", PLOT:
            if (out / name).exists():
                raise DataError(f"{out / name} is in the demo's way. Give --out another folder.")
        out.mkdir(parents=True, exist_ok=True)
        (out / MARKER).touch()
    log.info("Rendering synthetic clips, encoding them with %s, and learning them.", backbone)
    clips = render_clips(out / "clips", progress)
    bench = Bench(METHODS, CLASSES_PER_TASK, seeds=[1000], backbone=backbone, device=device)
    runs = bench.run(clips, out, progress)
    accuracy_over_tasks(runs, "Learning two actions at a time (synthetic clips)").savefig(
        out / PLOT
    )
    return runs
