"""Pictures between two frames, by FFmpeg's motion interpolation."""

from contextlib import suppress
from fractions import Fraction

import av
import numpy as np

from reelkeep.core.arrays import Pixels

# The filter needs frames on both sides of those that it works between.
ORDER = 0, 0, 1, 1, 1
OPTIONS = "mi_mode=mci:mc_mode=aobmc:me_mode=bidir:scd=none"


def between(first: Pixels, last: Pixels, count: int) -> list[Pixels]:
    """Return `count` pictures that lie evenly between two of one size."""
    graph, (height, width, _) = av.filter.Graph(), first.shape
    graph.link_nodes(
        graph.add_buffer(width=width, height=height, format="rgb24", time_base=Fraction(1)),
        graph.add("minterpolate", f"fps={count + 1}:{OPTIONS}"),
        graph.add("buffersink"),
    ).configure()
    for second, which in enumerate(ORDER):
        picture = np.ascontiguousarray((first, last)[which])
        frame = av.VideoFrame.from_ndarray(picture, "rgb24")
        frame.pts, frame.time_base = second, Fraction(1)
        graph.vpush(frame)
    graph.vpush(None)
    pictures = {}
    with suppress(EOFError):
        while True:
            frame = graph.vpull()
            pictures[frame.pts] = frame.to_ndarray(format="rgb24").astype(np.uint8)
    return [pictures[count + 2 + number] for number in range(count)]
