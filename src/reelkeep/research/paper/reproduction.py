"""The reproduction of ESSENTIAL: its runs, its synthetic clips, and a verdict on each claim."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from reelkeep.core.errors import SettingsError
from reelkeep.research.bench.results import (
    FAILS,
    HOLDS,
    WITHIN_SPREAD,
    Run,
    mean_and_spread,
    verdict,
)
from reelkeep.research.paper.ablations import ABLATIONS, Ablation, Variant
from reelkeep.research.synthetic.movements import Movements

# The set was designed on the gap between dense and sparse replay alone. With the paper's four
# stored frames, that gap is too small to compare anything in.
SYNTHETIC = Movements(classes=20, train=100, test=25, side=98)
BACKBONE, FRAMES = "dinov2-small", {"size": SYNTHETIC.side}
BASE, INCREMENT = 8, 4
STORED_FRAMES, PAPER_FRAMES, ALL_FRAMES = 2, 4, 8
MEMORY = {"exemplars": 4, "stored_frames": STORED_FRAMES}
CLIPS_FOLDER = "synthetic-clips"

METRIC = "average_incremental_accuracy"
TABLES = "scope", "retrieval", "losses"
# What makes a row of Table 3 the whole method. A loss that is on keeps the preset's weight.
WHOLE = {"retrieval": "cross-attention", "retrieval_scope": "task", "prompt_scope": "task"}
WHOLE_WEIGHTS = {"alpha": 1, "beta": 1}
PAPER_ACCURACIES = 48.9, 42.1  # ESSENTIAL's and replay's, with its four stored frames.
PAPER_DISTANCES = {"upsampled": 19.4, "learned": 8.2, "random": 33.2}
HEADER = "in the paper", "claim", "here", "the paper's", "verdict"


def with_frames(method: str, frames: int = STORED_FRAMES) -> str:
    """Name a run of Figure 4."""
    return f"{method}, l = {frames}"


def as_run(table: str, row: Variant) -> Variant:
    """Return the run that stands for a row of Table 3. Figure 4 has two of them already."""
    own = {k: v for k, v in row.settings.items() if v != (WHOLE | WHOLE_WEIGHTS)[k]}
    name = f"{table}: {row.name}" if own or row.if_left_out else with_frames(row.method)
    return replace(row, name=name, settings=MEMORY | own)


_ROWS = {row.name: as_run(table, row) for table in TABLES for row in ABLATIONS[table].variants}
_RUNS = {run.name: run for run in (*ABLATIONS["stored-frames"].variants, *_ROWS.values())}
STUDY = Ablation(
    "Reproduction of ESSENTIAL",
    "ESSENTIAL paper, Figures 4 and 5 and Table 3 (a) to (c)",
    tuple(_RUNS.values()),
)

# Each claim of Table 3 says that one row is above another.
_OF_TABLES = {
    "scope": [
        ("A global MR module beats none", "global MR, global prompt", "no MR, no prompt"),
        ("Task prompts beat a global one", "global MR, task prompt", "global MR, global prompt"),
        ("Task modules beat a global one", "task MR, task prompt", "global MR, task prompt"),
        ("Task prompts beat class prompts", "task MR, task prompt", "task MR, class prompt"),
    ],
    "retrieval": [
        (f"Cross-attention beats {row.name}", "cross-attention", row.name)
        for row in ABLATIONS["retrieval"].variants
        if row.name != "cross-attention"
    ]
    + [("RGB interpolation beats no retrieval", "RGB interpolation (FFmpeg)", "no MR, no prompt")],
    "losses": [
        ("An MR module without either loss beats none", "neither", "no MR, no prompt"),
        ("The temporal loss beats the static one", "temporal", "static"),
        ("The static loss beats neither", "static", "neither"),
        ("The temporal loss beats neither", "temporal", "neither"),
        ("Both losses beat the static one", "both", "static"),
        ("Both losses beat the temporal one", "both", "temporal"),
    ],
}


class Claim(NamedTuple):
    """The paper says that `higher` exceeds `lower`. Each has one value per seed."""

    source: str
    text: str
    higher: Sequence[float]
    lower: Sequence[float]
    published: tuple[float, float] | None = None

    @property
    def verdict(self) -> str:
        return verdict(self.higher, self.lower)

    def shown(self) -> list[str]:
        ours = " against ".join(map(mean_and_spread, (self.higher, self.lower)))
        theirs = " against ".join(map(str, self.published)) if self.published else "in a plot"
        return [self.source, self.text, ours, theirs, self.verdict]


def require_all_frames(frames: object) -> None:
    if frames is not None and str(frames) != str(ALL_FRAMES):
        raise SettingsError(
            f"The reproduction takes the paper's {ALL_FRAMES} frames of a clip, not {frames}.",
            "For other clips, use --ablation.",
        )


def published(row: Variant) -> float:
    (accuracy,) = row.published.values()
    return accuracy


def accuracies(runs: Sequence[Run], name: str, metric: str = METRIC) -> list[float]:
    return [getattr(run, metric) for run in runs if run.name == name]


def distances(runs: Sequence[Run], kind: str, name: str = with_frames("essential")) -> list[float]:
    """Return each seed's mean distance to the true frames, over its tasks."""
    seeds = (run.diagnostics.distances for run in runs if run.name == name)
    return [fmean(getattr(task, kind) for task in tasks) for tasks in seeds if tasks]


def claims(runs: Sequence[Run]) -> list[Claim]:
    """Return the claims whose runs are finished."""
    found = [*_of_figure_4(runs), *_of_figure_5(runs)]
    for table, own in _OF_TABLES.items():
        source = ABLATIONS[table].source.rpartition(", ")[2]
        for text, *names in own:
            higher, lower = (_ROWS[name] for name in names)
            ours = accuracies(runs, higher.name), accuracies(runs, lower.name)
            found.append(Claim(source, text, *ours, (published(higher), published(lower))))
    return [claim for claim in found if claim.higher and claim.lower]


def rows(runs: Sequence[Run]) -> list[list[str]]:
    return [claim.shown() for claim in claims(runs)]


def recovered(runs: Sequence[Run], metric: str = METRIC) -> float | None:
    """Return the percentage of the gap from sparse to dense replay that ESSENTIAL recovers.

    It is None if there is no gap beyond the spread over seeds.
    """
    names = with_frames("replay", ALL_FRAMES), with_frames("replay"), with_frames("essential")
    dense, sparse, ours = (accuracies(runs, name, metric) for name in names)
    if not (dense and sparse and ours) or verdict(dense, sparse) != HOLDS:
        return None
    return 100 * (fmean(ours) - fmean(sparse)) / (fmean(dense) - fmean(sparse))


def finding(runs: Sequence[Run], synthetic: bool) -> str:
    clips, found = "synthetic clips" if synthetic else "this data", claims(runs)
    counts = Counter(claim.verdict for claim in found)
    tally = (
        f"Of {len(found)} claims, {counts[HOLDS]} hold, {counts[FAILS]} do not, and "
        f"{counts[WITHIN_SPREAD]} are within the spread over seeds."
    )
    if len({run.seed for run in runs}) == 1:
        return f"One seed has no spread, so on {clips} it gives no verdict."
    if (share := recovered(runs)) is None:
        return (
            f"On {clips}, the main claim cannot be tested: the runs show no gap between dense "
            f"and sparse replay beyond the spread over seeds. {tally}"
        )
    final = recovered(runs, "final_accuracy")
    return (
        f"On {clips}, with {STORED_FRAMES} of {ALL_FRAMES} frames stored, ESSENTIAL recovers "
        f"{share:.0f}% of the gap between sparse and dense replay in average incremental accuracy"
        f"{'' if final is None else f', and {final:.0f}% in final accuracy'}. {tally}"
    )


def _of_figure_4(runs: Sequence[Run]) -> Iterator[Claim]:
    def at(method: str, frames: int) -> list[float]:
        return accuracies(runs, with_frames(method, frames))

    def losses(method: str) -> list[float]:
        pairs = zip(at(method, ALL_FRAMES), at(method, STORED_FRAMES), strict=False)
        return [dense - sparse for dense, sparse in pairs]

    text = f"Replay of {ALL_FRAMES} frames beats replay of {STORED_FRAMES}"
    yield Claim("Figure 4", text, at("replay", ALL_FRAMES), at("replay", STORED_FRAMES))
    text = "Replay loses more by that than ESSENTIAL"
    yield Claim("Figure 4", text, losses("replay"), losses("essential"))
    for frames in 1, STORED_FRAMES, PAPER_FRAMES:
        text, ours = f"ESSENTIAL beats replay at l = {frames}", at("essential", frames)
        theirs = PAPER_ACCURACIES if frames == PAPER_FRAMES else None
        yield Claim("Figure 4", text, ours, at("replay", frames), theirs)


def _of_figure_5(runs: Sequence[Run]) -> Iterator[Claim]:
    for kind, text in {
        "upsampled": "Stored frames are further from the truth than retrieved ones",
        "random": "A random prompt retrieves worse than the learned one",
    }.items():
        theirs = PAPER_DISTANCES[kind], PAPER_DISTANCES["learned"]
        yield Claim("Figure 5", text, distances(runs, kind), distances(runs, "learned"), theirs)
