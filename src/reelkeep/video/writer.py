"""Writing pictures as an MP4 file."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from reelkeep.core.files import atomic_write


def write_video(path: Path, pictures: Iterable[Image.Image], rate: int | Fraction) -> None:
    """Write RGB pictures of one even size. The same pictures always give the same file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path, sync=False) as file, av.open(file, "w", format="mp4") as container:
        # Builds of FFmpeg without GPL parts have no H.264 encoder.
        codec = "libx264" if "libx264" in av.codecs_available else "mpeg4"
        stream = container.add_stream(codec, rate)
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.thread_count = 1
        for number, picture in enumerate(pictures):
            if not number:
                stream.codec_context.width, stream.codec_context.height = picture.size
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24")))
        container.mux(stream.encode(None))
