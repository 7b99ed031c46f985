"""The application: its middleware, its errors, the page's files and the routes for monitoring."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib import resources
from pathlib import PurePath

from fastapi import FastAPI, Request
from fastapi.responses import Response
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from reelkeep.core.errors import ModelBusyError, ReelkeepError
from reelkeep.core.monitoring import PredictionMetrics
from reelkeep.serve.guard import Access, Guard, refused
from reelkeep.serve.model import ServedModel
from reelkeep.serve.model_routes import add_model_routes
from reelkeep.serve.prediction_routes import add_prediction_routes
from reelkeep.serve.request_log import RequestLog
from reelkeep.serve.uploads import delete_abandoned
from reelkeep.serve.wording import for_client

MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


def make_app(
    model: ServedModel, access: Access, metrics: PredictionMetrics | None = None
) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        delete_abandoned()
        yield
        await run_in_threadpool(model.close)

    # FastAPI's own documentation pages load from a CDN.
    app = FastAPI(openapi_url=None, redirect_slashes=False, lifespan=lifespan)
    app.add_middleware(Guard, access=access)
    app.add_middleware(RequestLog, token=access.token)  # It is outermost, and so sees refusals.
    for file in (resources.files(__package__) / "page").iterdir():
        if kind := MEDIA_TYPES.get(PurePath(file.name).suffix):
            route = "/" if file.name == "index.html" else f"/{file.name}"
            app.get(route)(_static(file.read_bytes(), kind))
    add_model_routes(app, model, access)
    add_prediction_routes(app, model, metrics)

    @app.exception_handler(HTTPException)
    def refuse(_: Request, error: HTTPException) -> Response:
        return refused(error)

    @app.exception_handler(ReelkeepError)
    def explain(_: Request, error: ReelkeepError) -> Response:
        status = 409 if isinstance(error, ModelBusyError) else 400
        return refused(HTTPException(status, for_client(error, model.path)))

    @app.exception_handler(ClientDisconnect)
    def give_up(_: Request, __: ClientDisconnect) -> Response:
        return refused(HTTPException(400, "The upload was cancelled."))

    @app.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics")
    def exposition() -> Response:
        if metrics is None:
            raise HTTPException(404, "Metrics are off. Start the server with --metrics.")
        content, kind = metrics.exposition()
        return Response(content, media_type=kind)

    return app


def _static(content: bytes, kind: str) -> Callable[[], Response]:
    return lambda: Response(content, media_type=kind)
