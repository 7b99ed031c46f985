"""Reviewing a site's events in a real browser, against the `run` command."""

import re
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from reelkeep import Learner
from support.browser import assert_fits, press, wait_until
from support.sites import store_alerts
from support.streaming import eventually, free_port

pytest.importorskip("yaml")
WARD = "<b>ward_of_the_northern_building"


@contextmanager
def run(page, site_file, cameras, **more):
    path = site_file(cameras, serve={"port": free_port(), "token": "a"}, **more)
    command = [sys.executable, "-m", "reelkeep", "run", path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            lines = (re.search(r"The page is at (\S+)", line.decode()) for line in process.stderr)
            page.goto(next(filter(None, lines))[1] + "#token=a")
            yield process
        finally:
            process.terminate()
    assert process.returncode == 0


def taught(folder):
    return [each.label for each in Learner.load(folder / "model").clips() if each.group == WARD]


def test_an_alert_is_played_corrected_and_taken_back(sized_page, site_file, camera, tmp_path):
    page, ward = sized_page, camera("green")
    by_key = page.viewport_size["width"] > 1000
    with run(page, site_file, {WARD: ward.url}, clips={"before": 1, "after": 1}) as process:
        cameras = page.locator("#cameras")
        expect(cameras).to_contain_text(re.compile(rf"{WARD}Watchinggreen [\d.]+%\d s ago"))
        wait_until(page, "document.querySelector('#cameras img').naturalWidth")
        ward.colour = "red"
        expect(cameras).to_contain_text("Alert: fire")
        page.locator("#filter-label").focus()
        page.locator("#filter-label").dispatch_event("pointerdown")
        page.select_option("#filter-label", "red")
        expect(page.locator("#event-title")).to_have_text("Alert: fire (red)")
        expect(page.locator("#unreviewed")).to_have_text("1 to review")
        wait_until(page, "document.getElementById('event-clip').currentTime > 0")
        page.evaluate("scrollTo(0, 0)")
        expect(page.locator("#verdicts")).to_be_in_viewport(ratio=1)

        expect(page.locator("#right")).to_be_enabled()
        if by_key:
            page.keyboard.type("w1")
        else:
            press(page, "Wrong, it was…")
            assert_fits(page)
            page.locator("#other-classes").get_by_text("blue").click()
        expect(page.locator("#review-status")).to_contain_text("Wrong, it was “blue”")
        expect(page.locator("#weeks")).to_contain_text("0% of 1")
        expect(page.locator("#unreviewed")).to_have_text("0 to review")
        eventually(lambda: taught(tmp_path) == ["blue"])

        page.keyboard.press("u") if by_key else press(page, "Take it back")
        expect(page.locator("#review-status")).to_have_text("The verdict is taken back.")
        eventually(lambda: not taught(tmp_path))
        expect(page.locator("#right")).to_be_enabled()
        page.keyboard.press("r") if by_key else press(page, "Right")
        expect(page.locator("#weeks")).to_contain_text("100% of 1")
        eventually(lambda: taught(tmp_path) == ["red"])
        assert_fits(page)
        assert not page.locator("b").count()

        press(page, "Teach and try")
        page.keyboard.press("u")  # The keys belong to the review alone.
        press(page, "List the clips of red")
        expect(page.locator("#class-clips")).to_contain_text(WARD)
        press(page, "Remove red")
        expect(page.locator("#dialog")).to_contain_text("The alert “fire” will no longer ring")
        press(page, "Cancel")
        press(page, "Review")
        process.terminate()
        process.wait()
        expect(cameras).to_contain_text("Not known")


def test_many_events_are_filtered_counted_and_paged(page, site_file, camera, tmp_path):
    store_alerts(tmp_path, 5000)
    listed, count = page.locator("#events button"), page.locator("#unreviewed")
    with run(page, site_file, {"hall": camera("green").url}):
        expect(count).to_have_text("5,000 to review")
        expect(listed).to_have_count(50)
        expect(page.locator("#event-note")).to_contain_text("teaches nothing")
        page.select_option("#filter-camera", label="camera 1 (2500)")
        page.fill("#filter-day", "2026-01-02")
        expect(count).to_have_text("720 to review")
        expect(page.locator("#events h3")).to_have_text(["Friday, January 2, 2026"])
        press(page, "Older")
        expect(listed.first).to_contain_text("10:19:00")
        page.keyboard.press("j")
        expect(page.locator("#event-facts")).to_contain_text("10:17:00")
        expect(page.locator("#skip")).to_be_enabled()
        page.keyboard.type("ss", delay=100)  # The second comes too soon to judge the next one.
        expect(page.locator("#event-facts")).to_contain_text("10:15:00")
        expect(count).to_have_text("719 to review")
