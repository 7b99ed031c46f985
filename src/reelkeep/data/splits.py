"""Recognising train, val and test in the names that people give to folders and subsets."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from reelkeep.data.clips import SPLIT_NAMES

SPLIT_WORDS = SPLIT_NAMES | {"trainval": "train", "tests": "test", "evaluation": "val"}
# Words that say nothing of what a folder shows, so that they cannot be part of a class's name.
FILLER = (
    "sets?|subset|data|dataset|split|fold|part|list|videos?|vids|clips?|frames|images|files"
    "|samples|folder|dir|final|full|all|new|old|my|raw|rgb|v"
)
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
FILLER_WORD = re.compile(rf"({FILLER})+|\d+")
SPLIT_WORD = re.compile(f"(?:{FILLER})?({'|'.join(SPLIT_WORDS)})(?:{FILLER})?")


class SplitName(NamedTuple):
    """A name with a split's word in it. `rest` is what else it says, if that is not just filler."""

    split: str
    rest: str


@lru_cache(maxsize=1024)
def split_name(name: str) -> SplitName | None:
    """Take apart a name such as `train_set`, `01-Test`, `hmdbVal` or `weight_training`."""
    words = list(WORD.finditer(name))
    found = {
        word: SPLIT_WORDS[match[1]]
        for word in words
        if (match := SPLIT_WORD.fullmatch(word[0].lower()))
    }
    splits = set(found.values())
    if splits == {"train", "val"}:
        splits = {"train"}
    if len(splits) != 1:
        return None
    if all(word in found or FILLER_WORD.fullmatch(word[0].lower()) for word in words):
        return SplitName(splits.pop(), "")
    first, last = next(iter(found)), next(reversed(found))
    sides = name[: first.start()].rstrip(" _-.("), name[last.end() :].lstrip(" _-.)")
    return SplitName(splits.pop(), "_".join(filter(None, sides)))


def split_in(name: str) -> str:
    """Return the split that a name means, where it is known to be a split's, or else nothing."""
    return found.split if (found := split_name(name)) else ""


def splits_among(names: Iterable[str]) -> dict[str, str]:
    """Find the splits among names that may also mean something else.

    A name counts if it says nothing else, or if another differs from it only in the split, as
    `hmdb-train` does from `hmdb-test`.
    """
    found = {name: parts for name in set(names) if (parts := split_name(name))}
    kinds = defaultdict(set)
    for split, rest in found.values():
        kinds[rest.casefold()].add(split)
    return {
        name: split
        for name, (split, rest) in found.items()
        if not rest or len(kinds[rest.casefold()]) > 1
    }
