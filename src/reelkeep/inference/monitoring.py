"""The Prometheus metrics of `serve` and `watch`."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from statistics import fmean
from typing import TYPE_CHECKING

from reelkeep.core.errors import Option, Remedy, SettingsError, import_extra
from reelkeep.inference.predictor import Decision
from reelkeep.video.live import StreamObserver
from reelkeep.video.reader import TimedFrame

if TYPE_CHECKING:
    from reelkeep.inference.events import Notice

RECENT_PREDICTIONS = 100
LATENCY_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class PredictionMetrics:
    """Each instance has its own `registry`, to which a command may add further metrics."""

    def __init__(self) -> None:
        self.library = library = import_extra("prometheus_client", "metrics", "Serving metrics")
        self.registry = library.CollectorRegistry()
        library.ProcessCollector(registry=self.registry)
        own = {"namespace": "reelkeep", "registry": self.registry}
        self._by_class = library.Counter("predictions", "Answers, by class.", ["label"], **own)
        self._unknown = library.Counter("unknown_predictions", "Answers of unknown.", **own)
        self._latency = library.Histogram(
            "prediction_seconds", "The time that an answer took.", buckets=LATENCY_BUCKETS, **own
        )
        self._recent: deque[bool] = deque(maxlen=RECENT_PREDICTIONS)
        library.Gauge(
            "unknown_ratio",
            f"The share of unknown in the last {RECENT_PREDICTIONS} answers.",
            **own,
        ).set_function(lambda: fmean(tuple(self._recent) or [0]))

    def count(self, label: str, unknown: bool, seconds: float | None = None) -> None:
        """Count one answer. A class that the user named `unknown` is not a rejection."""
        (self._unknown if unknown else self._by_class.labels(label)).inc()
        self._recent.append(unknown)
        if seconds is not None:
            self._latency.observe(seconds)

    def exposition(self) -> tuple[bytes, str]:
        """Return the text that Prometheus reads, and its media type."""
        return self.library.generate_latest(self.registry), self.library.CONTENT_TYPE_LATEST


class Monitor(StreamObserver):
    """What `watch` reports as it runs. This base class counts nothing."""

    def answered(self, decision: Decision, seconds: float, still: bool) -> None:
        """A window got its answer, `seconds` after its last frame arrived."""

    def nearly_raised(self, notice: "Notice") -> None:
        """A window came near an alert's threshold, and no alert followed."""

    def watching(self, frames: Iterable[TimedFrame]) -> Iterable[TimedFrame]:
        """Return a connection's sampled frames, which it may look at on their way."""
        return frames

    def not_encoded(self, frames: int) -> None:
        """Sampled frames did not end a window that was due, because encoding was behind."""

    def unseen(self) -> None:
        """So many windows were skipped that some footage was in none."""

    def connected(self, now: bool) -> None:
        """Pictures have started or stopped coming."""


class _PrometheusMonitor(Monitor):
    def __init__(self) -> None:
        self.metrics = PredictionMetrics()
        counter, gauge = self.metrics.library.Counter, self.metrics.library.Gauge
        own = {"namespace": "reelkeep", "registry": self.metrics.registry}
        dropped = counter("dropped_frames", "Frames dropped to keep up.", ["stage"], **own)
        self._decoding, self._encoding = dropped.labels("decoding"), dropped.labels("encoding")
        self._still = counter("still_windows", "Windows in which nothing moved.", **own)
        self._connected = gauge("connected", "Whether pictures are coming.", **own)
        self._retries = counter("reconnections", "Attempts to connect again.", **own)

    def answered(self, decision: Decision, seconds: float, still: bool) -> None:
        self.metrics.count(decision.label, decision.unknown, None if still else seconds)
        self._still.inc(still)

    def not_decoded(self) -> None:
        self._decoding.inc()

    def not_encoded(self, frames: int) -> None:
        self._encoding.inc(frames)

    def connected(self, now: bool) -> None:
        self._connected.set(now)

    def reconnecting(self) -> None:
        self._retries.inc()


@contextmanager
def monitoring(address: str | int | None) -> Iterator[Monitor]:
    """Serve metrics at `PORT` on loopback, or at `HOST:PORT`."""
    if address is None:
        yield Monitor()
        return
    host, _, port = str(address).rpartition(":")
    if not (port.isdecimal() and 0 < int(port) < 2**16):
        raise SettingsError(
            f"Metrics cannot be served at {address!r}.",
            Remedy("Give {} as PORT or HOST:PORT, such as 9100.", Option("metrics")),
        )
    monitor = _PrometheusMonitor()
    try:
        server, _ = monitor.metrics.library.start_http_server(
            int(port), host.strip("[]") or "127.0.0.1", monitor.metrics.registry
        )
    except OSError as error:
        cause = f"Cannot serve metrics at {address}: {error.strerror}."
        raise SettingsError(cause, "Try another port.") from None
    with server:
        try:
            yield monitor
        finally:
            server.shutdown()
