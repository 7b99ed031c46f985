"""A site's web page: that of `serve`, with routes for the cameras and for reviewing events."""

import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.responses import Response
from starlette.exceptions import HTTPException

from reelkeep.core.errors import SettingsError
from reelkeep.model.reviewed import source_digest, why_not_teachable
from reelkeep.serve.app import PageServer, make_app
from reelkeep.serve.guard import Access
from reelkeep.serve.model import ServedModel
from reelkeep.serve.routes import Form, Json, data_url
from reelkeep.site.alert_clips import AlertClips
from reelkeep.site.camera import Camera
from reelkeep.site.reviews import PAGE_EVENTS, SHOWN, Reviews, Selection
from reelkeep.site.site_file import ServeSettings
from reelkeep.site.verdicts import Verdicts

MOST_UPLOAD_BYTES = 2**34
PICTURE_SIDE = 320


def _token(settings: ServeSettings) -> str | None:
    return settings.token or os.environ.get("REELKEEP_TOKEN")


def access_of(settings: ServeSettings, changeable: bool) -> Access:
    token, read_only = _token(settings), settings.read_only or not changeable
    return Access.of(settings.host, token, settings.allow_hosts, read_only, MOST_UPLOAD_BYTES)


@contextmanager
def serving(
    server: PageServer,
    settings: ServeSettings,
    served: ServedModel,
    database: Path,
    clips: AlertClips,
    cameras: Sequence[Camera],
) -> Iterator[None]:
    """Serve on a thread, and teach verdicts on another."""
    app, reviews = make_app(served, server.access, has_site=True), Reviews(database)
    verdicts = Verdicts(reviews, served)
    _add_routes(app, served, reviews, verdicts, clips, cameras)
    thread = threading.Thread(target=server.run, args=[app], name="reelkeep-page", daemon=True)
    with ExitStack() as stack:
        if not server.access.read_only:
            stack.enter_context(verdicts.teaching())
        thread.start()
        # The log hides secrets. A token that was made here must be shown, and no other is.
        address = server.address.partition("#")[0] if _token(settings) else server.address
        print(f"The page is at {address}", file=sys.stderr, flush=True)
        stack.callback(thread.join)
        stack.callback(server.stop)
        yield


def _add_routes(
    app: FastAPI,
    served: ServedModel,
    reviews: Reviews,
    verdicts: Verdicts,
    clips: AlertClips,
    cameras: Sequence[Camera],
) -> None:
    @app.get("/api/cameras")
    def about_cameras() -> Json:
        return {"cameras": list(map(_described, cameras))}

    @app.get("/api/events")
    def events(request: Request) -> Json:
        asked = request.query_params
        selection = Selection(**{key: asked[key] for key in Selection._fields if key in asked})
        if selection.show not in SHOWN:
            raise SettingsError(f"show must be one of {', '.join(SHOWN)}.")
        found = reviews.events(selection, _number(request, "older_than"))
        shown = [reviews.event(asked["id"])] if asked.get("id") else []
        model = served.usable_state().learner._model
        encoders = model.record.classes and model.source.for_video.encoders
        source = source_digest(encoders or ())
        learned = {clip.hash: label for label, clip in model.record.examples if clip.window}
        for each in *found, *shown:
            each["has_clip"] = clips.path_of(each["id"]).exists()
            each["can_teach"] = each.pop("source") == source
            each["is_lost"] = bool(each["settled"]) and each["taught"] != learned.get(each["id"])
        return {
            "events": found,
            "event": next(iter(shown), None),
            "more": len(found) == PAGE_EVENTS,
            "unreviewed": reviews.unreviewed(selection.since, selection.until),
            "weeks": reviews.by_week(_number(request, "minutes_east") or 0),
            "unsettled": reviews.count_unsettled(),
            "error": verdicts.error,
            "not_teachable": why_not_teachable(model),
        }

    @app.get("/api/event-clip")
    def event_clip(request: Request) -> Response:
        event = reviews.event(request.query_params.get("id", ""))
        try:
            return Response(clips.path_of(event["id"]).read_bytes(), media_type="video/mp4")
        except FileNotFoundError:
            raise HTTPException(404, "No clip of this event is kept.") from None

    @app.post("/api/review")
    def review(fields: Form) -> Json:
        own, verdict = fields.get("id", ""), fields.get("verdict", "")
        label = fields.new_class_name("label") if verdict == "wrong" else None
        verdicts.give(own, verdict, label, fields.get("seen"))
        return {key: reviews.event(own)[key] for key in ("verdict", "taught")}


def _number(request: Request, key: str) -> int | None:
    if not (text := request.query_params.get(key)):
        return None
    if not (text.removeprefix("-").isdecimal() and len(text) < 16):
        raise SettingsError(f"{key} must be a whole number.")
    return int(text)


def _described(camera: Camera) -> Json:
    """Ages are in seconds, since the browser's clock may differ from this machine's."""
    now, picture, answer = time.time(), camera.picture, camera.answer
    state = "watching" if answer else "starting"
    return {
        "name": camera.name,
        "states": (camera.troubles or [state]) if camera.thread.is_alive() else ["ended"],
        "alerts": camera.alerts,
        "picture": picture and {"age": now - picture[0], "url": data_url(picture[1], PICTURE_SIDE)},
        "answer": answer and {"age": now - answer[0], **answer[1]._asdict()},
    }
