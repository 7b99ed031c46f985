"""Measures `reelkeep run` on cameras that MediaMTX serves, as a whole process.

    python benchmarks/site_run.py cameras MODEL RECORDING... --labels LIST [--minutes 5]
    python benchmarks/site_run.py kills MODEL RECORDING...
    python benchmarks/site_run.py page MODEL RECORDING...

Each recording is one camera, and is played in a loop. It must be H.264, and mediamtx and mosquitto
must be on the PATH. `cameras` prints the memory each minute, and then how long after each labelled
event's start the model's one alert was printed. `kills` kills the process 20 times, with the broker
and the webhook down for a minute in the middle, and counts the stored events that either lacks in
the end. `page` times the page's list with few and with many stored alerts, and how long a verdict
takes to reach the cameras. It teaches a copy of the model.
"""

import argparse
import csv
import json
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import httpx
import numpy as np
from processes import print_memory, running

from reelkeep import Learner
from reelkeep.video.reader import duration_seconds

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.sites import store_alerts
from support.streaming import (
    PASSWORD,
    broker,
    eventually,
    free_port,
    http_server,
    playing,
    rtsp_server,
    rtsp_url,
    subscriber,
)

KILLS, OUTAGE_SECONDS, LIFE_SECONDS, CATCHING_UP_SECONDS = 20, 60, (6, 16), 20
LATEST_SECONDS = 10  # An alert that comes later than this after an event has not found it.
STORED_ALERTS, REQUESTS, VERDICTS = (100, 100_000), 21, 3


@contextmanager
def site_file(model, recordings, folder, **more):
    port, names = free_port(), [f"camera{number}" for number in range(len(recordings))]
    with ExitStack() as stack:
        stack.enter_context(rtsp_server(port, folder, paths={name: {} for name in names}))
        cameras = {name: {"source": f"{rtsp_url(port)}{n}"} for n, name in enumerate(names)}
        for camera, recording in zip(cameras.values(), recordings, strict=True):
            stack.enter_context(playing(recording, camera["source"], "rtsp", repeats=10**6))
        settings = {"model": str(model.resolve()), "cameras": cameras, "clips": {}} | more
        (folder / "site.yaml").write_text(json.dumps(settings))
        yield folder / "site.yaml"


def cameras(model, recordings, folder, minutes, labels):
    with site_file(model, recordings, folder) as site:
        began = time.time()
        with running("run", site) as (process, events):
            print_memory(process, events, minutes)
    alerts = [each for each in events if each["alert"] and each["event"] == "start"]
    print(dict(Counter(f"{each['camera']} {each['alert']}" for each in alerts)))
    ((name, rule),) = Learner.load(model).info().alerts.items()
    for number, recording in enumerate(recordings):
        own = [
            each for each in alerts if (each["camera"], each["alert"]) == (f"camera{number}", name)
        ]
        printed, delays = [each["printed"] - began for each in own], []
        starts = list(event_starts(recording, labels, rule.classes, 60 * minutes - LATEST_SECONDS))
        for start in starts:
            delays += [at - start for at in printed if 0 < at - start <= LATEST_SECONDS][:1]
        print(
            f"camera{number} finds {len(delays)} of {len(starts)} events with {len(own)} alerts, "
            f"{median(delays):.1f} s after their starts, and {max(delays):.1f} at most."
        )


def event_starts(recording, labels, classes, seconds):
    """Yield when the events begin in a recording that is played in a loop for `seconds`."""
    rows = csv.DictReader(labels.read_text().splitlines())
    own = [r for r in rows if Path(r["path"]).name == recording.name and r["label"] in classes]
    starts = {float(row["start"]) for row in own} - {float(row["end"]) for row in own}
    for offset in np.arange(0, seconds, duration_seconds(recording)):
        yield from (offset + start for start in starts if offset + start < seconds)


def kills(model, recordings, folder):
    port, posted, heard, up = free_port(), [], [], threading.Event()

    def answer(request):
        body = request.rfile.read(int(request.headers["Content-Length"]))
        if up.is_set():  # Otherwise it hangs up without an answer.
            posted.append(json.loads(body))
            request.reply(200, Content_Length=0)

    def receive(until):
        """The broker listens before the subscriber does, so no `run` may be alive meanwhile."""
        with broker(port, folder), subscriber(port) as client:
            up.set()
            until()
            time.sleep(1)
            up.clear()
        heard.extend(json.loads(m.payload) for m in client.heard if m.topic.endswith("/events"))

    def kill(lives):
        for seconds in lives:
            with running("run", site) as (process, _):
                time.sleep(seconds)
                process.kill()

    def finish():
        kill(lives[14:])
        with running("run", site):
            time.sleep(CATCHING_UP_SECONDS)

    draw = random.Random(0)
    lives = [draw.uniform(*LIFE_SECONDS) for _ in range(KILLS)]
    mqtt = {"host": "127.0.0.1", "port": port, "user": "site", "password": PASSWORD}
    with (
        http_server(answer) as url,
        site_file(model, recordings, folder, mqtt=mqtt, webhooks=[url]) as site,
    ):
        receive(lambda: kill(lives[:8]))
        began = time.monotonic()
        kill(lives[8:14])
        time.sleep(max(began + OUTAGE_SECONDS - time.monotonic(), 0))
        print(f"Both receivers were down for {time.monotonic() - began:.0f} s.")
        receive(finish)
    database = sqlite3.connect(folder / "site-data/events.sqlite")
    stored = database.execute("SELECT id, event FROM events ORDER BY number").fetchall()
    for name, events in ("webhook", posted), ("broker", heard):
        got = list(dict.fromkeys((each["id"], each["event"]) for each in events))
        missing, repeats = len(set(stored) - set(got)), len(events) - len(got)
        order = "in order" if got == stored else "not the stored sequence"
        print(f"The {name} lacks {missing} of {len(stored)}, with {repeats} repeats, {order}.")


def page(model, recordings, folder):
    model = shutil.copytree(model, folder / "model")
    client = httpx.Client(base_url=f"http://127.0.0.1:{(port := free_port())}/api", timeout=60)

    def listed(**selection):
        return client.get("/events", params=selection).raise_for_status()

    def watched():
        return [each for each in listed(show="all").json()["events"] if each["can_teach"]]

    for count in STORED_ALERTS:
        (own := folder / str(count)).mkdir()
        store_alerts(own, count)
        with (
            site_file(model, recordings, own, serve={"port": port}) as site,
            running("run", site, stderr=subprocess.PIPE) as (process, _),
        ):
            assert any("The page is at" in line for line in process.stderr)
            events = eventually(lambda: (found := watched())[VERDICTS:] and found, 600)
            times = [listed().elapsed.total_seconds() for _ in range(REQUESTS)]
            print(f"With {count} alerts, the list takes {1000 * median(times):.0f} ms.")
            for event in events[:VERDICTS]:
                began, verdict = time.monotonic(), {"verdict": "wrong", "label": "nothing"}
                client.post("/review", data=verdict | {"id": event["id"]}).raise_for_status()
                assert any("the new model is in use" in line for line in process.stderr)
                print(f"A verdict reaches the cameras in {time.monotonic() - began:.1f} s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["cameras", "kills", "page"])
    parser.add_argument("model", type=Path)
    parser.add_argument("recordings", type=Path, nargs="+")
    parser.add_argument("--minutes", type=int, default=5)
    parser.add_argument("--labels", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.what == "kills":
            kills(arguments.model, arguments.recordings, Path(folder))
        elif arguments.what == "page":
            page(arguments.model, arguments.recordings, Path(folder))
        else:
            cameras(
                arguments.model,
                arguments.recordings,
                Path(folder),
                arguments.minutes,
                arguments.labels,
            )


if __name__ == "__main__":
    main()
