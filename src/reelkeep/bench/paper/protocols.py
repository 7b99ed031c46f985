"""The 13 settings of Tables 1 and 2 of the ESSENTIAL paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from reelkeep.backbones.families.clip import PIVOT_BACKBONE
from reelkeep.bench.schedule import even_sizes
from reelkeep.core.errors import SettingsError
from reelkeep.data.benchmarks.datasets import DATASETS

METHOD = "essential"
BACKBONE, PRESET, FRAMING, FRAMES = "clip", "authors", "crop", 8
# The published ones train their backbone, and keep every frame of an exemplar.
BASELINES = ("icarl", "bic", "ucir")
PIVOTS = ("pivot", "pivot-no-prompts")
# Stored videos in all. Only ActivityNet's is published; the others are half of vCLIMB's, as it is.
PIVOT_BUDGETS = {"activitynet": 2000, "ucf101": 1010, "kinetics400": 4000}
CODA_COMPONENTS = 100
DEFAULT_SEEDS = (1000,)
TCD_SEEDS = (1000, 1993, 2021)


@dataclass(frozen=True)
class Protocol:
    """`sizes` are the classes of each task. `exemplars` x `stored_frames` is N_s x l."""

    name: str
    dataset: str
    sizes: Sequence[int]
    exemplars: int
    stored_frames: int
    seeds: Sequence[int]

    @property
    def vclimb(self) -> bool:
        return self.name.startswith("vclimb")

    @property
    def metric(self) -> str:
        return "average_accuracy" if self.vclimb else "average_incremental_accuracy"

    def backbone(self, method: str) -> str:
        if method in PIVOTS and self.vclimb:
            return PIVOT_BACKBONE
        return "vit" if method == "l2p" and not self.vclimb else BACKBONE

    def adapts(self, method: str) -> bool:
        return self.dataset == "ssv2" and method == METHOD

    def settings(self, preset: str, method: str = METHOD) -> dict[str, Any]:
        """Sections 7.1 and 7.2, and with the authors' preset what their code does differently."""
        ucf, ssv2 = self.dataset == "ucf101", self.dataset == "ssv2"
        # SSv2's classes tell left from right.
        features = {"framing": FRAMING, "frames": FRAMES, "flip": not ssv2}
        if method in PIVOTS and self.vclimb:
            return features | {"exemplars": None, "budget": PIVOT_BUDGETS[self.dataset]}
        if method in (*PIVOTS, "l2p"):
            # What Table 2's memory column comes to, in whole clips a class.
            return features | {"exemplars": 0 if self.vclimb else 5 if ssv2 else 10}
        if method == "coda-prompt":
            return features | {"components": CODA_COMPONENTS // len(self.sizes)}
        paper = features | {
            "exemplars": self.exemplars,
            "stored_frames": FRAMES if method in BASELINES else self.stored_frames,
            "epochs": 30 if ucf else 50,
            "rehearsal_epochs": 30,
            "batch_size": 10 if ucf else 24,
        }
        code = {"temporal_layers": 1 if ucf else 3, "rehearse_first_task": not ssv2}
        return paper | code if preset == PRESET else paper


def _tcd(
    dataset: str, base: int, steps: Sequence[int], memory: tuple[int, int], seeds: Sequence[int]
) -> list[Protocol]:
    counts = {step: (DATASETS[dataset].classes - base) // step for step in steps}
    return [
        Protocol(f"tcd-{dataset}-{step}x{count}", dataset, [base, *[step] * count], *memory, seeds)
        for step, count in counts.items()
    ]


def _vclimb(dataset: str, memory: tuple[int, int]) -> list[Protocol]:
    sizes = {count: even_sizes(DATASETS[dataset].classes, count) for count in (10, 20)}
    return [
        Protocol(f"vclimb-{dataset}-{count}", dataset, sizes[count], *memory, DEFAULT_SEEDS)
        for count in sizes
    ]


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        *_tcd("ucf101", 51, [10, 5, 2], (10, 1), TCD_SEEDS),
        *_tcd("hmdb51", 26, [5, 1], (10, 1), TCD_SEEDS),
        *_tcd("ssv2", 84, [10, 5], (4, 4), TCD_SEEDS[:1]),
        *_vclimb("ucf101", (16, 2)),
        *_vclimb("activitynet", (32, 2)),
        *_vclimb("kinetics400", (32, 2)),
    )
}


def find_protocol(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise SettingsError(
            f"There is no protocol {name!r}. The protocols: {', '.join(PROTOCOLS)}."
        )
    return PROTOCOLS[name]
