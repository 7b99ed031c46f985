"""The model behind the server. Predictions never wait for a change, and changes never overlap."""

import logging
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from reelkeep.core.errors import ModelBusyError, ModelError, ReelkeepError, UnusableClipsError
from reelkeep.core.files import digest
from reelkeep.core.text import counted, listed
from reelkeep.data.clips import class_name
from reelkeep.learner import Learner
from reelkeep.model.files import read_record, read_snapshot
from reelkeep.model.folder import ModelFolder
from reelkeep.model.manifest import Manifest, read_manifest
from reelkeep.model.record import Record
from reelkeep.model.registry import DEFAULT_METHOD
from reelkeep.serve.teaching import Configuration, LearnRequest, Teaching
from reelkeep.serve.wording import for_client, warnings_to

log = logging.getLogger(__name__)


def describe_change(before: Record, after: Record) -> str:
    """Return a phrase such as `teaching the new class “waving” (5 clips)`."""
    clips_before = {entry.name: len(entry.clips) for entry in before.classes}
    gone = [name for name in before.names if name not in after.names]
    parts = []
    for entry in after.classes:
        name = entry.name
        if name not in clips_before and entry.former and entry.former[-1] in gone:
            gone.remove(name := entry.former[-1])
            parts.append(f"renaming “{name}” to “{entry.name}”")
        added = len(entry.clips) - clips_before.get(name, 0)
        clips = counted(abs(added), "clip")
        if name not in clips_before:
            parts.append(f"teaching the new class “{name}” ({clips})")
        elif added > 0:
            parts.append(f"adding {clips} to “{entry.name}”")
        elif added < 0:
            parts.append(f"taking {clips} from “{entry.name}”")
    parts += [f"removing the class “{name}”" for name in gone]
    return listed(parts) or "a change that kept every class's name and number of clips"


@dataclass(frozen=True)
class ModelState:
    """A learner, and what clients are told beside its `info`. A new model has no manifest."""

    learner: Learner
    manifest: Manifest | None = None
    can_reject: bool = False
    clip_seconds: float | None = None
    last_change: str | None = None

    @classmethod
    def of(cls, learner: Learner, path: Path, manifest: Manifest) -> Self:
        current, last_change = read_snapshot(path, manifest.current), None
        if manifest.previous:
            with suppress(ModelError):  # A damaged undo copy must not stop predictions.
                before = read_record(path, manifest.previous)
                last_change = describe_change(before, current.record)
        can_reject = not current.familiarity.uncalibrated_reason
        return cls(learner, manifest, can_reject, current.record.median_seconds, last_change)


def revision_of(manifest: Manifest | None) -> str:
    """Return a text that changes whenever the model or its undo copy does."""
    return digest(manifest.current, manifest.previous) if manifest else "new"


TEACHINGS_KEPT = 100


class ServedModel:
    """A model that is reloaded whenever its folder changes, even through another program.

    A change that is given a `revision` is refused unless that is still the model's.
    """

    def __init__(
        self,
        path: Path,
        method: str | None,
        backbone: str | None,
        settings: Mapping[str, Any],
        device: str,
    ) -> None:
        self.path = path
        self.configuration = Configuration(method, backbone, settings, device)
        self._teachings = deque([Teaching()], TEACHINGS_KEPT)
        self._teacher: threading.Thread | None = None
        self._loading, self._changing = threading.Lock(), threading.Lock()
        self._starting = threading.Lock()
        self._state = self._load()

    def manifest(self) -> Manifest | None:
        return read_manifest(self.path) if ModelFolder(self.path).holds_model() else None

    def state(self) -> ModelState:
        """Return the current state. Requests that hold an earlier one finish with that one."""
        if self._state.manifest != self.manifest():
            with self._loading:
                if self._state.manifest != self.manifest():
                    self._state = self._load()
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
        with self._change(revision) as folder:
            change = None
            with suppress(ReelkeepError):  # An undo may be what makes the model usable again.
                change = self.state().last_change
            folder.undo()
        return change

    def rename(self, old: str, new: str, revision: str | None) -> None:
        with self._change(revision), self._open(self.configuration) as learner:
            learner.rename(old, new)

    def forget(self, name: str, revision: str | None) -> None:
        """Remove a class. The only class takes the model with it, so that a new one can start."""
        with self._change(revision) as folder:
            if self.taught().classes == [class_name(name)]:
                folder.delete_model()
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

        def reworded(message: Exception | str) -> str:
            return uploads.named(for_client(message, self.path))

        try:
            with self._change(), self._open(self._configured(request), teaching) as learner:
                self._teachings.append(teaching)
                self._teacher = threading.current_thread()
                begun.set_result(teaching)
                with warnings_to(lambda text: teaching.warnings.append(reworded(text))):
                    report = learner.learn(request.clips(self.state().clip_seconds))
            suspects = (replace(each, input=uploads.named(each.input)) for each in report.suspects)
            teaching.report = replace(report, suspects=tuple(suspects))
            with suppress(ReelkeepError):  # It is saved. The next request reports any failure.
                self.state()
        except Exception as error:
            if not begun.done():
                uploads.delete()
                begun.set_exception(error)
            elif isinstance(error, ReelkeepError):
                teaching.error = reworded(error)
                if isinstance(error, UnusableClipsError):
                    teaching.unusable = uploads.positions({each.input for each in error.problems})
                else:  # The client is not told the remedies that are the operator's.
                    log.warning("Teaching %r failed: %s", request.label, uploads.named(str(error)))
            else:
                log.exception("Teaching %r failed: %r", request.label, error)
                teaching.error = "An internal error; the server's log has it."
        finally:
            uploads.delete()
            teaching.state = "done" if teaching.report else "failed"

    def _configured(self, request: LearnRequest) -> Configuration:
        if request.choices and self.manifest():
            raise ModelError(
                "The model has a class already, which settled its region.",
                "Teach again without choosing one.",
            )
        return self.configuration.with_choices(request.choices)

    def _open(
        self, configuration: Configuration, progress: Teaching | bool = False
    ) -> AbstractContextManager[Learner]:
        options: dict[str, Any] = configuration.options | {"progress": progress}
        return Learner.open(self.path, configuration.method, **options)

    @contextmanager
    def _change(self, revision: str | None = None) -> Iterator[ModelFolder]:
        if not self._changing.acquire(blocking=False):
            raise ModelBusyError("The model is busy with another change.", "Try again after it.")
        try:
            with (folder := ModelFolder(self.path)).writing():
                if revision not in (None, revision_of(self.manifest())):
                    raise ModelBusyError(
                        "The model was changed elsewhere in the meantime, so nothing was done.",
                        "Look at its classes, and try again.",
                    )
                yield folder
        finally:
            self._changing.release()

    def _load(self) -> ModelState:
        method, options = self.configuration.method, self.configuration.options
        while manifest := self.manifest():
            try:
                learner = Learner.load(self.path, method=method, progress=False, **options)
                state = ModelState.of(learner, self.path, manifest)
            except ModelError:
                if self.manifest() == manifest:
                    raise
            else:
                if self.manifest() == manifest:  # Otherwise a writer saved meanwhile: load again.
                    learner.prepare()
                    return state
        return ModelState(Learner(method or DEFAULT_METHOD, progress=False, **options))
