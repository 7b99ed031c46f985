"""Opening the socket and running the server."""

import logging
import socket
from urllib.parse import quote

import uvicorn

from reelkeep.core.errors import SettingsError
from reelkeep.core.monitoring import PredictionMetrics
from reelkeep.serve.app import make_app
from reelkeep.serve.guard import Access
from reelkeep.serve.model import ServedModel
from reelkeep.serve.uploads import allow_open_files
from reelkeep.storage.manifest import read_manifest

log = logging.getLogger(__name__)


def run_server(
    model: ServedModel, access: Access, host: str, port: int, metrics: PredictionMetrics | None
) -> None:
    """Print the page's address, and serve until interrupted."""
    if access.read_only:
        read_manifest(model.path)
    elif model.manifest() is None:
        log.info("%s is no model yet. The first class that you teach makes it.", model.path)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise SettingsError(
            f"Cannot listen on {host} port {port}: {error.strerror}. Try another --port or --host."
        ) from None
    shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    address = f"http://{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}/"
    # A browser never sends the URL's fragment; the page's script sends the token as a header.
    print(address + (f"#token={quote(access.token, '')}" if access.token else ""), flush=True)
    if not access.loopback:
        log.warning("This is plain HTTP. Beyond a network that you trust, put TLS in front of it.")
    allow_open_files()
    config = uvicorn.Config(make_app(model, access, metrics), log_level="warning", ws="none")
    with listener:
        uvicorn.Server(config).run([listener])
