"""ESSENTIAL (Lee, Bae, Min, Park and Choi, 2025). Equation numbers are the paper's."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from reelkeep.core.arrays import Arrays, Floats, Ints, State
from reelkeep.core.results import Memory
from reelkeep.memory.accounting import paper_bytes, stored_bytes
from reelkeep.methods.base import RetrievalProbe
from reelkeep.methods.rehearsal import RehearsalMethod
from reelkeep.methods.settings.essential import EssentialSettings
from reelkeep.methods.task import Task
from reelkeep.nn.retrieval import MemoryRetrieval
from reelkeep.nn.time import take_frames, upsample_linear, upsample_nearest
from reelkeep.nn.weights import load_arrays, to_arrays
from reelkeep.training.randomness import own_torch_randomness, seeded

RETRIEVAL = "retrieval."


class Essential(RehearsalMethod[EssentialSettings]):
    settings_type = EssentialSettings
    retrievals: dict[int, Arrays]  # Each task's MR module and prompt, frozen.

    def train_task(self, task: Task) -> None:
        with task.seeded("retrieval", self.device):
            retrieval = self._new_retrieval()
            if self.settings.anchor:
                with torch.no_grad():
                    retrieval.prompt.mul_(0.02)
                    retrieval.attention.output.weight.zero_()
                    retrieval.get_parameter("ffn.3.weight").zero_()
        alpha, beta = self.settings.alpha, self.settings.beta

        def loss(batch: Ints, random: np.random.Generator) -> Tensor:
            dense = self.head.place(self.tensor(task.random_views(batch, random)))
            frames = self.tensor(self.sparse_frames(len(batch), random))
            retrieved = self._retrieve(retrieval, take_frames(dense, frames), frames)
            clip = self.head.embed(dense)
            action = self.local_cross_entropy(self.head.classifier(clip), task, batch)
            # Means, where the paper writes sums, which would drown the cross-entropy.
            static = mse_loss(retrieved, dense)  # equation 8
            temporal = mse_loss(self.head.embed(retrieved), clip)  # equation 9
            return action + alpha * static + beta * temporal  # equation 10

        epochs = self.settings.epochs
        self.fit(task, "training", loss, clips=len(task), epochs=epochs, also=[retrieval])
        self.retrievals = (self.retrievals if task.index else {}) | {
            task.index: to_arrays(retrieval)
        }

    def write_memory(self, task: Task) -> None:
        super().write_memory(task)
        self._drop_unused_retrievals()

    def rehearsal_inputs(self) -> Callable[[Ints], list[Tensor]]:
        # The MR modules are frozen, so each exemplar is retrieved once for the whole stage.
        retrieved = torch.empty(len(self.exemplars), *self.shape, device=self.device)
        for task in self.retrievals:
            rows = np.flatnonzero(self.exemplars.tasks == task)
            retrieved[self.tensor(rows)] = self.retrieve(task, *self.stored(rows))

        def inputs(rows: Ints) -> list[Tensor]:
            sparse = [self.stored(rows)[0]] if self.settings.sparse_loss else []
            return [retrieved[self.tensor(rows)], *sparse]

        return inputs

    @torch.no_grad()
    def retrieve(self, task: int, sparse: Tensor, frames: Tensor) -> Tensor:
        """Dense features from a task's frozen MR module. Both sides include positions."""
        with own_torch_randomness(self.device):
            retrieval = self._new_retrieval().eval()
        load_arrays(retrieval, self.retrievals[task])
        return self._retrieve(retrieval, sparse, frames)

    @torch.no_grad()
    def probe_retrieval(
        self, task: int, features: Floats, labels: Ints, seed: int
    ) -> RetrievalProbe:
        with seeded(seed, task, "retrieval", self.device) as random:
            retrieval = self._new_retrieval().eval()
            frames = self.tensor(self.sparse_frames(len(features), random))
        before, plain = retrieval.prompt.clone(), self.tensor(features)
        load_arrays(retrieval, self.retrievals[task])
        dense = self.head.place(plain)
        sparse = take_frames(dense, frames)
        upsampled = upsample_nearest(take_frames(plain, frames), frames, self.shape.frames)
        retrieved, after = self._retrieve(retrieval, sparse, frames), retrieval.prompt.clone()
        retrieval.prompt.copy_(before)
        at_random = self._retrieve(retrieval, sparse, frames)
        parts = dense, self.head.place(upsampled), retrieved, at_random, sparse, before, after
        return RetrievalProbe(*(part.cpu().numpy() for part in parts))

    def forget(self, label: int) -> None:
        super().forget(label)
        self._drop_unused_retrievals()

    def memory(self) -> Memory:
        prompts = sum(arrays["prompt"].nbytes for arrays in self.retrievals.values())
        exemplars, tasks = len(self.exemplars), len(self.retrievals)
        return Memory(
            episodic=stored_bytes(self.exemplars.arrays()),
            semantic=prompts,
            retrieval=stored_bytes(*self.retrievals.values()) - prompts,
            paper=paper_bytes(exemplars, self.stored_frames, tasks, *self.shape),
        )

    def state(self) -> State:
        return super().state() | {f"{RETRIEVAL}{task}": a for task, a in self.retrievals.items()}

    def load_state(self, state: State) -> None:
        super().load_state(state)
        self.retrievals = {
            int(name.removeprefix(RETRIEVAL)): arrays
            for name, arrays in state.items()
            if name.startswith(RETRIEVAL)
        }

    def _retrieve(self, retrieval: MemoryRetrieval, sparse: Tensor, frames: Tensor) -> Tensor:
        dense: Tensor = retrieval(sparse)
        if self.settings.anchor:
            return dense + upsample_linear(sparse, frames, self.shape.frames)
        return dense

    def _new_retrieval(self) -> MemoryRetrieval:
        s = self.settings
        return MemoryRetrieval(*self.shape, s.heads, s.drop_path, s.retrieval_rank).to(self.device)

    def _drop_unused_retrievals(self) -> None:
        used = set(self.exemplars.tasks.tolist())
        self.retrievals = {task: a for task, a in self.retrievals.items() if task in used}
