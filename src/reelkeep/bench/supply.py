"""Each run's features. Runs of one bench may differ in their backbone and adapter."""

from pathlib import Path

from reelkeep.data.clips import ClipSet
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet, take_split
from reelkeep.engine.adapter import with_adapter
from reelkeep.engine.feed import Feed
from reelkeep.storage.snapshot import Record, Snapshot


class Supply:
    """Holds one set of features at a time. `usable` is the data without the clips left out.

    If there is no cache, the runs share their adapters through the folder `adapters`.
    """

    def __init__(
        self, data: DataSet, first: Record, feed: Feed, skip_bad: bool, adapters: Path
    ) -> None:
        self._feed, self._adapters = feed, adapters
        self._held: tuple[object, FeatureSet] | None = None
        if isinstance(data, FeatureSet):
            self.usable: DataSet = data
        elif first.features.adapter:  # A run that is resumed or finished needs none trained.
            self.usable = feed.usable(first, data, skip_bad)
        else:
            features = feed.features(Snapshot(first), data, augment=True, skip_bad=skip_bad)
            self.usable = ClipSet(features.source, features.clips, features.problems)
            self._held = _kind(first), features

    def start(self, record: Record, base: list[str]) -> Snapshot:
        """A run's model before its first task, whose classes are `base`."""
        if not (record.features.adapter and isinstance(self.usable, ClipSet)):
            return Snapshot(record)
        train = take_split(self.usable, "train")
        rows = [row for row, label in enumerate(train.labels) if label in base]
        return with_adapter(record, train.select(rows), self._feed, self._adapters)

    def features(self, snapshot: Snapshot) -> FeatureSet:
        if self._held is None or self._held[0] != _kind(snapshot.record):
            self._held = None
            features = self._feed.features(snapshot, self.usable, augment=True, skip_bad=False)
            self._held = _kind(snapshot.record), features
        return self._held[1]


def _kind(record: Record) -> object:
    return record.spec, record.features.views, record.features.flip
