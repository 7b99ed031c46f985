"""The warnings and departures from the paper that must go with a bench's results."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from reelkeep.core.text import counted
from reelkeep.data.clips import ClipSet
from reelkeep.data.feature_set import FeatureSet
from reelkeep.encoders.describe import split_backbones
from reelkeep.encoders.registry import KNOWN_CHECKPOINTS, hub_name
from reelkeep.research.bench.dataset import BenchDataset
from reelkeep.research.bench.request import Entrant
from reelkeep.research.datasets.annotations import source_video
from reelkeep.research.datasets.registry import DATASETS
from reelkeep.research.paper.departures import code_differences, departures

log = logging.getLogger(__name__)

NAMED_AFTER = {
    "ucf101": r"\bucf",
    "hmdb51": r"\bhmdb",
    "ssv2": r"\b(ssv2|something)",
    "kinetics400": r"\b(kinetics|k[467]00)",
    "activitynet": r"\bactivitynet",
}


@dataclass(frozen=True)
class Notes:
    departures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    code_differences: list[str] = field(default_factory=list)

    def tell(self, told: "Notes | None" = None) -> None:
        """Log the notes, except those already in `told`."""
        told = told or Notes()
        for line in self.departures:
            if line not in told.departures:
                log.info("Departure from the paper: %s", line)
        for line in self.code_differences:
            if line not in told.code_differences:
                log.info("Differs from the authors' code: %s", line)
        for line in self.warnings:
            if line not in told.warnings:
                log.warning("%s", line)


def take_notes(dataset: BenchDataset, entrants: Sequence[Entrant]) -> Notes:
    warnings = [*dataset.gaps, *_leaks(dataset), *_seen_labels(dataset, entrants)]
    if dataset.request.synthetic:
        warnings.append(
            "The clips are synthetic: they test the method's mechanism, not its accuracy on "
            "real footage."
        )
    if dataset.doubled:
        taken = "largest file" if isinstance(dataset.data, ClipSet) else "first row"
        warnings.append(
            f"Found more than once: {counted(dataset.doubled, 'clip')}. The {taken} is used."
        )
    data, record = dataset.data, entrants[0].record
    if isinstance(data, FeatureSet) and not data.encoders and record.source.backbone:
        warnings.append(
            f"The feature file has no spec, so its backbone ({record.source.backbone}) and framing "
            f"({record.source.settings.framing}) are declared, not verified."
        )
    return Notes(departures(dataset, entrants), warnings, code_differences(dataset, entrants))


def _leaks(dataset: BenchDataset) -> Iterator[str]:
    """Yield a warning if test clips share a source video with train clips, by name or content."""
    at_hand: list[tuple[str, str, str]] = []
    if data := dataset.data:
        names = [clip.name for clip in data.clips] if isinstance(data, ClipSet) else data.ids
        at_hand = list(zip(data.splits, map(source_video, names), data.hashes, strict=True))
    listed = at_hand
    if dataset.listing:
        listed = [(e.split, source_video(e.video), "") for e in dataset.listing.entries]
    sources = {source for split, source, _ in (*listed, *at_hand) if split == "train"}
    contents = {content for split, _, content in at_hand if split == "train" and content}
    tests = [source for split, source, _ in listed if split == "test"]
    leaked = sum(source in sources for source in tests) + sum(
        split == "test" and source not in sources and content in contents
        for split, source, content in at_hand
    )
    if leaked:
        yield (
            f"The split leaks: {leaked} of the {len(tests)} test clips come from a source "
            "video that is also in training. Do not compare its accuracies with another split's."
        )


def _seen_labels(dataset: BenchDataset, entrants: Sequence[Entrant]) -> Iterator[str]:
    """Warn of each backbone that was trained with the labels of the protocol's data set."""
    if (protocol := dataset.request.protocol) is None:
        return
    backbones = filter(None, (each.record.source.backbone for each in entrants))
    for name in dict.fromkeys(name for each in backbones for name in split_backbones(each)):
        known, title = KNOWN_CHECKPOINTS.get(hub_name(name)), DATASETS[protocol.dataset].title
        # Fine-tuned checkpoints are named like microsoft/xclip-base-patch16-ucf-2-shot.
        named = re.search(NAMED_AFTER[protocol.dataset], Path(name).name.lower())
        trained_with = known.trained_with if known else named and protocol.dataset
        if trained_with == protocol.dataset:
            yield (
                f"{name} was trained with the labels of {title}, so no class is new to it. "
                "Do not compare these accuracies with published ones."
            )
        elif (trained_with, protocol.dataset) == ("kinetics400", "ucf101"):
            yield f"{name} was trained on Kinetics-400, which holds many of UCF-101's actions."
