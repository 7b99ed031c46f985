"""The 13 settings of Tables 1 and 2 of the ESSENTIAL paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from reelkeep.core.errors import SettingsError
from reelkeep.encoders.families.clip import PIVOT_BACKBONE
from reelkeep.research.bench.schedule import even_sizes
from reelkeep.research.datasets.registry import DATASETS

METHOD = "essential"
BACKBONE, PRESET, FRAMING, FRAMES = "clip", "authors", "crop", 8
# As published, these train their backbone and keep every frame of an exemplar.
BASELINES = ("icarl", "bic", "ucir")
PIVOTS = ("pivot", "pivot-no-prompts")
# The total number of stored videos. Only ActivityNet's is published, and it is half of vCLIMB's
# budget, so the others are taken as half too.
PIVOT_BUDGETS = {"activitynet": 2000, "ucf101": 1010, "kinetics400": 4000}
CODA_COMPONENTS = 100
TSNS = ("tsn-icarl", "tsn-bic", "tsn-finetune")
TRAINED = ("tcd", "framemaker", "hce", "stsp", *TSNS)
VCLIMB_BUDGETS = {"activitynet": 4000, "ucf101": 2020, "kinetics400": 8000}
DEFAULT_SEEDS = (1000,)
TCD_SEEDS = (1000, 1993, 2021)


@dataclass(frozen=True)
class Protocol:
    """A benchmark protocol.

    `sizes` holds the number of classes per task. `exemplars` and `stored_frames` are the paper's
    N_s and l.
    """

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

    @property
    def batch_per_gpu(self) -> int:
        """The batch size in the paper's text. That it is each GPU's is inferred from their code."""
        return 10 if self.dataset == "ucf101" else 24

    @property
    def gpus(self) -> int:
        return 8 if self.dataset in ("ucf101", "activitynet") else 24

    def backbone(self, method: str) -> str:
        if method in TRAINED:
            return "resnet-50" if self.dataset in ("hmdb51", "ssv2") else "resnet-34"
        if method in PIVOTS and self.vclimb:
            return PIVOT_BACKBONE
        return "vit" if method == "l2p" and not self.vclimb else BACKBONE

    def adapts(self, method: str) -> bool:
        return self.dataset == "ssv2" and method == METHOD

    def settings(self, preset: str, method: str = METHOD) -> dict[str, Any]:
        """Return the settings of the paper's Sections 7.1 and 7.2.

        With the `authors` preset, the values of their code apply where it differs.
        """
        ucf, ssv2 = self.dataset == "ucf101", self.dataset == "ssv2"
        # SSv2 has classes that differ only in left and right, so it is never flipped.
        features = {"framing": FRAMING, "frames": FRAMES, "flip": not ssv2}
        if method in TRAINED:
            return features | {"mirror": not ssv2} | self._trained_settings(method)
        if method == "st-prompt":
            return features
        if method in PIVOTS and self.vclimb:
            return features | {"exemplars": None, "budget": PIVOT_BUDGETS[self.dataset]}
        if method in (*PIVOTS, "l2p"):
            # The memory in Table 2, converted to whole clips per class.
            return features | {"exemplars": 0 if self.vclimb else 5 if ssv2 else 10}
        if method == "coda-prompt":
            return features | {"components": CODA_COMPONENTS // len(self.sizes)}
        paper = features | {
            "exemplars": self.exemplars,
            "stored_frames": FRAMES if method in BASELINES else self.stored_frames,
            "epochs": 30 if ucf else 50,
            "rehearsal_epochs": 30,
            "batch_size": self.batch_per_gpu,
        }
        code = {"temporal_layers": 1 if ucf else 3, "rehearse_first_task": not ssv2}
        # Whole tasks are smaller than this batch, and must still get one step an epoch.
        code |= {"batch_size": self.batch_per_gpu * self.gpus, "tiny_epoch_steps": 1}
        return paper | code if preset == PRESET else paper

    def _trained_settings(self, method: str) -> dict[str, Any]:
        if method in TSNS and self.vclimb:
            return {"exemplars": None, "budget": VCLIMB_BUDGETS[self.dataset]}
        ssv2 = self.dataset == "ssv2"
        clips = 20 if ssv2 else 5
        if method == "framemaker":  # It fills TCD's memory with single frames.
            return {"exemplars": clips * FRAMES}
        if method != "tcd":
            return {"exemplars": clips}
        weights = {"map_weight": 1.0, "decorrelation": 0.001} if self.sizes[-1] <= 2 else {}
        return {"exemplars": clips, "nearest_mean": not ssv2} | weights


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
            f"There is no protocol {name!r}.", f"The protocols: {', '.join(PROTOCOLS)}."
        )
    return PROTOCOLS[name]
