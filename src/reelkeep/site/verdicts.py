"""What a verdict on an event means, and teaching the model that in the background."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from reelkeep.core.errors import DataError, ModelBusyError, ReelkeepError, SettingsError
from reelkeep.model.model import Model
from reelkeep.model.record import Record
from reelkeep.model.reviewed import why_not_teachable
from reelkeep.serve.model import ServedModel
from reelkeep.site.reviews import Reviews

log = logging.getLogger(__name__)

POLL_SECONDS, FAILED_SECONDS = 1, 10  # The pauses before the model is looked at again.


class Verdicts:
    """Those that come while the model learns are taught together. `error` is the last failure."""

    def __init__(self, reviews: Reviews, served: ServedModel) -> None:
        self._reviews, self._served = reviews, served
        self._due, self._closing = threading.Event(), False
        self._lock = threading.RLock()
        self._followed: Record | None = None
        self.error: str | None = None

    def give(self, own: str, verdict: str, label: str | None, seen: str | None) -> None:
        """The verdict is right, wrong, skip, or none to take one back. Wrong needs the `label`.

        It is refused if the event's verdict is no longer the one that the reviewer has `seen`.
        """
        if verdict not in ("right", "wrong", "skip", "none"):
            raise SettingsError("verdict must be right, wrong, skip or none.")
        with self._lock:
            self._follow_renames(model := self._served.usable_state().learner._model)
            event, right = self._reviews.event(own), None
            if seen not in (None, event["verdict"] or "none"):
                raise ModelBusyError("Someone else has just reviewed this event.")
            cause = why_not_teachable(model)
            if cause and any(clip.hash == own for _, clip in model.record.examples):
                raise DataError(f"That verdict was taught, and must stay, because {cause}.")
            if verdict in ("right", "wrong"):
                said = None if event["kind"] == "unknown" else _present_name(model, event["label"])
                if verdict == "right" and not said and event["kind"] != "unknown":
                    raise DataError(f"The class {event['label']!r} is gone. Say what it was.")
                label = said if verdict == "right" else label
                verdict = "right" if label == said else "wrong"
                # An alert that named another of its own classes was still right to ring.
                rule = model.record.alerts.get(event["alert"])
                right = label == said or bool(rule and label in rule.classes)
            taught = None if right is None else label
            self._reviews.judge(own, None if verdict == "none" else verdict, taught, right)
        self._due.set()

    @contextmanager
    def teaching(self) -> Iterator[None]:
        """It begins with the verdicts that an earlier run has left."""
        (thread := threading.Thread(target=self._teach, name="reelkeep-verdicts")).start()
        try:
            yield
        finally:
            self._closing = True
            self._due.set()
            thread.join()

    def _teach(self) -> None:
        while not self._closing:
            self._due.clear()
            try:
                self._follow_renames(model := self._served.usable_state().learner._model)
                if windows := self._reviews.unsettled():
                    if not why_not_teachable(model):
                        with self._served.changing() as learner:
                            self._follow_renames(learner._model)
                            learner._set_windows(windows := self._reviews.unsettled())
                    self._reviews.settle(windows)
                self.error, pause = None, 0 if windows else POLL_SECONDS
            except ModelBusyError:
                pause = POLL_SECONDS
            except Exception as error:  # This thread must outlive it.
                cause = f"an internal error, {type(error).__name__}."
                if isinstance(error, ReelkeepError):
                    cause = self._served.wording.error(error)
                if cause != self.error:
                    log.warning("Verdicts cannot be taught, and are tried again: %s", error)
                self.error, pause = cause, FAILED_SECONDS
            if not self._closing:
                self._due.wait(pause)

    def _follow_renames(self, model: Model) -> None:
        with self._lock:
            if model.record is not self._followed:
                self._reviews.follow_renames(model.record)
                self._followed = model.record


def _present_name(model: Model, label: str) -> str | None:
    """A camera goes on with a class's old name until it has the new model."""
    return label if label in model.record.names else model.record.renames.get(label)
