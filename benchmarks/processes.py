"""Running `reelkeep` as a whole process, and following its events and its memory."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

REELKEEP = [sys.executable, "-m", "reelkeep"]


@contextmanager
def running(*arguments, **pipes):
    """Give the process, and a list that gains each event with the moment that it was `printed`."""
    events, command = [], [*REELKEEP, *map(str, arguments), "--json"]

    def listen():
        for line in process.stdout:
            events.append(json.loads(line) | {"printed": time.time()})

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **pipes) as process:
        (listener := threading.Thread(target=listen)).start()
        try:
            yield process, events
        finally:
            process.terminate()
            listener.join()


def print_memory(process, events, minutes):
    for minute in range(1, minutes + 1):
        time.sleep(60)
        pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
        resident = pages * os.sysconf("SC_PAGE_SIZE") / 2**20
        print(f"minute {minute}: {resident:.1f} MiB, {len(events)} events", flush=True)
