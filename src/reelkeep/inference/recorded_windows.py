"""The very windows that `watch` takes from a file, encoded once and then had from the cache."""

import math
from collections.abc import Iterator, Sequence

from reelkeep.data.clips import Clip
from reelkeep.encoders.views import rendering_for
from reelkeep.encoders.window_cache import CachedWindows, Listing
from reelkeep.inference.live_windows import LiveWindow, every_window
from reelkeep.inference.predictor import ModelBackend, Predictor
from reelkeep.inference.timeline import described_flaws, sample_times, stride_frames
from reelkeep.inference.windows import Window, encoded_window, encoder_inputs
from reelkeep.video.reader import Flaws, stream_frames


class RecordedWindows:
    """Yields the windows in which something has moved. `listing` then has all of them.

    A window has its frames only if the method scores pixels. Otherwise, a recording whose windows
    are all in the cache is not even decoded.
    """

    def __init__(
        self,
        predictor: Predictor[ModelBackend],
        stretches: Sequence[Clip],
        window: float,
        stride: float,
    ) -> None:
        self._backend, self._path = predictor.backend, stretches[0].path
        self._length = predictor.window_frames
        self._times, self._duration = sample_times(self._path, window, self._length)
        self._step = self._duration / len(self._times)
        self._stride = stride_frames(predictor, stride, window, self._step)
        cache, whole = self._backend.cache_for(*stretches)
        shape, encodings = self._backend.model.classifier.shape[:2], self._backend.encodings
        cutting = len(self._times), self._duration, self._stride
        self._cached = cache and CachedWindows(cache, whole, encodings, shape, cutting)
        self.listing = Listing([], [], [])

    def __iter__(self) -> Iterator[Window]:
        cached = None if self._backend.needs_frames else self._cached
        if cached and (listing := cached.listing()):
            for start in dict.fromkeys(listing.sources):
                if (features := cached.get(start)) is None:
                    break
                yield Window(start, features, [])
            else:
                self.listing = listing
                return
        yield from self._decoded()

    def _decoded(self) -> Iterator[Window]:
        specs, flaws, ends, sources = self._backend.specs, Flaws(), [], list[int]()
        frames = stream_frames(self._path, self._times, rendering_for(*specs), flaws)
        count = math.ceil((len(self._times) - self._length) / self._stride) + 1
        with self._backend.progress.stage(f"Reading {self._path.name}", count) as advance:
            for each in every_window(frames, specs, self._stride):
                ends.append((each.start + self._length) * self._step)
                if sources and each.is_still_since(sources[-1]):
                    sources.append(sources[-1])
                else:
                    sources.append(each.start)
                    yield self._encoded(each)
                advance()
        read = max(ends, default=0)
        described = described_flaws(flaws, read, self._step, read < self._duration - self._step)
        self.listing = Listing(ends, sources, list(described))
        if self._cached:
            self._cached.put_listing(self.listing)

    def _encoded(self, window: LiveWindow) -> Window:
        backend, start = self._backend, window.start
        if (features := self._cached.get(start) if self._cached else None) is None:
            features = encoded_window(start, window.frames, backend.encodings).features
            if self._cached:
                self._cached.put(start, features)
        frames = encoder_inputs(window.frames, backend.specs)[0] if backend.needs_frames else []
        return Window(start, features, frames)
