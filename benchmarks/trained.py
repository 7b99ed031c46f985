"""Short runs of the methods that train their backbone, on ResNet-50 and a few real clips.

    python benchmarks/trained.py CLIPS OUT [ROW...]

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
SHORT = {"size": 112, "frames": 4, "epochs": 4, "batch_size": 6, "norm_clips": 6}
SHORT |= {"learning_rate": 0.01}
# A linear classifier starts at random, and has only 12 steps to learn in.
LINEAR = {"classifier_factor": 20}
TSN, BALANCING = LINEAR | {"exemplars": 2}, {"exemplars": 2, "balancing_epochs": 2}
# So few steps need higher rates to change a picture at all.
CONDENSING = {"condensing_steps": 5, "prompt_rate": 0.02, "blend_rate": 0.3}
ROWS = {
    "finetune": ("tsn-finetune", LINEAR),
    "icarl": ("tsn-icarl", TSN),
    "icarl-tc": ("tsn-icarl", TSN | {"temporal_consistency": True, "stored_frames": 2}),
    "icarl-smile": ("tsn-icarl", LINEAR | {"smile": True}),
    "bic": ("tsn-bic", TSN),
    "tcd": ("tcd", BALANCING),
    "tcd-undistilled": ("tcd", BALANCING | {"map_weight": 0, "feature_weight": 0}),
    "framemaker": ("framemaker", BALANCING | CONDENSING),
    "hce": ("hce", BALANCING),
    "stsp": ("stsp", {}),
    "stsp-unconfined": ("stsp", {"null_share": 1}),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clips", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("reelkeep").setLevel(logging.INFO)  # It gives each stage's loss.
    clips = first_clips(arguments.clips, CLASSES, TRAINING_CLIPS)
    print("| row | by task | final | forgetting | memory | CPU minutes |")
    for row in arguments.rows:
        (method, settings), began = ROWS[row], time.process_time()
        bench = Bench([method], CLASSES_PER_TASK, backbone="resnet-50", settings=SHORT | settings)
        (run,) = bench.run(clips, arguments.out / row, ProgressLines())
        cells = [
            row,
            "; ".join(" ".join(f"{each:.1f}" for each in task) for task in run.accuracy_matrix),
            f"{run.final_accuracy:.1f}",
            f"{run.backward_forgetting:.1f}",
            byte_size(run.memory.total),
            f"{(time.process_time() - began) / 60:.1f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
