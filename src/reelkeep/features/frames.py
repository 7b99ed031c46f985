"""Clips' pixels, for what is trained or run inside the encoder."""

from collections.abc import Sequence

import numpy as np

from reelkeep.core.arrays import Ints, Pixels
from reelkeep.core.parallel import ordered_map
from reelkeep.core.spec import FeatureSpec
from reelkeep.data.clips import Clip
from reelkeep.features.views import View, render

HELD_BYTES = 2**29


class ClipFrames:
    """Decoded when asked for. With `hold`, the first half a GiB stays for the next epoch."""

    def __init__(
        self,
        clips: Sequence[Clip],
        spec: FeatureSpec,
        views: Sequence[View] = (),
        hold: bool = True,
    ) -> None:
        self._room = HELD_BYTES if hold else 0
        self._clips, self._spec, self._views = clips, spec, [View(), *views]
        self._held: dict[tuple[int, int], Pixels] = {}

    def __call__(self, rows: Ints, views: Ints | int = 0) -> Pixels:
        """uint8 (rows, frames, size, size, 3), each row in its view. View 0 is the plain one."""
        wanted = list(zip(rows.tolist(), np.broadcast_to(views, len(rows)).tolist(), strict=True))
        on_threads = sum(key not in self._held for key in wanted) > 1
        return np.stack(list((ordered_map if on_threads else map)(self._one, wanted)))

    def _one(self, key: tuple[int, int]) -> Pixels:
        if (frames := self._held.get(key)) is None:
            frames = render(self._clips[key[0]], self._views[key[1]], self._spec)
            if (len(self._held) + 1) * frames.nbytes <= self._room:
                self._held[key] = frames
        return frames
