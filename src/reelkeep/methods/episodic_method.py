"""A trained head with stored features beside it, however those are chosen."""

from reelkeep.core.arrays import State
from reelkeep.core.results import Memory
from reelkeep.memory.accounting import paper_bytes, stored_bytes
from reelkeep.memory.episodic import Exemplars
from reelkeep.methods.head_method import HeadMethod, S


class EpisodicMethod(HeadMethod[S]):
    exemplars: Exemplars

    def forget(self, label: int) -> None:
        super().forget(label)
        self.exemplars = self.exemplars.without_class(label)

    def memory(self) -> Memory:
        paper = paper_bytes(self.exemplars.frames.size, self.shape.width)
        return Memory(episodic=stored_bytes(self.exemplars.arrays()), paper=paper)

    def state(self) -> State:
        return super().state() | {"episodic": self.exemplars.arrays()}

    def load_state(self, state: State) -> None:
        super().load_state(state)
        self.exemplars = Exemplars(**state["episodic"])
