"""RTSP and HTTP servers on loopback, and playing a file to RTSP or to a pipe in real time."""

import json
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av

MEDIAMTX = shutil.which("mediamtx")
PASSWORD = "hunter2"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def rtsp_url(port, password=PASSWORD):
    return f"rtsp://viewer:{password}@127.0.0.1:{port}/camera"


@contextmanager
def rtsp_server(port, folder, holds_viewers=False):
    """It is killed at the end, so that its clients get no goodbye.

    With `holds_viewers`, a viewer that comes before the camera waits for it, and is not refused.
    """
    rights = [{"action": "publish"}, {"action": "read"}]
    settings = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "authInternalUsers": [{"user": "viewer", "pass": PASSWORD, "permissions": rights}],
        "paths": {"camera": {"runOnDemand": "sleep 10"} if holds_viewers else {}},
    }
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    with subprocess.Popen([MEDIAMTX, "mediamtx.yml"], cwd=folder, stdout=subprocess.PIPE) as server:
        try:
            assert any(b"listener opened" in line for line in server.stdout)
            threading.Thread(target=server.stdout.read, daemon=True).start()
            yield
        finally:
            server.kill()


def play(path, target, form, stop, began=None, repeats=1):
    """Copy a file's packets, each when it is due. If it `began` earlier, the past is skipped."""
    began, offset = began or time.monotonic(), 0
    options = {"rtsp_transport": "tcp"} if form == "rtsp" else {"flush_packets": "1"}
    with suppress(av.FFmpegError, OSError), av.open(target, "w", form, options=options) as out:
        with av.open(str(path)) as file:
            copy = out.add_stream_from_template(file.streams.video[0])
        out.start_encoding()
        joined, skip = False, time.monotonic() - began - 1
        for _ in range(repeats):
            with av.open(str(path)) as file:
                for packet in filter(lambda each: each.size, file.demux(video=0)):
                    packet.pts, packet.dts = packet.pts + offset, packet.dts + offset
                    seconds = float(packet.dts * packet.time_base)
                    if joined := joined or (packet.is_keyframe and seconds >= skip):
                        if stop.wait(began + seconds - time.monotonic()):
                            return
                        packet.stream = copy
                        out.mux(packet)
                offset += file.streams.video[0].duration


@contextmanager
def playing(path, target, form, **options):
    stop = threading.Event()
    thread = threading.Thread(target=play, args=(path, target, form, stop), kwargs=options)
    thread.start()
    try:
        yield thread
    finally:
        stop.set()
        thread.join()


@contextmanager
def http_server(answer):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(OSError):
                answer(self)

        do_POST = do_GET

        def reply(self, status, **headers):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://me:{PASSWORD}@127.0.0.1:{server.server_port}/a?key={PASSWORD}"
        finally:
            server.shutdown()
