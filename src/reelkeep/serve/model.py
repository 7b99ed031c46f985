"""The model behind the server. Predictions never wait for a change, and changes never overlap."""

import logging
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from reelkeep import Learner, Revision, SavedModel, Suspect
from reelkeep.core.errors import ModelBusyError, ModelError, ReelkeepError, UnusableClipsError
from reelkeep.core.files import digest
from reelkeep.data.clips import class_name
from reelkeep.inference.predictor import Backend
from reelkeep.model.registry import DEFAULT_METHOD
from reelkeep.serve.abandoning import UntilAbandoned
from reelkeep.serve.teaching import Configuration, LearnRequest, Teaching
from reelkeep.serve.wording import ClientWording

log = logging.getLogger(__name__)

TEACHINGS_KEPT = 100


@dataclass(frozen=True)
class ModelState:
    """A learner, and the state of the folder that it came from. A new model has no revision."""

    learner: Learner
    revision: Revision | None = None
    last_change: str | None = None
    suspects: dict[str, dict[str, Suspect]] = field(default_factory=dict)  # By class, once asked.


def revision_text(revision: Revision | None) -> str:
    """Return the text by which clients name a revision."""
    return digest(revision.current, revision.previous) if revision else "new"


class ServedModel:
    """A model that is reloaded whenever its folder changes, even through another program.

    A change that is given a `revision` is refused unless that is still the model's. Every
    learner shares the loaded encoders of `encoders`, and later of the last state.
    """

    def __init__(
        self,
        saved: SavedModel,
        method: str | None,
        backbone: str | None,
        settings: Mapping[str, Any],
        device: str,
        encoders: Backend | None = None,
    ) -> None:
        self._encoders = encoders
        self.saved, self.wording = saved, ClientWording(saved.path)
        self.configuration = Configuration(method, backbone, settings, device)
        self._teachings = deque([Teaching()], TEACHINGS_KEPT)
        self._teacher: threading.Thread | None = None
        self._loading, self._changing = threading.Lock(), threading.Lock()
        self._starting = threading.Lock()
        self._state = self._load()

    def revision(self) -> Revision | None:
        return self.saved.revision() if self.saved.exists() else None

    def state(self) -> ModelState:
        """Return the current state. Requests that hold an earlier one finish with that one."""
        if self._state.revision != self.revision():
            with self._loading:
                if self._state.revision != self.revision():
                    self._state = self._load()
        return self._state

    def usable_state(self) -> ModelState:
        """Return the current state, or the last one while the folder cannot be loaded."""
        with suppress(ReelkeepError):
            self.state()
        return self._state

    def taught(self) -> Learner:
        if not (learner := self.state().learner).classes:
            raise ModelError("The model knows no class yet.", "Teach it one first.")
        return learner

    def teaching(self, request_id: str = "") -> Teaching | None:
        """Return the latest teaching, or the one with this id if the server knows it."""
        latest_first = reversed(self._teachings.copy())
        return next((each for each in latest_first if request_id in ("", each.id)), None)

    def teach(self, request: LearnRequest) -> Teaching:
        """Start learning in the background, and return once the model is locked.

        A request whose id is known is not learned again. The uploads are deleted in any case.
        """
        with self._starting:
            if request.id and (known := self.teaching(request.id)):
                request.uploads.delete()
                return known
            begun: Future[Teaching] = Future()
            threading.Thread(target=self._teach, args=(request, begun), daemon=True).start()
            return begun.result()

    def undo(self, revision: str | None) -> str | None:
        """Take back the last change, and return its description."""
        with self._change(revision):
            change = None
            with suppress(ReelkeepError):  # An undo may be what makes the model usable again.
                change = self.state().last_change
            self.saved.undo()
        return change

    @contextmanager
    def changing(self, revision: str | None = None) -> Iterator[Learner]:
        """Yield a learner that is saved afterwards."""
        self.taught()
        with self._change(revision), self._open(self.configuration) as learner:
            yield learner

    def forget(self, name: str, revision: str | None) -> None:
        """Remove a class. The only class takes the model with it, so that a new one can start."""
        with self._change(revision):
            if self.taught().classes == [class_name(name)]:
                self.saved.delete()
            else:
                with self._open(self.configuration) as learner:
                    learner.forget(name)

    def close(self) -> None:
        """Cancel any teaching under way. The model stays as it was, and the uploads are deleted."""
        if self._teacher and self._teacher.is_alive():
            log.warning("Stopping the teaching of %r.", self._teachings[-1].label)
            self._teachings[-1].error = "The server was stopped."
            self._teacher.join()

    def _teach(self, request: LearnRequest, begun: Future[Teaching]) -> None:
        number, uploads = self._teachings[-1].number + 1, request.uploads
        teaching = Teaching(number, request.label, "running", "Starting", id=request.id)
        try:
            with self._change(), self._open(self._configured(request), teaching) as learner:
                self._teachings.append(teaching)
                self._teacher = threading.current_thread()
                begun.set_result(teaching)
                with self.wording.warnings_to(
                    lambda text: teaching.warnings.append(uploads.named(text))
                ):
                    report = learner.learn(request.clips(learner.clip_seconds))
            suspects = (replace(each, input=uploads.named(each.input)) for each in report.suspects)
            teaching.report = replace(report, suspects=tuple(suspects))
            with suppress(ReelkeepError):  # It is saved. The next request reports any failure.
                self.state()
        except Exception as error:
            if not begun.done():
                uploads.delete()
                begun.set_exception(error)
            elif isinstance(error, ReelkeepError):
                teaching.error = uploads.named(self.wording.error(error))
                if isinstance(error, UnusableClipsError):
                    teaching.unusable = uploads.positions({each.input for each in error.problems})
                else:  # The client is not told the remedies that are the operator's.
                    log.warning("Teaching %r failed: %s", request.label, uploads.named_error(error))
            else:
                log.exception("Teaching %r failed: %r", request.label, error)
                teaching.error = "An internal error; the server's log has it."
        finally:
            uploads.delete()
            teaching.state = "done" if teaching.report else "failed"

    def _configured(self, request: LearnRequest) -> Configuration:
        if request.choices and self.revision():
            raise ModelError(
                "The model has a class already, which settled its region.",
                "Teach again without choosing one.",
            )
        return self.configuration.with_choices(request.choices)

    @contextmanager
    def _open(
        self, configuration: Configuration, progress: Teaching | bool = False
    ) -> Iterator[Learner]:
        options: dict[str, Any] = configuration.options | {"progress": progress}
        with Learner.open(self.saved.path, configuration.method, **options) as learner:
            if isinstance(progress, Teaching) and learner.classes and self._encoders:
                learner._predictor().backend.take_encoders(self._encoders)
            yield learner

    @contextmanager
    def _change(self, revision: str | None = None) -> Iterator[None]:
        if not self._changing.acquire(blocking=False):
            raise ModelBusyError("The model is busy with another change.", "Try again after it.")
        try:
            with self.saved.locked():
                if revision not in (None, revision_text(self.revision())):
                    raise ModelBusyError(
                        "The model was changed elsewhere in the meantime, so nothing was done.",
                        "Look at its classes, and try again.",
                    )
                yield
        finally:
            self._changing.release()

    def _load(self) -> ModelState:
        method, options = self.configuration.method, self.configuration.options
        while revision := self.revision():
            try:
                loading: dict[str, Any] = {**options, "progress": UntilAbandoned()}
                learner = Learner.load(self.saved.path, method=method, **loading)
                state = ModelState(learner, revision, self.saved.last_change())
            except ModelError:
                if self.revision() == revision:
                    raise
            else:
                if self.revision() == revision:  # Otherwise a writer saved meanwhile: load again.
                    backend = learner._predictor().backend
                    backend.take_encoders(self._encoders or backend)
                    learner.prepare()
                    self._encoders = backend
                    return state
        return ModelState(Learner(method or DEFAULT_METHOD, progress=False, **options))
