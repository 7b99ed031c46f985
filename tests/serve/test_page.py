"""The web page, in a real browser."""

import re
import shutil
import threading

import pytest
from playwright.sync_api import expect

from reelkeep import Learner, read_frames
from reelkeep.inference.predictor import ModelBackend
from support.browser import assert_fits, press, wait_until
from support.odd_videos import truncate
from support.samples import write_classes, write_recording
from support.serving import serving

NAME = "<b>x</b>"
# The server gets the next request to learn, but its answer is lost.
LOSE_THE_ANSWER = """() => {
  const real = fetch;
  window.fetch = async (url, options) => {
    const response = await real(url, options);
    if (url !== "api/learn") return response;
    window.fetch = real;
    throw new TypeError("Failed to fetch");
  };
}"""
COUNT_OPEN_PREDICTIONS = """() => {
  const real = fetch;
  let open = 0;
  Object.assign(window, { mostOpen: 0, recordings: 0 });
  window.fetch = (url, options) => {
    if (url !== "api/predict") return real(url, options);
    mostOpen = Math.max(mostOpen, ++open);
    return real(url, options).finally(() => open--);
  };
  const start = MediaRecorder.prototype.start;
  MediaRecorder.prototype.start = function () { recordings++; start.call(this); };
}"""


def videos(clips, colour):
    return sorted(clips.glob(f"{colour}/*"))


def submit(page, label, files):
    page.get_by_label("Name of a new").fill(label)
    page.set_input_files("#clips", files)
    press(page, "Teach")


def teach(page, label, files):
    submit(page, label, files)
    expect(page.locator("#teach-status")).to_contain_text(f"Learned {len(files)} clips of {label}.")


def expect_classes(page, *names):
    expect(page.locator("#classes td:first-child")).to_have_text(list(names))


def expect_listed(page, count):
    expect(page.locator("#clip-list li")).to_have_count(count)


def drop(page, selector, paths):
    """Drop files or folders as the system's file manager does."""
    page.locator(selector).scroll_into_view_if_needed()
    box, session = page.locator(selector).bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in "dragEnter", "dragOver", "drop":
        event = {"type": kind, "x": box["x"] + 9, "y": box["y"] + 9, "data": data}
        session.send("Input.dispatchDragEvent", event)


def drag(page, selector, first, last):
    """The points are fractions of the element."""
    page.locator(selector).scroll_into_view_if_needed()
    box = page.locator(selector).bounding_box()
    for (x, y), button in (first, page.mouse.down), (last, page.mouse.up):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        button()


def test_teach_and_recognise(page, clips, tiny, tmp_path):
    (bad := tmp_path / "<i>bad.mp4").write_text("no video")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    with serving(tmp_path / "new", tiny, token="a+b") as server:
        page.goto(server.url)
        expect(page.locator("#model-error")).to_contain_text("token is missing")
        page.goto(f"{server.url}#token=a%2Bb")
        expect_classes(page, "None yet")
        page.set_input_files("#clip", clips / "blue/0.mp4")
        expect(page.locator("#try-error")).to_contain_text("Teach it one first")
        teach(page, "red", videos(clips, "red"))
        expect(page.locator("#try-error")).to_be_hidden()
        teach(page, NAME, videos(clips, "blue"))
        teach(page, "green", videos(clips, "green"))
        expect_classes(page, "red", NAME, "green")

        press(page, "Look again")
        expect(page.locator("#answer")).to_have_text(NAME)
        expect(page.locator("#frames img")).to_have_count(8)
        expect(page.locator("#scores tr")).to_have_count(3)
        drop(page, "#clip", [clips / "white/0.mp4"])
        expect(page.locator("#answer")).to_have_text("None of these")
        expect(page.locator("#prediction")).not_to_contain_text("%")
        page.get_by_text("Options", exact=True).click()
        page.get_by_label("Answer “None of these”").uncheck()
        press(page, "Look again")
        expect(page.locator("#scores tr")).to_have_count(3)

        page.set_input_files("#clip", bad)
        expect(page.locator("#try-error")).to_contain_text("<i>bad.mp4: not a video")
        assert page.locator("b, i").count() == 0
    assert all(url.startswith((server.url, "blob:", "data:")) for url in asked)


def test_a_new_model_takes_a_region_and_its_first_class_can_be_mended(
    page, clips, tiny, tmp_path, monkeypatch
):
    monkeypatch.setattr("reelkeep.encoders.resolve.DEFAULT_BACKBONE", str(tiny))
    with serving(tmp_path / "new", None, speed="exact") as server:
        page.goto(server.url)
        expect_classes(page, "None yet")
        page.get_by_label("Name of a new").fill("Archrey")
        page.set_input_files("#clips", videos(clips, "red"))
        press(page, "Draw a region")
        wait_until(page, "preview.videoWidth")
        drag(page, "#previewing .stage", (0.75, 0.5), (0.25, 1.1))
        press(page, "Teach")
        expect_classes(page, "Archrey")
        info = Learner.load(tmp_path / "new").info()
        assert info.backbone == str(tiny)
        assert info.settings["region"] == pytest.approx((0.25, 0.5, 0.5, 0.5), abs=0.01)
        expect(page.locator("#region-choice")).to_be_hidden()

        page.reload()
        page.set_input_files("#recording", clips / "red/0.mp4")
        expect(page.locator("#timeline .region")).to_be_visible()
        region, picture = (page.locator(s).bounding_box() for s in ("#timeline .region", "#player"))
        assert (region["x"] - picture["x"]) / picture["width"] == pytest.approx(0.25, abs=0.01)
        assert region["height"] / picture["height"] == pytest.approx(0.5, abs=0.01)

        press(page, "Rename Archrey")
        page.get_by_label("New name").fill("Archery")
        page.keyboard.press("Enter")
        expect_classes(page, "Archery")
        press(page, "Remove Archery")
        expect(page.locator("#dialog")).to_contain_text("It is the only class")
        press(page, "Remove")
        expect_classes(page, "None yet")
        expect(page.locator("#region-choice")).to_be_visible()


def test_it_follows_other_tabs_and_commands_and_undoes_only_what_it_names(
    page, cli, model, clips, tiny
):
    with serving(model, tiny) as server:
        page.goto(server.url)
        teach(page, "green", videos(clips, "green"))
        press(page, "Undo the last change")
        expect(page.locator("#dialog")).to_contain_text("teaching the new class “green” (3 clips)")
        other = page.context.new_page()
        other.goto(server.url)
        teach(other, "white", videos(clips, "white"))
        press(page, "Undo")
        expect(page.locator("#classes-error")).to_contain_text("changed elsewhere")
        expect_classes(page, "blue", "red", "green", "white")

        press(page, "Undo the last change")
        expect(page.locator("#dialog")).to_contain_text("“white”")
        press(page, "Undo")
        expect(page.locator("#classes-status")).to_contain_text("Undid teaching the new class “wh")
        expect(page.locator("#classes-error")).to_be_hidden()
        expect(page.locator("#undo")).to_be_disabled()
        expect_classes(other, "blue", "red", "green")
        cli("rename", model, "red", "rot")
        expect_classes(page, "blue", "rot", "green")


def test_teaching_through_a_lost_network_ends_with_the_true_outcome(page, model, clips, tiny, gate):
    status = page.locator("#teach-status")
    with serving(model, tiny) as server:
        page.goto(server.url)
        expect_classes(page, "blue", "red")
        page.route("**/api/learn", lambda route: route.abort(), times=1)
        submit(page, "green", videos(clips, "green"))
        expect(status).to_contain_text("green: Waiting")
        page.get_by_label("Name of a new").fill("white")
        page.set_input_files("#clips", videos(clips, "white"))
        page.context.set_offline(True)
        expect(status).to_contain_text("cannot be reached. Waiting for it")
        gate.set()
        server.finished()
        server.teach("red", videos(clips, "red"))  # The page must not take this for its own.
        page.context.set_offline(False)
        expect(status).to_contain_text("Learned 3 clips of green. Cross-validated")
        expect(page.locator(".error:visible")).to_have_count(0)

        expect(page.locator("#label")).to_have_value("white")
        expect_listed(page, 3)
        page.evaluate(LOSE_THE_ANSWER)
        press(page, "Teach")
        expect(status).to_contain_text("Learned 3 clips of white.")


def test_teaching_through_a_restart_ends_with_the_true_outcome(page, model, clips, tiny, gate):
    status = page.locator("#teach-status")
    with serving(model, tiny) as server:
        page.goto(server.url)
        submit(page, "green", videos(clips, "green"))
        expect(status).to_contain_text("green: Waiting")
        page.get_by_label("Name of a new").fill("white")
    with serving(model, tiny, port=server.port):
        expect(page.locator("#teach-error")).to_contain_text("Nothing was learned.")
        expect(page.locator("#teach-error")).to_contain_text("restarted")
        expect(page.locator("#label")).to_have_value("white")
        press(page, "Put back green")
        press(page, "Teach")
        expect(status).to_contain_text("green: Waiting")
        page.context.set_offline(True)
        expect(status).to_contain_text("cannot be reached")
        gate.set()
        server.finished()
    with serving(model, tiny, port=server.port):
        page.context.set_offline(False)
        expect(status).to_have_text("Learned 3 clips of green.")
        expect(page.locator(".error:visible")).to_have_count(0)


def test_the_list_of_clips_grows_and_keeps_the_good_ones(page, model, clips, tiny, tmp_path):
    folder = shutil.copytree(clips / "white", tmp_path / "snow")
    for name in "notes.txt", ".hidden":
        (folder / name).write_text("no video")
    with serving(model, tiny) as server:
        page.goto(server.url)
        drop(page, "#clips", videos(clips, "green"))
        expect_listed(page, 3)
        drop(page, "#clips", [clips / "green/0.mp4", *videos(clips, "white")[:2]])
        expect_listed(page, 5)
        for left in 4, 3, 2:
            page.locator("#clip-list").get_by_text("Remove").last.click()
            expect_listed(page, left)

        page.get_by_label("Name of a new").fill("Red")
        expect(page.locator("#label-hint")).to_contain_text("a second class beside “red”")
        press(page, "Use “red”")
        expect(page.locator("#label")).to_have_value("red")
        submit(page, "green", folder / "notes.txt")
        failure = r"Nothing was learned\.\s+notes\.txt: not a video.*\s+Kept 2 other clips"
        expect(page.locator("#teach-error")).to_contain_text(re.compile(failure))
        press(page, "Teach")
        expect(page.locator("#teach-status")).to_contain_text("Learned 2 clips of green.")
        expect(page.locator("#teach-error")).to_be_hidden()

        drop(page, "#clips", [folder])
        expect(page.locator("#chosen")).to_have_text("3 clips; 1 other file left out")
        press(page, "Remove all")
        page.set_input_files("#folder", folder)
        expect_listed(page, 3)
        press(page, "Teach")
        expect_classes(page, "blue", "red", "green", "snow")
        expect(page.locator("#summary")).to_have_text(re.compile(r"^4 classes · gist · [^/]+$"))


def test_a_timeline_on_a_phone_teaches_its_stretches(page, model, clips, tiny, tmp_path):
    story = {"red": 3, "blue": 3, "white": 3, "green": 3}
    recording = write_recording(tmp_path / "story.mkv", story)
    truncate(cut := shutil.copy(recording, tmp_path / "cut.mkv"), 0.8)
    segments = page.locator("#segments button")
    page.set_viewport_size({"width": 360, "height": 700})
    with serving(model, tiny) as server:
        page.goto(server.url)
        page.set_input_files("#recording", recording)
        expect(segments).to_have_text(["red", "blue", "unknown"])
        segments.nth(1).click()
        assert 3.5 < page.evaluate("player.currentTime") < 5.5

        page.locator("#doubts button").get_by_text("unknown").click()
        assert 6 < float(page.input_value("#stretch-start")) < 7.2  # Clear of its neighbour.
        expect(page.locator("#stretch-end")).to_have_value("12")
        drag(page, "#strip", (0.5, 0.5), (0.75, 0.5))
        page.get_by_label("Its class").fill("white")
        press(page, "Teach the stretch")
        expect(page.locator("#stretch-status")).to_contain_text("Learned 3 clips of white.")
        expect(page.locator("#again")).to_be_in_viewport(ratio=0.9)
        press(page, "Look again")
        expect(segments).to_have_text(["red", "blue", "white", "unknown"])

        page.set_input_files("#clips", videos(clips, "green"))
        page.get_by_text("Options", exact=True).click()
        targets = page.locator(":is(button, summary, select, label):visible")
        assert min(targets.evaluate_all("(all) => all.map((each) => each.offsetHeight)")) >= 44
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

        page.get_by_label("Mark such stretches").uncheck()
        page.set_input_files("#recording", cut)
        expect(page.locator("#try-warnings")).to_contain_text("cut.mkv: cut short")
        expect(page.locator("#segments")).not_to_contain_text("unknown")

        sure = {"start": 0, "end": 3, "label": "red", "score": 0.9, "unknown": False}
        unsure = sure | {"start": 3, "end": 12, "label": "blue", "score": 0.6}
        answer = {"duration": 12, "segments": [sure, unsure], "warnings": []}
        page.route("**/api/timeline", lambda route: route.fulfill(json=answer))
        page.set_input_files("#recording", recording)
        expect(page.locator("#doubts button")).to_have_text([re.compile(r"0:03.0.0:12.0 blue\?")])


def test_the_camera_records_a_class_and_answers_live(page, model, tiny, tmp_path):
    page.context.grant_permissions(["camera"])
    with serving(model, tiny) as server:
        page.goto(server.url)
        expect(page.locator("#record-seconds")).to_have_value("1")  # As long as the taught clips.
        page.evaluate(COUNT_OPEN_PREDICTIONS)
        held = []
        page.route("**/api/predict", lambda route: held.append(route), times=1)
        press(page, "Start the camera")
        wait_until(page, "mostOpen && (window.later ??= recordings + 2) <= recordings")
        assert page.evaluate("mostOpen") == 1
        held[0].continue_()
        expect(page.locator("#live-answer")).to_have_text("None of these")

        page.get_by_label("Clips", exact=True).fill("3")
        press(page, "Record")
        expect_listed(page, 3)
        content = page.evaluate(
            "import('./clip-list.js').then(async ({clips}) => [...await clips[0].bytes()])"
        )
        (tmp_path / "recorded").write_bytes(bytes(content))
        colour = read_frames(tmp_path / "recorded").mean((0, 1, 2))
        assert colour == pytest.approx((247, 247, 8), abs=25)
        page.get_by_label("Name of a new").fill("yellow")
        press(page, "Teach")
        expect(page.locator("#teach-status")).to_contain_text(re.compile("Learned . clips of yel"))
        expect(page.locator("#live-answer")).to_have_text("yellow")

        page.route("**/api/predict", lambda route: held.append(route), times=1)
        expect(page.locator("#live-note")).to_contain_text("No current answer")
        expect(page.locator("#live-answer")).to_be_empty()
        held[1].abort()

        page.evaluate("window.track = camera.srcObject.getTracks()[0]")
        press(page, "Stop the camera")
        assert page.evaluate("track.readyState") == "ended"


def test_a_read_only_page_outside_a_secure_context_says_what_it_lacks(page, model, tiny):
    with serving(model, tiny, token="a", names=["videos.test"], read_only=True) as server:
        page.goto(f"http://videos.test:{server.port}/#token=a")
        expect_classes(page, "blue", "red")
        expect(page.locator("#camera-note")).to_contain_text("over HTTPS or on localhost")
        press(page, "List the clips of red")
        expect(page.locator("#class-clips li")).to_have_count(3)
        buttons = ["Start the camera", "blue", "red", "Close"]
        expect(page.locator("button:visible")).to_have_text(buttons)
        expect(page.locator("#camera-switch")).to_be_disabled()


def test_a_new_model_starts_with_teaching_and_takes_a_class_per_folder(
    sized_page, clips, tiny, tmp_path
):
    page = sized_page
    with serving(tmp_path / "new", tiny, token="a") as server:
        page.goto(f"{server.url}#token=a")
        expect(page.get_by_label("Name of a new")).to_be_focused()
        expect(page.locator("#welcome")).to_be_in_viewport()
        assert page.evaluate("scrollY") == 0
        teach(page, "red", videos(clips, "red"))
        page.set_input_files("#clip", clips / "red/0.mp4")
        expect(page.locator("#explanation")).to_contain_text("the only class")
        expect(page.locator("#prediction")).not_to_contain_text("%")

        for colour in "blue", "green":
            folder = shutil.copytree(clips / colour, tmp_path / colour / "train").parent
            drop(page, "#clips", [folder])
            expect_listed(page, 3)
        drop(page, "#clips", [write_classes(tmp_path / "more", ["white", "pink"], [0, 1])])
        expect(page.locator("#further-classes li")).to_have_count(3)
        assert_fits(page)
        press(page, "Add above pink")
        press(page, "Teach 3 classes")
        outcome = re.compile("5 clips of blue. Learned 3 clips of green. Learned 2 clips of white")
        expect(page.locator("#teach-status")).to_contain_text(outcome)

        other = page.context.new_page()
        other.goto(server.url)
        expect_classes(other, "red", "blue", "green", "white")


def test_a_class_lists_its_clips_and_they_can_be_moved_or_removed(
    sized_page, clips, tiny, tmp_path
):
    page, folder = sized_page, write_classes(tmp_path / "clips", ["red", "blue"], range(9))
    stray = (folder / "blue/8.mp4").rename(folder / "red/z<i>.mp4")
    long = "washing_between_the_fingers with interlaced fingertips"
    with Learner.open(tmp_path / "model", backbone=tiny) as learner:
        learner.learn({"red": folder / "red", long: folder / "blue"})

    def counts():
        return Learner.load(tmp_path / "model").info().clips

    with serving(tmp_path / "model", tiny) as server:
        page.goto(server.url)
        press(page, "List the clips of red")
        listed = page.locator("#class-clips li")
        expect(listed).to_have_count(10)
        expect(listed.first).to_contain_text(f"{stray}Looks like “{long}”")
        assert_fits(page)
        press(page, f"Move there {stray}")
        expect(listed).to_have_count(9)
        press(page, f"Remove {folder / 'red/0.mp4'}")
        press(page, "Remove")
        expect(listed).to_have_count(8)
        press(page, f"Move {folder / 'red/1.mp4'}")
        page.get_by_label("New name").fill(NAME)
        press(page, "Move")
        expect(listed).to_have_count(7)
        assert counts() == {"red": 7, long: 9, NAME: 1} and not page.locator("b, i").count()

        press(page, f"Rename {NAME}")
        page.get_by_label("New name").fill("red")
        press(page, "Rename")
        press(page, "Join")
        expect_classes(page, "red", long)
        press(page, "Rename red")
        page.get_by_label("New name").fill("crimson")
        press(page, "Rename")
        expect_classes(page, "crimson", long)
        teach(page, "red", videos(clips, "green"))
        assert counts() == {"crimson": 8, long: 9, "red": 3}


def test_a_timeline_shows_its_progress_can_be_stopped_and_keeps_its_colours(
    page, model, tiny, tmp_path, monkeypatch
):
    real, ended = ModelBackend.score_windows, threading.Event()

    def slowly(backend, pictures, stride):
        try:
            yield from real(backend, (ended.wait(0.05) or each for each in pictures), stride)
        finally:
            ended.set()

    def colours(name, story):
        page.set_input_files("#recording", write_recording(tmp_path / name, story))
        expect(page.locator("#segments button")).to_have_text(list(story))
        return {bar.inner_text(): bar.evaluate("(e) => e.style.background") for bar in bars.all()}

    bars = page.locator("#bars span")
    with serving(model, tiny) as server:
        page.goto(server.url)
        assert colours("a.mp4", {"red": 2, "blue": 2}) == colours("b.mp4", {"blue": 2, "red": 2})
        monkeypatch.setattr(ModelBackend, "score_windows", slowly)
        page.set_input_files("#recording", write_recording(tmp_path / "day.mp4", {"red": 200}))
        expect(page.locator("#try-share")).to_have_text(re.compile(r"[1-9]\d?% of day.mp4"))
        press(page, "Stop looking")
        expect(page.locator("#try-status")).to_have_text("Stopped looking at day.mp4.")
        assert ended.wait(30)  # The whole of it would take 80 s.


def test_a_report_names_weak_classes_first_and_its_table_sorts(page, cli, model, clips, tmp_path):
    rows = [f"{clips}/red/{n}.mp4,{label}" for n, label in enumerate(["red", "red", "blue"])]
    rows += [f"{clips}/blue/0.mp4,blue"]
    (data := tmp_path / "test.csv").write_text("\n".join(["path,label", *rows]))
    cli("evaluate", model, data, "--report", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    weakest = "blue: 50% of its 2 clips are found, and the rest are most often taken for red."
    expect(page.locator("aside li").first).to_have_text(weakest)
    names, heading = page.locator("#classes td:first-child"), page.get_by_text("precision %")
    expect(names).to_have_text(["blue", "red"])
    heading.click()
    expect(names).to_have_text(["red", "blue"])
    heading.click()
    expect(names).to_have_text(["blue", "red"])
