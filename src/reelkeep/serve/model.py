"""The model behind the server. Predictions never wait for a change, and changes never overlap."""

import logging
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from reelkeep.core.errors import ModelBusyError, ReelkeepError
from reelkeep.learner import Learner
from reelkeep.methods.registry import DEFAULT_METHOD
from reelkeep.serve.notices import warnings_to
from reelkeep.serve.teaching import Teaching
from reelkeep.serve.uploads import Uploads
from reelkeep.storage.folder import ModelFolder
from reelkeep.storage.manifest import Manifest, read_manifest

log = logging.getLogger(__name__)


class ServedModel:
    """A model that is reloaded whenever its folder changes, even through another program."""

    def __init__(
        self,
        path: Path,
        method: str | None,
        backbone: str | None,
        settings: Mapping[str, Any],
        device: str,
    ) -> None:
        self.path = path
        self.teaching = Teaching()
        self._teacher: threading.Thread | None = None
        self._method = method
        # Turn the cache off, so that nothing of an upload is kept except what was taught.
        self._options: dict[str, Any] = {"backbone": backbone, "settings": settings}
        self._options |= {"device": device, "cache": False}
        self._loading, self._changing = threading.Lock(), threading.Lock()
        self._held = self._load(self.manifest())

    def manifest(self) -> Manifest | None:
        return read_manifest(self.path) if ModelFolder(self.path).holds_model() else None

    def learner(self) -> Learner:
        """Return the current learner. Requests that hold an earlier one finish with that one."""
        if self._held[0] != self.manifest():
            with self._loading:
                if self._held[0] != (manifest := self.manifest()):
                    self._held = self._load(manifest)
        return self._held[1]

    def teach(self, label: str, uploads: Uploads) -> Teaching:
        """Start learning in the background, and return once the model is locked.

        The background thread deletes the uploads when it ends.
        """
        begun: Future[Teaching] = Future()
        threading.Thread(target=self._teach, args=(label, uploads, begun), daemon=True).start()
        return begun.result()

    def undo(self) -> None:
        with self._change():
            ModelFolder(self.path).undo()

    def close(self) -> None:
        """Cancel any teaching under way. The model stays as it was, and the uploads are deleted."""
        if self._teacher and self._teacher.is_alive():
            log.warning("Stopping the teaching of %r.", self.teaching.label)
            self.teaching.error = "The server was stopped."
            self._teacher.join()

    def _teach(self, label: str, uploads: Uploads, begun: Future[Teaching]) -> None:
        teaching = Teaching(self.teaching.number + 1, label, "running", "Starting")
        options: dict[str, Any] = self._options | {"progress": teaching}
        try:
            with self._change(), Learner.open(self.path, self._method, **options) as learner:
                self.teaching, self._teacher = teaching, threading.current_thread()
                begun.set_result(teaching)
                with warnings_to(lambda text: teaching.warnings.append(uploads.reworded(text))):
                    report = learner.learn({label: uploads.paths})
            self.learner()
            teaching.report = report
        except Exception as error:
            if not begun.done():
                begun.set_exception(error)
            elif isinstance(error, ReelkeepError):
                teaching.error = uploads.reworded(error)
            else:
                log.exception("Teaching %r failed: %r", label, error)
                teaching.error = "An internal error; the server's log has it."
        finally:
            uploads.delete()
            teaching.state = "done" if teaching.report else "failed"

    @contextmanager
    def _change(self) -> Iterator[None]:
        if not self._changing.acquire(blocking=False):
            raise ModelBusyError("The model is busy with another change. Try again after it.")
        try:
            yield
        finally:
            self._changing.release()

    def _load(self, manifest: Manifest | None) -> tuple[Manifest | None, Learner]:
        if manifest is None:
            return None, Learner(self._method or DEFAULT_METHOD, progress=False, **self._options)
        learner = Learner.load(self.path, method=self._method, progress=False, **self._options)
        learner.prepare()
        return manifest, learner
