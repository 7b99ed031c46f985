"""Cameras as they are: raw streams, single pictures, playlists, certificates and passwords."""

import os
import sys
import threading
import time
from base64 import b64encode
from contextlib import closing
from itertools import chain, islice, repeat
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelkeep import Export, SettingsError, VideoError
from reelkeep.core.addresses import escaped
from reelkeep.video import live_clock, live_source
from reelkeep.video.container import Video, open_video
from reelkeep.video.live_clock import clocked
from reelkeep.video.live_source import LiveSource
from support.samples import write_recording
from support.streaming import (
    MEDIAMTX,
    PASSWORD,
    free_port,
    http_server,
    jpeg,
    playing,
    rtsp_server,
    rtsp_url,
    self_signed,
    send_motion_jpeg,
    send_whole,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def starts(model):
    """Watch until `count` actions have started, and return their labels and times."""

    def watch(source, count, **options):
        (timer := threading.Timer(60, (stop := threading.Event()).set)).start()
        events = Export(f"{model}.onnx").watch(source, reject=False, stop=stop, **options)
        with closing(events):
            found = [
                (e.label, e.time) for e in islice((e for e in events if e.event == "start"), count)
            ]
        timer.cancel()
        return found

    return watch


def labels(found):
    return [label for label, _ in found]


def raw_packets(path):
    with av.open(path) as file:
        return [bytes(packet) for packet in file.demux(video=0) if packet.size]


def test_raw_h264_goes_by_its_arrival_and_not_by_the_rate_that_it_claims(starts, tmp_path):
    packets = raw_packets(
        write_recording(tmp_path / "a.h264", {"red": 4, "blue": 3}, rate=25, bf="0")
    )
    os.mkfifo(fifo := tmp_path / "pipe")

    def camera():
        with fifo.open("wb", buffering=0) as pipe:
            began = time.monotonic() - 1  # A second of pictures has piled up.
            for number, packet in enumerate(packets):
                time.sleep(max(began + number / 10 - time.monotonic(), 0))
                pipe.write(packet)

    threading.Thread(target=camera, daemon=True).start()
    assert starts(fifo, 3) == [("red", 0), ("blue", pytest.approx(4, abs=1))]


def test_a_raw_file_without_a_rate_is_not_timed_in_silence(cli, model, starts, tmp_path, caplog):
    (raw := tmp_path / "a.mjpeg").write_bytes(b"".join(jpeg("red") for _ in range(30)))
    for command in ["predict"], ["predict", "--timeline"], ["watch"]:
        assert "states no frame rate" in cli(command[0], model, raw, *command[1:]).err
    os.mkfifo(fifo := tmp_path / "pipe")
    threading.Thread(target=fifo.write_bytes, args=[raw.read_bytes()], daemon=True).start()
    caplog.clear()
    assert labels(starts(fifo, 2)) == ["red"] and "states no frame rate" in caplog.text
    stated = write_recording(tmp_path / "b.h264", {"red": 2})
    assert "frame rate" not in cli("predict", model, stated).err


def test_pictures_that_stop_while_the_sound_goes_on_are_a_lost_camera(
    starts, tmp_path, monkeypatch
):
    monkeypatch.setattr(live_source, "SILENCE_SECONDS", 1)
    video, visits = write_recording(tmp_path / "a.ts", {"red": 2}), []

    def camera(request):
        visits.append(1)
        request.reply(200, Content_Type="video/mp2t")
        options = {"flush_packets": "1", "max_interleave_delta": "1"}
        with av.open(video) as file, av.open(request.wfile, "w", "mpegts", options) as out:
            copy, sound = out.add_stream_from_template(file.streams.video[0]), out.add_stream("mp2")
            pictures = [packet for packet in file.demux(video=0) if packet.size]
            for number in range(600):
                silence = av.AudioFrame.from_ndarray(np.zeros((1, 9600), "i2"), "s16", "stereo")
                silence.sample_rate, silence.pts = 48000, 4800 * number
                out.mux(sound.encode(silence))
                for packet in pictures[number : number + 1]:
                    packet.stream = copy
                    out.mux(packet)
                time.sleep(0.1 * (number > len(pictures)))

    with http_server(camera) as url:
        assert labels(starts(url, 2)) == ["red", "red"] and len(visits) == 2


def test_motion_jpeg_that_turns_to_garbage_is_a_lost_camera(starts, monkeypatch):
    monkeypatch.setattr(live_source, "SILENCE_SECONDS", 1)
    colours = iter(["red", "blue"])

    def camera(request):
        send_motion_jpeg(request, chain(map(jpeg, [next(colours)] * 25), repeat(bytes(500))))

    with http_server(camera) as url:
        assert labels(starts(url, 2)) == ["red", "blue"]


def test_a_stall_among_piled_up_pictures_does_not_change_the_measured_rate(monkeypatch):
    now = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(live_clock, "time", SimpleNamespace(monotonic=lambda: now.seconds))

    def packets():
        for wait in chain([0, 0.05], [0] * 23, repeat(0.1)):
            now.seconds += wait
            yield object()

    assert live_clock._measured(packets())[1] == pytest.approx(10)


def test_motion_jpeg_needs_no_first_boundary(starts):
    def camera(request):
        send_motion_jpeg(request, map(jpeg, chain(["red"] * 25, repeat("blue"))), False)

    with http_server(camera) as url:
        assert starts(url, 2) == [("red", 0), ("blue", pytest.approx(2.5, abs=1))]


def test_a_camera_whose_clock_is_fast_is_not_held_back(tmp_path):
    with av.open(write_recording(tmp_path / "a.ts", {"red": 20})) as file:
        container = SimpleNamespace(demux=file.demux, format=file.format, size=-1)
        video, slept = Video(tmp_path, container, file.streams.video[0], can_reconnect=True), []
        assert len(list(clocked(video, slept.append, None))) == 200 and not any(slept)


def test_a_page_is_no_camera(starts):
    page = http_server(lambda request: send_whole(request, b"<html>" * 99, "text/html"))
    with page as url, pytest.raises(VideoError, match=r"Invalid data.*Check the address"):
        starts(url, 1)


def test_an_address_of_single_pictures_is_asked_again_and_again(starts):
    colours = chain(["red"] * 10, repeat("blue"))
    with http_server(lambda request: send_whole(request, jpeg(next(colours)), "image/jpeg")) as url:
        assert labels(starts(url, 2)) == ["red", "blue"]


def test_a_placeholder_picture_is_followed_by_the_stream(starts):
    visits = []

    def camera(request):
        visits.append(1)
        if len(visits) == 1:
            return send_whole(request, jpeg("red"), "image/jpeg")
        send_motion_jpeg(request, map(jpeg, repeat("blue")))

    with http_server(camera) as url:
        assert "blue" in labels(starts(url, 1)) and len(visits) == 2


def playlist(folder, seconds_by_colour, live):
    video = write_recording(folder / "day.mp4", seconds_by_colour, g="20", bf="0")
    options = {"hls_time": "2", "hls_list_size": "0"} | (
        {"hls_flags": "omit_endlist"} if live else {}
    )
    with av.open(video) as file, av.open(str(folder / "a.m3u8"), "w", "hls", options) as out:
        copy = out.add_stream_from_template(file.streams.video[0])
        for packet in filter(lambda each: each.size, file.demux(video=0)):
            packet.stream = copy
            out.mux(packet)

    def server(request):
        server.asked.append(name := urlsplit(request.path).path[1:])
        send_whole(request, (folder / name).read_bytes(), "application/octet-stream")

    server.asked = []
    return server


def test_a_live_playlist_is_joined_at_its_end_and_never_replayed(model, tmp_path, monkeypatch):
    monkeypatch.setattr(live_source, "SILENCE_SECONDS", 1)
    server, stop = playlist(tmp_path, {"red": 6, "blue": 2}, live=True), threading.Event()

    def stalled(request):
        if server.asked.count("a3.ts") == 3:
            stop.set()
        server(request)

    with http_server(stalled) as url:
        events = Export(f"{model}.onnx").watch(
            url.replace("/a?", "/a.m3u8?"), reject=False, stop=stop
        )
        assert [(each.event, each.label) for each in events] == [("start", "blue"), ("end", "blue")]


@pytest.mark.parametrize("name", ["day.mp4", "a.m3u8"])
def test_https_is_verified_before_any_password_is_sent(starts, tmp_path, name):
    own, other = self_signed(tmp_path, "camera"), self_signed(tmp_path, "other")
    server = playlist(tmp_path, {"green": 2}, live=False)
    with http_server(server, own) as url:
        url = url.replace("/a?", f"/{name}?")
        for trusted in None, other[0]:
            with pytest.raises(VideoError, match=r"certificate is not trusted.*`ca_file`"):
                starts(url, 1, ca_file=trusted)
        assert not server.asked
        assert labels(starts(url, 1, ca_file=own[0])) == ["green"]


@pytest.mark.skipif(not MEDIAMTX, reason="needs the RTSP server mediamtx on the PATH")
def test_rtsps_is_verified_too(starts, tmp_path):
    (certificate, key), plain, secure = self_signed(tmp_path, "camera"), free_port(), free_port()
    settings = {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{secure}"}
    settings |= {"rtspServerCert": str(certificate), "rtspServerKey": str(key)}
    video, url = write_recording(tmp_path / "a.mp4", {"red": 2}, g="5", bf="0"), rtsp_url(secure)
    url = url.replace("rtsp:", "rtsps:")
    with (
        rtsp_server(plain, tmp_path, **settings),
        playing(video, rtsp_url(plain), "rtsp", repeats=60),
    ):
        assert labels(starts(url, 1, ca_file=certificate, wait=True)) == ["red"]
        with pytest.raises(VideoError, match="certificate is not trusted"):
            starts(url, 1)


@pytest.mark.parametrize(
    "password", ["a#b", "a@b", "a/b", "100%", "a?b c", "p@ss#1%zz", "12#3", "é:1"]
)
def test_a_password_works_as_people_type_it(starts, tmp_path, password):
    video = write_recording(tmp_path / "a.mkv", {"red": 2}).read_bytes()
    expected = f"Basic {b64encode(f'me:{password}'.encode()).decode()}"

    def camera(request):
        if request.headers["Authorization"] != expected:
            return request.reply(401, WWW_Authenticate='Basic realm="camera"', Content_Length=0)
        send_whole(request, video, "video/x-matroska")

    with http_server(camera) as url:
        assert labels(starts(url.replace(PASSWORD, password, 1), 1)) == ["red"]


@given(st.text("Z1@/?#: %", min_size=1, max_size=8))
def test_a_password_is_read_whole_or_the_message_says_how_to_write_it(password):
    typed = f"rtsp://me:{password}@10.0.0.7:554/a"
    try:
        source = LiveSource.of(typed)
    except SettingsError as error:
        assert "%23" in str(error) and "Z" not in str(error)
        return
    parts = urlsplit(escaped(typed))
    whole = (parts.hostname, unquote(parts.password or "")) == ("10.0.0.7", password)
    assert (whole or "%23" in str(source.remedies(None))) and "Z" not in source.shown


@pytest.mark.parametrize(
    "pieces",
    [
        ["rtsp://admin:se", "cret@127.0.0.1/stream?token=hidden"],
        ["rtsp://admin:my", "secret", "word@127.0.0.1/"],
        ["rtsp://admin:my", "--secret@127.0.0.1/"],
        ["rtsp://admin:secret"],
        ["a.mp4", "--hold", "rtsp://admin:my secret@127.0.0.1/"],
    ],
)
def test_no_usage_error_shows_a_piece_of_a_password(cli, model, pieces):
    said = cli("watch", model, *pieces, code=2).err
    assert "Error" in said and "cret" not in said and "hidden" not in said


@pytest.mark.parametrize(
    ("platform", "form", "device"),
    [
        ("linux", "v4l2", "/dev/video1"),
        ("darwin", "avfoundation", "1"),
        ("win32", "dshow", "video=B"),
    ],
)
def test_a_cameras_number_is_given_as_each_system_wants_it(platform, form, device, monkeypatch):
    kinds = {"microphone": "audio", "A": "video", "B": "video"}
    devices = [SimpleNamespace(name=name, media_types=[kind]) for name, kind in kinds.items()]
    monkeypatch.setattr(av, "formats_available", {"video4linux2,v4l2", "avfoundation", "dshow"})
    monkeypatch.setattr(av, "enumerate_input_devices", lambda _: devices)
    monkeypatch.setattr(av, "open", lambda address, _, form, **__: sys.exit((form, address)))
    monkeypatch.setattr(live_source, "sys", SimpleNamespace(platform=platform))
    with pytest.raises(SystemExit) as opened, LiveSource.of(1).connect():
        pass
    assert opened.value.code == (form, device)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Video4Linux")
def test_on_linux_a_missing_camera_is_looked_for(cli, model):
    assert "camera 987: No such file" in cli("watch", model, "987", code=2).err


def test_a_camera_that_has_no_frame_yet_is_asked_again(tmp_path):
    with open_video(write_recording(tmp_path / "a.mkv", {"red": 1})) as video:
        packets = video.container.demux()

        def one_at_a_time():
            if packet := next(packets, None):
                yield packet
                raise BlockingIOError

        container = SimpleNamespace(demux=one_at_a_time, format=video.container.format)
        assert len(list(clocked(Video(video.path, container, video.stream), int, None))) == 10
