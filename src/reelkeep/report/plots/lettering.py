"""Drawing users' text in plots, without empty boxes for missing glyphs."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from matplotlib import font_manager, rcParams
from rich.cells import cell_len

from reelkeep.core.text import spelt

FONT = "DejaVu Sans"  # It comes with matplotlib.


def fonts_for(texts: Iterable[str]) -> list[str]:
    """List the usual font, and then installed fonts that have the characters which it lacks."""
    fonts, missing = [FONT], {ord(c) for text in texts for c in text} - _characters(FONT)
    if missing:
        _register_new_fonts()
    installed = {
        font.name
        for font in font_manager.fontManager.ttflist
        # Last Resort has a box for every character.
        if font.style == "normal" and "Last Resort" not in font.name
    }
    for name in sorted(installed, key=lambda name: ("Sans" not in name, "Mono" in name, name)):
        if missing and missing & _characters(name):
            fonts.append(name)
            missing -= _characters(name)
    return fonts


def label(text: str, width: int = 40) -> str:
    """Shorten a label to `width` columns, and escape the characters that no font in use has."""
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
def _register_new_fonts() -> None:
    """Register the fonts that were installed after matplotlib cached its font list."""
    known = {font.fname for font in font_manager.fontManager.ttflist}
    for path in sorted(set(font_manager.findSystemFonts()) - known):
        with suppress(OSError, RuntimeError):  # A damaged font, or one that cannot be scaled.
            font_manager.fontManager.addfont(path)
    # Many Chinese fonts have no regular weight, which matplotlib would report for every label.
    logging.getLogger(font_manager.__name__).addFilter(
        lambda record: "font weight" not in record.getMessage()
    )


@cache
def _characters(family: str) -> frozenset[int]:
    try:
        path = font_manager.findfont(font_manager.FontProperties(family=[family]))
        return frozenset(font_manager.get_font(path).get_charmap())
    except (OSError, RuntimeError):  # A font file that is damaged or gone.
        return frozenset()
