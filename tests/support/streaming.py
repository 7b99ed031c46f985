"""RTSP and HTTP servers on loopback, and playing a file to RTSP or to a pipe in real time."""

import io
import json
import shutil
import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np
from PIL import Image, ImageColor

MEDIAMTX = shutil.which("mediamtx")
MOSQUITTO = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
PASSWORD = "hunter2"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def rtsp_url(port, password=PASSWORD):
    return f"rtsp://viewer:{password}@127.0.0.1:{port}/camera"


@contextmanager
def rtsp_server(port, folder, holds_viewers=False, **more):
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
    (folder / "mediamtx.yml").write_text(json.dumps(settings | more))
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
def http_server(answer, certificate=None):
    """`certificate` is the pair of files that `self_signed` gives."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(OSError):
                answer(self)

        do_POST = do_HEAD = do_GET

        def reply(self, status, **headers):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        if certificate:
            (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(*certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            scheme = "https" if certificate else "http"
            yield f"{scheme}://me:{PASSWORD}@127.0.0.1:{server.server_port}/a?key={PASSWORD}"
        finally:
            server.shutdown()


def self_signed(folder, name, address=None):
    """Return the files of a new certificate for `name`, and of its key."""
    files = folder / f"{name}.pem", folder / f"{name}.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    names = ["-addext", f"subjectAltName=IP:{address}"] * bool(address)
    arguments = ["-subj", f"/CN={name}", "-out", files[0], "-keyout", files[1], *names]
    subprocess.run([*command.split(), *arguments], check=True, capture_output=True)
    files[1].chmod(0o644)
    return files


def jpeg(colour, noise=20):
    pixels = ImageColor.getrgb(colour) + np.random.default_rng().normal(0, noise, (48, 64, 3))
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(content := io.BytesIO(), "JPEG")
    return content.getvalue()


def send_motion_jpeg(request, pictures, first_boundary=True):
    """Send ten pictures a second."""
    request.reply(200, Content_Type="multipart/x-mixed-replace;boundary=next")
    request.wfile.write(b"--next\r\n" * first_boundary)
    for picture in pictures:
        head = b"Content-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(picture)
        request.wfile.write(head + picture + b"\r\n--next\r\n")
        time.sleep(0.1)


def send_whole(request, content, kind):
    request.reply(200, Content_Type=kind, Content_Length=len(content))
    request.wfile.write(content)


def eventually(condition, seconds=60):
    """Wait until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


@contextmanager
def broker(port, folder, certificate=None, rights=None):
    """A mosquitto that wants the user `site` and PASSWORD, and keeps nothing over a restart."""
    passwords = shutil.which("mosquitto_passwd")
    subprocess.run([passwords, "-b", "-c", folder / "users", "site", PASSWORD], check=True)
    lines = [f"listener {port} 127.0.0.1", f"password_file {folder / 'users'}", "user root"]
    if rights:
        (folder / "rights").write_text(f"user site\ntopic {rights}\n")
        lines.append(f"acl_file {folder / 'rights'}")
    if certificate:
        lines += [f"certfile {certificate[0]}", f"keyfile {certificate[1]}"]
    (folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
    command = [MOSQUITTO, "-c", folder / "mosquitto.conf"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as server:
        try:
            assert any(b"running" in line for line in server.stderr)
            threading.Thread(target=server.stderr.read, daemon=True).start()
            yield
        finally:
            server.kill()


@contextmanager
def subscriber(port):
    """Yield a client, whose `heard` lists every message on the broker."""
    from paho.mqtt.client import CallbackAPIVersion, Client

    client, subscribed = Client(CallbackAPIVersion.VERSION2), threading.Event()
    client.heard = []
    client.username_pw_set("site", PASSWORD)
    client.on_message = lambda _, __, message: client.heard.append(message)
    client.on_subscribe = lambda *_: subscribed.set()
    client.connect("127.0.0.1", port)
    client.subscribe("#", qos=1)
    client.loop_start()
    try:
        assert subscribed.wait(30)
        yield client
    finally:
        client.disconnect()
