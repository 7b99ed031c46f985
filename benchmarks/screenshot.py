"""The README's picture: the web page with the demo's clips, through the real `serve` command.

    python benchmarks/screenshot.py docs/page.png

Chromium's fake camera plays one of those clips. Pictures of further states of the page, at a
desktop's and a phone's width, go to the temporary folder.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import av
from daily import join
from playwright.sync_api import expect, sync_playwright

from reelkeep.core.progress import Progress
from reelkeep.demo.clips import render_clips

CLIPS, RATE = 8, 12
DESKTOP, PHONE = 1400, 375


def camera_flags(clip, path):
    """The fake camera reads only uncompressed video."""
    with av.open(clip) as source, av.open(path, "w") as camera:
        stream = camera.add_stream("rawvideo", RATE)
        stream.width, stream.height = source.streams.video[0].width, source.streams.video[0].height
        for frame in source.decode(video=0):
            camera.mux(stream.encode(av.VideoFrame.from_image(frame.to_image())))
    return ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={path}"]


def at_both_widths(page, name):
    for width in PHONE, DESKTOP:
        page.set_viewport_size({"width": width, "height": 700})
        path = Path(tempfile.gettempdir(), f"page-{name}-{width}.png")
        page.screenshot(path=path, full_page=True)


def shoot(address, clips, scratch, out):
    expect.set_options(timeout=900_000)
    names = ["raising_arms", "lowering_arms", "waving_quickly", "filling"]  # The last is untaught.

    def of(name, split):
        return [clip.path for clip in clips.clips if (clip.label, clip.split) == (name, split)]

    with sync_playwright() as tools:
        flags = camera_flags(of(names[1], "test")[1], scratch / "camera.y4m")
        browser = tools.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": DESKTOP, "height": 700}, permissions=["camera"])
        page.goto(address)
        for name in names[:-1]:
            page.fill("#label", name)
            page.set_input_files("#clips", of(name, "train")[:CLIPS])
            if name == names[0]:
                at_both_widths(page, "new")
            page.click("#start")
            expect(page.locator("#teach-status")).to_contain_text(f"clips of {name}.")
        join([of(name, "test")[0] for name in names], scratch / "recording.mp4", RATE)
        page.set_input_files("#recording", scratch / "recording.mp4")
        expect(page.locator("#timeline")).to_be_visible()
        page.locator("#doubts button").last.click()
        page.fill("#stretch-label", names[-1])
        page.click("#camera-switch")
        expect(page.locator("#live-answer")).not_to_be_empty()
        page.screenshot(path=out, full_page=True)
        at_both_widths(page, "timeline")
        page.click("#camera-switch")
        page.set_input_files("#clip", of(names[-1], "test")[1])
        expect(page.locator("#prediction")).to_be_visible()
        at_both_widths(page, "clip")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        clips = render_clips(scratch / "clips", Progress())
        command = ["serve", scratch / "model", "--port", "0"]
        server = subprocess.Popen(
            [sys.executable, "-m", "reelkeep", *command], stdout=subprocess.PIPE
        )
        try:
            shoot(server.stdout.readline().decode().strip(), clips, scratch, sys.argv[1])
        finally:
            server.terminate()
