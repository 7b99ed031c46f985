"""The scripts that rebuild the docs' figures reach into internal modules, which move."""

import runpy
import sys
from pathlib import Path
from types import ModuleType

import pytest

FOLDER = Path(__file__).parents[1] / "benchmarks"


@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.glob("*.py")))
def test_a_script_finds_what_it_imports(name, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    for rival in "cv2", "decord":  # Installed for their benchmark only.
        monkeypatch.setitem(sys.modules, rival, ModuleType(rival))
    assert runpy.run_path(str(FOLDER / name))["__doc__"]
