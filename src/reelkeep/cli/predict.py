"""The commands that use a model or its export: predict and watch."""

import json
import logging
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated, BinaryIO

from typer import Argument, Option

import reelkeep
from reelkeep.cli import options
from reelkeep.cli.output import as_csv, as_webvtt, clock, print_json, print_table
from reelkeep.core.errors import DataError, SettingsError, VideoError
from reelkeep.core.results import Timeline
from reelkeep.core.text import printable

log = logging.getLogger(__name__)


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    VTT = "vtt"


def predict(
    model: options.ModelOrExport,
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="Videos, folders, list files or feature files."),
    ],
    top: Annotated[int, Option(help="How many classes to list in the JSON.")] = 5,
    reject: Annotated[
        bool | None,
        Option(
            "--reject/--no-reject",
            help="Answer unknown for a clip unlike every class. It is on for timelines, unless "
            "the camera looks new.",
        ),
    ] = None,
    reject_rate: options.RejectRate = None,
    camera: options.Camera = None,
    zero_shot: Annotated[
        list[str] | None,
        Option(
            metavar="NAME[,NAME...]",
            help="Classes that were never taught, scored by their names. May be repeated.",
        ),
    ] = None,
    timeline: Annotated[
        bool, Option("--timeline", help="Slide over long recordings, and give their segments.")
    ] = False,
    window: options.Window = None,
    stride: options.Stride = None,
    form: Annotated[Format | None, Option("--format", help="The format of a timeline.")] = None,
    picture: Annotated[
        Path | None, Option(metavar="FILE", help="Also draw the timeline: .png, .svg or .pdf.")
    ] = None,
    method: options.OwnMethod = None,
    backbone: options.Backbone = None,
    assignments: options.Assignments = None,
    device: options.Device = "auto",
    no_cache: options.NoCache = False,
    skip_bad: options.SkipBad = False,
    as_json: options.Json = False,
) -> None:
    """Name the action in each clip: one line per clip, with its input, label and score."""
    from reelkeep.model.rejection import REJECT_RATE

    of_timelines = {"window": window, "stride": stride, "format": form, "picture": picture}
    for name, value in of_timelines.items():
        if value is not None and not timeline:
            raise SettingsError(f"--{name} goes with --timeline.", "Add that, or leave it out.")
    if timeline and zero_shot:
        raise SettingsError("A timeline has only taught classes.", "Leave out --zero-shot.")
    if as_json and form not in (None, Format.JSON):
        raise SettingsError(f"--json and --format {form} ask for two formats.", "Leave one out.")
    reject = options.parse_rejection(reject, reject_rate)
    rate = REJECT_RATE if reject_rate is None else reject_rate

    learner = _load(model, method, backbone, assignments, device, not no_cache)
    if timeline:
        _show_timelines(
            inputs,
            lambda path: learner.timeline(
                path, window=window, stride=stride, reject=reject, reject_rate=rate, camera=camera
            ),
            Format.JSON if as_json else form or Format.TABLE,
            picture,
            skip_bad,
        )
        return
    names = options.parse_list(zero_shot)
    predictions = learner.predict(
        inputs,
        top=top,
        skip_bad=skip_bad,
        zero_shot=names,
        reject=bool(reject),
        reject_rate=rate,
        camera=camera,
    )
    if not predictions:
        raise DataError("None of the inputs can be used.")
    for each in predictions:
        if as_json:
            print_json(each)
        else:
            print(printable(each.input), printable(each.label), f"{each.score:.3f}", sep="\t")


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
        Option(
            "--reject/--no-reject",
            help="Mark unknown stretches. It is on unless the camera looks new.",
        ),
    ] = None,
    reject_rate: options.RejectRate = None,
    camera: options.Camera = None,
    method: options.OwnMethod = None,
    backbone: options.Backbone = None,
    assignments: options.Assignments = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Watch a camera or a stream, and print a line whenever an action starts or ends."""
    from reelkeep.model.rejection import REJECT_RATE
    from reelkeep.site.webhook import Webhook

    if re.match(r"(rtsp|http)s?:|[^/]+:[^/]+@", str(model), re.IGNORECASE) and not model.exists():
        raise SettingsError("MODEL is a URL.", "Give the model first, and then the source.")
    if events and (events.suffix.lower() not in (".jsonl", ".ndjson", ".json", ".log", ".txt")):
        raise SettingsError("--events must name a file that ends in .jsonl.", input=events)
    reject = options.parse_rejection(reject, reject_rate)
    hook, stop = webhook and Webhook(webhook), threading.Event()
    watched = _load(model, method, backbone, assignments, device).watch(
        source,
        window=window,
        stride=stride,
        hold=hold,
        reject=reject,
        reject_rate=REJECT_RATE if reject_rate is None else reject_rate,
        camera=camera,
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


def _load(
    model: Path,
    method: str | None,
    backbone: str | None,
    assignments: list[str] | None,
    device: str,
    cache: bool = True,
) -> "reelkeep.Learner | reelkeep.Export":
    if model.suffix.lower() == ".onnx" and not model.is_dir() and model.parts[0] != "hf:":
        if method or backbone or assignments or device not in ("auto", "cpu"):
            raise SettingsError(
                "an export runs as it is, on the CPU.",
                "Leave out --method, --backbone, --set and --device.",
                input=model,
            )
        return reelkeep.Export(model)
    settings = options.parse_settings(assignments)
    return reelkeep.Learner.load(
        model, method=method, backbone=backbone, settings=settings, device=device, cache=cache
    )


def _show_timelines(
    inputs: Sequence[Path],
    timeline_of: Callable[[Path], Timeline],
    form: Format,
    picture: Path | None,
    skip_bad: bool,
) -> None:
    if len(inputs) > 1 and (picture or form is Format.VTT):
        raise SettingsError("A picture or a WebVTT file shows one recording.", "Give one input.")
    if picture:
        from reelkeep.report.timeline_plot import SUFFIXES, draw_timeline

        if picture.suffix.lower() not in SUFFIXES:
            raise SettingsError(f"--picture must end in {', '.join(SUFFIXES)}.", input=picture)
    done = 0
    for path in inputs:
        try:
            timeline = timeline_of(path)
        except VideoError as error:
            if not skip_bad:
                raise
            log.warning("Skipped %s", error)
            continue
        if form is Format.JSON:
            print_json(timeline)
        elif form is Format.CSV:
            print(as_csv(timeline, header=not done), end="")
        elif form is Format.VTT:
            print(as_webvtt(timeline), end="")
        else:
            print("\n" * bool(done) + printable(timeline.input))
            rows = (
                [s.label, clock(s.start), clock(s.end), f"{s.score:.3f}"] for s in timeline.segments
            )
            print_table(["label", "start", "end", "score"], rows)
        if picture:
            draw_timeline(timeline, picture)
        done += 1
    if not done:
        raise DataError("None of the inputs can be used.")


def _opened_to_append(path: Path) -> BinaryIO:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("ab", buffering=0)


def _append(file: BinaryIO, line: str) -> None:
    """A full disk must not stop the other outputs."""
    try:
        file.write(f"{line}\n".encode())
    except OSError as error:
        log.warning("%s lacks an event: %s.", file.name, error.strerror)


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
