"""Getting a model's features, from video or from a feature file."""

from dataclasses import replace
from pathlib import Path

from reelkeep.core.errors import ModelError
from reelkeep.core.progress import Progress
from reelkeep.core.ranks import require_agreement
from reelkeep.data.clips import ClipSet
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.identity import identify
from reelkeep.data.lengths import clip_seconds
from reelkeep.data.sources import DataSet
from reelkeep.features.cache import FeatureCache, cache_folder
from reelkeep.features.cluster import Cluster, RayEncoding
from reelkeep.features.encoding import LocalEncoding
from reelkeep.features.extractor import Extractor, usable_clips
from reelkeep.features.views import augmented_views
from reelkeep.storage.snapshot import Record, Snapshot


class Feed:
    def __init__(
        self, device: str, cache: bool, progress: Progress, cluster: Cluster | None = None
    ) -> None:
        self.device = device
        self.progress = progress
        self._cluster = cluster
        self._cache = FeatureCache(cache_folder()) if cache else None
        self._local: LocalEncoding | None = None

    def cache_folder(self, name: str) -> Path | None:
        return self._cache.folder / name if self._cache else None

    def identified(self, data: DataSet) -> DataSet:
        data = identify(data, self.progress) if isinstance(data, ClipSet) else data
        require_agreement("their clips or labels", lambda: [data.hashes, data.labels, data.splits])
        return data

    def usable(self, record: Record, clips: ClipSet, skip_bad: bool) -> ClipSet:
        return usable_clips(clips, record.features.frames, skip_bad, self.progress)

    def features(
        self, snapshot: Snapshot, data: DataSet, *, augment: bool, skip_bad: bool
    ) -> FeatureSet:
        """Features of identified data, for a record that was fitted to it."""
        record = snapshot.record
        if isinstance(data, FeatureSet):
            return data
        local = self.encoding(snapshot)
        on_cluster = self._cluster and RayEncoding(
            self._cluster, local.spec, self.device, local.adapter
        )
        views = augmented_views(record.features.views, record.features.flip) if augment else []
        extractor = Extractor(local.spec, on_cluster or local, self._cache, self.progress)
        return extractor.extract(data, views, skip_bad)

    @staticmethod
    def timed(data: FeatureSet) -> FeatureSet:
        """With its clips' lengths, which a timeline's window is taken from."""
        return replace(data, seconds=tuple(clip_seconds(data.clips))) if data.clips else data

    def encoding(self, snapshot: Snapshot) -> LocalEncoding:
        """The latest one is kept, with its loaded backbone."""
        spec = snapshot.record.spec
        assert spec is not None
        if spec.adapter and not snapshot.adapter:
            raise ModelError(
                "This model was learned from features that another model's adapter made, so it "
                "cannot read video. Give it features from `extract --model` with that model."
            )
        if self._local is None or self._local.spec != spec:
            self._local = LocalEncoding(spec, self.device, snapshot.adapter)
        return self._local
