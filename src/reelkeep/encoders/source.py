"""The feature source: the one object that says how a model's features are made, and makes them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from reelkeep.core.arrays import Arrays
from reelkeep.core.errors import Command, DataError, ModelError, Option, Remedy
from reelkeep.core.files import arrays_hash
from reelkeep.core.progress import Progress
from reelkeep.core.ranks import require_agreement
from reelkeep.core.settings import SourceSpec
from reelkeep.core.spec import FeatureSpec
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.identity import identify
from reelkeep.data.sources import DataSet
from reelkeep.encoders.cache import FeatureCache, cache_folder, cache_key
from reelkeep.encoders.encoding import Encoding, LocalEncoding, possible_precisions
from reelkeep.encoders.extraction import Extraction, usable_clips
from reelkeep.encoders.resolve import (
    Asked,
    relocate,
    resolve_for_file,
    resolve_for_video,
    with_video_defaults,
    with_zoom,
)
from reelkeep.encoders.views import View, augmented_views

if TYPE_CHECKING:
    from reelkeep.encoders.cluster import Cluster


@dataclass(frozen=True)
class FeatureSource:
    """`spec` and `adapter` are what a model stores. The other fields come from the command.

    A source never changes. Resolving gives a new one, which shares the encoders already loaded.
    """

    spec: SourceSpec
    adapter: Arrays | None = None
    asked: Asked = field(default_factory=Asked)
    device: str = "auto"
    use_cache: bool = True
    progress: Progress = field(default_factory=Progress)
    cluster: "Cluster | None" = None
    video_defaults: bool = False  # Whether a new source gets the video encoders unless told not to.
    _loaded: dict[FeatureSpec, LocalEncoding] = field(default_factory=dict)

    @property
    def encoders(self) -> tuple[FeatureSpec, ...]:
        return self.spec.encoders

    @cached_property
    def located(self) -> "FeatureSource":
        """This source, with its weights where the user says that they are now."""
        spec = relocate(self.spec, self.asked.backbone)
        return self.with_spec(spec) if self.encoders else replace(self, spec=spec)

    @cached_property
    def for_video(self) -> "FeatureSource":
        """This source with its encoders, which may take a download."""
        spec = self.located.spec
        if self.video_defaults:
            spec = with_video_defaults(spec, self.asked, self.device)
        return self.with_spec(resolve_for_video(spec, self.progress))

    def resolved_for(self, data: DataSet) -> "FeatureSource":
        """Return this source with what the data tells of it, or refuse data that does not fit."""
        if isinstance(data, ClipSet):
            return self.for_video._with_zoom_for(data)
        known = self.located if self.encoders else self
        return self.with_spec(resolve_for_file(known.spec, known.asked, data))

    def require_views(self, data: DataSet) -> None:
        """Refuse a feature file that has other augmented views than the user asked for."""
        wanted = self.spec.settings.views
        if isinstance(data, ClipSet) or "views" not in self.asked.settings:
            return
        if (found := data.views.shape[1]) != wanted:
            raise DataError(
                f"it holds {found} augmented views, not {wanted}.",
                Remedy("Views are made from video: give them to {}.", Command("extract")),
                input=data.source,
            )

    def with_spec(self, spec: SourceSpec) -> "FeatureSource":
        """Go on with a spec that already has the backbone which the user named."""
        same = spec.encoders == self.encoders
        asked = self.asked._replace(backbone=None)
        return replace(self, spec=spec, asked=asked, _loaded=self._loaded if same else {})

    def with_adapter(self, weights: Arrays) -> "FeatureSource":
        (encoder,) = self.encoders
        adapted = encoder.model_copy(update={"adapter": arrays_hash(weights)})
        return replace(self.with_spec(self.spec.changed(encoders=(adapted,))), adapter=weights)

    def identify(self, data: DataSet) -> DataSet:
        """Give each clip the hash of its content, which its features are cached under."""
        require_agreement("their model, backbone or settings", self.spec.identity)
        data = identify(data, self.progress) if isinstance(data, ClipSet) else data
        require_agreement("their clips or labels", lambda: [data.hashes, data.labels, data.splits])
        return data

    def note_groups(self, data: DataSet) -> None:
        """Tell the cache whose identified clips are, in case they come later without a list."""
        if self.cache and isinstance(data, ClipSet):
            self.cache.tag(clip for clip in data.clips if clip.group)

    def usable(self, clips: ClipSet, skip_bad: bool) -> ClipSet:
        return usable_clips(clips, self.spec, self.progress, skip_bad)

    def features(self, data: DataSet, *, augment: bool, skip_bad: bool) -> FeatureSet:
        """Return the features of identified data, for which this source was resolved."""
        if isinstance(data, FeatureSet):
            return data
        self._require_runnable()
        return self._extraction(data, augment).run(skip_bad)

    def cached_features(self, hashes: Iterable[str]) -> FeatureSet:
        """Return those of the clips with these hashes that the cache has, in all their views."""
        clips = ClipSet("the cache", tuple(Clip(Path(each), hash=each) for each in hashes))
        return self._extraction(clips, augment=True).cached()

    def cache_keys(self, clip_hash: str, views: int) -> list[str]:
        """List the keys that these encoders may have cached a clip under, on any device."""
        each_view = {View(), *augmented_views(views, False), *augmented_views(views, True)}
        return [
            cache_key(spec, clip_hash, view, precision)
            for spec in self.encoders
            for view in each_view
            for precision in possible_precisions(spec)
        ]

    def local_encodings(self) -> list[LocalEncoding]:
        self._require_runnable()
        return list(map(self._local, self.encoders))

    def share(self, encodings: Iterable[LocalEncoding]) -> None:
        """Take over another source's loaded encoders, where they are this one's too."""
        self._loaded.update({each.spec: each for each in encodings if each.spec in self.encoders})

    def unload(self) -> None:
        self._loaded.clear()

    def encoding(self, spec: FeatureSpec) -> Encoding:
        if self.cluster:
            from reelkeep.encoders.cluster import RayEncoding

            return RayEncoding(self.cluster, spec, self.device, self.adapter)
        return self._local(spec)

    @cached_property
    def cache(self) -> FeatureCache | None:
        return FeatureCache(cache_folder()) if self.use_cache else None

    def cache_folder(self, name: str) -> Path | None:
        return self.cache.folder / name if self.cache else None

    def _with_zoom_for(self, clips: ClipSet) -> "FeatureSource":
        if self.spec.settings.zoom != "auto":
            return self
        from reelkeep.encoders.zoom_choice import choose_zoom

        return self.with_spec(with_zoom(self.spec, choose_zoom(clips, self.spec, self.progress)))

    def _extraction(self, clips: ClipSet, augment: bool) -> Extraction:
        settings = self.spec.settings
        views = augmented_views(settings.views, settings.flip) if augment else []
        return Extraction(clips, views, self.encoders, self.encoding, self.cache, self.progress)

    def _local(self, spec: FeatureSpec) -> LocalEncoding:
        own = LocalEncoding(
            spec, self.device, self.adapter, progress=self.progress, joined=self.encoders
        )
        return self._loaded.setdefault(spec, own)

    def _require_runnable(self) -> None:
        if any(spec.adapter for spec in self.encoders) and not self.adapter:
            raise ModelError(
                "This model was learned from features that another model's adapter made, so it "
                "cannot read video.",
                Remedy(
                    "Give it features from {} with that model.", Command("extract", Option("model"))
                ),
            )
