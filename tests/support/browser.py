"""A real browser, as fixtures, and what a user does in it."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from support.samples import write_video

CHROMIUM = shutil.which("chromium")
WIDTHS = {"desktop": 1280, "phone": 360}
# The words on the page that lie on more than one line. Underscores count as spaces.
BROKEN_WORDS = """() => {
  const [texts, broken] = [document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), []];
  while (texts.nextNode()) {
    for (const { 0: word, index } of texts.currentNode.data.matchAll(/[a-z]+/gi)) {
      const range = new Range();
      range.setStart(texts.currentNode, index);
      range.setEnd(texts.currentNode, index + word.length);
      if (new Set([...range.getClientRects()].map(({ top }) => top)).size > 1) broken.push(word);
    }
  }
  return broken;
}"""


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


@pytest.fixture(params=WIDTHS)
def sized_page(page, request):
    page.set_viewport_size({"width": WIDTHS[request.param], "height": 700})
    return page


def assert_fits(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert page.evaluate(BROKEN_WORDS) == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def wait_until(page, condition):
    """Playwright's own way evaluates text in the page, which its security policy forbids."""
    page.evaluate(
        f"async () => {{ const end = Date.now() + 60000; while (!({condition})) {{"
        "if (Date.now() > end) throw Error('It never held.');"
        "await new Promise((resume) => setTimeout(resume, 20)); } }"
    )
