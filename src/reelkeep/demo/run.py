"""The demo from start to end."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from reelkeep.backbones.registry import MOVEMENT_BACKBONE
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
    """Compare methods on one backbone."""
    _claim(out)
    log.info("Rendering synthetic clips, encoding them with %s, and learning them.", backbone)
    clips = render_clips(out / "clips", progress)
    runs = _bench(METHODS, backbone, device).run(clips, out, progress)
    _plot({run.method: run for run in runs}, out)
    return runs


def run_movement_demo(out: Path, backbone: str, device: str, progress: Progress) -> dict[str, Run]:
    """Compare a backbone with the video encoders, on classes that differ only by movement."""
    _claim(out)
    clips, runs = render_clips(out / "clips", progress, movement=True), {}
    for number, name in enumerate(dict.fromkeys([backbone, MOVEMENT_BACKBONE]), 1):
        log.info("Encoding synthetic movements with %s, and learning them.", name)
        bench = _bench(METHODS[:1], name, device)
        (runs[name],) = bench.run(clips, out / f"backbone-{number}", progress)
    _plot(runs, out)
    return runs


def _claim(out: Path) -> None:
    """Make sure that the demo overwrites only what it wrote itself."""
    if not (out / MARKER).exists():
        for name in "clips", PLOT:
            if (out / name).exists():
                raise DataError(f"{out / name} is in the demo's way. Give --out another folder.")
        out.mkdir(parents=True, exist_ok=True)
        (out / MARKER).touch()


def _bench(methods: Sequence[str], backbone: str, device: str) -> Bench:
    return Bench(methods, CLASSES_PER_TASK, seeds=[1000], backbone=backbone, device=device)


def _plot(runs: Mapping[str, Run], out: Path) -> None:
    figure = accuracy_over_tasks(runs, "Learning two actions at a time (synthetic clips)")
    figure.savefig(out / PLOT)
