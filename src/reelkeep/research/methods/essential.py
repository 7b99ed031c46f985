"""ESSENTIAL, with the MR modules and prompts of its tasks.

Equation and table numbers are the paper's. The MR module's layers are in `nn.retrieval`.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from reelkeep.core.arrays import (
    Arrays,
    Floats,
    Ints,
    State,
    in_chunks,
    stored_bytes,
    uniform_frames,
)
from reelkeep.core.results import Memory
from reelkeep.core.settings import SourceSpec
from reelkeep.core.spec import FeatureShape
from reelkeep.model.gist import Gist, part_names
from reelkeep.research.methods.diagnostics import RetrievalProbe
from reelkeep.research.methods.head_method import ResidentFeatures
from reelkeep.research.methods.replay import RehearsalMethod
from reelkeep.research.methods.task import Task
from reelkeep.research.nn.head import Head
from reelkeep.research.nn.layers import load_arrays, take_frames, to_arrays, upsample_nearest
from reelkeep.research.nn.retrieval import (
    AddRetrieval,
    AnchoredRetrieval,
    InterpolationRetrieval,
    MemoryRetrieval,
    MlpRetrieval,
    MultiplyRetrieval,
    SelfAttentionRetrieval,
)
from reelkeep.research.settings.features import EssentialGistSettings, EssentialSettings, Scope
from reelkeep.research.training.randomness import generator, own_torch_randomness

SHARED = -1
MODULE_PART, PROMPT_PART = "retrieval.", "semantic"


class Essential(RehearsalMethod[EssentialSettings]):
    """ESSENTIAL (Lee, Bae, Min, Park and Choi, 2025): rehearsal on retrieved dense features.

    Episodic memory keeps the features of a few steps of each exemplar, and semantic memory a prompt
    for each task. While a task is learned, its memory retrieval (MR) module learns to recover a
    clip's dense features from those two. The head is then rehearsed on what the frozen MR modules
    retrieve from all exemplars.
    """

    settings_type = EssentialSettings

    def __init__(
        self, settings: EssentialSettings, shape: FeatureShape, device: torch.device
    ) -> None:
        super().__init__(settings, shape, device)
        self.bank = RetrievalBank(settings, shape, {})
        source = SourceSpec(streams=shape.streams)
        self.gist = Gist("gist", settings, source) if settings.statistics else None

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
            self.gist = self.gist.learned(task)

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
            predictor = WithStatistics(
                predictor, self.gist.torch_module(), self.settings.head_weight
            )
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

        def redraw_prompts(stage: str) -> None:
            for name, prompt in retriever.prompts.items():
                prompt.copy_(torch.tensor(self.bank.new_prompt(Owner.parse(name), seed, stage)))

        redraw_prompts("prompt")
        before = retriever.prompt(labels[:1])
        # A prompt moves little in training, so its first value would retrieve almost as well.
        redraw_prompts("control")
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
            self.gist = self.gist.without_class(label)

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
        return super().state() | self.bank.state() | (self.gist.state if self.gist else {})

    def load_state(self, state: State) -> None:
        super().load_state(state)
        self.bank = RetrievalBank(self.settings, self.shape, state)
        if self.gist:
            self.gist = replace(self.gist, state={n: state[n] for n in part_names(self.shape)})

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

    def _frozen(self, task: int, labels: Ints) -> "Retriever":
        with own_torch_randomness(self.device):
            return self.bank.take(task, np.unique(labels)).eval().to(self.device)


class EssentialGist(Essential):
    """Our hybrid, which the paper does not have: gist's class statistics join in predicting."""

    settings_type = EssentialGistSettings


class Owner(NamedTuple):
    """The task and class that a module or prompt belongs to; SHARED stands for all of them."""

    task: int
    label: int

    @classmethod
    def of(cls, scope: Scope, task: int, label: int) -> Self:
        return cls(
            SHARED if scope == "global" else int(task), int(label) if scope == "class" else SHARED
        )

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*map(int, text.split("_")))

    def __str__(self) -> str:
        return f"{self.task}_{self.label}"


class Retriever(nn.Module):
    """The MR modules and prompts that one task's clips use, as a module that can be run."""

    def __init__(self, settings: EssentialSettings, task: int) -> None:
        super().__init__()
        self.settings, self.task = settings, task
        self.networks = nn.ModuleDict()
        self.prompts = nn.ParameterDict()

    def forward(self, sparse: Tensor, frames: Tensor, labels: Ints) -> Tensor:
        owners = [str(Owner.of(self.settings.retrieval_scope, self.task, c)) for c in labels]
        groups = [np.flatnonzero(np.array(owners) == owner) for owner in dict.fromkeys(owners)]
        if len(groups) == 1:
            dense: Tensor = self.networks[owners[0]](self.prompt(labels), sparse, frames)
            return dense
        parts = [self(sparse[rows], frames[rows], labels[rows]) for rows in groups]
        return torch.cat(parts)[np.concatenate(groups).argsort()]

    def prompt(self, labels: Ints) -> Tensor | None:
        """Return one prompt per clip, or a single one if they all share it."""
        if not self.settings.uses_prompts:
            return None
        owners = [str(Owner.of(self.settings.prompt_scope, self.task, c)) for c in labels]
        return torch.stack(
            [self.prompts[o] for o in (owners if len(set(owners)) > 1 else owners[:1])]
        )


class RetrievalBank:
    """Stores all MR modules and prompts as arrays. Only one task's are ever on the device."""

    def __init__(self, settings: EssentialSettings, shape: FeatureShape, state: State) -> None:
        self.settings, self.shape = settings, shape
        self.networks: dict[Owner, Arrays] = {
            Owner.parse(name.removeprefix(MODULE_PART)): arrays
            for name, arrays in state.items()
            if name.startswith(MODULE_PART)
        }
        self.prompts = {Owner.parse(name): p for name, p in state.get(PROMPT_PART, {}).items()}

    def take(self, task: int, labels: Iterable[int], seed: int = 0) -> Retriever:
        """Build the retriever for these classes of a task, initialising any missing parts."""
        retriever = Retriever(self.settings, task)
        for label in labels:
            owner = Owner.of(self.settings.retrieval_scope, task, label)
            if str(owner) not in retriever.networks:
                retriever.networks[str(owner)] = network = self._new_network()
                if owner in self.networks:
                    load_arrays(network, self.networks[owner])
            if self.settings.uses_prompts:
                owner = Owner.of(self.settings.prompt_scope, task, label)
                prompt = (
                    self.prompts[owner] if owner in self.prompts else self.new_prompt(owner, seed)
                )
                retriever.prompts[str(owner)] = nn.Parameter(torch.tensor(prompt))
        return retriever

    def put(self, retriever: Retriever) -> None:
        for name, network in retriever.networks.items():
            if arrays := to_arrays(network):
                self.networks[Owner.parse(name)] = arrays
        self.prompts |= {Owner.parse(name): p for name, p in to_arrays(retriever.prompts).items()}

    def new_prompt(self, owner: Owner, seed: int, stage: str = "prompt") -> Floats:
        shape = self.settings.prompt_length or self.shape.frames, self.shape.width
        return generator(seed, 0, f"{stage} {owner}").random(shape, np.float32)

    def keep_only(self, tasks: Ints, labels: Ints) -> None:
        """Drop the modules and prompts that no exemplar with these tasks and labels uses."""
        pairs = set(zip(tasks.tolist(), labels.tolist(), strict=True))
        networks = {Owner.of(self.settings.retrieval_scope, *pair) for pair in pairs}
        prompts = {Owner.of(self.settings.prompt_scope, *pair) for pair in pairs}
        self.networks = {owner: a for owner, a in self.networks.items() if owner in networks}
        self.prompts = {owner: p for owner, p in self.prompts.items() if owner in prompts}

    def remove_class(self, label: int) -> None:
        """Drop a class's own modules and prompts. Higher labels move down by one."""

        def moved(owner: Owner) -> Owner:
            return Owner(owner.task, owner.label - (owner.label > label))

        self.networks = {moved(o): a for o, a in self.networks.items() if o.label != label}
        self.prompts = {moved(o): p for o, p in self.prompts.items() if o.label != label}

    def state(self) -> State:
        state = {f"{MODULE_PART}{owner}": arrays for owner, arrays in self.networks.items()}
        return state | {PROMPT_PART: {str(owner): p for owner, p in self.prompts.items()}}

    def _new_network(self) -> nn.Module:
        s, (frames, width) = self.settings, self.shape
        attention = width, s.heads, s.drop_path, s.retrieval_rank
        match s.retrieval:
            case "cross-attention":
                return MemoryRetrieval(*attention)
            case "anchored":
                return AnchoredRetrieval(*attention)
            case "self-attention":
                return SelfAttentionRetrieval(*attention)
            case "mlp":
                return MlpRetrieval(s.budget(frames).stored_frames, frames, width)
            case "interpolation":
                return InterpolationRetrieval(frames)
            case "add":
                return AddRetrieval()
            case "multiply":
                return MultiplyRetrieval()


class WithStatistics(nn.Module):
    """Adds the head's logits, times `head_weight`, to those of the class statistics."""

    def __init__(self, head: nn.Module, statistics: nn.Module, head_weight: float) -> None:
        super().__init__()
        self.head, self.statistics, self.head_weight = head, statistics, head_weight

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        logits, embedding = self.statistics(features)
        return logits + self.head_weight * self.head(features)[0], embedding


class ThroughRetrieval(nn.Module):
    """Classifies what the global MR module retrieves from the steps in `frames` (Table 10)."""

    frames: Tensor

    def __init__(self, head: Head, retriever: Retriever, frames: Ints) -> None:
        super().__init__()
        self.head, self.retriever = head, retriever
        self.register_buffer("frames", torch.tensor(frames))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        sparse, frames = (
            self.head.place(features)[:, self.frames],
            self.frames.expand(len(features), -1),
        )
        embedding = self.head.embed(self.retriever(sparse, frames, np.zeros(len(features), int)))
        return self.head.classifier(embedding), embedding
