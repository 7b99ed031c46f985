"""The scripts that rebuild the docs' figures reach into internal modules, which move."""

import runpy
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

from reelkeep import read_frames
from support.samples import write_classes, write_video

FOLDER = Path(__file__).parents[1] / "benchmarks"


@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.glob("*.py")))
def test_a_script_finds_what_it_imports(name, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    for rival in "cv2", "decord":  # Installed for their benchmark only.
        monkeypatch.setitem(sys.modules, rival, ModuleType(rival))
    assert runpy.run_path(str(FOLDER / name))["__doc__"]


def test_points_lost_are_counted_on_what_extract_writes(cli, tiny, tmp_path, monkeypatch, capsys):
    write_classes(tmp_path / "clips", ["red", "blue"])
    for path in list(tmp_path.glob("clips/*/*")):
        path.rename(path.with_stem(f"clip_g0{path.stem}"))
    cli("extract", tmp_path / "clips", "--backbone", tiny, "--out", tmp_path / "exact.npz")
    arrays = dict(np.load(tmp_path / "exact.npz"))
    np.savez(tmp_path / "blind.npz", **arrays | {"features": np.ones_like(arrays["features"])})

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr(sys, "argv", ["", "exact.npz", "blind.npz"])
    runpy.run_path(str(FOLDER / "speed_accuracy.py"), run_name="__main__")
    assert "| 50.00 | 50.00 ± 0.00 | 25.00 |" in capsys.readouterr().out


@pytest.mark.slow
def test_the_movement_table_scores_held_out_sources(tiny, tmp_path, monkeypatch, capfd):
    for split, seeds in ("train", range(4)), ("test", range(4, 6)):
        write_classes(tmp_path / "ucf16" / split, ["red", "blue"], seeds)
    for path in list(tmp_path.glob("ucf16/*/*/*")):
        path.rename(path.with_stem(f"clip_g0{path.stem}"))
    (tmp_path / "ucf16/test/red/clip_g05.mp4").rename(tmp_path / "ucf16/test/blue/wrong_g05.mp4")

    options = ["--sets", "ucf16", "--backbones", str(tiny), "--speed", "exact"]
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path), str(tmp_path / "keep"), *options])
    runpy.run_path(str(FOLDER / "movement.py"), run_name="__main__")
    tables = capfd.readouterr().out
    assert "| 75.0 / 91.7 |" in tables and "| 0 of 4 |" in tables


def test_a_reversed_copy_holds_32_frames_of_its_clip_without_loss(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    frames = np.random.default_rng(0).integers(256, size=(40, 32, 48, 3), dtype=np.uint8)
    path = write_video(tmp_path / "clip.mp4", frames)
    copy = runpy.run_path(str(FOLDER / "movement.py"))["backwards"](path, tmp_path)
    np.testing.assert_array_equal(read_frames(copy, 32), read_frames(path, 32)[::-1])
