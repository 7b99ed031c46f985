"""The routes that describe and change the model, and those that label an upload."""

import base64
import io
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request
from PIL import Image
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from reelkeep.core.arrays import Pixels
from reelkeep.core.errors import ReelkeepError
from reelkeep.core.results import ModelInfo
from reelkeep.data.clips import class_name
from reelkeep.data.sources import open_inputs
from reelkeep.inference.monitoring import PredictionMetrics
from reelkeep.serve.abandoning import Work, while_wanted
from reelkeep.serve.guard import Access
from reelkeep.serve.model import ServedModel, revision_text
from reelkeep.serve.teaching import LearnRequest
from reelkeep.serve.uploads import MOST_FILES, Fields, Uploads
from reelkeep.video.reader import centres, sample_clip
from reelkeep.video.rendering import Rendering

THUMBNAIL_SIDE = 120
TOP = 5

Json = dict[str, Any]
Form = Annotated[Fields, Depends(Fields.of)]


def add_model_routes(app: FastAPI, model: ServedModel, access: Access, has_site: bool) -> None:
    @app.get("/api/model")
    def about() -> Json:
        state = model.usable_state() if has_site else model.state()
        return asdict(state.learner.info()) | {
            "revision": revision_text(state.revision),
            "can_undo": bool(state.revision and state.revision.previous),
            "last_change": state.last_change,
            "can_reject": state.learner.can_reject,
            "clip_seconds": state.learner.clip_seconds,
            "choices": [] if state.revision else model.configuration.open_choices,
            "read_only": access.read_only,
            "has_site": has_site,
            "max_upload": access.most_bytes,
            "max_files": MOST_FILES,
        }

    @app.post("/api/learn", status_code=202)
    async def learn(request: Request) -> Json:
        uploads = await Uploads.of(request)
        try:
            asked = LearnRequest.of(uploads)
        except ReelkeepError:
            uploads.delete()
            raise
        return asdict(await run_in_threadpool(model.teach, asked))

    @app.get("/api/progress")
    async def progress(request: Request) -> Json:
        if (teaching := model.teaching(request.query_params.get("id", ""))) is None:
            raise HTTPException(404, "The server knows no request to learn with this id.")
        return asdict(teaching)

    @app.post("/api/undo")
    def undo(fields: Form) -> Json:
        undone = model.undo(fields.get("revision"))
        return about() | {"undone": undone}

    @app.post("/api/rename")
    def rename(fields: Form) -> Json:
        new, merge = fields.new_class_name("to"), bool(fields.switch("merge"))
        with model.changing(fields.get("revision")) as learner:
            learner.rename(fields.get("label", ""), new, merge=merge)
        return about()

    @app.get("/api/clips")
    def clips(request: Request) -> Json:
        state, label = model.state(), class_name(request.query_params.get("label", ""))
        if label not in state.suspects:
            state.suspects[label] = state.learner.suspects(label)
        suspects = state.suspects[label]
        own = {each.id: each for each in state.learner.clips() if each.label == label}
        listed = (
            asdict(own[key]) | {"looks_like": suspects[key].predicted if key in suspects else None}
            for key in dict.fromkeys([*suspects, *own])
        )
        return {"clips": list(listed)}

    @app.post("/api/remove-clip")
    def remove_clip(fields: Form) -> Json:
        with (
            model.wording.collecting_warnings() as warnings,
            model.changing(fields.get("revision")) as learner,
        ):
            learner.remove_clips(fields.get("id", ""))
        return about() | {"warnings": warnings}

    @app.post("/api/move-clip")
    def move_clip(fields: Form) -> Json:
        new = fields.new_class_name("to")
        with (
            model.wording.collecting_warnings() as warnings,
            model.changing(fields.get("revision")) as learner,
        ):
            learner.move_clips(fields.get("id", ""), new)
        return about() | {"warnings": warnings}

    @app.post("/api/forget")
    def forget(fields: Form) -> Json:
        with model.wording.collecting_warnings() as warnings:
            model.forget(fields.get("label", ""), fields.get("revision"))
        return about() | {"warnings": warnings}


def add_prediction_routes(
    app: FastAPI, model: ServedModel, metrics: PredictionMetrics | None
) -> None:
    under_way: dict[str, Work] = {}  # By the ids that clients gave their requests.

    async def with_one_upload(request: Request, work: Callable[[Path, Fields], Json]) -> Json:
        uploads = await Uploads.of(request, most=1)
        progress = under_way[request_id := uploads.fields.get("id", "")] = Work()
        try:
            ((path, name),) = uploads.names.items()
            with model.wording.collecting_warnings() as heard:
                answer = await while_wanted(request, partial(work, path, uploads.fields), progress)
            warnings = list(map(uploads.named, heard))
            return answer | {"input": name, "warnings": warnings}
        except ReelkeepError as error:
            raise HTTPException(400, uploads.named(model.wording.error(error))) from None
        finally:
            under_way.pop(request_id, None)
            uploads.delete()

    @app.get("/api/timeline-progress")
    async def timeline_progress(request: Request) -> Json:
        own = under_way.get(request.query_params.get("id") or "?") or Work()
        return {"done": own.done, "total": own.total}

    @app.post("/api/predict")
    async def predict(request: Request) -> Json:
        def work(path: Path, fields: Fields) -> Json:
            reject, wants_frames = fields.switch("reject"), fields.switch("frames") is not False
            learner, started = model.taught(), time.perf_counter()
            if reject and fields.switch("live"):
                predictor = learner._predictor().for_live_clips()
                (prediction,) = predictor.predict(open_inputs(path), TOP, False, ())
            else:
                (prediction,) = learner.predict(path, top=TOP, reject=bool(reject))
            if metrics:
                metrics.count(prediction.label, prediction.unknown, time.perf_counter() - started)
            frames = _thumbnails(path, learner.info()) if wants_frames else []
            return asdict(prediction) | {"frames": frames}

        return await with_one_upload(request, work)

    @app.post("/api/timeline")
    async def timeline(request: Request) -> Json:
        def work(path: Path, fields: Fields) -> Json:
            window, stride = fields.seconds("window"), fields.seconds("stride")
            reject, learner = fields.switch("reject"), model.taught()
            return asdict(learner.timeline(path, window=window, stride=stride, reject=reject))

        return await with_one_upload(request, work)


def _thumbnails(path: Path, info: ModelInfo) -> list[str]:
    """Return the sampled frames, cut to the model's region."""
    rendering = Rendering(THUMBNAIL_SIDE, info.settings.get("region"))
    sample = sample_clip(path, centres(info.settings["frames"]), None, None, rendering)
    return list(map(data_url, sample.frames))


def data_url(frame: Pixels, longest_side: int = 4 * THUMBNAIL_SIDE) -> str:
    (image := Image.fromarray(frame)).thumbnail((longest_side, longest_side))
    image.save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
