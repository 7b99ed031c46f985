"""The routes that describe and change the model."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from reelkeep.core.errors import ReelkeepError
from reelkeep.serve.fields import Fields
from reelkeep.serve.guard import Access
from reelkeep.serve.learn_request import LearnRequest
from reelkeep.serve.model import ServedModel
from reelkeep.serve.state import revision_of
from reelkeep.serve.uploads import MOST_FILES, Uploads

Json = dict[str, Any]
Form = Annotated[Fields, Depends(Fields.of)]


def add_model_routes(app: FastAPI, model: ServedModel, access: Access) -> None:
    @app.get("/api/model")
    def about() -> Json:
        state = model.state()
        return asdict(state.learner.info()) | {
            "revision": revision_of(state.manifest),
            "can_undo": bool(state.manifest and state.manifest.previous),
            "last_change": state.last_change,
            "can_reject": state.can_reject,
            "clip_seconds": state.clip_seconds,
            "choices": [] if state.manifest else model.configuration.open_choices,
            "read_only": access.read_only,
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
        model.rename(fields.get("label", ""), fields.new_class_name("to"), fields.get("revision"))
        return about()

    @app.post("/api/forget")
    def forget(fields: Form) -> Json:
        model.forget(fields.get("label", ""), fields.get("revision"))
        return about()
