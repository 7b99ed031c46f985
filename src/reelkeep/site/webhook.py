"""Posting events to the user's address, on a thread of its own."""

import logging
import queue
import threading
from base64 import b64encode
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Self
from urllib.parse import quote, unquote_to_bytes, urlsplit

from reelkeep.core.errors import SettingsError
from reelkeep.core.text import counted, without_secrets

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 5
RETRY_SECONDS = 0.5, 2
MOST_WAITING = 1000
PARTING_SECONDS = 3
CONNECTIONS = {"http": HTTPConnection, "https": HTTPSConnection}


class Webhook:
    """Posts in order, and follows no redirect. A failure costs a warning and at most that event."""

    def __init__(self, url: str) -> None:
        self._shown = without_secrets(url)
        try:
            parts = urlsplit(url)
            self._connection = CONNECTIONS[parts.scheme](
                parts.hostname or "", parts.port, timeout=TIMEOUT_SECONDS
            )
        except (KeyError, ValueError, HTTPException):
            parts = urlsplit("")
        if not parts.hostname:
            raise SettingsError("A webhook is a URL that starts with http:// or https://.")
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        self._target = quote(target, "%/?&=:@+,;!$'()*[]")
        self._headers = {"Content-Type": "application/json"}
        if parts.username is not None:
            secret = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
            self._headers["Authorization"] = f"Basic {b64encode(secret).decode()}"
        self._waiting: queue.Queue[str | None] = queue.Queue()
        self._parting = threading.Event()
        self._thread = threading.Thread(target=self._deliver, name="reelkeep-webhook", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._parting.set()
        self._waiting.put(None)
        self._thread.join(PARTING_SECONDS)
        if self._thread.is_alive():
            log.warning("%s did not take the last %s.", self._shown, self._backlog())

    def send(self, body: str) -> None:
        if self._waiting.qsize() < MOST_WAITING:
            self._waiting.put(body)
        else:
            log.warning("%s is %s behind, so this one is not sent.", self._shown, self._backlog())

    def _backlog(self) -> str:
        return counted(self._waiting.qsize(), "event")

    def _deliver(self) -> None:
        while (body := self._waiting.get()) is not None:
            fault = self._post(body)
            for pause in RETRY_SECONDS:
                if fault and not self._parting.wait(pause):
                    fault = self._post(body)
            if fault:
                log.warning("%s did not take an event: %s.", self._shown, fault)

    def _post(self, body: str) -> str | None:
        try:
            self._connection.request("POST", self._target, body.encode(), self._headers)
            status = self._connection.getresponse().status
        except (OSError, HTTPException, UnicodeError) as error:
            return getattr(error, "strerror", None) or type(error).__name__
        finally:
            self._connection.close()
        return None if 200 <= status < 300 else f"it answered {status}"
