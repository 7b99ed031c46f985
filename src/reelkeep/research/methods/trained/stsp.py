"""STSP, which trains its backbone and stores no clip."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, unfold

from reelkeep.core.arrays import Arrays, Ints, State, stored_bytes
from reelkeep.core.errors import SettingsError
from reelkeep.core.results import Memory
from reelkeep.research.methods.task import Task
from reelkeep.research.methods.trained.base import Batch, PixelClips, TrainedMethod
from reelkeep.research.nn.layers import off_mps
from reelkeep.research.nn.video_resnet import SubspaceClassifier
from reelkeep.research.settings.trained import StspSettings

log = logging.getLogger(__name__)

ROUNDING = 1e-4  # A singular value below this share of the largest is taken for rounding error.
VIEWS_PER_VECTOR = 4  # The search for more directions must end: a blank clip's views are alike.


class Stsp(TrainedMethod[StspSettings]):
    """Our reading of STSP (Cheng et al., 2024), of which only a description is known.

    A class is a subspace, and updates stay in the null space of earlier tasks' inputs. All formulas
    here are guesses. docs/research/methods.md says what the description gives.
    """

    settings_type = StspSettings
    classifier: SubspaceClassifier
    covariances: Arrays  # By convolution's number: the sum of its input patches' outer products.

    def new_classifier(self) -> SubspaceClassifier:
        return SubspaceClassifier(self.shape.width, self.settings.basis)

    def learn(self, task: Task) -> None:
        self._check_basis(task)
        settings, clips = self.settings, PixelClips(self.backbone, task)
        self._known, self._held = self.prepare(task), {}
        if task.index:
            self.network.let_norms_learn("frozen")
            for number, layer in enumerate(self.network.convolutions):
                covariance = torch.tensor(self.covariances[str(number)], device=self.device)
                self._held[layer] = held_directions(covariance, settings.null_share)
        self._fit_bases(task, clips, range(self._known, task.class_count), "first bases")

        # The classes weigh the same, so that a large one does not decide the features alone.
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
        self._fit_bases(task, clips, task.classes.tolist(), "final bases")
        self._add_covariances(task, clips)

    def _check_basis(self, task: Task) -> None:
        size = self.settings.basis
        if size >= self.shape.width:
            raise SettingsError(
                f"stsp's basis of {size} would hold every feature.",
                f"Set it below this backbone's width, {self.shape.width}.",
            )
        for label, count in zip(*np.unique(task.labels, return_counts=True), strict=True):
            if (count + task.earlier_clips[label]) * self.backbone.spec.frames < size:
                log.warning(
                    "%r has fewer frames than stsp's basis of %d, so its clips may be taken for "
                    "other classes. Teach it more clips.",
                    *(task.names[label], size),
                )

    @torch.no_grad()
    def _fit_bases(self, task: Task, clips: PixelClips, labels: Sequence[int], stage: str) -> None:
        """Set each basis to its class's principal directions."""
        bases, strengths = self.classifier.bases, self.classifier.singular_values
        size = self.settings.basis
        for label, features in self.features_by_class(task, clips, labels, stage):
            frames = normalize(features.flatten(0, 1))
            if label < self._known:  # The basis stands in for the earlier frames.
                frames = torch.cat([strengths[label, :, None] * bases[label], frames])
            with task.seeded(f"views of class {label}", self.device) as random:
                # A class with a smaller subspace than its rivals' would lose its clips to them.
                for _ in range(VIEWS_PER_VECTOR * size):
                    if torch.linalg.matrix_rank(off_mps(frames), rtol=ROUNDING) >= size:
                        break
                    row = random.choice(np.flatnonzero(clips.labels == label), 1)
                    view = self.network(clips.augmented(row, random, self.settings.mirror))
                    frames = torch.cat([frames, normalize(view.features[0])])
            _, values, vectors = torch.linalg.svd(off_mps(frames), full_matrices=False)
            vectors[values <= ROUNDING * values[0]] = 0  # These would differ from run to run.
            bases[label], strengths[label] = vectors[:size].to(bases), values[:size].to(bases)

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
    def _add_covariances(self, task: Task, clips: PixelClips) -> None:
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


def held_directions(covariance: Tensor, null_share: float) -> Tensor:
    """Return the eigenvectors (width, count) that lie outside the null space."""
    energies, vectors = torch.linalg.eigh(off_mps(covariance))  # The weakest come first.
    energies = energies.clamp(min=0)
    held: Tensor = vectors[:, energies.cumsum(0) > null_share * energies.sum()]
    return held.to(covariance.device)
