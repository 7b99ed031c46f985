from itertools import accumulate
from pathlib import Path
from typing import Annotated

from typer import Option

from reelkeep.cli import options
from reelkeep.cli.output import print_table
from reelkeep.core.progress import choose_progress
from reelkeep.core.text import byte_size, printable

NEXT_STEPS = """\
These clips are synthetic, and easier than real footage. For your own, make a folder for each
action, such as clips/week1/wave/, and run:

  reelkeep check clips/week1
  reelkeep learn model clips/week1 --backbone xclip+vjepa2
  reelkeep learn model clips/week2
  reelkeep predict model new.mp4"""
ABOUT_ACTIONS = """\
Of these actions, filling and draining differ only by movement. For a whole set of such classes,
and the video encoders that tell them apart, run `reelkeep demo --movement`.
"""
ABOUT_MOVEMENTS = """\
One figure does all six actions. They come in pairs that go through the same poses: circling
clockwise or anticlockwise, waving slowly or quickly, and raising or lowering the arms.
"""


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where the clips and results go.")] = Path(
        "reelkeep-demo"
    ),
    backbone: Annotated[str, Option(help="The frame encoder.")] = "dinov2-small",
    device: options.Device = "auto",
    movement: Annotated[
        bool,
        Option(
            "--movement",
            help="Compare the frame encoder with the video encoders (a 2.2 GB download), on "
            "classes that differ only by movement.",
        ),
    ] = False,
) -> None:
    """Learn a few tasks from synthetic clips, and see what each method forgets."""
    from reelkeep.demo.run import PLOT, run_demo, run_movement_demo

    out = out / "movement" if movement else out
    given = out, backbone, device, choose_progress(True)
    runs = run_movement_demo(*given) if movement else {run.method: run for run in run_demo(*given)}
    classes = accumulate(next(iter(runs.values())).task_sizes)
    print("Accuracy on the test clips of all classes learned so far:\n")
    header = ["backbone" if movement else "method", *(f"{n} classes" for n in classes), "memory"]
    rows = (
        [name, *(f"{step:.0f}%" for step in run.step_accuracies), byte_size(run.memory.total)]
        for name, run in runs.items()
    )
    print_table(header, rows)
    print(printable(f"\nPlot:  {out / PLOT}\nClips: {out / 'clips'}\n", keep="\n"))
    print(ABOUT_MOVEMENTS if movement else ABOUT_ACTIONS)
    print(NEXT_STEPS)
