"""What the reader of a bench's figures must be told."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from reelkeep.bench.departures import code_differences, departures
from reelkeep.bench.material import Material
from reelkeep.bench.request import Entrant
from reelkeep.core.text import counted
from reelkeep.data.annotations.names import source_video
from reelkeep.data.clips import ClipSet
from reelkeep.data.feature_set import FeatureSet

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Notes:
    departures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    code_differences: list[str] = field(default_factory=list)

    def tell(self, told: "Notes | None" = None) -> None:
        """Log the notes, but for those already `told`."""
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


def take_notes(material: Material, entrants: Sequence[Entrant]) -> Notes:
    warnings = [*material.gaps, *_leaks(material)]
    if material.doubled:
        taken = "largest file" if isinstance(material.data, ClipSet) else "first row"
        warnings.append(
            f"Found more than once: {counted(material.doubled, 'clip')}. The {taken} is used."
        )
    data, record = material.data, entrants[0].record
    if isinstance(data, FeatureSet) and data.spec is None and record.backbone:
        warnings.append(
            f"The feature file has no spec, so its backbone ({record.backbone}) and framing "
            f"({record.features.framing}) are declared, not verified."
        )
    return Notes(departures(material, entrants), warnings, code_differences(material, entrants))


def _leaks(material: Material) -> Iterator[str]:
    """Clips share a source if their names say so, or if their content is the same."""
    at_hand: list[tuple[str, str, str]] = []
    if data := material.data:
        names = [clip.name for clip in data.clips] if isinstance(data, ClipSet) else data.ids
        at_hand = list(zip(data.splits, map(source_video, names), data.hashes, strict=True))
    listed = at_hand
    if material.listing:
        listed = [(e.split, source_video(e.video), "") for e in material.listing.entries]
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
