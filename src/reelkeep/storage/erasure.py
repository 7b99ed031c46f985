"""Erasing forgotten clips from the feature cache, in a way that survives being killed.

The model and the cache cannot change in one step. So the model's folder first gets a note of what
is to go, which stays until both are clean. Whoever next writes to the model acts on that note.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter

from reelkeep.core.files import atomic_write
from reelkeep.features.cache import FeatureCache, cache_folder
from reelkeep.storage.snapshot import Record

ERASING = ".erasing"


@dataclass(frozen=True)
class Erasure:
    """The short hashes of clips that are to go, and the cache's tags of further ones."""

    clips: set[str] = field(default_factory=set)
    tags: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.clips or self.tags)

    def __or__(self, other: Self) -> Self:
        return type(self)(clips=self.clips | other.clips, tags=self.tags | other.tags)

    @classmethod
    def pending_in(cls, model: Path) -> Self:
        note = model / ERASING
        return TypeAdapter(cls).validate_json(note.read_bytes()) if note.exists() else cls()

    def note_in(self, model: Path) -> None:
        with atomic_write(model / ERASING) as file:
            file.write(TypeAdapter(Erasure).dump_json(self | self.pending_in(model)))

    def clean_cache(self, remaining: Record | None) -> None:
        """The entries of the clips that the model still has stay, since it may need them."""
        spared = {clip.short_hash for _, clip in remaining.lessons} if remaining else set()
        FeatureCache(cache_folder()).erase(self.clips, self.tags, spared)
