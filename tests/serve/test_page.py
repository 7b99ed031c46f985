"""The web page, in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.odd_videos import truncate
from support.samples import write_classes, write_recording
from support.serving import serving

CHROMIUM = shutil.which("chromium")
NAME = "<b>x</b>"


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_teach_predict_and_undo(tiny, tmp_path):
    write_classes(tmp_path, ["red", "blue"], range(4))
    recording = write_recording(tmp_path / "story.mkv", {"red": 3, "blue": 3, "white": 3})
    (bad := tmp_path / "<i>bad.mp4").write_text("no video")
    expect.set_options(timeout=60_000)
    with serving(tmp_path / "model", tiny, token="a+b") as server, sync_playwright() as tools:
        page = tools.chromium.launch(executable_path=CHROMIUM).new_page()
        faults, asked = [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: asked.append(request.url))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(server.url)
        expect(page.locator("#model-error")).to_contain_text("token is missing")
        page.goto(f"{server.url}#token=a%2Bb")
        expect(page.locator("#classes")).to_have_text("None yet")
        page.set_input_files("#clip", tmp_path / "blue/0.mp4")
        expect(page.locator("#try-error")).to_contain_text("Teach it one first")

        for label, colour in ("red", "red"), (NAME, "blue"):
            page.get_by_label("Name of a new").fill(label)
            page.set_input_files("#clips", sorted(tmp_path.glob(f"{colour}/*")))
            page.get_by_role("button", name="Teach", exact=True).click()
            expect(page.locator("#teach-status")).to_contain_text(f"Learned 4 clips of {label}.")
        expect(page.locator("#classes td:first-child")).to_have_text(["red", NAME])

        page.set_input_files("#clip", tmp_path / "blue/0.mp4")
        expect(page.locator("#answer")).to_have_text(NAME)
        expect(page.locator("#frames img")).to_have_count(8)
        page.set_input_files("#recording", recording)
        expect(page.locator("#segments")).to_contain_text(NAME)
        expect(page.locator("#segments")).to_contain_text("unknown")
        page.get_by_text("Options").click()
        page.get_by_label("Mark such stretches").uncheck()
        truncate(cut := shutil.copy(recording, tmp_path / "cut.mkv"), 0.8)
        page.set_input_files("#recording", cut)
        expect(page.locator("#try-warnings")).to_contain_text("cut.mkv: cut short")
        expect(page.locator("#segments")).not_to_contain_text("unknown")
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.set_input_files("#clip", bad)
        expect(page.locator("#try-error")).to_contain_text("<i>bad.mp4: not a video")
        assert page.locator("b, i").count() == 0

        page.get_by_role("button", name="Undo").click()
        expect(page.locator("#classes td:first-child")).to_have_text(["red"])
        expect(page.locator("#undo")).to_be_disabled()
    assert not faults and all(url.startswith((server.url, "blob:", "data:")) for url in asked)
