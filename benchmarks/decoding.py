"""`read_frames` beside decord and OpenCV, and its peak memory on a short and an hour-long file.

pip install --no-deps --target RIVALS decord opencv-python-headless
PYTHONPATH=RIVALS python benchmarks/decoding.py CLIPS_FOLDER [--scratch FOLDER] [--cpu-time]

Every read starts from a closed file and gives the same 8 frames, as RGB. Each rival runs in
several ways, and the one that is fastest over a row is the one compared. The rivals seek in the
long file; in short clips OpenCV reads straight through.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import av
import cv2
import decord
import numpy as np
from PIL import Image

from reelkeep import read_frames
from reelkeep.video import index

COUNT, CLIPS_A_ROW, LONG_READS = 8, 16, 3
WIDTH, HEIGHT, RATE, GOP = 1920, 1080, 30, 60
# An odd length keeps the sampled frames at different distances from their keyframes.
SOURCE_FRAMES = 590
# VmHWM, unlike ru_maxrss, does not start from the peak of the parent process.
PEAK_MEMORY = """
import pathlib, re, sys
from reelkeep import read_frames
read_frames(sys.argv[1])
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


def encode(path):
    """A camera panning over a detailed scene, with an object that moves the other way."""
    random = np.random.default_rng(0)
    size = (2 * WIDTH, 2 * HEIGHT)
    layers = (random.normal(0, 20, (9 * n, 16 * n, 3)) + 128 for n in (1, 6, 40))
    images = (Image.fromarray(layer.clip(0, 255).astype(np.uint8)) for layer in layers)
    scene = sum(np.asarray(i.resize(size, Image.Resampling.BICUBIC), np.int16) for i in images)
    scene = (scene - 256).clip(0, 255).astype(np.uint8)
    options = {"preset": "superfast", "b": "5M", "g": str(GOP), "bf": "3", "sc_threshold": "0"}
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", RATE, options=options)
        (
            stream.codec_context.width,
            stream.codec_context.height,
            stream.codec_context.thread_type,
        ) = WIDTH, HEIGHT, "FRAME"
        for n in range(SOURCE_FRAMES):
            top = round(HEIGHT * (0.5 + 0.3 * np.sin(n / 90)))
            picture = scene[top : top + HEIGHT, 3 * n : 3 * n + WIDTH].copy()
            picture[300:800, 1400 - 2 * n : 1900 - 2 * n] = scene[n : n + 500, :500]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode(None))


def repeat(source, path, minutes):
    with av.open(str(source)) as short, av.open(str(path), "w") as long:
        template = short.streams.video[0]
        stream = long.add_stream_from_template(template)
        packets = [packet for packet in short.demux(template) if packet.size]
        for lap in range(-(-minutes * 60 * RATE // SOURCE_FRAMES)):
            for packet in packets:
                copy = av.Packet(bytes(packet))
                copy.stream, copy.time_base = stream, template.time_base
                copy.pts, copy.dts = (t + lap * template.duration for t in (packet.pts, packet.dts))
                copy.duration, copy.is_keyframe = packet.duration, packet.is_keyframe
                long.mux(copy)


def made(path, make):
    if not path.exists():
        unfinished = path.with_stem("unfinished")
        make(unfinished)
        unfinished.rename(path)
    return path


def numbers(total):
    return [(2 * i + 1) * total // (2 * COUNT) for i in range(COUNT)]


def with_reelkeep(path):
    index._kept.cache_clear()
    return read_frames(path, COUNT)


def with_decord(path, threads):
    reader = decord.VideoReader(str(path), num_threads=threads)
    return reader.get_batch(numbers(len(reader))).asnumpy()


def with_opencv(path, threads, seek):
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, threads])
    frames, position = [], 0
    for number in numbers(int(capture.get(cv2.CAP_PROP_FRAME_COUNT))):
        if seek:
            capture.set(cv2.CAP_PROP_POS_FRAMES, number)
        else:
            for _ in range(number - position):
                capture.grab()
        frames.append(cv2.cvtColor(capture.read()[1], cv2.COLOR_BGR2RGB))
        position = number + 1
    capture.release()
    return np.stack(frames)


def compare(title, paths, seek, clock):
    ways = {"reelkeep": with_reelkeep}
    # On a free machine, one thread can win only on small frames.
    one = not seek or clock is time.process_time
    for threads in sorted({1 if one else os.cpu_count(), os.cpu_count()}):
        ways[f"decord, threads={threads}"] = partial(with_decord, threads=threads)
        ways[f"OpenCV, threads={threads}"] = partial(with_opencv, threads=threads, seek=seek)
    names = list(ways)
    seconds = {name: [] for name in names}
    for turn, path in enumerate(paths):
        with path.open("rb") as file:  # No contestant pays for the disk.
            while file.read(2**20):
                pass
        frames = {}
        for name in np.random.default_rng(turn).permutation(names).tolist():
            began = clock()
            frames[name] = ways[name](path)
            seconds[name].append(clock() - began)
        if not turn:
            ours = frames["reelkeep"].astype(np.int16)
            apart = {name: np.abs(ours - frames[name]).mean() for name in names}
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    ratios = {name: np.median(np.divide(seconds[name], seconds["reelkeep"])) for name in names}
    best = min(names[1:], key=ratios.get)
    print(f"{title}: {ratios[best]:.2f}x the speed of {best} ({len(paths)} reads each)")
    for name in names:
        print(
            f"  {name:20}{1000 * medians[name]:8.1f} ms  {ratios[name]:5.2f}x"
            f"  pixels differ by {apart[name]:.2f}"
        )


def peak_mebibytes(path):
    command = [sys.executable, "-c", PEAK_MEMORY, path]
    return int(subprocess.run(command, check=True, capture_output=True).stdout) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clips", type=Path, help="a folder with short .avi and .mp4 clips below it")
    parser.add_argument("--scratch", type=Path, help="keeps the made files (2.6 GB) for next time")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    print(f"PyAV {av.__version__}, decord {decord.__version__}, OpenCV {cv2.__version__}")
    for suffix in ".avi", ".mp4":
        if clips := sorted(arguments.clips.rglob(f"*{suffix}")):
            clips = clips[:: max(len(clips) // CLIPS_A_ROW, 1)][:CLIPS_A_ROW]
            compare(f"Short {suffix} clips", 2 * clips, False, clock)
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.scratch or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        short = made(folder / "20-seconds.mp4", encode)
        long = made(folder / "10-minutes.mp4", partial(repeat, short, minutes=10))
        compare("10 minutes of 1080p", LONG_READS * [long], True, clock)
        if sys.platform == "linux":
            hour = made(folder / "1-hour.mp4", partial(repeat, short, minutes=60))
            for path in short, hour:
                print(f"Peak memory, {path.name}: {peak_mebibytes(path):.0f} MiB")


if __name__ == "__main__":
    main()
