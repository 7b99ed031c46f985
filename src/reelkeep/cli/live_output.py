"""The outputs of the commands that run for good. None of them can hold up the others."""

import io
import logging
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import TextIO

from reelkeep.cli.output import clock
from reelkeep.core.results import WatchEvent
from reelkeep.core.text import printable
from reelkeep.site.store import as_json

log = logging.getLogger(__name__)

MOST_WAITING = 10_000
PARTING_SECONDS, POLL_SECONDS = 1, 0.01
LONGEST_EVENT_BYTES = 2**16


def print_event(event: WatchEvent, json: bool, camera: bool = False) -> None:
    cells = [clock(event.time), event.event, event.label, f"{event.score:.3f}"]
    if camera:
        cells[:1] = [event.at, event.camera or ""]
    cells += [f"alert {event.alert}"] if event.alert else []
    sys.stdout.write((as_json(event) if json else "\t".join(map(printable, cells))) + "\n")


class QueuedStream(io.TextIOBase):
    """Writes whole lines on a thread of its own. While nobody reads them, the newest are dropped.

    `closed_by_reader` is set once that end of a pipe has gone.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._unfinished = stream, threading.local()
        self._lines: queue.Queue[str | None] = queue.Queue()
        self.closed_by_reader, self.dropped = threading.Event(), 0
        self.thread = threading.Thread(target=self._write_all, name="reelkeep-print", daemon=True)
        self.thread.start()

    def write(self, text: str) -> int:
        lines, end, rest = (getattr(self._unfinished, "text", "") + text).rpartition("\n")
        self._unfinished.text = rest
        if end and self._lines.qsize() < MOST_WAITING:
            self._lines.put(lines + end)
        elif end:
            self.dropped += 1
        return len(text)

    def finish(self, stop: threading.Event) -> None:
        """Wait until all is read. Once `stop` is set, wait only for a moment."""
        self._lines.put(None)
        began = time.monotonic()
        while self.thread.is_alive():
            if stop.is_set() and time.monotonic() - began > PARTING_SECONDS:
                return
            self.thread.join(POLL_SECONDS)

    def _write_all(self) -> None:
        while (text := self._lines.get()) is not None:
            try:
                self._write(text)
            except BrokenPipeError:
                self.closed_by_reader.set()
            except OSError:
                self.dropped += 1

    def _write(self, text: str) -> None:
        """A thread that is stuck in Python's own buffer would keep the program from ending."""
        try:
            descriptor = self._stream.fileno()
        except io.UnsupportedOperation:
            self._stream.write(text)
            return
        content = text.encode(self._stream.encoding, "backslashreplace")
        while content:
            content = content[os.write(descriptor, content) :]


@contextmanager
def queued_output(stop: threading.Event) -> Iterator[QueuedStream]:
    """Queue both standard streams, and yield that of the results."""
    out, messages = QueuedStream(sys.stdout), QueuedStream(sys.stderr)
    with redirect_stdout(out), redirect_stderr(messages):
        try:
            yield out
        except BaseException:
            stop.set()  # An unread output must not keep a failed command from ending.
            raise
        finally:
            out.finish(stop)
            if out.dropped:
                log.warning("Standard output was not read, so it lacks %d lines.", out.dropped)
            messages.finish(stop)


class EventFile:
    """Appends events, and never leaves half of a line."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file, self._is_regular = path.open("ab", buffering=0), path.is_file()
        if self._is_regular and (size := path.stat().st_size):
            with path.open("rb") as file:
                file.seek(max(size - LONGEST_EVENT_BYTES, 0))
                rest = file.read().rpartition(b"\n")[2]
            # A power cut may have torn one of our lines. Anything else there is the user's.
            if rest and b'{"event": '.startswith(rest[:10]) and not rest.endswith(b"}"):
                self._file.truncate(size - len(rest))
            elif rest:
                self._append(b"\n")

    def add(self, event: WatchEvent) -> None:
        self._append(f"{as_json(event)}\n".encode())

    def close(self) -> None:
        self._file.close()

    def _append(self, line: bytes) -> None:
        """A full disk must not stop the other outputs."""
        written = 0
        try:
            while written < len(line):
                written += self._file.write(line[written:])
        except OSError as error:
            if self._is_regular and written:
                with suppress(OSError):
                    self._file.truncate(self._file.tell() - written)
            log.warning("%s lacks an event: %s.", self._file.name, error.strerror)


@contextmanager
def stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    """The first signal ends the open event and the command. A second one acts as usual."""
    ours = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # No nohup.
        numbers.append(signal.SIGHUP)
    before = {number: signal.getsignal(number) for number in numbers * ours}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def stopping(*_: object) -> None:
        restore()
        # This thread may have been interrupted while it held the event's lock.
        threading.Thread(target=stop.set).start()

    for number in before:
        signal.signal(number, stopping)
    try:
        yield
    finally:
        restore()
