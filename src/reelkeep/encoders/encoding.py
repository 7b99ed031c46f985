"""Decoding and encoding clips on this machine, the one overlapping the other."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import tee
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from reelkeep.core.arrays import Arrays, EncodeClip, Floats, Pixels
from reelkeep.core.errors import SettingsError, VideoError
from reelkeep.core.machine import one_at_a_time, ordered_map
from reelkeep.core.progress import Progress
from reelkeep.core.spec import FeatureSpec
from reelkeep.data.clips import Clip
from reelkeep.encoders.cache import graph_folder
from reelkeep.encoders.hub import download_backbones
from reelkeep.encoders.onnx.runtime import RECIPE, is_converted, load_onnx_encoder
from reelkeep.encoders.views import Frames, View, sample_view, sample_views

if TYPE_CHECKING:
    from torch import Tensor

    from reelkeep.encoders.batched import BatchedEncoder
    from reelkeep.encoders.encoder import Encoder

Item = TypeVar("Item")
Work = tuple[Clip, View]


class Encoded(NamedTuple):
    """A clip's streams and the precision that they were computed in, or else its `fault`."""

    streams: list[Floats] | None = None
    precision: str = ""
    damage: str | None = None
    fault: str | None = None
    doubts: tuple[str, ...] = ()


def reference_precision(spec: FeatureSpec) -> str:
    """Name the precision that a CPU computes in. Its cached features serve every device."""
    return "float32" if spec.speed == "exact" else f"int8-{RECIPE}"


def possible_precisions(spec: FeatureSpec) -> list[str]:
    """List the precisions that any device may have computed in."""
    return [reference_precision(spec), *(["bfloat16", "float16"] if spec.speed == "exact" else [])]


class Encoding(ABC):
    """A place where clips get encoded."""

    @abstractmethod
    def precisions(self) -> list[str]:
        """List the precisions that it may compute in. This may load torch."""

    @abstractmethod
    def run(self, work: Sequence[Work]) -> Iterator[tuple[int, Encoded]]:
        """Yield each result with its index in `work`, in any order."""


@dataclass
class LocalEncoding(Encoding):
    """Runs one encoder in this process. It is loaded when the first clip needs it.

    `joined` has all the encoders of A+B, so that the weights that they lack are one download.
    """

    spec: FeatureSpec
    device: str
    adapter: Arrays | None = None
    threads: int | None = None
    progress: Progress = field(default_factory=Progress)
    joined: Sequence[FeatureSpec] = ()

    def precisions(self) -> list[str]:
        if self.spec.speed == "exact":
            from reelkeep.encoders.encoder import choose_device, half_type

            if half := half_type(choose_device(self.device)):
                return [str(half).removeprefix("torch.")]
        elif not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device):  # Needs no torch.
            raise SettingsError(f"Device {self.device!r} is none of auto, cpu, mps, cuda, cuda:N.")
        return [reference_precision(self.spec)]

    def load(self) -> None:
        list(self.encode([], lambda frames: frames))

    def run(self, work: Sequence[Work]) -> Iterator[tuple[int, Encoded]]:
        return enumerate(self.encode(work, lambda job: sample_view(*job, self.spec)))

    def encode(self, items: Iterable[Item], read: Callable[[Item], Frames]) -> Iterator[Encoded]:
        """Encode items in order. `read` decodes one, on threads that stay a few items ahead."""
        (precision,) = self.precisions()
        if precision != reference_precision(self.spec):
            return self._in_batches(items, read, precision)
        return self._one_by_one(items, read, precision)

    def encode_fitted(self, clips: Iterable[list[Pixels]]) -> Iterator[list[Floats]]:
        """Yield the streams of clips whose frames are fitted already."""
        for result in self.encode(clips, lambda clip: Frames(clip, fitted=True)):
            assert result.streams is not None
            yield result.streams

    def _one_by_one(
        self, items: Iterable[Item], read: Callable[[Item], Frames], precision: str
    ) -> Iterator[Encoded]:
        """Encode each clip alone, so that no bit of its features depends on other clips."""
        encode = self._encode_clip

        def work(item: Item) -> Encoded:
            try:
                frames = read(item)
            except VideoError as error:
                return Encoded(fault=error.problem.cause)
            streams = encode(frames.fit(self.spec))
            return Encoded(streams, precision, frames.damage, doubts=frames.doubts)

        return ordered_map(work, items)

    def _in_batches(
        self, items: Iterable[Item], read: Callable[[Item], Frames], precision: str
    ) -> Iterator[Encoded]:
        encoder = self._batched

        def stage(item: Item) -> "tuple[Encoded, Tensor | None, bool]":
            try:
                frames = read(item)
            except VideoError as error:
                return Encoded(fault=error.problem.cause), None, False
            clip = encoder.stage(frames.pictures, frames.fitted)
            return (
                Encoded(None, precision, frames.damage, doubts=frames.doubts),
                clip,
                frames.fitted,
            )

        def finish(results: list[Encoded], clips: "list[Tensor]") -> list[Encoded]:
            streams = iter(encoder.encode(clips))
            return [r if r.fault else r._replace(streams=next(streams)) for r in results]

        results, clips = [], []
        for result, clip, fitted in ordered_map(stage, items):
            results.append(result)
            clips += [] if clip is None else [encoder.place(clip, fitted)]
            if len(clips) >= encoder.clips_per_batch:
                yield from finish(results, clips)
                results, clips = [], []
        yield from finish(results, clips)

    def torch_encoder(self, device: str) -> "Encoder":
        from reelkeep.encoders.adapter import AdaptedEncoder
        from reelkeep.encoders.encoder import choose_device, load_pretrained

        self._download()
        encoder = load_pretrained(self.spec, choose_device(device))
        return AdaptedEncoder(encoder, self.adapter) if self.adapter else encoder

    def _download(self) -> None:
        """An encoder that has been converted runs without its weights."""
        specs, graphs = self.joined or [self.spec], graph_folder()
        download_backbones(
            (each for each in specs if not is_converted(each, graphs)), self.progress
        )

    @cached_property
    def _encode_clip(self) -> EncodeClip:
        """The function that encodes a clip. It may be called from several threads."""
        if self.spec.speed != "exact":
            self._download()
            return load_onnx_encoder(self.spec, graph_folder(), self.threads, self.progress).encode
        from reelkeep.encoders.encoder import frame_by_frame, has_threads_of_its_own

        encoder = self.torch_encoder(self.device)
        apart = self.spec.per_frame and encoder.device.type == "cpu" and has_threads_of_its_own()
        return frame_by_frame(encoder.encode) if apart else one_at_a_time(encoder.encode)

    @cached_property
    def _batched(self) -> "BatchedEncoder":
        from reelkeep.encoders.batched import BatchedEncoder

        return BatchedEncoder(self.torch_encoder(self.device), self.spec)


def run_together(
    encodings: Sequence[LocalEncoding], work: Sequence[Work]
) -> Iterator[tuple[Encoded, ...]]:
    """Yield each clip's result from every encoder, in order. They share the work of reading it."""
    specs = [encoding.spec for encoding in encodings]

    def read(job: Work) -> list[Frames] | VideoError:
        try:
            return sample_views(*job, specs)
        except VideoError as error:
            return error

    def own(number: int, frames: list[Frames] | VideoError) -> Frames:
        if isinstance(frames, VideoError):
            raise frames
        return frames[number]

    copies = tee(ordered_map(read, work), len(encodings))
    results = (each.encode(copies[n], partial(own, n)) for n, each in enumerate(encodings))
    return zip(*results, strict=True)
