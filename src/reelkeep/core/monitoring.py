"""The Prometheus metrics that `serve` and `watch` share."""

from collections import deque
from statistics import fmean

from reelkeep.core.extras import import_extra

RECENT_PREDICTIONS = 100
LATENCY_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class PredictionMetrics:
    """Each instance has its own `registry`, to which a command may add further metrics."""

    def __init__(self) -> None:
        self.library = library = import_extra("prometheus_client", "metrics", "--metrics")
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
