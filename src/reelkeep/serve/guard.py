"""Access control. Every request is checked here before its body is read."""

import ipaddress
import secrets
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reelkeep.core.errors import SettingsError
from reelkeep.core.text import byte_size

CHANGES = {"/api/learn", "/api/undo", "/api/rename", "/api/forget"}
CHANGES |= {"/api/remove-clip", "/api/move-clip", "/api/review"}
PRIVATE = ("/api/", "/metrics")  # The metrics hold the names of the classes.
RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; media-src blob:; frame-ancestors 'none'; "
    "base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Access:
    """The server's access rules.

    `names` are the host names allowed in the Host header. IP addresses need no entry, since DNS
    rebinding by another site works only through a name.
    """

    names: frozenset[str]
    token: str | None
    read_only: bool
    most_bytes: int
    loopback: bool

    @classmethod
    def of(
        cls, host: str, token: str | None, names: Sequence[str], read_only: bool, most_bytes: int
    ) -> Self:
        if token and not (token.isascii() and token.isprintable() and " " not in token):
            raise SettingsError("A token may hold only ASCII letters, digits and punctuation.")
        address = _address(host)
        loopback = not names and (address.is_loopback if address else host == "localhost")
        own = [] if loopback else [host, socket.gethostname(), *names]
        token = token or (None if loopback else secrets.token_urlsafe(24))
        return cls(
            frozenset(map(str.lower, ["localhost", *own])), token, read_only, most_bytes, loopback
        )

    def refusal(self, path: str, headers: Headers) -> HTTPException | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._is_ours(host):
            return HTTPException(
                403, "This host name is not served. Name it with --allow-host, or allow_hosts."
            )
        if origin is not None and origin.lower().partition("://")[2] != host.lower():
            return HTTPException(403, "Requests from other sites' pages are refused.")
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        given = f"{scheme.lower()} {secret}".encode()
        if (
            self.token
            and path.startswith(PRIVATE)
            and not secrets.compare_digest(given, f"bearer {self.token}".encode())
        ):
            needed = "The token is missing or wrong. Open the address that the server printed."
            return HTTPException(401, needed, {"WWW-Authenticate": "Bearer"})
        if self.read_only and path in CHANGES:
            return HTTPException(403, "This server is read-only.")
        length = headers.get("content-length", "")
        return self.too_large() if length.isdecimal() and int(length) > self.most_bytes else None

    def too_large(self) -> HTTPException:
        limit = byte_size(self.most_bytes)
        return HTTPException(413, f"The upload is over the limit of {limit}. Send less at once.")

    def _is_ours(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        if address := _address(name):
            return address.is_loopback or not self.loopback
        return name in self.names


def refused(error: HTTPException) -> JSONResponse:
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        received = 0

        async def receive_counting() -> Message:  # A body need not declare its length.
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self._access.most_bytes:
                raise self._access.too_large()
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(RESPONSE_HEADERS)
            await send(message)

        refusal = self._access.refusal(scope["path"], Headers(scope=scope))
        answer = refused(refusal) if refusal else self._app
        await answer(scope, receive_counting, send_with_headers)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
