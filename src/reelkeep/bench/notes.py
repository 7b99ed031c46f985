"""What the reader of a bench's figures must be told."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from reelkeep.bench.departures import departures
from reelkeep.bench.material import Material
from reelkeep.bench.request import Entrant
from reelkeep.core.text import counted
from reelkeep.data.annotations.names import source_video
from reelkeep.data.clips import ClipSet

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Notes:
    departures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def tell(self, told: "Notes | None" = None) -> None:
        """Log the notes, but for those already `told`."""
        told = told or Notes()
        for line in self.departures:
            if line not in told.departures:
                log.info("Departure from the paper: %s", line)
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
    return Notes(departures(material, entrants), warnings)


def _leaks(material: Material) -> Iterator[str]:
    """Clips share a source if their names say so, or if their content is the same."""
    if material.listing:
        clips = [(entry.split, entry.video, "") for entry in material.listing.entries]
    elif data := material.data:
        names = [clip.name for clip in data.clips] if isinstance(data, ClipSet) else data.ids
        clips = list(zip(data.splits, names, data.hashes, strict=True))
    else:
        return
    sources = {source_video(name) for split, name, _ in clips if split == "train"}
    contents = {content for split, _, content in clips if split == "train" and content}
    leaked = [
        source_video(name) in sources or content in contents
        for split, name, content in clips
        if split == "test"
    ]
    if any(leaked):
        yield (
            f"The split leaks: {sum(leaked)} of the {len(leaked)} test clips come from a source "
            "video that is also in training. Do not compare its accuracies with another split's."
        )
