import shutil
import threading

import pytest

from reelkeep import Learner
from reelkeep.model.model import Model
from support.browser import browser, page, sized_page  # noqa: F401
from support.samples import write_classes


@pytest.fixture(scope="session")
def clips(tmp_path_factory, tiny):
    folder = write_classes(tmp_path_factory.mktemp("serve"), ["red", "blue", "green", "white"])
    with Learner.open(folder / "model", backbone=tiny, cache=False) as learner:
        learner.learn({name: folder / name for name in ("red", "blue")})
    return folder


@pytest.fixture
def model(clips, tmp_path):
    """A model that knows blue and red."""
    return shutil.copytree(clips / "model", tmp_path / "model")


@pytest.fixture
def gate(monkeypatch):
    """Learning waits at the step `Waiting` until this event is set, or the server stops."""
    opened, real = threading.Event(), Model.with_task

    def held_back(model, *rest):
        progress = model.source.progress
        with progress.stage("Waiting", 0) as advance:
            while not opened.wait(0.01):
                advance()
        return real(model, *rest)

    monkeypatch.setattr(Model, "with_task", held_back)
    yield opened
    opened.set()
