"""Posting events to the user's address."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import httpx

from reelkeep.core.addresses import escaped, password_advice, receiver_context
from reelkeep.core.errors import SettingsError
from reelkeep.core.files import digest
from reelkeep.core.results import WatchEvent
from reelkeep.core.text import without_secrets
from reelkeep.site.store import as_json

TIMEOUT = httpx.Timeout(30, connect=5)
REFUSALS = 401, 403


class Webhook:
    """Follows no redirect and uses no proxy. Only an answer from 200 to 299 takes an event."""

    def __init__(self, url: str, ca_file: Path | None = None) -> None:
        if not re.match("https?://", url, re.IGNORECASE):
            raise SettingsError("A webhook is a URL that starts with http:// or https://.")
        parts = urlsplit(escaped(url))
        # httpx logs its URLs, so the password is kept apart.
        bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self.name, self.shown = f"webhook {digest(bare)}", without_secrets(parts.geturl())
        try:
            self._url = httpx.URL(bare)
        except httpx.InvalidURL:
            raise SettingsError("this is no valid address.", input=self.shown) from None
        secret = unquote(parts.username or ""), unquote(parts.password or "")
        self._advice = "".join(f". {line.rstrip('.')}" for line in password_advice(url))
        self._client = httpx.Client(
            auth=None if parts.username is None else secret,
            verify=receiver_context(ca_file),
            timeout=TIMEOUT,
            trust_env=False,
        )

    def deliver(self, event: WatchEvent) -> str | None:
        status = self._status("POST", as_json(event))
        return None if isinstance(status, int) and 200 <= status < 300 else self._fault(status)

    def check(self) -> str | None:
        """A test event could set off an alarm, so this only asks for the address's headers."""
        status = self._status("HEAD", None)
        return None if isinstance(status, int) and status not in REFUSALS else self._fault(status)

    def close(self) -> None:
        self._client.close()

    def _status(self, method: str, body: str | None) -> int | str:
        """Return the answer's status without reading its body, or else why there is none."""
        headers = {"Content-Type": "application/json"}
        try:
            with self._client.stream(method, self._url, content=body, headers=headers) as answer:
                return answer.status_code
        except httpx.TimeoutException:
            return "no answer"
        except httpx.HTTPError as error:
            return re.sub(r"^\[.*?\] | \(_ssl.*|\.$", "", str(error)) or "the connection broke"

    def _fault(self, status: int | str) -> str:
        return (status if isinstance(status, str) else f"it answered {status}") + self._advice
