"""Recognising train, val and test in the names that people give to folders and subsets."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

from reelkeep.data.clips import SPLIT_NAMES

# Alone, these are as likely to name a class as a split.
VAGUE_WORDS = {"tests": "test", "evaluation": "val"}
SPLIT_WORDS = SPLIT_NAMES | {"trainval": "train"} | VAGUE_WORDS
# After a split's word these are plainly about data. Before it they need not be: `data_validation`.
DATA = (
    "sets?|subset|data|dataset|split|fold|list|videos?|vids|clips?|frames|images|files|samples"
    "|folder|dir"
)
FILLER = f"{DATA}|part|final|full|all|new|old|my|raw|rgb|v"
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
ANY_SPLIT = "|".join(SPLIT_WORDS)
SPLIT_WORD = re.compile(f"(?:{FILLER})?({ANY_SPLIT})(?:{FILLER})*")
ABOUT_DATA = re.compile(f"(?:{ANY_SPLIT})+(?:{DATA})*")
ONLY_FILLER = re.compile(f"(?:{FILLER})*(?:{ANY_SPLIT})+(?:{FILLER})*")
# English words that hold a split's word only by chance.
ORDINARY_WORD = re.compile(
    r"(pre|post|re|con|pro|at|de|s|res|cons|eyes|la|fas|grea|shor|hot|b?[rl]igh|sof)"
    r"(train|test)(s|ing)?|(train|test)(s|e[der]s?|ings|imon\w+|ify\w*|ament)"
)


class SplitName(NamedTuple):
    """A name with a split's word in it. `rest` is what else it says, unless its form is plain.

    The forms are those of `train_set`, `01_train`, `final_test` and `weight_training`.
    """

    split: str
    rest: str
    form: Literal["plain", "numbered", "vague", "worded"]


@lru_cache(maxsize=1024)
def split_name(name: str) -> SplitName | None:
    """Take apart a name such as `train_set`, `01-Test`, `ucftrain` or `weight_training`."""
    words = list(WORD.finditer(name))
    found = [
        (SPLIT_WORDS[match[1]], word.start() + match.start(1), word.start() + match.end(1))
        for word in words
        if (match := SPLIT_WORD.fullmatch(word[0].lower()))
    ]
    if not found:  # Too many words begin or end like `val` and `dev` for those to count alone.
        return next((each for each in _joined(name) if each.split != "val"), None)
    splits = {split for split, _, _ in found}
    if splits == {"train", "val"}:
        splits = {"train"}
    if len(splits) != 1:
        return None
    letters = "".join(word[0].lower() for word in words if not word[0].isdecimal())
    if ABOUT_DATA.fullmatch(letters) and letters not in VAGUE_WORDS:
        numbered = letters in SPLIT_WORDS and any(map(str.isdecimal, name))
        return SplitName(splits.pop(), "", "numbered" if numbered else "plain")
    rest = _without(name, found[0][1], found[-1][2])
    return SplitName(splits.pop(), rest, "vague" if ONLY_FILLER.fullmatch(letters) else "worded")


def split_in(name: str) -> str:
    """Return the split that a name means, where it is known to be a split's, or else nothing."""
    return found.split if (found := split_name(name)) else ""


def paired_names(names: Iterable[str]) -> dict[str, SplitName]:
    """Find the names with an affix from which another differs only in the split and in numbers."""
    readings = [
        (name, each, re.sub(r"[\W\d_]", "", each.rest.casefold()))
        for name in sorted(set(names))
        for each in _readings(name)
        if each.rest
    ]
    kinds = defaultdict(set)
    for _, each, affix in readings:
        kinds[affix].add(each.split)
    return {name: each for name, each, affix in readings if len(kinds[affix]) > 1}


def splits_among(names: Iterable[str]) -> dict[str, str]:
    """Find the splits among names that may also mean something else.

    A name counts if it says nothing else, or if another differs from it only in the split, as
    `hmdb-train` does from `hmdb-test`. A vague one, such as `final_test`, counts beside `train`.
    """
    distinct = set(names)
    found = {name: parts for name in distinct if (parts := split_name(name))}
    sure = {name: each.split for name, each in found.items() if each.form in ("plain", "numbered")}
    kinds = set(sure.values())
    vague = {n: each.split for n, each in found.items() if each.form == "vague"}
    beside = {name: split for name, split in vague.items() if kinds - {split}}
    return sure | beside | {name: each.split for name, each in paired_names(distinct).items()}


def _readings(name: str) -> list[SplitName]:
    return [found] if (found := split_name(name)) else _joined(name)


def _joined(name: str) -> list[SplitName]:
    """Return the ways to read a name whose split is joined to its affix, the longest word first."""
    readings = []
    for word in WORD.finditer(name):
        text = word[0].lower()
        for key in () if ORDINARY_WORD.fullmatch(text) else sorted(SPLIT_WORDS, key=len)[::-1]:
            if text.startswith(key) or text.endswith(key):
                start = word.start() if text.startswith(key) else word.end() - len(key)
                rest = _without(name, start, start + len(key))
                readings.append(SplitName(SPLIT_WORDS[key], rest, "worded"))
    return readings


def _without(name: str, start: int, end: int) -> str:
    return "_".join(filter(None, (name[:start].rstrip(" _-.("), name[end:].lstrip(" _-.)"))))
