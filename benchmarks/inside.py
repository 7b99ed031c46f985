"""Short runs of the methods that train inside the encoder, on a few real clips.

    python benchmarks/inside.py CLIPS OUT METHOD... [--frames N]

CLIPS holds train/ and test/ class folders. The first six classes by name are used, as two tasks,
each with its first six training clips and all of its test clips.
"""

import argparse
import logging
import time
from pathlib import Path

from sets import first_clips

from reelkeep.core.progress import ProgressLines
from reelkeep.core.text import byte_size
from reelkeep.research.bench.run import Bench

CLASSES, CLASSES_PER_TASK, TRAINING_CLIPS = 6, 3, 6
SETTINGS = {
    "finetune": {},
    "pivot": {"prompt_epochs": 4, "batch_size": 6},
    "l2p": {"batch_size": 6},
    "coda-prompt": {"batch_size": 6},
    "st-prompt": {"batch_size": 6, "epochs": 5},
    "rgb-interpolation": {},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clips", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("methods", nargs="+", choices=SETTINGS)
    parser.add_argument("--frames", type=int, default=8)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("reelkeep").setLevel(logging.INFO)  # It gives each stage's loss.
    clips = first_clips(arguments.clips, CLASSES, TRAINING_CLIPS)
    print("| method | by task | final | selector | zero-shot | memory | CPU minutes |")
    for method in arguments.methods:
        began = time.process_time()
        settings = SETTINGS[method] | {"frames": arguments.frames}
        bench = Bench([method], CLASSES_PER_TASK, settings=settings)
        (run,) = bench.run(clips, arguments.out / method, ProgressLines())
        figures = run.final_accuracy, run.selector_accuracy, run.zero_shot_accuracy
        cells = [
            method,
            "; ".join(" ".join(f"{each:.1f}" for each in row) for row in run.accuracy_matrix),
            *("" if each is None else f"{each:.1f}" for each in figures),
            byte_size(run.memory.total),
            f"{(time.process_time() - began) / 60:.1f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
