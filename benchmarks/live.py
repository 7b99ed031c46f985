"""Measures `watch` on a recording that is played in real time, and the start-up of `predict`.

    python benchmarks/live.py rtsp MODEL RECORDING...    # or pipe, or file
    python benchmarks/live.py late MODEL RECORDING...
    python benchmarks/live.py outage MODEL RECORDING
    python benchmarks/live.py memory MODEL RECORDING [--minutes 30]
    python benchmarks/live.py start MODEL CLIP --other OTHER_SRC OTHER_MODEL

RTSP needs mediamtx on the PATH. A recording must be H.264. Each figure is from a whole `reelkeep`
process. It is there from the first frame, except with `late`, which is RTSP joined under way and
scored from the first event on. An event's delay runs from when its frame was sent to when its line
was printed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from statistics import median

import numpy as np
from processes import REELKEEP, print_memory, running

from reelkeep import Learner

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from support.streaming import free_port, playing, rtsp_server, rtsp_url  # noqa: E402

LOADING_SECONDS, JOINING_SECONDS, OUTAGE_SECONDS, LATE_SECONDS, ROUNDS = 6, 1, 10, 7, 5


def watching(model, source):
    return running("watch", model, source, "--wait", stdin=subprocess.PIPE)


def watched(way, model, recording, scratch):
    """Return the events of one playing, and the time of day at which it began."""
    if way == "file":
        with watching(model, recording) as (process, events):
            process.wait()
        return events, datetime.fromisoformat(events[0]["at"]).timestamp() - events[0]["time"]
    if way == "pipe":
        with watching(model, "-") as (process, events):
            time.sleep(LOADING_SECONDS)
            began = time.time()
            with playing(recording, f"pipe:{process.stdin.fileno()}", "mpegts") as player:
                player.join()
            process.stdin.close()
            process.wait()
        return events, began
    port = free_port()
    with (
        rtsp_server(port, scratch, holds_viewers=True),
        watching(model, rtsp_url(port)) as (_, events),
    ):
        time.sleep(LOADING_SECONDS)
        wait = -LATE_SECONDS if way == "late" else JOINING_SECONDS
        began, since = time.time() + wait, time.monotonic() + wait
        with playing(recording, rtsp_url(port), "rtsp", began=since) as player:
            player.join()
        time.sleep(LOADING_SECONDS)  # For the last window.
    return events, began


def spans(events, began):
    """Return each event's start and end in the recording's seconds, and its label."""
    times = [datetime.fromisoformat(event["at"]).timestamp() - began for event in events]
    return list(zip(times[::2], times[1::2], [each["label"] for each in events[::2]], strict=True))


def labels_at(times, stretches):
    found = np.full(len(times), "", object)
    for start, end, label in stretches:
        found[(start <= times) & (times < end)] = label
    return found


def compared(timeline, events, began):
    """Return times all along the recording, and the timeline's and the events' labels there."""
    times = np.arange(0, timeline.duration, 0.05)
    offline = labels_at(times, [(s.start, s.end, s.label) for s in timeline.segments])
    return times, offline, labels_at(times, spans(events, began))


def agreement(way, model, recordings, scratch):
    print("| recording | seconds | same label | no event | starts | median delay | longest |")
    for recording in recordings:
        timeline = Learner.load(model, progress=False).timeline(recording)
        events, began = watched(way, model, recording, scratch)
        times, offline, live = compared(timeline, events, began)
        if way == "late":
            seen = times >= spans(events, began)[0][0]
            offline, live = offline[seen], live[seen]
        starts = zip(events[::2], spans(events, began), strict=True)
        delays = [event["printed"] - began - start for event, (start, *_) in starts]
        figures = 100 * np.mean(offline == live), 100 * np.mean(live == "")
        print(
            f"| {recording.name} | {timeline.duration:.0f} | {figures[0]:.1f} | {figures[1]:.1f} "
            f"| {len(delays)} | {median(delays):.1f} | {max(delays):.1f} |",
            flush=True,
        )
    print(f"The window is {timeline.window:.2f} s.")


def outage(model, recording, scratch):
    """Kill the server a third of the way in. The camera plays on meanwhile."""
    timeline, port = Learner.load(model, progress=False).timeline(recording), free_port()
    began, since, killed = time.time(), time.monotonic(), timeline.duration / 3
    with watching(model, rtsp_url(port)) as (_, events):
        with rtsp_server(port, scratch), playing(recording, rtsp_url(port), "rtsp", began=since):
            time.sleep(killed)
        time.sleep(OUTAGE_SECONDS)
        with (
            rtsp_server(port, scratch),
            playing(recording, rtsp_url(port), "rtsp", began=since) as player,
        ):
            player.join()
    times, offline, live = compared(timeline, events, began)
    back = killed + OUTAGE_SECONDS
    last, first = times[(live != "") & (times < back)][-1], times[(live != "") & (times > back)][0]
    same = 100 * np.mean((offline == live)[live != ""])
    print(f"The server was down from {killed:.1f} to {back:.1f} s.")
    print(f"There are no events from {last:.1f} to {first:.1f} s. Elsewhere {same:.1f}% agree.")


def memory(model, recording, minutes, scratch):
    port = free_port()
    with (
        rtsp_server(port, scratch),
        playing(recording, rtsp_url(port), "rtsp", repeats=10**6),
        watching(model, rtsp_url(port)) as (process, events),
    ):
        print_memory(process, events, minutes)


def start_up(model, clip, other_source, other_model):
    def seconds(source, model):
        command = [*REELKEEP, "predict", str(model), str(clip), "--no-cache"]
        began, environment = time.perf_counter(), os.environ | {"PYTHONPATH": str(source)}
        subprocess.run(command, env=environment, check=True, capture_output=True)
        return time.perf_counter() - began

    pairs = (ROOT / "src", model), (other_source, other_model)
    _, *rounds = ([seconds(*pair) for pair in pairs] for _ in range(1 + ROUNDS))
    ours, theirs = map(median, zip(*rounds, strict=True))
    ratios = sorted(other / own for own, other in rounds)
    print(f"{ours:.2f} s against {theirs:.2f} s: {median(ratios):.1f} times as fast", end=" ")
    print(f"({ratios[0]:.1f} to {ratios[-1]:.1f})")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    ways = ["rtsp", "late", "pipe", "file"]
    parser.add_argument("what", choices=[*ways, "outage", "memory", "start"])
    parser.add_argument("model", type=Path)
    parser.add_argument("videos", type=Path, nargs="+")
    parser.add_argument("--minutes", type=int, default=30)
    parser.add_argument("--other", type=Path, nargs=2, metavar=("OTHER_SRC", "OTHER_MODEL"))
    arguments = parser.parse_args()
    model, videos = arguments.model, arguments.videos
    with tempfile.TemporaryDirectory() as folder:
        if arguments.what == "start":
            start_up(model, videos[0], *arguments.other)
        elif arguments.what == "outage":
            outage(model, videos[0], Path(folder))
        elif arguments.what == "memory":
            memory(model, videos[0], arguments.minutes, Path(folder))
        else:
            agreement(arguments.what, model, videos, Path(folder))


if __name__ == "__main__":
    main()
