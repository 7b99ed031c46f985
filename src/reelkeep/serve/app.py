"""The routes."""

import base64
import io
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import asdict
from importlib import resources
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import Response
from PIL import Image
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from reelkeep.core.arrays import Pixels
from reelkeep.core.errors import DataError, ModelBusyError, ModelError, ReelkeepError, SettingsError
from reelkeep.data.clips import class_name
from reelkeep.learner import Learner
from reelkeep.serve.guard import Access, Guard, refused
from reelkeep.serve.model import ServedModel
from reelkeep.serve.notices import warnings_to
from reelkeep.serve.uploads import Uploads, delete_abandoned
from reelkeep.video.reader import centres, sample_clip
from reelkeep.video.rendering import Rendering

Json = dict[str, Any]
PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
THUMBNAIL_SIDE = 120
MOST_NAME_CHARACTERS = 200
SWITCHES = {"true": True, "1": True, "false": False, "0": False}


def make_app(model: ServedModel, access: Access) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        delete_abandoned()
        yield
        await run_in_threadpool(model.close)

    # FastAPI's own documentation pages load from a CDN.
    app = FastAPI(openapi_url=None, redirect_slashes=False, lifespan=lifespan)
    app.add_middleware(Guard, access=access)
    for route, (name, kind) in PAGE.items():
        app.get(route)(_static(name, kind))

    @app.exception_handler(HTTPException)
    def refuse(_: Request, error: HTTPException) -> Response:
        return refused(error)

    @app.exception_handler(ReelkeepError)
    def explain(_: Request, error: ReelkeepError) -> Response:
        return refused(HTTPException(409 if isinstance(error, ModelBusyError) else 400, str(error)))

    @app.exception_handler(ClientDisconnect)
    def give_up(_: Request, __: ClientDisconnect) -> Response:
        return refused(HTTPException(400, "The upload was cancelled."))

    @app.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> Json:
        return {"status": "ok"}

    @app.get("/api/model")
    def about() -> Json:
        manifest = model.manifest()
        state = {"read_only": access.read_only, "can_undo": bool(manifest and manifest.previous)}
        return asdict(model.learner().info()) | state | {"max_upload": access.most_bytes}

    def taught() -> Learner:
        if not (learner := model.learner()).classes:
            raise ModelError("The model knows no class yet. Teach it one first.")
        return learner

    @app.post("/api/predict")
    async def predict(request: Request) -> Json:
        def work(path: Path, fields: dict[str, str]) -> Json:
            learner = taught()
            reject = _switch(fields, "reject")
            (prediction,) = learner.predict(path, reject=bool(reject))
            positions = centres(learner.info().settings["frames"])
            frames = sample_clip(path, positions, None, None, Rendering(THUMBNAIL_SIDE)).frames
            return asdict(prediction) | {"frames": list(map(_data_url, frames))}

        return await _with_one_upload(request, work)

    @app.post("/api/timeline")
    async def timeline(request: Request) -> Json:
        def work(path: Path, fields: dict[str, str]) -> Json:
            window, stride = _seconds(fields, "window"), _seconds(fields, "stride")
            reject = _switch(fields, "reject")
            return asdict(taught().timeline(path, window=window, stride=stride, reject=reject))

        return await _with_one_upload(request, work)

    @app.post("/api/learn", status_code=202)
    async def learn(request: Request) -> Json:
        uploads = await Uploads.of(request)
        label = class_name(uploads.fields.get("label", ""))
        if not 0 < len(label) <= MOST_NAME_CHARACTERS:
            uploads.delete()
            raise DataError(
                f"Name the class in `label`, in 1 to {MOST_NAME_CHARACTERS} characters."
            )
        return asdict(await run_in_threadpool(model.teach, label, uploads))

    @app.get("/api/progress")
    async def progress() -> Json:
        return asdict(model.teaching)

    @app.post("/api/undo")
    def undo() -> Json:
        model.undo()
        return about()

    return app


async def _with_one_upload(request: Request, work: Callable[[Path, dict[str, str]], Json]) -> Json:
    uploads = await Uploads.of(request, most=1)
    try:
        ((path, name),) = uploads.names.items()
        heard: list[str] = []
        with warnings_to(heard.append):
            answer = await run_in_threadpool(work, path, uploads.fields)
        return answer | {"input": name, "warnings": list(map(uploads.reworded, heard))}
    except ReelkeepError as error:
        raise HTTPException(400, uploads.reworded(error)) from None
    finally:
        uploads.delete()


def _static(name: str, kind: str) -> Callable[[], Response]:
    content = (resources.files(__package__) / "page" / name).read_bytes()
    return lambda: Response(content, media_type=kind)


def _switch(fields: dict[str, str], key: str) -> bool | None:
    if key in fields and fields[key].lower() not in SWITCHES:
        raise SettingsError(f"{key} must be true or false.")
    return SWITCHES.get(fields.get(key, "").lower())


def _seconds(fields: dict[str, str], key: str) -> float | None:
    try:
        return float(fields[key]) if fields.get(key) else None
    except ValueError:
        raise SettingsError(f"{key} must be a number of seconds.") from None


def _data_url(frame: Pixels) -> str:
    jpeg = io.BytesIO()
    Image.fromarray(frame).save(jpeg, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
