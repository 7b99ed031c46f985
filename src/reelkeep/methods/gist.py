"""gist: the nearest class mean over summaries of a clip's course in time. Nothing is trained."""

import numpy as np
from torch import nn

from reelkeep.core.arrays import State, in_chunks
from reelkeep.core.results import Memory
from reelkeep.memory.accounting import stored_bytes
from reelkeep.memory.statistics import ClassStatistics
from reelkeep.methods.base import Method
from reelkeep.methods.settings.gist import GistSettings
from reelkeep.methods.task import Task


class Gist(Method[GistSettings]):
    settings_type = GistSettings
    cheap_to_learn = True
    statistics: ClassStatistics

    def learn(self, task: Task) -> None:
        if not task.index:
            self.statistics = ClassStatistics.empty(self.shape.width)
        self.statistics.grow(task.class_count)
        with task.progress.stage(
            f"Task {task.index + 1}, statistics", len(task.classes)
        ) as advance:
            for label in task.classes:
                for chunk in in_chunks(np.flatnonzero(task.labels == label)):
                    views = [task.features(chunk, view) for view in range(1 + task.views)]
                    self.statistics.add(label, np.stack(views, 1), self.settings.frame_scatter)
                advance()

    def forget(self, label: int) -> None:
        self.statistics.remove(label)

    def predictor(self) -> nn.Module:
        scales = self.settings.logit_scales(self.statistics.counts)
        shrinkage, weight = self.settings.shrinkage, self.settings.order_weight
        return self.statistics.classifier(shrinkage, scales, weight).to(self.device)

    def memory(self) -> Memory:
        return Memory(statistics=stored_bytes(self.statistics.arrays()))

    def state(self) -> State:
        return {"statistics": self.statistics.arrays()}

    def load_state(self, state: State) -> None:
        self.statistics = ClassStatistics.from_arrays(state["statistics"])
