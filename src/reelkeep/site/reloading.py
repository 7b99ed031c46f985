"""A model that follows its folder or its export on disk."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from reelkeep.core.errors import ModelError
from reelkeep.inference.api import PredictionMethods
from reelkeep.inference.predictor import Backend, Predictor
from reelkeep.model.manifest import read_manifest

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0


class ReloadedModel:
    """A new state is loaded on a thread of its own, and takes over only once it is ready."""

    def __init__(self, path: Path, load: Callable[[], PredictionMethods]) -> None:
        self._path, self._load = path, load
        self._stamp, self._failed = self._stamp_now(), False
        self.predictor = load()._predictor()

    def view(
        self, adapt: Callable[[Predictor[Backend]], Predictor[Backend]]
    ) -> Callable[[], Predictor[Backend]]:
        """Return a function that gives `adapt` of the latest predictor, which is made once."""
        held, adapted = self.predictor, adapt(self.predictor)

        def latest() -> Predictor[Backend]:
            nonlocal held, adapted
            if held is not self.predictor:
                held = self.predictor
                try:
                    adapted = adapt(held)
                except (ModelError, ValueError) as error:
                    log.warning("The new model cannot be used, so the old one goes on. %s", error)
            return adapted

        return latest

    @contextmanager
    def following(self, changed: Callable[[], None] = lambda: None) -> Iterator[None]:
        done = threading.Event()

        def follow() -> None:
            while not done.wait(POLL_SECONDS):
                if self._reload():
                    changed()

        threading.Thread(target=follow, name="reelkeep-reload", daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _reload(self) -> bool:
        # A copy may bring a model's files in any order, so after a failure each arrival counts.
        before, self._stamp = self._stamp, self._stamp_now()
        if self._stamp == before or (self._stamp[0] == before[0] and not self._failed):
            return False
        self._failed = True
        try:
            new = self._load()._predictor()
            new.backend.take_encoders(self.predictor.backend)
            new.backend.load()
        except Exception as error:  # Whatever is wrong with it, the cameras must go on.
            log.warning("The new model cannot be loaded, so the old one goes on. %s", error)
            return False
        self.predictor, self._failed = new, False
        log.info("%s has changed, and the new model is in use.", self._path)
        return True

    def _stamp_now(self) -> tuple[object, object]:
        """Return what names the model's state, and a folder's files with their sizes."""
        try:
            if self._path.is_dir():
                files = sorted((file.name, file.stat().st_size) for file in self._path.glob("*/*"))
                return read_manifest(self._path).current, files
            return (self._path.stat().st_mtime_ns, self._path.stat().st_size), None
        except (ModelError, OSError):
            return None, None
