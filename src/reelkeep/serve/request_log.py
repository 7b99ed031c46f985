"""One line in the log for each request."""

import logging
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reelkeep.core.text import printable, shortened

log = logging.getLogger(__name__)

# Pages and monitors ask for these all the time. They are logged when their status changes.
POLLED = {"/health", "/metrics", "/api/model", "/api/progress"}
PAGE_PARTS = ".js", ".css"  # The line for the page itself stands for these.


class RequestLog:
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
