"""Keeping the features of a recording's windows in the cache."""

import hashlib
import json
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from reelkeep.core.arrays import Floats, Pixels
from reelkeep.encoders.cache import FeatureCache, cache_key, pack_streams
from reelkeep.encoders.encoding import LocalEncoding
from reelkeep.encoders.views import View


class _Entry(NamedTuple):
    frames: list[Pixels]
    key: str
    streams: list[Floats] | None


class CachedEncoding:
    """An entry is named by the pixels that it was made from, so any window or stride can use it.

    It lies in the folder of the clip `recording`, and is erased with that recording's clips.
    """

    def __init__(self, encoding: LocalEncoding, cache: FeatureCache, recording: str) -> None:
        self.spec = encoding.spec
        self._encoding, self._cache, self._recording = encoding, cache, recording

    def encode_fitted(self, clips: Iterable[list[Pixels]]) -> Iterator[list[Floats]]:
        # The encoder reads ahead, so it gets one run of missing entries at a time.
        for missing, run in groupby(map(self._looked_up, clips), lambda each: not each.streams):
            if missing:
                yield from self._encoded(run)
            else:
                yield from (entry.streams for entry in run if entry.streams)

    def _encoded(self, entries: Iterable[_Entry]) -> Iterator[list[Floats]]:
        keys = deque[str]()  # Only the keys wait for the encoder, since frames are large.

        def frames() -> Iterator[list[Pixels]]:
            for entry in entries:
                keys.append(entry.key)
                yield entry.frames

        for streams in self._encoding.encode_fitted(frames()):
            self._cache.put(self._recording, keys.popleft(), streams)
            yield streams

    def _looked_up(self, frames: list[Pixels]) -> _Entry:
        pixels = hashlib.sha256(np.stack(frames).data).hexdigest()
        key = cache_key(self.spec, pixels, View(), *self._encoding.precisions())
        # An image encoder may be given only the frames that it has not seen.
        spec = self.spec.model_copy(update={"frames": len(frames)})
        return _Entry(frames, key, self._cache.get(self._recording, key, spec))


class Listing(NamedTuple):
    """When each window of a recording ends, and the start of the window whose features it has.

    That is an earlier window if nothing has moved since. `flaws` are warnings about the recording.
    """

    ends: list[float]
    sources: list[int]
    flaws: list[str]


class CachedWindows:
    """An entry is named by its window's place, so it is found without decoding the recording.

    `cutting` holds whatever decides the places. The entries are erased like `CachedEncoding`'s.
    """

    def __init__(
        self,
        cache: FeatureCache,
        recording: str,
        encodings: Sequence[LocalEncoding],
        shape: tuple[int, int],
        cutting: Sequence[float],
    ) -> None:
        self._cache, self._recording, self._shape = cache, recording, shape
        keys = [cache_key(each.spec, recording, View(), *each.precisions()) for each in encodings]
        self._key = hashlib.sha256(json.dumps([keys, cutting]).encode()).hexdigest()

    def get(self, start: int) -> Floats | None:
        content = self._cache.read(self._recording, f"{self._key}-{start}.f32")
        return np.frombuffer(content, "<f4").reshape(self._shape) if content else None

    def put(self, start: int, features: Floats) -> None:
        self._cache.write(self._recording, f"{self._key}-{start}.f32", pack_streams([features]))

    def listing(self) -> Listing | None:
        content = self._cache.read(self._recording, f"{self._key}.windows")
        return Listing(*json.loads(content)) if content else None

    def put_listing(self, listing: Listing) -> None:
        self._cache.write(self._recording, f"{self._key}.windows", json.dumps(listing).encode())
