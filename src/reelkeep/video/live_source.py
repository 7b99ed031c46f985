"""What SOURCE names, and opening it. This is the only place where FFmpeg may open a URL."""

import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import av

from reelkeep.core.errors import VideoError
from reelkeep.core.text import without_secrets
from reelkeep.video.container import LENIENT_TAGS, Video, decoder_guard, picture_stream

SCHEMES = "rtsp", "rtsps", "http", "https"
# A stream may lead to others, as a playlist does, but never to a file.
NETWORK_PROTOCOLS = "rtsp,rtsps,rtp,tcp,udp,tls,http,https,httpproxy,crypto"
PIPE_FORMATS = (
    "mpegts,mpeg,matroska,mov,flv,nut,avi,ogg,ivf,yuv4mpegpipe,"
    "h264,hevc,m4v,obu,mjpeg,mpjpeg,jpeg_pipe"
)
CAMERA_FORMATS = {"darwin": ("avfoundation", "{}"), "win32": ("dshow", "video={}")}
SILENCE_SECONDS = 10  # A connection that brings nothing for this long is lost.
PROBE_MICROSECONDS = "1000000"


@dataclass(frozen=True)
class Source:
    """`shown` is the only form that may be printed, since `address` can hold a password."""

    kind: Literal["file", "pipe", "camera", "url"]
    shown: str
    address: str = field(repr=False)

    @classmethod
    def of(cls, given: str | os.PathLike[str] | int) -> Self:
        name = str(given) if isinstance(given, int) else os.fspath(given)
        if name == "-":
            return cls("pipe", "standard input", "pipe:0")
        if scheme := re.match(r"(\w+)://", name):
            if scheme[1].lower() not in SCHEMES:
                allowed = ", ".join(SCHEMES)
                raise VideoError(without_secrets(name), f"only these can be watched: {allowed}")
            return cls("url", without_secrets(name), scheme[0].lower() + name[scheme.end() :])
        if name.startswith("camera:") or (name.isdecimal() and not os.path.isfile(name)):  # noqa: PTH113
            device = name.removeprefix("camera:")
            return cls("camera", f"camera {device}", device)
        try:
            mode = Path(name).stat().st_mode
        except OSError as error:
            mistyped = re.search(r"[@?]|^(rtsp|http)s?:", name, re.IGNORECASE)
            remedy = "give a file, a camera's number, a URL such as rtsp://HOST/PATH, or -"
            cause = f"{(error.strerror or 'not found').lower()}; {remedy}"
            raise VideoError("SOURCE" if mistyped else name, cause) from None
        if stat.S_ISFIFO(mode):
            return cls("pipe", name, f"file:{name}")
        return cls("camera" if stat.S_ISCHR(mode) else "file", name, name)

    @contextmanager
    def connect(self) -> Iterator[Video]:
        """Open a source that is no file. FFmpeg's errors hold the address, so never show them."""
        address, form = self.address, None
        options = {"analyzeduration": PROBE_MICROSECONDS}
        if self.kind == "url":
            # Over UDP, a busy machine loses packets, and the pictures smear.
            options |= {"protocol_whitelist": NETWORK_PROTOCOLS, "rtsp_transport": "tcp"}
        elif self.kind == "pipe":
            # With no list of formats, a playlist in a named pipe could open other files.
            options |= {"protocol_whitelist": address.partition(":")[0]}
            options |= {"format_whitelist": PIPE_FORMATS}
        else:
            numbered = "/dev/video{}" if address.isdecimal() else "{}"
            form, pattern = CAMERA_FORMATS.get(sys.platform, ("v4l2", numbered))
            address = pattern.format(address)
            options |= {"framerate": "30"} if form == "avfoundation" else {}  # Its default fails.
            if form not in av.formats_available:
                raise VideoError(self.shown, f"this PyAV lacks {form}; pipe the camera in instead")
        timeout = None if self.kind == "pipe" else SILENCE_SECONDS
        with av.open(
            address, "r", form, container_options=options, timeout=timeout, **LENIENT_TAGS
        ) as container:
            stream = picture_stream(container, self.shown)
            video = Video(Path(self.shown), container, stream, streamed=True)
            video.stream.codec_context.options = decoder_guard()
            video.stream.codec_context.thread_count = 1
            yield video
