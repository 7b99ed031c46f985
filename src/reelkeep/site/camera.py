"""One of a site's cameras: the thread that watches it, and what it keeps for review."""

import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from reelkeep.core.arrays import Pixels
from reelkeep.core.errors import ReelkeepError
from reelkeep.core.results import WatchEvent
from reelkeep.inference.events import Notice, time_of_day
from reelkeep.inference.predictor import Decision
from reelkeep.inference.watch import Watch
from reelkeep.site.alert_clips import AlertClips, RecentPictures
from reelkeep.site.health import CameraHealth
from reelkeep.site.site_file import SITE_WORDING, SiteSettings
from reelkeep.site.store import EventStore
from reelkeep.video.reader import TimedFrame

log = logging.getLogger(__name__)

RESTART_SECONDS = 10  # A camera that has failed in an unforeseen way is started again after this.
PARTING_SECONDS = 10
# Of a camera's near misses, and of its unknown stretches, so many are kept in so many seconds.
KEPT_FOR_REVIEW, KEEPING_SECONDS = 5, 4 * 3600


class Camera(CameraHealth):
    """Watches, and starts again whatever goes wrong. Its health tells of the gap.

    `picture` and `answer` are its latest ones, with their seconds since 1970.
    """

    def __init__(
        self,
        name: str,
        is_file: bool,
        settings: SiteSettings,
        troubles: Iterable[WatchEvent],
        watch: Callable[[], Watch],
        publish: Callable[[Notice], None],
        store: EventStore,
        clips: AlertClips,
    ) -> None:
        super().__init__(name, (each for each in troubles if each.camera == name))
        self.name, self._watch, self._publish = name, watch, publish
        self._store, self._clips, self._reviewed = store, clips, settings.serve is not None
        self._pictures = RecentPictures(settings.clips, is_file) if settings.clips else None
        self._kept = defaultdict[bool, deque[float]](lambda: deque(maxlen=KEPT_FOR_REVIEW))
        self._under_way: dict[str, WatchEvent] = {}
        self.picture: tuple[float, Pixels] | None = None
        self.answer: tuple[float, Decision] | None = None
        self.stop = threading.Event()
        self.thread = threading.Thread(target=self._run, name=name, daemon=True)

    @property
    def alerts(self) -> list[str]:
        """Those that are raised now."""
        return sorted(each.alert for each in self._under_way.copy().values() if each.alert)

    def report_health(self, window_seconds: float) -> None:
        for event in self.changes(window_seconds):
            self._publish(Notice(event))

    def finish(self) -> None:
        if self.thread.is_alive():
            self.thread.join(PARTING_SECONDS)

    def watching(self, frames: Iterable[TimedFrame]) -> Iterator[TimedFrame]:
        for frame in super().watching(
            self._pictures.watching(frames) if self._pictures else frames
        ):
            self.picture = time.time(), frame.picture
            yield frame

    def answered(self, decision: Decision, seconds: float, still: bool) -> None:
        super().answered(decision, seconds, still)
        self.answer = time.time() - seconds, decision

    def nearly_raised(self, notice: Notice) -> None:
        if self._kept_for_review(notice.event):
            self._store.add_near_miss(notice)

    def _run(self) -> None:
        while not self.stop.is_set():
            try:
                for notice in self._watch().notices(self, self.stop):
                    self._take(notice)
                return
            except ReelkeepError as error:
                log.warning("%s It is tried again.", SITE_WORDING.error(error))
            except Exception as error:  # Its text could hold the address.
                cause = "%s failed with %s. It is tried again."
                log.warning(cause, self.name, type(error).__name__)
            self.connected(False)
            for start in list(self._under_way.values()):
                self._take(ended_now(start))
            self.stop.wait(RESTART_SECONDS)

    def _take(self, notice: Notice) -> None:
        self._publish(notice)
        if (event := notice.event).event == "end":
            del self._under_way[event.id]
            return
        self._under_way[event.id] = event
        if event.alert:
            self._keep_clip(event)
        elif event.unknown and self._kept_for_review(event):
            self._store.ask_for_review(event.id)

    def _kept_for_review(self, event: WatchEvent) -> bool:
        """Keep its clip if there is a page to review it on, and few of its kind were kept."""
        times, now = self._kept[event.unknown], time.monotonic()
        if not self._reviewed or (len(times) == times.maxlen and now - times[0] < KEEPING_SECONDS):
            return False
        times.append(now)
        self._keep_clip(event)
        return True

    def _keep_clip(self, event: WatchEvent) -> None:
        if self._pictures:
            self._clips.keep(event, self._pictures)


def ended_now(start: WatchEvent) -> Notice:
    return Notice(replace(start, event="end", at=time_of_day(time.time())))
