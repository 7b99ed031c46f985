"""A site: several cameras on one model, whose events are stored and sent."""

import logging
import re
import threading
import time
from collections.abc import Callable, Container, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from reelkeep.core.errors import ReelkeepError, SettingsError, import_extra
from reelkeep.core.results import CAMERA_ALERTS, Problem, WatchEvent
from reelkeep.core.text import listed
from reelkeep.data.reading import PathLike
from reelkeep.inference.api import PredictionMethods
from reelkeep.inference.events import Notice, time_of_day
from reelkeep.inference.predictor import Backend, Predictor
from reelkeep.inference.watch import Watch, Watching
from reelkeep.model.hub import is_export
from reelkeep.model.rejection import REJECT_RATE
from reelkeep.site.alert_clips import AlertClips
from reelkeep.site.camera import Camera, ended_now
from reelkeep.site.mqtt import Mqtt, event_types
from reelkeep.site.outbox import Outbox, Receiver
from reelkeep.site.reloading import ReloadedModel
from reelkeep.site.site_file import SITE_WORDING, ClipSettings, SiteFile
from reelkeep.site.store import EventStore
from reelkeep.site.turns import Turns
from reelkeep.site.webhook import Webhook
from reelkeep.video.live_source import LiveSource

log = logging.getLogger(__name__)

DATABASE, CLIPS = "events.sqlite", "clips"
TICK_SECONDS, PRUNE_SECONDS = 0.2, 600


class Site:
    """The cameras, the model and the receivers that a site file names.

    Args:
        path: The site file. Its paths are relative to its folder.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        method: Needed only for a model with a custom method.

    Raises:
        SettingsError: The file has a fault, whose line the message names.
    """

    def __init__(self, path: PathLike, *, device: str = "auto", method: str | None = None) -> None:
        self._file = SiteFile(Path(path))
        self._settings = settings = self._file.settings
        self._turns = Turns()
        self._sources = {name: self._source(name) for name in settings.cameras}
        for receiver in self._receivers():
            receiver.close()
        on_hub = settings.model.startswith("hf:")
        model = Path(settings.model) if on_hub else self._file.folder / settings.model
        with self._at("model"):
            self._model = ReloadedModel(model, partial(_load, model, device, method))
        for name, camera in settings.cameras.items():
            if unknown := set(camera.alerts or ()) - self._model.predictor.backend.alerts.keys():
                raise self._file.fault(
                    ("cameras", name, "alerts"),
                    f"the model has no alert {listed(sorted(unknown))}.",
                    "Add it with `reelkeep tune`.",
                )
        if not self._model.predictor.backend.window_seconds:
            cause = "it does not know how long its clips were, so it has no window."
            raise self._file.fault(("model",), cause, "Teach it from videos.")
        if settings.serve:
            with self._at("serve"):
                if is_export(model):
                    raise SettingsError("the page needs the model's folder, and not an export.")
                for module in "fastapi", "uvicorn", "python_multipart":
                    import_extra(module, "serve", "the page")
                from reelkeep.site.page import access_of

                self._access = access_of(settings.serve, changeable=not on_hub)
        self._model_path, self._method, self._device = model, method, device

    def check(self) -> list[Problem]:
        """Try each camera and each receiver. No event is stored or sent.

        Returns:
            Those that fail, with the cause.
        """
        receivers = self._receivers()
        trials: dict[str, Callable[[], str | None]]
        trials = {f"camera {name}": partial(self._try_camera, name) for name in self._sources}
        names, works = [*trials, *(r.shown for r in receivers)], [*trials.values()]
        with ExitStack() as stack, ThreadPoolExecutor(len(names)) as pool:
            works += (stack.enter_context(closing(each)).check for each in receivers)
            faults = list(pool.map(lambda work: work(), works))
        for name, fault in zip(names, faults, strict=True):
            if not fault:
                log.info("%s answers.", name)
        return [Problem(name, fault) for name, fault in zip(names, faults, strict=True) if fault]

    def run(
        self,
        stop: threading.Event | None = None,
        on_event: Callable[[WatchEvent], None] | None = None,
    ) -> None:
        """Watch all cameras until `stop` is set, or all sources are files that have ended.

        A site with a page goes on after its files, so that their events can be reviewed.

        Args:
            stop: Setting this ends the open events, and then the call.
            on_event: Is called with each event once it is stored, from several threads in turn.
                It must not block.

        Raises:
            ModelBusyError: Another site is running on the same `data`.
            DataError: The event store cannot be opened.
        """
        settings, stop, order = self._settings, stop or threading.Event(), threading.Lock()
        self._model.predictor.backend.load()
        store, receivers = EventStore(settings.data / DATABASE), self._receivers()
        limits = settings.clips or ClipSettings()
        clips = AlertClips(settings.data / CLIPS, limits)
        if not settings.clips and any((settings.data / CLIPS).glob("*.mp4")):
            log.warning("Without `clips`, nothing deletes those in %s.", settings.data / CLIPS)
        brokers = [each for each in receivers if isinstance(each, Mqtt)]

        def publish(notice: Notice) -> None:
            with order:
                outbox.publish(notice)
                if on_event:
                    on_event(notice.event)

        def announce() -> None:
            backend = self._model.predictor.backend
            for broker in brokers:
                types = event_types(backend.names, backend.alerts)
                broker.announce(dict.fromkeys(settings.cameras, types))

        with Outbox(store, receivers, stop, keep=True) as outbox, self._model.following(announce):
            troubles = _end_unended(store, settings.cameras, publish)
            cameras = [
                Camera(
                    name,
                    source.kind == "file",
                    settings,
                    troubles,
                    partial(self._watch, name),
                    publish,
                    store,
                    clips,
                )
                for name, source in self._sources.items()
            ]
            announce()
            for broker in brokers:
                broker.start()
            with _one_thread_for_numpy(), self._page(store, clips, cameras):
                try:
                    for camera in cameras:
                        camera.thread.start()
                    self._supervise(cameras, store, clips, limits.days, stop)
                finally:
                    for camera in cameras:
                        camera.stop.set()
                    for camera in cameras:
                        camera.finish()
                    clips.write_due(at_the_end=True)

    def _page(
        self, store: EventStore, clips: AlertClips, cameras: list[Camera]
    ) -> AbstractContextManager[None]:
        if not (settings := self._settings.serve):
            return nullcontext()
        from reelkeep.operations import SavedModel
        from reelkeep.serve.app import PageServer
        from reelkeep.serve.model import ServedModel
        from reelkeep.site.page import serving

        saved, encoders = SavedModel.fetch(self._model_path), self._model.predictor.backend
        served = ServedModel(saved, self._method, None, {}, self._device, encoders)
        with self._at("serve"):
            server = PageServer(self._access, settings.host, settings.port)
        return serving(server, settings, served, store.path, clips, cameras)

    def _supervise(
        self,
        cameras: list[Camera],
        store: EventStore,
        clips: AlertClips,
        days: float,
        stop: threading.Event,
    ) -> None:
        pruned = -float("inf")
        while not stop.wait(TICK_SECONDS):
            if not (self._settings.serve or any(camera.thread.is_alive() for camera in cameras)):
                return
            for camera in (each for each in cameras if each.thread.is_alive()):
                camera.report_health(self._model.predictor.backend.window_seconds or 0)
            clips.write_due()
            store.flush()
            if time.monotonic() - pruned > PRUNE_SECONDS:
                pruned = time.monotonic()
                if self._settings.clips:
                    clips.prune()
                store.drop_features(before=time_of_day(max(time.time() - 86400 * days, 0)))

    def _watch(self, name: str, wait: bool = True) -> Watch:
        def adapted(predictor: Predictor[Backend]) -> Predictor[Backend]:
            if missing := set(own.alerts or ()) - predictor.backend.alerts.keys():
                log.warning("%s: the model no longer has %s.", name, listed(sorted(missing)))
            calibrated = name if name in predictor.backend.cameras else None
            return predictor.for_camera(calibrated).rejecting(None, REJECT_RATE)

        own = self._settings.cameras[name]
        how = Watching(
            camera=name, alerts=own.alerts, region=own.region, wait=wait, turn=self._turns.take
        )
        return Watch(self._model.view(adapted), self._sources[name], how)

    def _try_camera(self, name: str) -> str | None:
        try:
            self._watch(name, wait=False).try_source()
        except ReelkeepError as error:
            return SITE_WORDING.error(error)
        return None

    def _source(self, name: str) -> LiveSource:
        own = self._settings.cameras[name]
        is_path = not re.fullmatch(r"\w+://.*|camera:.*|\d+|-", own.source, re.DOTALL)
        given = self._file.folder / own.source if is_path else own.source
        if str(given).startswith("/dev/"):  # It may be unplugged for now.
            given = f"camera:{given}"
        with self._at("cameras", name, "source"):
            source = LiveSource.of(given, own.ca_file or self._settings.ca_file)
        return replace(source, shown=f"{name} ({source.shown})", endless=own.source != "-")

    def _receivers(self) -> list[Receiver]:
        settings, found = self._settings, dict[str, Receiver]()
        for number, url in enumerate(settings.webhooks):
            with self._at("webhooks", number):
                if (hook := Webhook(url, settings.ca_file)).name in found:
                    raise SettingsError("this address is there twice.")
                found[hook.name] = hook
        if settings.mqtt:
            with self._at("mqtt"):
                found[Mqtt.name] = Mqtt(settings.mqtt, settings.ca_file)
        return list(found.values())

    @contextmanager
    def _at(self, *place: str | int) -> Iterator[None]:
        """Blame an error on a key of the site file."""
        try:
            yield
        except ReelkeepError as error:
            raise self._file.fault(place, SITE_WORDING.error(error)) from None


def _end_unended(
    store: EventStore, cameras: Container[str], publish: Callable[[Notice], None]
) -> list[WatchEvent]:
    """End what an earlier run left open, but return the cameras' troubles, which may still hold."""
    troubles = []
    for start in store.unended():
        if start.alert in CAMERA_ALERTS and start.camera in cameras:
            troubles.append(start)
        else:
            publish(ended_now(start))
    return troubles


def _one_thread_for_numpy() -> AbstractContextManager[object]:
    """Beside a busy encoder, NumPy is twice as slow on several threads as on one."""
    pools = import_extra("threadpoolctl", "site", "A site").ThreadpoolController()
    limit: AbstractContextManager[object] = pools.select(threading_layer="pthreads").limit(limits=1)
    return limit


def _load(model: Path, device: str, method: str | None) -> PredictionMethods:
    if is_export(model):
        from reelkeep.inference.export.run import Export

        return Export(model, progress=False)
    from reelkeep.learner import Learner

    return Learner.load(model, method=method, device=device, cache=False, progress=False)
