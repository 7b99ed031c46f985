"""Decoding and encoding clips on this machine, the one overlapping the other."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from reelkeep.backbones.quick.store import RECIPE
from reelkeep.core.arrays import Arrays, Floats, Pixels
from reelkeep.core.errors import SettingsError, VideoError
from reelkeep.core.parallel import one_at_a_time, ordered_map
from reelkeep.core.spec import FeatureSpec
from reelkeep.data.clips import Clip
from reelkeep.features.cache import graph_folder
from reelkeep.features.views import Frames, View, sample_view

if TYPE_CHECKING:
    from torch import Tensor

    from reelkeep.backbones.batched import BatchedEncoder

Item = TypeVar("Item")
Work = tuple[Clip, View]


class Encoded(NamedTuple):
    """A clip's features and the `arithmetic` that gave them, or else its `fault`."""

    features: Floats | None = None
    arithmetic: str = ""
    damage: str | None = None
    fault: str | None = None


def reference_arithmetic(spec: FeatureSpec) -> str:
    """What a CPU computes in. Its features serve every device."""
    return "float32" if spec.speed == "exact" else f"int8-{RECIPE}"


class Encoding(ABC):
    """A place where clips get encoded."""

    @abstractmethod
    def arithmetics(self) -> list[str]:
        """The kinds of arithmetic that it may use. Asking may load torch."""

    @abstractmethod
    def run(self, work: Sequence[Work]) -> Iterator[tuple[int, Encoded]]:
        """Each result with its place in `work`, in any order."""


@dataclass
class LocalEncoding(Encoding):
    """The backbone is loaded for the first clip."""

    spec: FeatureSpec
    device: str
    adapter: Arrays | None = None
    threads: int | None = None

    def arithmetics(self) -> list[str]:
        if self.spec.speed == "exact":
            from reelkeep.backbones import device

            if half := device.half_type(device.choose_device(self.device)):
                return [str(half).removeprefix("torch.")]
        elif not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device):  # Told without torch.
            raise SettingsError(f"Device {self.device!r} is none of auto, cpu, mps, cuda, cuda:N.")
        return [reference_arithmetic(self.spec)]

    def load(self) -> None:
        list(self.encode([], lambda frames: frames))

    def run(self, work: Sequence[Work]) -> Iterator[tuple[int, Encoded]]:
        return enumerate(self.encode(work, lambda job: sample_view(*job, self.spec)))

    def encode(self, items: Iterable[Item], read: Callable[[Item], Frames]) -> Iterator[Encoded]:
        """In order. `read` runs on threads, which stay only a few items ahead."""
        (arithmetic,) = self.arithmetics()
        if arithmetic != reference_arithmetic(self.spec):
            return self._in_batches(items, read, arithmetic)
        return self._one_by_one(items, read, arithmetic)

    def _one_by_one(
        self, items: Iterable[Item], read: Callable[[Item], Frames], arithmetic: str
    ) -> Iterator[Encoded]:
        """A clip's features never depend on its neighbours, to the last bit."""
        encode = self._encode_clip

        def work(item: Item) -> Encoded:
            try:
                frames = read(item)
            except VideoError as error:
                return Encoded(fault=error.problem.cause)
            return Encoded(encode(frames.fit(self.spec)), arithmetic, frames.damage)

        return ordered_map(work, items)

    def _in_batches(
        self, items: Iterable[Item], read: Callable[[Item], Frames], arithmetic: str
    ) -> Iterator[Encoded]:
        encoder = self._batched

        def stage(item: Item) -> "tuple[Encoded, Tensor | None, bool]":
            try:
                frames = read(item)
            except VideoError as error:
                return Encoded(fault=error.problem.cause), None, False
            clip = encoder.stage(frames.pictures, frames.fitted)
            return Encoded(None, arithmetic, frames.damage), clip, frames.fitted

        def finish(results: list[Encoded], clips: "list[Tensor]") -> list[Encoded]:
            features = iter(list(encoder.encode(clips)) if clips else [])
            return [r if r.fault else r._replace(features=next(features)) for r in results]

        results, clips = [], []
        for result, clip, fitted in ordered_map(stage, items):
            results.append(result)
            clips += [] if clip is None else [encoder.place(clip, fitted)]
            if len(clips) >= encoder.clips_a_batch:
                yield from finish(results, clips)
                results, clips = [], []
        yield from finish(results, clips)

    @cached_property
    def _encode_clip(self) -> Callable[[Pixels], Floats]:
        """It may be called from several threads."""
        if self.spec.speed != "exact":
            from reelkeep.backbones.quick.runtime import load_quick_encoder

            return load_quick_encoder(self.spec, graph_folder(), self.threads).encode

        from reelkeep.backbones.cores import frame_by_frame, has_threads_of_its_own
        from reelkeep.backbones.device import choose_device
        from reelkeep.backbones.encoder import load_encoder
        from reelkeep.backbones.inside import AdaptedEncoder

        encoder = load_encoder(self.spec, device := choose_device(self.device))
        if self.adapter:  # It lets a clip's frames see each other.
            return one_at_a_time(AdaptedEncoder(encoder, self.adapter).encode)
        apart = device.type == "cpu" and has_threads_of_its_own()
        return (frame_by_frame if apart else one_at_a_time)(lambda frames: encoder.encode(frames))

    @cached_property
    def _batched(self) -> "BatchedEncoder":
        from reelkeep.backbones.batched import BatchedEncoder
        from reelkeep.backbones.device import choose_device
        from reelkeep.backbones.encoder import load_encoder

        encoder = load_encoder(self.spec, choose_device(self.device))
        return BatchedEncoder(encoder, self.spec, self.adapter)
