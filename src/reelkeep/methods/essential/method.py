"""Training with the MR module, and rehearsal through it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from reelkeep.core.arrays import Floats, Ints, State, in_chunks
from reelkeep.core.results import Memory
from reelkeep.core.spec import FeatureShape
from reelkeep.memory.accounting import stored_bytes
from reelkeep.memory.selection import uniform_frames
from reelkeep.methods.diagnostics import RetrievalProbe
from reelkeep.methods.essential.bank import Owner, RetrievalBank, Retriever
from reelkeep.methods.essential.predictors import ThroughRetrieval, WithStatistics
from reelkeep.methods.gist import Gist
from reelkeep.methods.rehearsal import RehearsalMethod
from reelkeep.methods.resident import ResidentFeatures
from reelkeep.methods.settings.essential import EssentialSettings
from reelkeep.methods.task import Task
from reelkeep.nn.time import take_frames, upsample_nearest
from reelkeep.training.randomness import generator, own_torch_randomness


class Essential(RehearsalMethod[EssentialSettings]):
    settings_type = EssentialSettings

    def __init__(
        self, settings: EssentialSettings, shape: FeatureShape, device: torch.device
    ) -> None:
        super().__init__(settings, shape, device)
        self.bank = RetrievalBank(settings, shape, {})
        self.gist = Gist(settings, shape, device) if settings.statistics else None

    def train_task(self, task: Task) -> None:
        with task.seeded("retrieval", self.device):
            retriever = self.bank.take(task.index, task.classes, task.seed).to(self.device)
        alpha, beta = self.settings.alpha, self.settings.beta
        resident = ResidentFeatures(task, self.shape, self.device)

        def loss(batch: Ints, random: np.random.Generator) -> Tensor:
            features = resident.random_views(batch, random)
            dense = self.head.place(features)
            frames = self.tensor(self._training_frames(features, random))
            retrieved = retriever(take_frames(dense, frames), frames, task.labels[batch])
            clip = self.head.embed(dense)
            action = self.local_cross_entropy(self.head.classifier(clip), task, batch)
            # Means, where the paper writes sums, which would drown the cross-entropy. A prompt of
            # another length than the clip has no static loss.
            same_length = retrieved.shape == dense.shape
            static = mse_loss(retrieved, dense) if same_length else 0  # equation 8
            temporal = mse_loss(self.head.embed(retrieved), clip)  # equation 9
            return action + alpha * static + beta * temporal  # equation 10

        self.fit(
            task, "training", loss, clips=len(task), epochs=self.settings.epochs, also=[retriever]
        )
        self.bank.put(retriever)

    def write_memory(self, task: Task) -> None:
        super().write_memory(task)
        self.bank.keep_only(self.exemplars.tasks, self.exemplars.labels)
        if self.gist:
            self.gist.learn(task)

    def rehearsal_logits(self) -> Callable[[Ints], list[Tensor]]:
        retrieved = self._retrieve_memory()

        def logits(rows: Ints) -> list[Tensor]:
            sparse = [self.head.classify(*self.stored(rows))] if self.settings.sparse_loss else []
            return [self.head.classify(retrieved[self.tensor(rows)]), *sparse]

        return logits

    def predictor(self) -> nn.Module:
        predictor: nn.Module = self.head
        if self.settings.retrieve_at_inference:
            frames = uniform_frames(self.shape.frames, self.stored_frames)
            predictor = ThroughRetrieval(self.head, self._frozen(0, np.zeros(1, int)), frames)
        if self.gist:
            predictor = WithStatistics(predictor, self.gist.predictor(), self.settings.head_weight)
        return predictor.to(self.device)

    @torch.no_grad()
    def probe_retrieval(
        self, task: int, features: Floats, labels: Ints, seed: int
    ) -> RetrievalProbe:
        retriever, plain = self._frozen(task, labels), self.tensor(features)
        frames = self.tensor(self.sparse_frames(features, generator(seed, task, "probe")))
        dense = self.head.place(plain)
        sparse = take_frames(dense, frames)
        nearest = upsample_nearest(take_frames(plain, frames), frames, self.shape.frames)
        retrieved, after = retriever(sparse, frames, labels), retriever.prompt(labels[:1])
        for name, prompt in retriever.prompts.items():
            prompt.copy_(torch.tensor(self.bank.new_prompt(Owner.parse(name), seed)))
        before = retriever.prompt(labels[:1])
        return RetrievalProbe(
            dense=dense.cpu().numpy(),
            upsampled=self.head.place(nearest).cpu().numpy(),
            retrieved=retrieved.cpu().numpy(),
            retrieved_with_random_prompt=None
            if before is None
            else retriever(sparse, frames, labels).cpu().numpy(),
            sparse=sparse.cpu().numpy(),
            prompt_before=None if before is None else before[0].cpu().numpy(),
            prompt_after=None if after is None else after[0].cpu().numpy(),
        )

    def forget(self, label: int) -> None:
        super().forget(label)
        self.bank.remove_class(label)
        self.bank.keep_only(self.exemplars.tasks, self.exemplars.labels)
        if self.gist:
            self.gist.forget(label)

    def memory(self) -> Memory:
        episodic, prompts = super().memory(), sum(p.nbytes for p in self.bank.prompts.values())
        return replace(
            episodic,
            semantic=prompts,
            retrieval=stored_bytes(*self.bank.networks.values()),
            statistics=self.gist.memory().statistics if self.gist else 0,
            paper=episodic.paper + prompts,
        )

    def state(self) -> State:
        return super().state() | self.bank.state() | (self.gist.state() if self.gist else {})

    def load_state(self, state: State) -> None:
        super().load_state(state)
        self.bank = RetrievalBank(self.settings, self.shape, state)
        if self.gist:
            self.gist.load_state(state)

    def _training_frames(self, features: Tensor, random: np.random.Generator) -> Ints:
        if self.settings.retrieval_input == "dense":
            return np.tile(np.arange(self.shape.frames), (len(features), 1))
        return self.sparse_frames(features, random)

    @torch.no_grad()
    def _retrieve_memory(self) -> Tensor:
        """The MR modules are frozen, so each exemplar is retrieved once for the whole rehearsal."""
        tasks, labels = self.exemplars.tasks, self.exemplars.labels
        length = self.settings.prompt_length or self.shape.frames
        retrieved = torch.empty(len(tasks), length, self.shape.width, device=self.device)
        for task in np.unique(tasks):
            own = np.flatnonzero(tasks == task)
            retriever = self._frozen(task, labels[own])
            for rows in in_chunks(own):
                retrieved[self.tensor(rows)] = retriever(*self.stored(rows), labels[rows])
        return retrieved

    def _frozen(self, task: int, labels: Ints) -> Retriever:
        with own_torch_randomness(self.device):
            return self.bank.take(task, np.unique(labels)).eval().to(self.device)
