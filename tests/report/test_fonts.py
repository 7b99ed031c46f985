"""Names in scripts that matplotlib's own fonts lack."""

import copy

from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager

from reelkeep.report import plots as lettering
from reelkeep.report.plots import plot_style

RARE = "\U0010fffd"  # A private character, which no real font has.


def write_font(path):
    """It has no regular weight, like many Chinese fonts."""
    font = FontBuilder(1000)
    font.setupGlyphOrder(names := [".notdef", "rare"])
    font.setupCharacterMap({ord(RARE): "rare"})
    font.setupGlyf({name: TTGlyphPen(None).glyph() for name in names})
    font.setupHorizontalMetrics(dict.fromkeys(names, (1000, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "Rare Hei", "styleName": "Medium"})
    font.setupOS2(usWeightClass=500, version=4)
    font.setupPost()
    font.save(path)


def test_a_font_installed_after_matplotlibs_first_run_is_used(tmp_path, monkeypatch):
    write_font(tmp_path / "rare.ttf")
    manager = font_manager.fontManager
    monkeypatch.setattr(manager, "ttflist", copy.copy(manager.ttflist))
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [str(tmp_path / "rare.ttf")])
    lettering._register_new_fonts.cache_clear()
    with plot_style([RARE]):
        assert lettering.label(RARE) == RARE
