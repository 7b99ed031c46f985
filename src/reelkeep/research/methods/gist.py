"""gist: the nearest class mean over summaries of a clip's course in time. Nothing is trained."""

from typing import Self

import numpy as np
from torch import nn

from reelkeep.core.arrays import Ints, State, in_chunks, stored_bytes
from reelkeep.core.results import Memory
from reelkeep.core.spec import split_streams
from reelkeep.model.gist import (
    ClassStatistics,
    GistSettings,
    classifiers,
    part_names,
    stored_statistics,
)
from reelkeep.model.gist_torch import NearestMeans
from reelkeep.research.methods.additive import AdditiveMethod
from reelkeep.research.methods.task import Task


class Gist(AdditiveMethod[GistSettings]):
    settings_type = GistSettings
    cheap_to_learn = True
    statistics: list[ClassStatistics]  # One for each stream.

    def learn(self, task: Task) -> None:
        if not task.index:
            self.statistics = [ClassStatistics.empty(each.width) for each in self.shape.streams]
        for statistics in self.statistics:
            statistics.grow(task.class_count)
        self._add(task, f"Task {task.index + 1}, statistics", sign=1)

    def unlearn(self, task: Task) -> None:
        self._add(task, "Removing clips", sign=-1)

    def merge(self, other: Self, labels: Ints) -> None:
        for ours, theirs in zip(self.statistics, other.statistics, strict=True):
            ours.grow(max(len(ours.counts), labels.max() + 1))
            ours.merge(theirs, labels)

    def join(self, label: int, into: int) -> None:
        for statistics in self.statistics:
            statistics.join(label, into)

    def forget(self, label: int) -> None:
        for statistics in self.statistics:
            statistics.remove(label)

    def predictor(self) -> nn.Module:
        own = classifiers(self.statistics, self.settings, self.shape)
        return NearestMeans(own, self.shape).to(self.device)

    def memory(self) -> Memory:
        return Memory(statistics=stored_bytes(*self.state().values()))

    def state(self) -> State:
        parts = zip(part_names(self.shape), self.statistics, strict=True)
        return {name: statistics.arrays() for name, statistics in parts}

    def load_state(self, state: State) -> None:
        self.statistics = stored_statistics(state, self.shape)

    def _add(self, task: Task, stage: str, sign: int) -> None:
        with task.progress.stage(stage, len(task.classes)) as advance:
            for label in task.classes:
                for chunk in in_chunks(np.flatnonzero(task.labels == label)):
                    views = [task.features(chunk, view) for view in range(1 + task.views)]
                    streams = split_streams(np.stack(views, 1), self.shape)
                    for statistics, stream in zip(self.statistics, streams, strict=True):
                        statistics.add(label, stream, self.settings.frame_scatter, sign)
                advance()
