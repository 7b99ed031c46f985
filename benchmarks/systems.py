"""Does each published system beat fine-tuning, and does its own mechanism add to its accuracy?

    python benchmarks/systems.py OUT [SYSTEM...] [--validation] [--seeds N]

It pretrains two small backbones, runs the systems on synthetic clips, prints a table, and draws
OUT/systems.png. Finished runs are kept in OUT. Settings are chosen with --validation, which draws
other classes and clips.
"""

import argparse
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from small_backbones import SIDE, caption, pretrained_clip, pretrained_resnet

from reelkeep.core.progress import Progress
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.report.plots import COLOURS, LINE, new_figure, plot_style, rendered
from reelkeep.research.bench.results import mean_and_spread, spread, verdict
from reelkeep.research.bench.run import Bench
from reelkeep.research.paper.protocols import TCD_SEEDS
from reelkeep.research.synthetic.movements import Movements

BASE, INCREMENT = 6, 3
# The clips are darker than the stills of pretraining, so the backbones have something to adapt to.
BRIGHTNESS = 0.75
OFF = f"{Path(__file__).with_name('switched_off.py')}:"

SHARED = {"frames": 4, "clips_at_once": 64, "batch_size": 24, "epochs": 30}
TRAINED = {"learning_rate": 0.005, "norm_clips": 24}
TSN = TRAINED | {"exemplars": 2}
BALANCED = TSN | {"balancing_epochs": 30, "balancing_rate": 0.02}
CONDENSED = BALANCED | {"exemplars": 8, "condensing_steps": 60}
CONDENSED |= {"prompt_rate": 0.02, "blend_rate": 0.2}
UNDISTILLED = {"distillation": ("tcd", {"map_weight": 0, "feature_weight": 0})}
FROZEN = {"learning_rate": 0.002}
PROMPTED = {"learning_rate": 0.03}
L2P = PROMPTED | {"exemplars": 2, "prompt_length": 2}
L2P_PARTS = {"prompts": (OFF + "L2pWithoutPrompts", {}), "selection": ("l2p", {"pool": 4})}
CODA_PARTS = {"prompts": (OFF + "CodaWithoutPrompts", {})}
PIVOT = {"exemplars": 2, "hidden": 128}


class System(NamedTuple):
    """`without` names each mechanism, with the method and the settings that switch it off."""

    backbone: str
    settings: dict
    without: dict


SYSTEMS = {
    "tsn-icarl": System(
        "resnet",
        TSN,
        {
            "both its parts": (OFF + "TsnReplay", {"nearest_mean": False}),
            "distillation": (OFF + "TsnReplay", {}),
        },
    ),
    "tsn-bic": System(
        "resnet", TSN, {"both its parts": (OFF + "TsnReplay", {"nearest_mean": False})}
    ),
    "tcd": System(
        "resnet",
        BALANCED | {"map_weight": 3, "feature_weight": 1},
        UNDISTILLED,
    ),
    "tcd, published weights": System("resnet", BALANCED, UNDISTILLED),
    "framemaker": System("resnet", CONDENSED, {"condensing": (OFF + "FrameMakerUncondensed", {})}),
    "hce": System(
        "resnet",
        BALANCED | {"map_weight": 10},
        {"hypercorrelation": (OFF + "HceWithoutHypercorrelation", {})},
    ),
    "stsp": System("resnet", TRAINED, {"null space": ("stsp", {"null_share": 1})}),
    "pivot": System(
        "clip", PIVOT, {"prompts": ("pivot-no-prompts", {}), "memory": ("pivot", {"exemplars": 0})}
    ),
    "l2p": System("clip", L2P, L2P_PARTS),
    "l2p, narrow CLIP": System("narrow", L2P, L2P_PARTS),
    "coda-prompt": System("clip", PROMPTED, CODA_PARTS),
    "coda-prompt, narrow CLIP": System("narrow", PROMPTED, CODA_PARTS),
    "st-prompt": System("clip", PROMPTED, {"trained prompts": (OFF + "StPromptUntrained", {})}),
}
# The narrow CLIP has learned only how near a puppet is, which leaves more for prompts to find.
PRETRAINED = {
    "resnet": pretrained_resnet,
    "clip": pretrained_clip,
    "narrow": partial(pretrained_clip, fields=1),
}


def synthetic_clips(seed):
    """Each class is named by its mean pose, in the words that the small CLIP knows."""
    movements = Movements(12, train=24, test=30, side=SIDE, postures=1.3, seed=seed)
    random, clips = np.random.default_rng(0), []
    for label in range(movements.classes):
        name = caption(np.mean([movements.poses(label, random) for _ in range(200)], (0, 1)))
        for number in range(movements.train + movements.test):
            frames = (BRIGHTNESS * np.stack(movements.pictures(label, number))).astype(np.uint8)
            split = "train" if number < movements.train else "test"
            clips.append(Clip(Path(f"{label}-{number}"), name, split, frames=frames))
    assert len({clip.label for clip in clips}) == movements.classes
    return ClipSet("synthetic movements", tuple(clips))


def drawn(rows):
    """`rows` has the accuracies of fine-tuning, of the system without a mechanism, and with it."""
    kinds = "Fine-tuning", "Without the mechanism", "The whole system"
    colours = "#999999", COLOURS[1], COLOURS[0]
    looks = [{"color": c, "marker": m, "ls": "none"} for c, m in zip(colours, "xso", strict=True)]
    with plot_style([]):
        figure = new_figure(0.9 + 1.5 * LINE * len(rows), list(zip(kinds, looks, strict=True)))
        axes = figure.subplots()
        for place, cells in enumerate(rows.values()):
            for shift, seeds, look in zip((0, 0.15, -0.15), cells, looks, strict=True):
                axes.errorbar(fmean(seeds), place + shift, xerr=spread(seeds), ms=4, lw=1, **look)
        axes.set_yticks(range(len(rows)), [": ".join(names) for names in rows])
        axes.set(xlim=(0, 100), ylim=(len(rows) - 0.5, -0.5), xlabel="Final accuracy (%)")
        axes.set_title("On synthetic clips")
        axes.grid(axis="y")
        return rendered("systems", "", figure).png


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("systems", nargs="*", default=list(SYSTEMS), help=", ".join(SYSTEMS))
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--seeds", type=int, default=len(TCD_SEEDS))
    arguments = parser.parse_args()
    clips, out, rows = synthetic_clips(int(arguments.validation)), arguments.out, {}

    def run(family, method, settings):
        bench = Bench(
            [method],
            INCREMENT,
            TCD_SEEDS[: arguments.seeds],
            BASE,
            PRETRAINED[family](out / family),
            "paper" if family != "resnet" and method != "finetune" else None,
            SHARED | settings,
        )
        return bench.run(clips, out / "runs" / family / method.rpartition(":")[2], Progress())

    def finals(runs):
        return [each.final_accuracy for each in runs]

    def cell(runs):
        return f"{mean_and_spread(finals(runs))} ({fmean(r.step_accuracies[0] for r in runs):.0f})"

    print("| system | accuracy | fine-tuning | it is beaten | without | accuracy | that costs |")
    print("| --- " * 7 + "|")
    for name in arguments.systems:
        (family, settings, without), (method, *variant) = SYSTEMS[name], name.split(", ")
        baseline = ("tsn-finetune", TRAINED) if family == "resnet" else ("finetune", FROZEN)
        tuned, whole = run(family, *baseline), run(family, method, settings)
        title = ", ".join([whole[0].title, *variant])
        for mechanism, (other, changes) in without.items():
            off = run(family, other, settings | changes)
            rows[title, mechanism] = [finals(runs) for runs in (tuned, off, whole)]
            beaten, costs = (verdict(finals(whole), finals(runs)) for runs in (tuned, off))
            cells = title, cell(whole), cell(tuned), beaten, mechanism, cell(off), costs
            print("|", " | ".join(cells), "|", flush=True)
    (out / "systems.png").write_bytes(drawn(rows))


if __name__ == "__main__":
    main()
