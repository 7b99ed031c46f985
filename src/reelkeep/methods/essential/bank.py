"""The memory retrieval (MR) modules and semantic prompts of all tasks, and their owners."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from reelkeep.core.arrays import Arrays, Floats, Ints, State
from reelkeep.core.spec import FeatureShape
from reelkeep.methods.settings.essential import EssentialSettings, Scope
from reelkeep.nn import retrieval_variants as variants
from reelkeep.nn.retrieval import AnchoredRetrieval, MemoryRetrieval
from reelkeep.nn.weights import load_arrays, to_arrays
from reelkeep.training.randomness import generator

SHARED = -1
MODULE_PART, PROMPT_PART = "retrieval.", "semantic"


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

    def new_prompt(self, owner: Owner, seed: int) -> Floats:
        shape = self.settings.prompt_length or self.shape.frames, self.shape.width
        return generator(seed, 0, f"prompt {owner}").random(shape, np.float32)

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
                return variants.SelfAttentionRetrieval(*attention)
            case "mlp":
                return variants.MlpRetrieval(s.budget(frames).stored_frames, frames, width)
            case "interpolation":
                return variants.InterpolationRetrieval(frames)
            case "add":
                return variants.AddRetrieval()
            case "multiply":
                return variants.MultiplyRetrieval()
