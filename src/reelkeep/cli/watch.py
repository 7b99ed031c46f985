import json
import logging
import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, BinaryIO

from typer import Argument, Option

from reelkeep.cli import options
from reelkeep.cli.models import load_for_prediction
from reelkeep.core.errors import SettingsError
from reelkeep.core.text import printable


def watch(
    model: options.ModelOrExport,
    source: Annotated[
        str,
        Argument(
            metavar="SOURCE",
            envvar="REELKEEP_SOURCE",
            help="An RTSP or HTTP URL, a camera's number, a video file, or - for standard input.",
        ),
    ],
    events: Annotated[
        Path | None, Option(metavar="F.jsonl", help="Also append each event to this file.")
    ] = None,
    webhook: Annotated[
        str | None,
        Option(metavar="URL", envvar="REELKEEP_WEBHOOK", help="Also post each event here."),
    ] = None,
    metrics: Annotated[
        str | None, Option(metavar="[HOST:]PORT", help="Serve Prometheus metrics there.")
    ] = None,
    wait: Annotated[
        bool, Option("--wait", help="Keep trying if the source is not there at the start.")
    ] = False,
    hold: Annotated[
        float | None,
        Option(
            metavar="SECONDS",
            help="How long a label must hold to start an event, or be absent to end it. The "
            "default is a quarter of the window.",
        ),
    ] = None,
    window: options.Window = None,
    stride: options.Stride = None,
    reject: Annotated[
        bool | None,
        Option("--reject/--no-reject", help="Mark unknown stretches. It is on if the model can."),
    ] = None,
    reject_rate: options.RejectRate = None,
    method: options.OwnMethod = None,
    backbone: options.Backbone = None,
    assignments: options.Assignments = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Watch a camera or a stream, and print a line whenever an action starts or ends."""
    from reelkeep.engine.rejection import REJECT_RATE
    from reelkeep.live.webhook import Webhook
    from reelkeep.report.timeline import clock

    if re.match(r"(rtsp|http)s?:|[^/]+:[^/]+@", str(model), re.IGNORECASE) and not model.exists():
        raise SettingsError("MODEL is a URL. Give the model first, and then the source.")
    if events and (events.suffix.lower() not in (".jsonl", ".ndjson", ".json", ".log", ".txt")):
        raise SettingsError(f"{events}: --events must name a file that ends in .jsonl.")
    reject = options.parse_rejection(reject, reject_rate)
    hook, stop = webhook and Webhook(webhook), threading.Event()
    watched = load_for_prediction(model, method, backbone, assignments, device).watch(
        source,
        window=window,
        stride=stride,
        hold=hold,
        reject=reject,
        reject_rate=REJECT_RATE if reject_rate is None else reject_rate,
        wait=wait,
        metrics=metrics,
        stop=stop,
    )
    with ExitStack() as stack:
        file = events and stack.enter_context(_opened_to_append(events))
        if hook:
            stack.enter_context(hook)
        stack.enter_context(_stopping_on_signals(stop))
        for event in stack.enter_context(closing(watched)):
            line = json.dumps(asdict(event))
            if hook:
                hook.send(line)
            if file:
                _append(file, line)
            cells = clock(event.time), event.event, printable(event.label), f"{event.score:.3f}"
            print(line if as_json else "\t".join(cells), flush=True)


def _opened_to_append(path: Path) -> BinaryIO:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("ab", buffering=0)


def _append(file: BinaryIO, line: str) -> None:
    """A full disk must not stop the other outputs."""
    try:
        file.write(f"{line}\n".encode())
    except OSError as error:
        logging.getLogger(__name__).warning("%s lacks an event: %s.", file.name, error.strerror)


@contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[None]:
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
        stop.set()

    for number in before:
        signal.signal(number, stopping)
    try:
        yield
    finally:
        restore()
