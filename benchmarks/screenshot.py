"""The README's picture: the review page of a real `run`, whose cameras play the demo's clips.

    python benchmarks/screenshot.py docs/page.png [SCRATCH]

Pictures of further states of the page, at a desktop's and a phone's width, go to SCRATCH, which
also keeps the model. Its backbone is xclip, with which two cores nearly keep up with two cameras.
"""

import json
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from daily import join
from playwright.sync_api import expect, sync_playwright

from reelkeep import Learner, SavedModel
from reelkeep.core.progress import Progress
from reelkeep.demo.clips import FRAMES, RATE, render_clips

CLASSES = ["raising_arms", "lowering_arms", "waving_slowly", "approaching"]
CAMERAS, CLIPS_PLAYED, PORT = ["hall", "stairs"], 100, 8765
DESKTOP, PHONE = 1200, 375


def write_site(scratch):
    clips = [c for c in render_clips(scratch / "clips", Progress()).clips if c.label in CLASSES]
    shown = [clip.path for clip in clips if clip.split == "test"]
    draw, seconds = random.Random(0), FRAMES / RATE
    for camera in CAMERAS:
        join(draw.choices(shown, k=CLIPS_PLAYED), scratch / f"{camera}.mp4", RATE)
    if not SavedModel(scratch / "model").exists():
        join(day := draw.sample(shown, len(shown)), scratch / "day.mp4", RATE)
        rows = [
            f"day.mp4,{p.parent.name},{n * seconds},{(n + 1) * seconds}" for n, p in enumerate(day)
        ]
        (scratch / "day.csv").write_text("\n".join(["path,label,start,end", *rows]))
        with Learner.open(scratch / "model", backbone="xclip") as learner:
            learner.learn({name: scratch / "clips/train" / name for name in CLASSES})
            learner.tune(scratch / "day.csv", {"hands up": CLASSES[0]}, false_per_hour=200)
    shutil.rmtree(scratch / "site-data", ignore_errors=True)
    site = {"model": "model", "cameras": {name: {"source": f"{name}.mp4"} for name in CAMERAS}}
    site |= {"clips": {"before": 2, "after": 0}, "serve": {"port": PORT}}
    (scratch / "site.yaml").write_text(json.dumps(site))
    return scratch / "site.yaml"


def shoot(page, scratch, out):
    def at_both_widths(name):
        for width in PHONE, DESKTOP:
            page.set_viewport_size({"width": width, "height": 700})
            page.screenshot(path=scratch / f"page-{name}-{width}.png", full_page=True)

    page.goto(f"http://127.0.0.1:{PORT}/")
    page.select_option("#filter-show", "alerts")
    page.locator("#filter-show").blur()
    expect(page.locator("#events button").nth(4)).to_be_visible()
    page.locator("#events button").nth(2).click()
    for _ in range(2):
        page.click("#right")
        expect(page.locator("#review-status")).not_to_be_empty()
        page.wait_for_timeout(1000)
    expect(page.locator("#weeks")).to_contain_text("of 2")
    expect(page.locator("#settling")).to_be_empty()
    expect(page.locator("#event-clip")).to_be_visible()
    at_both_widths("review")
    page.screenshot(path=out, full_page=True)
    page.click("#wrong")
    at_both_widths("wrong")
    page.click("#to-model")
    page.get_by_label(f"List the clips of {CLASSES[0]}").click()
    expect(page.locator("#class-clips li").first).to_be_visible()
    at_both_widths("clips")


def main(out, scratch):
    expect.set_options(timeout=300_000)
    command = [sys.executable, "-m", "reelkeep", "run", write_site(scratch)]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as site, sync_playwright() as tools:
        try:
            assert any(b"The page is at" in line for line in site.stderr)
            browser = tools.chromium.launch(executable_path=shutil.which("chromium"))
            shoot(browser.new_page(), scratch, out)
        finally:
            site.terminate()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2] if sys.argv[2:] else tempfile.mkdtemp()))
