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
  reelkeep learn model clips/week1
  reelkeep learn model clips/week2
  reelkeep predict model new.mp4"""


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where the clips and results go.")] = Path(
        "reelkeep-demo"
    ),
    backbone: Annotated[str, Option(help="The frame encoder.")] = "dinov2-small",
    device: options.Device = "auto",
) -> None:
    """Learn a few tasks from synthetic clips, and see what each method forgets."""
    from reelkeep.demo.run import PLOT, run_demo

    runs = run_demo(out, backbone, device, choose_progress(True))
    sizes = runs[0].task_sizes
    print("Accuracy on the test clips of all classes learned so far:\n")
    header = ["method", *(f"{sum(sizes[: i + 1])} classes" for i in range(len(sizes))), "memory"]
    rows = (
        [
            run.method,
            *(f"{step:.0f}%" for step in run.step_accuracies),
            byte_size(run.memory.total),
        ]
        for run in runs
    )
    print_table(header, rows)
    print(printable(f"\nPlot:  {out / PLOT}\nClips: {out / 'clips'}\n", keep="\n"))
    print(NEXT_STEPS)
