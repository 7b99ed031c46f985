"""The commands that teach: learn, calibrate and demo."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import reelkeep
from reelkeep.cli import options
from reelkeep.cli.output import knowledge, per_class, print_json, print_moves, print_table
from reelkeep.core.progress import choose_progress
from reelkeep.core.ranks import rank, under_torchrun
from reelkeep.core.results import LearnReport
from reelkeep.core.text import byte_size, counted, printable, shortened

FEW_CLIPS = 20
LITTLE_OFFSET = 50
MOST_SUSPECTS_SHOWN = 40
ABOUT = """\
Each task is a pair of actions that go through the same poses, so no single frame tells them apart.
Neither method sees a task's videos again. gist, the default, sums up each class. finetune trains
one classifier on task after task, and so forgets."""
NEXT_STEPS = """\
These clips are synthetic, and easier than real footage. For your own, make a folder for each
action, such as clips/week1/wave/, and run:

  reelkeep check clips/week1
  reelkeep learn model clips/week1
  reelkeep learn model clips/week2
  reelkeep predict model new.mp4"""


def learn(
    model: options.ModelPath,
    data: options.DataPath,
    method: Annotated[
        str | None,
        Option(help="A new model uses gist. `bench --help` lists the others."),
    ] = None,
    backbone: options.Backbone = None,
    speed: options.Speed = None,
    preset: options.Preset = None,
    assignments: options.Assignments = None,
    seed: Annotated[int | None, Option(help="Seeds all randomness. A new model uses 0.")] = None,
    relabel: Annotated[
        bool,
        Option(
            help="Move known clips to the labels that DATA gives them, and let its time ranges "
            "replace the learned ones that they overlap. The second form refuses such data."
        ),
    ] = True,
    keep_features: Annotated[
        bool | None,
        Option(
            "--keep-features/--no-keep-features",
            help="gist keeps the features of the videos that it learns, so that clips can be "
            "removed and relabelled later. The first form keeps those of feature files too. The "
            "second keeps none, and deletes those stored. The model remembers either.",
        ),
    ] = None,
    cross_validate: Annotated[
        bool, Option(help="Estimate accuracy, and look for wrong labels, if the method is quick.")
    ] = True,
    videos: options.Videos = None,
    tier: options.Tier = None,
    fps: options.Fps = None,
    gaps: options.Gaps = None,
    region: options.Region = None,
    device: options.Device = "auto",
    no_cache: options.NoCache = False,
    skip_bad: options.SkipBad = False,
    as_json: options.Json = False,
) -> None:
    """Learn one task: the clips of DATA that are new to MODEL, which is made if need be."""
    with (
        under_torchrun(device) as own_device,
        reelkeep.Learner.open(
            model,
            method,
            backbone,
            preset=preset,
            settings=options.parse_settings(assignments, speed, region),
            seed=seed,
            device=own_device,
            cache=not no_cache,
        ) as learner,
    ):
        report = learner.learn(
            data,
            skip_bad=skip_bad,
            relabel=relabel,
            keep_features=keep_features,
            cross_validate=cross_validate,
            videos=videos,
            tier=tier,
            fps=fps,
            gaps=gaps,
        )
        if rank():
            return
    if as_json:
        print_json(report)
        return
    _print_counts(report)
    _print_cross_validation(report)
    info = learner.info()
    if info.kept_features:
        clips = counted(sum(info.clips.values()), "clip")
        print(f"The model keeps the features of {info.kept_features} of its {clips}.")
    memory = byte_size(info.memory.total)
    print(printable(f"{model} knows {knowledge(info)}, with {memory} of memory."))


def calibrate(
    model: options.ModelPath,
    data: Annotated[
        list[Path],
        Argument(metavar="DATA...", help="A few unlabelled minutes: recordings, clips or folders."),
    ],
    camera: Annotated[str, Option(metavar="NAME", help="The name to store the camera under.")],
    method: options.OwnMethod = None,
    backbone: options.Backbone = None,
    device: options.Device = "auto",
    no_cache: options.NoCache = False,
    skip_bad: options.SkipBad = False,
    as_json: options.Json = False,
) -> None:
    """Adjust a model to a camera that it was not taught with. Then predict with --camera."""
    with reelkeep.Learner.open(
        model, method, backbone, device=device, cache=not no_cache, create=False
    ) as learner:
        report = learner.calibrate(data, camera, skip_bad=skip_bad)
    if as_json:
        print_json(report)
        return
    print(printable(f"Calibrated {model} to {report.camera}, on {counted(report.clips, 'clip')}."))
    if report.unknown_before is not None:
        before, after = report.unknown_before, report.unknown_after
        print(f"Without that, {before:.0f}% of them are unknown, and with it {after:.0f}%.")
    if 0 < report.offset < LITTLE_OFFSET:
        print(
            f"The footage seems to show few of the classes, so only {report.offset:.0f}% of the "
            "camera's offset is taken off. Footage with more of them would do better."
        )
    print(printable(f"To use it, give --camera {shlex.quote(report.camera)}."))


def demo(
    out: Annotated[
        Path, Option(metavar="DIR", help="Where the clips, the model and the plot go.")
    ] = Path("reelkeep-demo"),
    backbone: options.Backbone = None,
    device: options.Device = "auto",
) -> None:
    """Learn synthetic actions that differ by movement, and see what each method forgets."""
    from reelkeep.demo.run import CLIPS, MODEL, PLOT, run_demo

    courses = run_demo(out, backbone, device, choose_progress(True))
    print("Accuracy on the test clips of all classes learned so far:\n")
    classes = next(iter(courses.values())).accuracies
    rows = (
        [method, *(f"{step:.0f}%" for step in each.accuracies.values()), byte_size(each.memory)]
        for method, each in courses.items()
    )
    print_table(["method", *(f"{count} classes" for count in classes), "memory"], rows)
    written = f"Plot:  {out / PLOT}\nClips: {out / CLIPS}\nModel: {out / MODEL}"
    print("", ABOUT, "", printable(written, keep="\n"), "", NEXT_STEPS, sep="\n")


def _print_counts(report: LearnReport) -> None:
    print_moves(report.moves)
    if report.replaced:
        ranges, counts = counted(sum(report.replaced.values()), "range"), per_class(report.replaced)
        print(printable(f"Replaced {ranges} that the list corrects ({counts})."))
    if report.learned:
        names = ", ".join(map(shortened, report.new_classes))
        new = f"new: {names}" if names else "none new"
        classes = counted(len(report.per_class), "class")
        print(printable(f"Learned {counted(report.learned, 'clip')} of {classes} ({new})."))
    elif not (report.relabelled or report.replaced):
        print("Nothing new to learn.")
    if report.skipped:
        print(f"Skipped {counted(report.skipped, 'clip')} already learned, or repeated.")
    if report.problems:
        print(f"Skipped {counted(len(report.problems), 'unusable clip')}.")


def _print_cross_validation(report: LearnReport) -> None:
    if report.cross_validation:
        print()
        rows = (
            [
                name,
                f"{own.accuracy:.0f}% of {own.clips}",
                ", ".join(f"{k} ({n})" for k, n in own.confused_with.items()),
            ]
            for name, own in report.cross_validation.items()
        )
        title = "new class" if report.cross_validation.keys() <= {*report.new_classes} else "class"
        print_table([title, "cross-validated", "confused with (clips)"], rows)
        if min(own.clips for own in report.cross_validation.values()) < FEW_CLIPS:
            print(f"With under {FEW_CLIPS} clips per class, new footage often does much worse.")
        print()
    if report.suspects:
        shown = report.suspects[:MOST_SUSPECTS_SHOWN]
        cells = ([each.input, each.label, each.predicted] for each in shown)
        print_table(["likely mislabelled", "label", "looks like"], cells)
        if hidden := len(report.suspects) - len(shown):
            print(f"There are {hidden} more, which --json lists.")
        print("Watch these clips. Correct any wrong label, and learn again.\n")
