"""Users' text in plots: never mathematics, and never an empty box for a missing glyph."""

from collections.abc import Iterable
from functools import cache

from matplotlib import font_manager, rcParams
from rich.cells import cell_len

from reelkeep.report.text import spelt

FONT = "DejaVu Sans"  # It comes with matplotlib.


def fonts_for(texts: Iterable[str]) -> list[str]:
    """The usual font, then such installed fonts as have the characters that it lacks."""
    fonts, missing = [FONT], {ord(c) for text in texts for c in text} - _characters(FONT)
    installed = {
        font.name
        for font in font_manager.fontManager.ttflist
        # Last Resort has a box for every character.
        if font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
    }
    for name in sorted(installed, key=lambda name: ("Sans" not in name, "Mono" in name, name)):
        if missing and missing & _characters(name):
            fonts.append(name)
            missing -= _characters(name)
    return fonts


def label(text: str, width: int = 40) -> str:
    """At most `width` letters wide. What no font in use can draw is spelt out."""
    fonts = [_characters(name) for name in rcParams["font.family"]]
    letters = [c if any(ord(c) in font for font in fonts) else spelt(c) for c in text]
    if cell_len("".join(letters)) > width:
        # Long names tend to differ at one end or the other.
        letters = letters[:width] + letters[width:][-width:]
        while cell_len("".join(letters)) >= width:
            del letters[len(letters) // 2]
        letters.insert((len(letters) + 1) // 2, "…")
    # A legend leaves out what starts with an underscore.
    return " " * text.startswith("_") + "".join(letters)


@cache
def _characters(family: str) -> frozenset[int]:
    try:
        path = font_manager.findfont(font_manager.FontProperties(family=[family]))
        return frozenset(font_manager.get_font(path).get_charmap())
    except (OSError, RuntimeError):  # A font file that is damaged or gone.
        return frozenset()
