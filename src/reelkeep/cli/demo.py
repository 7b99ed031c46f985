from pathlib import Path
from typing import Annotated

from typer import Option

from reelkeep.cli import options
from reelkeep.cli.output import print_table
from reelkeep.core.progress import choose_progress
from reelkeep.core.text import byte_size, printable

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
