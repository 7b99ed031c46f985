"""The README's picture: the web page with the demo's clips, through the real `serve` command.

    python benchmarks/screenshot.py docs/page.png

Pictures of a clip's answer and of the page at a phone's width go to the temporary folder.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from daily import join
from playwright.sync_api import expect, sync_playwright

from reelkeep.core.progress import Progress
from reelkeep.demo.clips import render_clips

CLASSES, CLIPS, RATE = 4, 8, 12


def shoot(address, clips, scratch, out):
    expect.set_options(timeout=900_000)
    names = sorted(set(clips.labels))[-CLASSES:]

    def of(name, split):
        return [clip.path for clip in clips.clips if (clip.label, clip.split) == (name, split)]

    with sync_playwright() as tools:
        browser = tools.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 700})
        page.goto(address)
        for name in names[:-1]:
            page.fill("#label", name)
            page.set_input_files("#clips", of(name, "train")[:CLIPS])
            page.click("#start")
            expect(page.locator("#teach-status")).to_contain_text(f"clips of {name}.")
        join([of(name, "test")[0] for name in names], scratch / "recording.mp4", RATE)
        page.set_input_files("#recording", scratch / "recording.mp4")
        expect(page.locator("#timeline")).to_be_visible()
        page.locator("#strip").click(position={"x": 60, "y": 10})
        page.wait_for_timeout(2000)
        page.screenshot(path=out, full_page=True)
        page.set_input_files("#clip", of(names[0], "test")[1])
        expect(page.locator("#prediction")).to_be_visible()
        for width in 1100, 375:
            page.set_viewport_size({"width": width, "height": 700})
            page.screenshot(path=Path(tempfile.gettempdir(), f"page-{width}.png"), full_page=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        clips = render_clips(scratch / "clips", Progress())
        command = ["serve", scratch / "model", "--backbone", "dinov2-small", "--port", "0"]
        server = subprocess.Popen(
            [sys.executable, "-m", "reelkeep", *command], stdout=subprocess.PIPE
        )
        try:
            shoot(server.stdout.readline().decode().strip(), clips, scratch, sys.argv[1])
        finally:
            server.terminate()
