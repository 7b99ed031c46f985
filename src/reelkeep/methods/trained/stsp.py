"""Our reading of STSP (Cheng et al., 2024), of which only a description is known.

A class is a subspace, and updates stay in the null space of earlier tasks' inputs. All formulas
here are guesses. docs/trained.md says what the description gives.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, unfold

from reelkeep.core.arrays import Arrays, Ints, State
from reelkeep.core.results import Memory
from reelkeep.memory.accounting import stored_bytes
from reelkeep.methods.settings.trained import StspSettings
from reelkeep.methods.task import Task
from reelkeep.methods.trained.base import Batch, TrainedMethod
from reelkeep.methods.trained.clips import TrainingClips
from reelkeep.nn.frame_classifiers import SubspaceClassifier


def held_directions(covariance: Tensor, null_share: float) -> Tensor:
    """Return the eigenvectors (width, count) that lie outside the null space."""
    energies, vectors = torch.linalg.eigh(covariance)  # The weakest come first.
    energies = energies.clamp(min=0)
    held: Tensor = vectors[:, energies.cumsum(0) > null_share * energies.sum()]
    return held


def principal_directions(features: Tensor, count: int) -> Tensor:
    """Return the `count` directions that hold most of the frames, or zeros for want of frames."""
    vectors: Tensor = torch.linalg.svd(normalize(features.flatten(0, 1)), full_matrices=False).Vh
    return torch.cat([vectors, vectors.new_zeros(count, vectors.shape[1])])[:count]


class Stsp(TrainedMethod[StspSettings]):
    settings_type = StspSettings
    classifier: SubspaceClassifier
    covariances: Arrays  # By convolution's number: the sum of its input patches' outer products.

    def new_classifier(self) -> SubspaceClassifier:
        return SubspaceClassifier(self.shape.width, self.settings.basis)

    def learn(self, task: Task) -> None:
        settings, clips = self.settings, TrainingClips(self.backbone, task)
        self._known, self._held = self.prepare(task), {}
        if task.index:
            self.network.let_norms_learn("frozen")
            for number, layer in enumerate(self.network.convolutions):
                covariance = torch.tensor(self.covariances[str(number)], device=self.device)
                self._held[layer] = held_directions(covariance, settings.null_share)
        self._fit_new_bases(task, clips, "first bases")

        # The classes weigh the same, or a large one's subspace would swallow a small one's.
        shares = len(task) / len(task.classes) / np.bincount(task.labels)[task.labels]
        weights = torch.tensor(shares, dtype=torch.float32, device=self.device)

        def loss(batch: Batch) -> Tensor:
            within, between = self.classifier.overlaps()
            penalty = settings.within * within + settings.between * between
            losses = cross_entropy(batch.logits, batch.labels, reduction="none")
            return (weights[batch.rows] * losses).mean() + penalty

        self.fit(task, clips, loss)
        # Training sees no old clip, so it lets the new bases take more of the direction that all
        # features share than the old ones have. They would then win every clip.
        self._fit_new_bases(task, clips, "final bases")
        self._add_covariances(task, clips)

    def _fit_new_bases(self, task: Task, clips: TrainingClips, stage: str) -> None:
        bases, new = self.classifier.bases.detach(), range(self._known, task.class_count)
        for label, features in self.features_by_class(task, clips, new, stage):
            bases[label] = principal_directions(features, self.settings.basis)

    @contextmanager
    def constrained(self) -> Iterator[None]:
        """Correct the update itself, so that momentum and weight decay are confined too."""
        bases = self.classifier.weight.detach()[: self._known]
        old_bases, before = bases.clone(), [layer.weight.detach().clone() for layer in self._held]
        yield
        bases.copy_(old_bases)
        for (layer, held), old in zip(self._held.items(), before, strict=True):
            weight = layer.weight.detach()
            weight -= ((weight - old).flatten(1) @ held @ held.T).view_as(weight)

    @torch.no_grad()
    def _add_covariances(self, task: Task, clips: TrainingClips) -> None:
        layers = self.network.convolutions
        widths = [layer.weight[0].numel() for layer in layers]
        totals = [torch.zeros(width, width, device=self.device) for width in widths]

        def add_patches(total: Tensor, layer: nn.Conv2d, inputs: tuple[Tensor]) -> None:
            assert not isinstance(layer.padding, str)
            patches = unfold(inputs[0].float(), layer.kernel_size, 1, layer.padding, layer.stride)
            rows = patches.mT.flatten(0, 1)
            total.addmm_(rows.T, rows)  # In place, it stays in float32 under mixed precision.

        def add(rows: Ints) -> None:
            self.network(clips.plain(rows))

        with ExitStack() as stack:
            for layer, total in zip(layers, totals, strict=True):
                stack.enter_context(layer.register_forward_pre_hook(partial(add_patches, total)))
            self.add_up(task, "covariances", totals, add, len(clips))
        earlier = self.covariances if task.index else {}
        self.covariances = {
            str(n): total.cpu().numpy() + earlier.get(str(n), 0) for n, total in enumerate(totals)
        }

    def memory(self) -> Memory:
        size = stored_bytes(self.covariances)
        return Memory(statistics=size, paper=size)

    def state(self) -> State:
        return super().state() | {"covariances": self.covariances}

    def load_state(self, state: State) -> None:
        super().load_state(state)
        self.covariances = state["covariances"]
