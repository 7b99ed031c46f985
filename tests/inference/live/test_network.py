"""Streams and webhooks, on servers that the tests start on loopback."""

import io
import json
import queue
import threading
import time
from itertools import islice

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from reelkeep import Learner
from reelkeep.core.text import without_secrets
from support.samples import write_recording
from support.streaming import (
    MEDIAMTX,
    PASSWORD,
    free_port,
    http_server,
    playing,
    rtsp_server,
    rtsp_url,
)


@pytest.mark.skipif(not MEDIAMTX, reason="needs the RTSP server mediamtx on the PATH")
@pytest.mark.slow
def test_killing_the_rtsp_server_loses_only_the_gap(cli, model, tmp_path, caplog):
    port, stop, found = free_port(), threading.Event(), queue.Queue()
    events = Learner.load(model).watch(rtsp_url(port), reject=False, wait=True, stop=stop)
    threading.Thread(target=lambda: [*map(found.put, events)], daemon=True).start()
    seen = []
    try:
        for colour in "red", "blue":
            video = write_recording(tmp_path / "a.mp4", {colour: 2}, g="5", bf="0")
            with rtsp_server(port, tmp_path), playing(video, rtsp_url(port), "rtsp", repeats=60):
                seen.append(found.get(timeout=60))
                if colour == "red":
                    refused = cli("watch", model, rtsp_url(port, "wrong"), code=2).err
            seen.append(found.get(timeout=60))
    finally:
        stop.set()
    assert [f"{each.event} {each.label}" for each in seen] == [
        *("start red", "end red", "start blue", "end blue")
    ]
    assert seen[0].time < seen[1].time < seen[2].time < seen[3].time
    assert "401" in refused and "wrong" not in refused
    assert f"rtsp://127.0.0.1:{port}: " in caplog.text and PASSWORD not in caplog.text


@pytest.mark.slow
def test_motion_jpeg_goes_by_the_time_of_arrival_and_is_reconnected(model):
    colours = iter(["red", "blue"])

    def camera(request):
        request.reply(200, Content_Type="multipart/x-mixed-replace; boundary=frame")
        Image.new("RGB", (64, 48), next(colours, "blue")).save(jpeg := io.BytesIO(), "JPEG")
        for _ in range(15):  # At FFmpeg's 25 frames per second, these would fill no window.
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
            request.wfile.write(head.encode() + jpeg.getvalue() + b"\r\n")
            time.sleep(0.2)

    with http_server(camera) as url:
        events = Learner.load(model).watch(url, reject=False)
        assert [next(events).label for _ in range(3)] == ["red", "red", "blue"]
        events.close()


def test_a_fragmented_mp4_that_is_closed_cleanly_is_reconnected(model, tmp_path):
    video, visits = write_recording(tmp_path / "a.mp4", {"red": 2}), []
    fragments = {"movflags": "frag_keyframe+empty_moov"}
    with av.open(video) as file, av.open(data := io.BytesIO(), "w", "mp4", fragments) as out:
        copy = out.add_stream_from_template(file.streams.video[0])
        for packet in filter(lambda each: each.size, file.demux(video=0)):
            packet.stream = copy
            out.mux(packet)

    def camera(request):
        visits.append(request.path)
        request.reply(200, Transfer_Encoding="chunked")
        request.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(data.getvalue()), data.getvalue()))

    with http_server(camera) as url:
        events = list(islice(Learner.load(model).watch(url, reject=False), 3))
    assert [event.event for event in events] == ["start", "end", "start"] and len(visits) > 1


def test_a_url_in_the_wrong_place_keeps_its_password(cli, model, tmp_path):
    video = write_recording(tmp_path / "a.mp4", {"red": 2})
    url = f"http://me:{PASSWORD}@127.0.0.1:{free_port()}/a"
    for arguments in [
        ["watch", model, video, url],
        ["watch", model, video, "--events", url],
        ["watch", model, video, "--metrics", url],
        ["watch", model, video, "--hold", url],
        ["watch", url.removeprefix("http://"), model],
        ["predict", model, url],
        ["predict", model, url, "--timeline"],
        ["info", url],
    ]:
        result = cli(*arguments, code=2)
        assert "Error" in result.err and PASSWORD not in result.err + result.out


@pytest.mark.parametrize("name", ["a.mkv", "a.ts"])
def test_a_recording_on_a_web_server_is_played_once_and_posted(name, cli, model, tmp_path):
    video, posted = write_recording(tmp_path / name, {"green": 2}).read_bytes(), []

    def site(request):
        if request.command == "POST":
            posted.append(request.rfile.read(int(request.headers["Content-Length"])).decode())
            assert request.headers["Authorization"] == "Basic bWU6aHVudGVyMg=="
        request.reply(200, Content_Length=len(video))
        request.wfile.write(video)

    with http_server(site) as url:
        result = cli("watch", model, url, "--webhook", url, "--json", "--no-reject")
    assert posted == result.out.splitlines() and PASSWORD not in result.err
    assert [json.loads(line)["label"] for line in posted] == ["green", "green"]


def test_no_message_holds_a_password(cli, model):
    url = rtsp_url(free_port())
    for arguments in [model, url], [url, model], [model, url.replace("//", "/")]:
        assert PASSWORD not in cli("watch", *arguments, code=2).err


@given(st.text("Z@/?#:%", max_size=8), st.sampled_from(["u:{}@h:1/a", "h/a?pass={}", "h/p={}&c"]))
def test_a_password_is_hidden_wherever_a_camera_takes_it(password, form):
    assert "Z" not in without_secrets("rtsp://" + form.format(password))
