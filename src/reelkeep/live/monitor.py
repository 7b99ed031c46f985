"""What watching counts, and the Prometheus endpoint that shows it."""

from collections.abc import Iterator
from contextlib import contextmanager

from reelkeep.core.errors import SettingsError
from reelkeep.core.monitoring import PredictionMetrics
from reelkeep.timeline.verdicts import Verdict


class Monitor:
    """The base class, which counts nothing."""

    def answered(self, verdict: Verdict, seconds: float, still: bool) -> None:
        """A window got its answer, `seconds` after its last frame arrived."""

    def not_decoded(self) -> None:
        """A frame was dropped, because decoding was behind."""

    def not_encoded(self, frames: int) -> None:
        """Sampled frames did not end a window that was due, because encoding was behind."""

    def connected(self, now: bool) -> None:
        """Pictures have started or stopped coming."""

    def reconnecting(self) -> None:
        """A connection has failed, and will be tried again."""


class PrometheusMonitor(Monitor):
    def __init__(self) -> None:
        self.metrics = PredictionMetrics()
        counter, gauge = self.metrics.library.Counter, self.metrics.library.Gauge
        own = {"namespace": "reelkeep", "registry": self.metrics.registry}
        dropped = counter("dropped_frames", "Frames dropped to keep up.", ["stage"], **own)
        self._decoding, self._encoding = dropped.labels("decoding"), dropped.labels("encoding")
        self._still = counter("still_windows", "Windows in which nothing moved.", **own)
        self._connected = gauge("connected", "Whether pictures are coming.", **own)
        self._retries = counter("reconnections", "Attempts to connect again.", **own)

    def answered(self, verdict: Verdict, seconds: float, still: bool) -> None:
        self.metrics.count(verdict.label, verdict.unknown, None if still else seconds)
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
        raise SettingsError(f"--metrics takes PORT or HOST:PORT, such as 9100, not {address!r}.")
    monitor = PrometheusMonitor()
    try:
        server, _ = monitor.metrics.library.start_http_server(
            int(port), host.strip("[]") or "127.0.0.1", monitor.metrics.registry
        )
    except OSError as error:
        cause = f"Cannot serve metrics at {address}: {error.strerror}. Try another port."
        raise SettingsError(cause) from None
    with server:
        try:
            yield monitor
        finally:
            server.shutdown()
