"""Finding class names that are probably two spellings of the same class."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from reelkeep.data.clips import class_name

SEPARATORS = re.compile(r"[\s_.,/\\\-\u2010-\u2015\u200b]+")


def lookalikes(new: Iterable[str], known: Iterable[str]) -> list[tuple[str, str]]:
    """Pair each new name with the known or earlier new ones that differ in case or separators.

    Names that differ in anything else are not paired, and a name in `known` is never new.
    """
    seen: defaultdict[str, list[str]] = defaultdict(list)
    for name in dict.fromkeys(map(class_name, known)):
        seen[_bare(name)].append(name)
    pairs = []
    for name in map(class_name, new):
        alike = seen[_bare(name)]
        if name not in alike:
            pairs += [(name, other) for other in alike]
            alike.append(name)
    return pairs


def _bare(name: str) -> str:
    folded = unicodedata.normalize("NFKC", name).casefold()

    def replacement(gap: re.Match[str]) -> str:
        # 1.5 is not 15, and -1 is not 1.
        before, after = folded[gap.start() - 1 : gap.start()], folded[gap.end() : gap.end() + 1]
        return " " if after.isdigit() and (before.isdigit() or not before) else ""

    return SEPARATORS.sub(replacement, folded) or folded
