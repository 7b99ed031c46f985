"""Naming a live source, and connecting to it. This is the only place where FFmpeg opens a URL."""

import io
import os
import re
import socket
import ssl
import stat
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from reelkeep.core.addresses import authorities, escaped, password_advice, tls_context
from reelkeep.core.errors import Option, Remedy, VideoError
from reelkeep.core.text import without_secrets
from reelkeep.video.container import LENIENT_TAGS, Video, decoder_guard, picture_stream

if TYPE_CHECKING:
    import httpx

# Which options apply is known only once a stream is open. PyAV 19 warns of the others.
warnings.filterwarnings("ignore", "The demuxer did not use these options", module=__name__)

SCHEMES = "rtsp", "rtsps", "http", "https"
TLS_PORTS = {"rtsps": 322, "https": 443}
# A stream may lead to others, as a playlist does, but never to a file.
NETWORK_PROTOCOLS = "rtsp,rtsps,rtp,tcp,udp,tls,http,https,httpproxy,crypto"
PIPE_FORMATS = (
    "mpegts,mpeg,matroska,mov,flv,nut,avi,ogg,ivf,yuv4mpegpipe,"
    "h264,hevc,m4v,obu,mjpeg,mpjpeg,jpeg_pipe"
)
CAMERA_FORMATS = {"darwin": "avfoundation", "win32": "dshow"}
SILENCE_SECONDS = 10  # A connection that brings no picture for this long is lost.
PROBE_MICROSECONDS = "1000000"
MOST_SEGMENT_BYTES = 2**28

WAIT = Option("wait", True)
REMEDIES: dict[str, Remedy | str] = {
    "url": Remedy("Check the address and the password, or give {} to keep trying.", WAIT),
    "camera": Remedy("Check that it is connected and free, or give {} to keep trying.", WAIT),
    "pipe": "Send a format that can be streamed, as `ffmpeg -i VIDEO -f mpegts -` does.",
}
TRUST = Remedy("To trust it, give its authority's or its own PEM file as {}.", Option("ca_file"))


class UntrustedError(ConnectionError):
    """A server's certificate was refused, so it was sent no password."""


@dataclass(frozen=True)
class LiveSource:
    """`shown` is the only form that may be printed, since `address` can hold a password."""

    kind: Literal["file", "pipe", "camera", "url"]
    shown: str
    address: str = field(repr=False)
    ca_file: Path | None = None
    advice: tuple[str, ...] = ()
    endless: bool = False  # Whether a pipe or a recording on a server is tried again once it ends.

    @classmethod
    def of(cls, given: str | os.PathLike[str] | int, ca_file: Path | None = None) -> Self:
        name = str(given) if isinstance(given, int) else os.fspath(given)
        if name == "-":
            return cls("pipe", "standard input", "pipe:0")
        if scheme := re.match(r"(\w+)://", name):
            if scheme[1].lower() not in SCHEMES:
                allowed = ", ".join(SCHEMES)
                raise VideoError(without_secrets(name), f"only these can be watched: {allowed}")
            if ca_file:
                tls_context(ca_file)
            url = escaped(name)
            return cls("url", without_secrets(url), url, ca_file, tuple(password_advice(name)))
        if name.startswith("camera:") or (name.isdecimal() and not os.path.isfile(name)):  # noqa: PTH113
            device = name.removeprefix("camera:")
            return cls("camera", f"camera {device}", device)
        try:
            mode = Path(name).stat().st_mode
        except OSError as error:
            mistyped = re.search(r"[@?]|^(rtsp|http)s?:", name, re.IGNORECASE)
            raise VideoError(
                "the source" if mistyped else name,
                f"{(error.strerror or 'not found').lower()}.",
                "Give a file, a camera's number, a URL such as rtsp://HOST/PATH, or - for "
                "standard input.",
            ) from None
        if stat.S_ISFIFO(mode):
            return cls("pipe", name, f"file:{name}")
        return cls("camera" if stat.S_ISCHR(mode) else "file", name, name)

    def remedies(self, error: Exception | None) -> list[Remedy | str]:
        """Say what to do about a source that has never given a picture."""
        return [TRUST] if isinstance(error, UntrustedError) else [REMEDIES[self.kind], *self.advice]

    @contextmanager
    def connect(self) -> Iterator[Video]:
        """Open a source that is no file. FFmpeg's errors hold the address, so never show them."""
        with ExitStack() as stack:
            if self.kind == "url":
                container = self._open_url(stack)
            elif self.kind == "pipe":
                # With no list of formats, a playlist in a named pipe could open other files.
                options = {"protocol_whitelist": self.address.partition(":")[0]}
                options |= {"format_whitelist": PIPE_FORMATS}
                container = _open(self.address, None, options, timeout=None)
            else:
                container = self._open_camera()
            stream = picture_stream(stack.enter_context(container), self.shown)
            stream.codec_context.options = decoder_guard()
            stream.codec_context.thread_count = 1
            reconnects = self.kind != "pipe"
            yield Video(
                Path(self.shown), container, stream, streamed=True, can_reconnect=reconnects
            )

    def _open_url(self, stack: ExitStack) -> InputContainer:
        # Over UDP, a busy machine loses packets, and the pictures smear. A live playlist is joined
        # at its newest segment.
        options = {"protocol_whitelist": NETWORK_PROTOCOLS, "rtsp_transport": "tcp"}
        options |= {"live_start_index": "-1", "tls_verify": "1"}
        options |= {"ca_file": authorities(self.ca_file)}
        parts = urlsplit(self.address)
        if parts.scheme == "https" and parts.path.lower().endswith(".m3u8"):
            return self._open_playlist(options, stack)
        if parts.scheme in TLS_PORTS and (name := self._name_of_own_certificate()):
            options |= {"verifyhost": name}
        try:
            return _open(self.address, None, options)
        except av.InvalidDataError as error:
            if not parts.scheme.startswith("http"):
                raise
            # Cameras get Motion JPEG's boundaries wrong, and the pictures can be found without.
            container = stack.enter_context(_open(self.address, "mjpeg", options))
            if not container.streams.video[0].codec_context.width:
                raise error from None
            return container
        except OSError:
            if parts.scheme in TLS_PORTS:  # FFmpeg does not say what is wrong with a certificate.
                self._certificate(tls_context(self.ca_file))
            raise

    def _open_playlist(self, options: dict[str, str], stack: ExitStack) -> InputContainer:
        """FFmpeg does not hand its certificates on to a playlist's segments, so we fetch them."""
        import httpx

        context = tls_context(self.ca_file)
        context.check_hostname = not self._name_of_own_certificate()
        self._certificate(context)
        client = httpx.Client(verify=context, follow_redirects=True, timeout=SILENCE_SECONDS)
        fetch = partial(_fetch, stack.enter_context(client))
        return _open(self.address, "hls", options | {"http_persistent": "0"}, io_open=fetch)

    def _name_of_own_certificate(self) -> str | None:
        """If `ca_file` holds the camera's very certificate, return the name in that.

        A camera's own certificate seldom has its address in it, and needs none to be told apart.
        """
        if not self.ca_file:
            return None
        (context := tls_context(self.ca_file)).check_hostname = False
        fields, whole = self._certificate(context)
        if "".join(ssl.DER_cert_to_PEM_cert(whole).split()).encode() not in b"".join(
            self.ca_file.read_bytes().split()
        ):
            return None
        names = [value for _, value in fields.get("subjectAltName", ())]
        names += [value for part in fields["subject"] for key, value in part if key == "commonName"]
        return next(iter(names), None)

    def _certificate(self, context: ssl.SSLContext) -> tuple[Any, bytes]:
        """Return the server's verified certificate, as its fields and as it was sent."""
        parts = urlsplit(self.address)
        place = parts.hostname, parts.port or TLS_PORTS[parts.scheme]
        try:
            with (
                socket.create_connection(place, SILENCE_SECONDS) as plain,
                context.wrap_socket(plain, server_hostname=parts.hostname) as secure,
            ):
                return secure.getpeercert(), secure.getpeercert(binary_form=True) or b""
        except ssl.SSLCertVerificationError as error:
            cause = f"its certificate is not trusted ({error.verify_message.rstrip('.')})"
            raise UntrustedError(None, cause) from None

    def _open_camera(self) -> InputContainer:
        form, device = CAMERA_FORMATS.get(sys.platform, "v4l2"), self.address
        if not any(form in names.split(",") for names in av.formats_available):
            raise VideoError(self.shown, f"this PyAV lacks {form}; pipe the camera in instead")
        if form == "v4l2" and device.isdecimal():
            device = f"/dev/video{device}"
        if form == "dshow":
            device = f"video={_directshow_name(device) if device.isdecimal() else device}"
        # AVFoundation's default rate fails.
        return _open(device, form, {"framerate": "30"} if form == "avfoundation" else {})


def _open(address: str, form: str | None, options: dict[str, str], **more: Any) -> InputContainer:
    options = options | {"analyzeduration": PROBE_MICROSECONDS}
    more = {"timeout": SILENCE_SECONDS} | LENIENT_TAGS | more
    container: InputContainer = av.open(address, "r", form, container_options=options, **more)
    return container


def _directshow_name(number: str) -> str:
    """DirectShow knows a camera by its name alone."""
    devices = av.enumerate_input_devices("dshow")
    cameras = [device.name for device in devices if "video" in device.media_types]
    if int(number) >= len(cameras):
        raise FileNotFoundError(None, f"Windows lists {len(cameras)} cameras, numbered from 0")
    return cameras[int(number)]


def _fetch(client: "httpx.Client", url: str, *_: object) -> io.BytesIO:
    import httpx

    content = io.BytesIO()
    try:
        with client.stream("GET", url) as response:
            if not response.is_success:
                raise ConnectionError(None, f"it answered {response.status_code}")
            for chunk in response.iter_bytes():
                if content.tell() + content.write(chunk) > MOST_SEGMENT_BYTES:
                    raise ConnectionError(None, "a segment of its playlist is too large")
    except (httpx.HTTPError, httpx.InvalidURL):
        raise ConnectionError(None, "its playlist or a segment cannot be fetched") from None
    content.seek(0)
    return content
