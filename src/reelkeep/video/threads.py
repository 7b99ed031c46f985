"""Decoding one clip on several threads.

Runs of frames that lie far apart get a decoder each. Otherwise the codec's own threads are used.
"""

from collections import deque
from concurrent.futures import ThreadPoolExecutor

from reelkeep.core.arrays import Ints, Pixels
from reelkeep.core.machine import usable_cores
from reelkeep.video.container import Video, open_video
from reelkeep.video.index import FrameIndex
from reelkeep.video.quick import FrameRun, QuickDecoder, plan_runs
from reelkeep.video.rendering import Rendering

MOST_THREADS = 4
# Simpler codecs decode a frame in less time than it takes to hand it to a thread.
FRAME_THREAD_CODECS = {"h264", "hevc"}
# Each thread must open the file and decode its first frame, which pays off only with this much
# work.
FRAMES_PER_THREAD = 16
PIXELS_PER_THREAD = 10_000_000


def usable_threads() -> int:
    return min(usable_cores(), MOST_THREADS)


def gather_frames(
    video: Video, index: FrameIndex, numbers: Ints, rendering: Rendering, threads: int
) -> list[Pixels]:
    """Decode the frames with these ascending numbers from an intact file."""
    runs = plan_runs(index, numbers)
    codec, frames = video.stream.codec_context, sum(run.length for run in runs)
    worth = min(
        frames // FRAMES_PER_THREAD, frames * codec.width * codec.height // PIXELS_PER_THREAD
    )
    helpers = min(threads, len(runs), worth) - 1
    if helpers < 1:
        if threads > 1 and codec.name in FRAME_THREAD_CODECS:
            # One more thread than cores, as in FFmpeg: each thread often waits for another.
            codec.thread_type, codec.thread_count = "FRAME", threads + 1
        decoder = QuickDecoder(video, index, rendering)
        return [picture for run in runs for picture in decoder.pictures(run)]

    # With the longest runs first, the threads finish at about the same time.
    waiting = deque(sorted(enumerate(runs), key=lambda item: -item[1].length))
    done: list[list[Pixels]] = [[] for _ in runs]

    def work(own: Video) -> None:
        decoder = QuickDecoder(own, index, rendering)
        try:
            while item := _take(waiting):
                done[item[0]] = list(decoder.pictures(item[1]))
        finally:
            waiting.clear()  # After an error, the others stop too.

    def open_and_work() -> None:
        with open_video(video.path) as own:
            work(own)

    with ThreadPoolExecutor(helpers) as pool:
        futures = [pool.submit(open_and_work) for _ in range(helpers)]
        work(video)
        for future in futures:
            future.result()
    return [picture for pictures in done for picture in pictures]


def _take(waiting: deque[tuple[int, FrameRun]]) -> tuple[int, FrameRun] | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
