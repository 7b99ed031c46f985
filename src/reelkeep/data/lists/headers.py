"""Recognising a list's columns by their titles."""

import re
import unicodedata
from collections.abc import Sequence

_PATH = "path|file|video|clip|movie|recording|datei|pfad|fichier|chemin|archivo|ruta"
_LABEL = "label|class|action|activity|category|gesture|klasse|kategorie|classe|clase|etiqueta"
_UNIT = "(time|timestamp|zeit)?(in)?(s|secs?|seconds?|h*mmss)?"
_NUMBER = "(number|num|no|nr|index|idx|id)?"
# The first spelling that matches wins: if a header has `label`, its `category` is not the label.
SPELLINGS = {
    "path": ["path", f"(rel|relative|full|source|input)?({_PATH}){{1,3}}(name|s)?"],
    "label": [
        "label",
        f"({_LABEL}){{1,2}}(name|s)?",
        "(target|tag|annotation|behaviou?r)s?",
        f"({_LABEL})(id|idx|index)",
    ],
    "split": ["split", "(data|dataset)?(split|subset|set|partition)(name)?"],
    "start": [
        "start",
        f"(t|time|clip|segment)?(start|begin|from|onset|anfang|beginn|debut|inicio){_UNIT}",
    ],
    "end": ["end", f"(t|time|clip|segment)?(end|stop|to|until|ende|fin){_UNIT}"],
}
FRAME_COLUMNS = {
    f"{name}_frame": re.compile(f"(({words})frame|frame({words})|[tf]({words})frame){_NUMBER}")
    for name, words in [("start", "start|begin|first|from"), ("end", "end|stop|last|to")]
}
# Such a column may hold numbers rather than paths, so its title counts only if its values agree.
CLIP_ID = re.compile(f"({_PATH}|frames?|folder)(id|dir|folder)?")
# A group is optional and needs a header, so its title is no evidence of which row the header is.
GROUP = re.compile("(group|gruppe|groupe|grupo)(name|id|s)?")


def named_columns(titles: Sequence[str]) -> dict[str, list[int]]:
    """Map each column that the titles name to the indices of the titles that match it."""
    words = list(map(bare_title, titles))
    found: dict[str, list[int]] = {}
    for name, spellings in SPELLINGS.items():
        for spelling in spellings:
            if places := [at for at, word in enumerate(words) if re.fullmatch(spelling, word)]:
                found.setdefault(name, places)
    return found


def bare_title(title: str) -> str:
    """Return a title in lower case, without accents and separators."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", title).lower())


def title_words(title: str) -> set[str]:
    """Split a title into lower-case words: `EndMs` and `end_ms` both give `end` and `ms`."""
    return {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", title)}
