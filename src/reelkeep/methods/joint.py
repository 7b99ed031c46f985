"""Joint training: keep every clip's features, and train a new head on all of them after each task.

It forgets nothing, so it shows what the head can do. Only plain views are kept and used.
"""

import numpy as np
from torch import Tensor

from reelkeep.core.arrays import Ints, State
from reelkeep.core.results import Memory
from reelkeep.memory.accounting import paper_bytes, stored_bytes
from reelkeep.memory.episodic import Exemplars
from reelkeep.methods.head_method import HeadMethod
from reelkeep.methods.settings.head import JointSettings
from reelkeep.methods.task import Task


class Joint(HeadMethod[JointSettings]):
    settings_type = JointSettings
    clips: Exemplars

    def learn(self, task: Task) -> None:
        frames = np.tile(np.arange(self.shape.frames), (len(task), 1))
        new = Exemplars.of(task.features(np.arange(len(task))), frames, task.labels, task.index)
        self.clips = Exemplars.joined([self.clips, new]) if task.index else new

        balanced = self.balanced_loss(self.clips.labels)

        def loss(batch: Ints, _: np.random.Generator) -> Tensor:
            return balanced(self.head(self.tensor(self.clips.features(batch)))[0], batch)

        self.prepare_head(task, anew=True)
        self.fit(task, "training", loss, clips=len(self.clips), epochs=self.settings.epochs)

    def forget(self, label: int) -> None:
        super().forget(label)
        self.clips = self.clips.without_class(label)

    def memory(self) -> Memory:
        paper = paper_bytes(len(self.clips) * self.shape.frames, self.shape.width)
        return Memory(episodic=stored_bytes(self.clips.arrays()), paper=paper)

    def state(self) -> State:
        return super().state() | {"episodic": self.clips.arrays()}

    def load_state(self, state: State) -> None:
        super().load_state(state)
        self.clips = Exemplars(**state["episodic"])
