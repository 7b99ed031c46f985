"""The commands that watch cameras: watch for one, and run for a site's."""

import re
import threading
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import reelkeep
from reelkeep.cli import options
from reelkeep.cli.predict import load_model_or_export
from reelkeep.core.errors import SettingsError
from reelkeep.core.text import counted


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
    ca_file: Annotated[
        Path | None,
        Option(metavar="F.pem", help="An authority to trust, or the camera's own certificate."),
    ] = None,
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
    """Watch a camera or a stream, and print a line whenever an action or alert starts or ends."""
    from reelkeep.cli.live_output import EventFile, print_event, queued_output, stopping_on_signals
    from reelkeep.inference.monitoring import monitoring
    from reelkeep.inference.watch import Watch, Watching
    from reelkeep.model.rejection import REJECT_RATE
    from reelkeep.site.outbox import queue_of
    from reelkeep.site.reloading import ReloadedModel
    from reelkeep.site.webhook import Webhook
    from reelkeep.video.live_source import LiveSource

    if re.match(r"(rtsp|http)s?:|[^/]+:[^/]+@", str(model), re.IGNORECASE) and not model.exists():
        raise SettingsError("MODEL is a URL.", "Give the model first, and then the source.")
    if events and (events.suffix.lower() not in (".jsonl", ".ndjson", ".json", ".log", ".txt")):
        raise SettingsError("--events must name a file that ends in .jsonl.", input=events)
    reject = options.parse_rejection(reject, reject_rate)
    rate = REJECT_RATE if reject_rate is None else reject_rate
    hook, stop = Webhook(webhook, ca_file) if webhook else None, threading.Event()
    live = LiveSource.of(source, ca_file)
    on_disk = ReloadedModel(
        model, partial(load_model_or_export, model, method, backbone, assignments, device)
    )
    latest = on_disk.view(lambda each: each.for_camera(camera).rejecting(reject, rate))
    watched = Watch(latest, live, Watching(window, stride, hold, camera, wait=wait))
    watched.load()
    with ExitStack() as stack:
        file = events and stack.enter_context(closing(EventFile(events)))
        stack.enter_context(stopping_on_signals(stop))
        out = stack.enter_context(queued_output(stop))
        identity = str(model.resolve()), live.address, camera
        outbox = hook and stack.enter_context(queue_of(hook, identity, stop))
        stack.enter_context(on_disk.following())
        monitor = stack.enter_context(monitoring(metrics))
        for notice in stack.enter_context(closing(watched.notices(monitor, stop))):
            if outbox:
                outbox.publish(notice)
            if file:
                file.add(notice.event)
            print_event(notice.event, as_json)
            if out.closed_by_reader.is_set() and not (outbox or file):
                break


def run(
    site: Annotated[Path, Argument(metavar="SITE.yaml", help="The site file.")],
    check: Annotated[
        bool, Option("--check", help="Only validate the file, and try each camera and receiver.")
    ] = False,
    method: options.OwnMethod = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Watch a site's cameras with one model, and store and send their events."""
    from reelkeep.cli.live_output import print_event, queued_output, stopping_on_signals

    cameras, stop = reelkeep.Site(site, device=device, method=method), threading.Event()
    if not check:
        with stopping_on_signals(stop), queued_output(stop):
            cameras.run(stop, partial(print_event, json=as_json, camera=True))
    elif problems := cameras.check():
        lines = "".join(f"\n  {each.input}: {each.cause.rstrip('.')}." for each in problems)
        raise SettingsError(f"it has {counted(len(problems), 'fault')}:{lines}", input=site)
    else:
        print("The site file is valid, and every camera and receiver answers.")
