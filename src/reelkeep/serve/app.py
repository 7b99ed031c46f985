"""The application: its middleware, its errors, the page's files, and running it."""

import logging
import socket
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib import resources
from pathlib import PurePath
from urllib.parse import quote

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import Response
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reelkeep.core.errors import ModelBusyError, ReelkeepError, SettingsError
from reelkeep.core.text import printable, shortened
from reelkeep.inference.monitoring import PredictionMetrics
from reelkeep.serve.guard import Access, Guard, refused
from reelkeep.serve.model import ServedModel
from reelkeep.serve.routes import add_model_routes, add_prediction_routes
from reelkeep.serve.uploads import allow_open_files, delete_abandoned

log = logging.getLogger(__name__)

# Pages and monitors ask for these all the time. They are logged when their status changes.
POLLED = {"/health", "/metrics", "/api/model", "/api/progress"}
POLLED |= {"/api/timeline-progress", "/api/cameras", "/api/events"}
PARTING_SECONDS = 5  # A request that is still at work this long after a signal is given up.
PAGE_PARTS = ".js", ".css"  # The line for the page itself stands for these.
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


def run_server(
    model: ServedModel, access: Access, host: str, port: int, metrics: PredictionMetrics | None
) -> None:
    """Print the page's address, and serve until interrupted."""
    if access.read_only:
        model.saved.revision()  # This refuses a missing model, which nobody could teach.
    elif not model.saved.exists():
        log.info("%s is no model yet. The first class that you teach makes it.", model.saved.path)
    server = PageServer(access, host, port)
    print(server.address, flush=True)
    server.run(make_app(model, access, metrics))


class PageServer:
    """It listens from the start, and answers once it is run."""

    def __init__(self, access: Access, host: str, port: int) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._listener = socket.create_server((host, port), family=family)
        except OSError as error:
            raise SettingsError(
                f"Cannot listen on {host} port {port}: {error.strerror}.",
                "Try another port or host.",
            ) from None
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        shown = f"[{shown}]" if ":" in shown else shown
        # A browser never sends the URL's fragment; the page's script sends the token as a header.
        fragment = f"#token={quote(access.token, '')}" if access.token else ""
        self.address = f"http://{shown}:{self._listener.getsockname()[1]}/{fragment}"
        self.access, self._stopping = access, threading.Event()

    def run(self, app: FastAPI) -> None:
        """Serve until `stop`, or on the main thread until a signal."""
        if not self.access.loopback:
            log.warning("This is plain HTTP. Beyond a network that you trust, put TLS before it.")
        allow_open_files()
        stopping = self._stopping

        class Server(uvicorn.Server):
            async def on_tick(self, counter: int) -> bool:
                return await super().on_tick(counter) or stopping.is_set()

        config = uvicorn.Config(
            app, log_level="warning", ws="none", timeout_graceful_shutdown=PARTING_SECONDS
        )
        with self._listener:
            Server(config).run([self._listener])

    def stop(self) -> None:
        self._stopping.set()


def make_app(
    model: ServedModel,
    access: Access,
    metrics: PredictionMetrics | None = None,
    has_site: bool = False,
) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        delete_abandoned()
        yield
        await run_in_threadpool(model.close)

    # FastAPI's own documentation pages load from a CDN.
    app = FastAPI(openapi_url=None, redirect_slashes=False, lifespan=lifespan)
    app.add_middleware(Guard, access=access)
    app.add_middleware(_RequestLog, token=access.token)  # It is outermost, and so sees refusals.
    for file in (resources.files(__package__) / "page").iterdir():
        if kind := MEDIA_TYPES.get(PurePath(file.name).suffix):
            route = "/" if file.name == "index.html" else f"/{file.name}"
            app.get(route)(_static(file.read_bytes(), kind))
    add_model_routes(app, model, access, has_site)
    add_prediction_routes(app, model, metrics)

    @app.exception_handler(HTTPException)
    def refuse(_: Request, error: HTTPException) -> Response:
        return refused(error)

    @app.exception_handler(ReelkeepError)
    def explain(_: Request, error: ReelkeepError) -> Response:
        status = 409 if isinstance(error, ModelBusyError) else 400
        return refused(HTTPException(status, model.wording.error(error)))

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


class _RequestLog:
    """Logs no header, query or body, since those hold the token and the user's names."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token
        self._last_status: dict[str, int] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = time.perf_counter()

        async def send_and_log(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._log(scope, message["status"], time.perf_counter() - started)
            await send(message)

        try:
            await self._app(scope, receive, send_and_log)
        except Exception:
            self._log(scope, 500, time.perf_counter() - started)
            raise

    def _log(self, scope: Scope, status: int, seconds: float) -> None:
        path = scope["path"]
        if status == 200 and path.endswith(PAGE_PARTS):
            return
        if path in POLLED:
            if self._last_status.get(path) == status:
                return
            self._last_status[path] = status
        client = scope["client"][0] if scope.get("client") else "-"
        request = f"{client} {scope['method']} {path}"
        if self._token:  # A mangled address can have it in its path.
            request = request.replace(self._token, "TOKEN")
        now = time.strftime("%Y-%m-%dT%H:%M:%S%z")
        log.info("%s %s %d %.0f ms", now, printable(shortened(request)), status, 1000 * seconds)


def _static(content: bytes, kind: str) -> Callable[[], Response]:
    return lambda: Response(content, media_type=kind)
