"""Each run's features. Runs of one bench may differ in their backbone and adapter."""

from reelkeep.data.clips import ClipSet
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet, take_split
from reelkeep.engine.adapter import with_adapter
from reelkeep.engine.feed import Feed
from reelkeep.storage.snapshot import Record, Snapshot


class Supply:
    """Holds one set of features at a time. A clip that the first run leaves out, all leave out."""

    def __init__(self, data: DataSet, feed: Feed, skip_bad: bool) -> None:
        self._data, self._feed, self._skip_bad = data, feed, skip_bad
        self._held: tuple[object, FeatureSet] | None = None

    def start(self, record: Record, base: list[str]) -> Snapshot:
        """A run's model before its first task, whose classes are `base`."""
        if not (record.features.adapter and isinstance(self._data, ClipSet)):
            return Snapshot(record)
        usable = self._feed.usable(record, self._data, self._skip_bad) if not self._held else None
        train = take_split(usable or self._data, "train")
        rows = [row for row, label in enumerate(train.labels) if label in base]
        return with_adapter(record, train.select(rows), self._feed)

    def features(self, snapshot: Snapshot) -> FeatureSet:
        record = snapshot.record
        key = record.spec, record.features.views, record.features.flip
        if self._held is None or self._held[0] != key:
            skip_bad, self._held = self._skip_bad, None
            features = self._feed.features(snapshot, self._data, augment=True, skip_bad=skip_bad)
            self._held, self._skip_bad = (key, features), False
            if isinstance(self._data, ClipSet):
                self._data = ClipSet(features.source, features.clips)
        return self._held[1]
