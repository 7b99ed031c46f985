import shutil
import threading

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from reelkeep import Learner
from reelkeep.model.model import Model
from support.samples import write_classes, write_video

CHROMIUM = shutil.which("chromium")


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


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Its camera shows yellow noise, and it finds videos.test on loopback."""
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    frames = np.random.default_rng(0).normal((255, 255, 0), 20, (10, 48, 64, 3)).clip(0, 255)
    camera = tmp_path_factory.mktemp("camera") / "camera.y4m"
    write_video(camera, frames.astype(np.uint8), codec="rawvideo")
    flags = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={camera}"]
    flags += ["--no-proxy-server", "--host-resolver-rules=MAP videos.test 127.0.0.1"]
    expect.set_options(timeout=60_000)
    with sync_playwright() as tools:
        yield tools.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def page(browser):
    """A tab, in which no script may fail, and nothing may break the content security policy."""
    context, faults = browser.new_context(), []
    context.set_default_timeout(60_000)
    context.on("weberror", lambda fault: faults.append(fault.error))
    context.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    yield context.new_page()
    context.close()
    assert not faults
