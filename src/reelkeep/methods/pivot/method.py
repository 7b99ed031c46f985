"""PIVOT (Algorithm 2): spatial and temporal prompts for each task, and a selector among them."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from reelkeep.core.arrays import Ints, State
from reelkeep.core.results import Memory
from reelkeep.data.feature_files.stored_rows import Rows
from reelkeep.memory.videos import VideoStore
from reelkeep.methods.fitting import fit_resumably
from reelkeep.methods.pivot.no_prompts import NearestText, NoPrompts
from reelkeep.methods.pivot.prompts import PromptBank, TaskPrompts, TwoPasses, draw_prompts
from reelkeep.methods.scoring import score
from reelkeep.methods.settings.pivot import PivotSettings
from reelkeep.methods.task import Task
from reelkeep.methods.video_replay import Mixture, write_videos
from reelkeep.training.accumulate import in_micro_batches


class Pivot(NoPrompts[PivotSettings]):
    settings_type = PivotSettings
    bank: PromptBank

    def learn(self, task: Task) -> None:
        self.prepare(task)
        if not task.index:
            self.bank = PromptBank()
        self.train_encoder(task, Mixture(task, VideoStore(), self.shape.frames))  # phase 1
        # A known class keeps its first task's prompts, which never change.
        if len(rows := np.flatnonzero(task.labels >= len(self.bank.owners))):
            self._train_prompts(task, rows)  # phase 2
        if task.index or self.settings.rehearse_first_task:
            self._replay(task, Mixture(task, self.store, self.shape.frames))  # phase 3
        write_videos(self.store, task, self.settings, self.shape.frames)

    def _new_prompts(self, task: Task) -> TaskPrompts:
        tokens, spatial, temporal = self.settings.prompt_tokens, None, None
        if self.settings.warm_start:
            spatial, temporal = self.backbone.first_token(), self.encoder.first_token()
        with task.seeded("new prompts", self.device):
            return TaskPrompts(
                draw_prompts(tokens, self.shape.width, spatial),
                draw_prompts(tokens, self.keys.shape[1], temporal),
            ).to(self.device)

    def _train_prompts(self, task: Task, rows: Ints) -> None:
        s, own = self.settings, self._new_prompts(task)
        self.bank.grow(task.class_count, own)
        if len(set(task.labels[rows])) == 1:
            own.requires_grad_(False)
            return

        def loss(batch: Ints, random: np.random.Generator) -> Tensor:
            clips, views = rows[batch], random.integers(1 + task.views, size=len(batch))

            def encode(micro_batch: Ints) -> Tensor:
                frames = task.frames(clips[micro_batch], views[micro_batch])
                return self.backbone.encode(
                    frames, prompts=own.spatial.expand(len(micro_batch), -1, -1)
                )

            features = in_micro_batches(
                encode, (len(batch), *self.shape), self.backbone.clips_at_once, self.device
            )
            return self.loss(self.encoder(features, own.temporal[None]), task.labels[clips])

        # Passes through the encoder cost too much to repeat just because a task is small.
        changes = {"epochs": s.prompt_epochs or s.epochs, "learning_rate": s.prompt_rate}
        settings = s.model_copy(update=changes | {"epoch_steps": 1, "tiny_epoch_steps": 1})
        self.encoder.requires_grad_(False)
        fit_resumably(
            task,
            "prompts",
            [own],
            loss,
            clips=len(rows),
            settings=settings,
            device=self.device,
            rate_name="prompt_rate",
        )
        self.encoder.requires_grad_(True)
        own.requires_grad_(False)

    def _replay(self, task: Task, clips: Mixture) -> None:
        if len(set(clips.labels)) == 1:
            return
        # All prompts are frozen now, so each view of a clip is encoded once per selected task.
        encoded: dict[tuple[int, int, int], Tensor] = {}
        lifted = clips.lifted(self.settings.small_classes)
        selector = NearestText(self.encoder, self.keys)

        def encode(wanted: Ints) -> Tensor:
            rows, views, tasks = wanted.T
            spatial, _ = self.bank.of(tasks)
            return self.backbone.encode(clips.frames(rows, views), prompts=spatial)

        def loss(places: Ints, random: np.random.Generator) -> Tensor:
            batch = lifted[places]
            views, labels = clips.draw_views(batch, random), clips.labels[batch]
            plain = self.tensor(clips.features(batch, views))
            with torch.no_grad():
                tasks = self.bank.select(selector.eval()(plain)[0])
                keys = list(zip(batch.tolist(), views.tolist(), tasks.tolist(), strict=True))
                if new := [key for key in dict.fromkeys(keys) if key not in encoded]:
                    wanted, shape = np.array(new), (len(new), *self.shape)
                    features = in_micro_batches(
                        lambda micro_batch: encode(wanted[micro_batch]),
                        shape,
                        self.backbone.clips_at_once,
                        self.device,
                    )
                    encoded.update(zip(new, features.cpu(), strict=True))
            prompted = torch.stack([encoded[key] for key in keys]).to(self.device)
            with_prompts = self.encoder.train()(prompted, self.bank.of(tasks)[1])
            return self.loss(with_prompts, labels) + self.loss(self.encoder(plain), labels)

        fit_resumably(
            task,
            "replay",
            [self.encoder],
            loss,
            clips=len(lifted),
            settings=self.settings,
            device=self.device,
        )

    def predictor(self) -> nn.Module:
        return TwoPasses(NearestText(self.encoder, self.keys), self.bank, self.backbone)

    def selects_own_task(self, features: Rows, labels: Ints) -> NDArray[np.bool_]:
        scores = score(NearestText(self.encoder, self.keys), features, self.device)
        return np.equal(self.bank.select(torch.tensor(scores)), self.bank.owners[labels])

    def forget(self, label: int) -> None:
        super().forget(label)
        self.bank.remove_class(label)

    def prompt_values(self) -> int:
        return sum(values.numel() for values in self.bank.parameters())

    def memory(self) -> Memory:
        without = super().memory()
        prompts = sum(array.nbytes for array in self.bank.arrays().values())
        return replace(without, semantic=without.semantic + prompts)

    def state(self) -> State:
        return super().state() | {"prompts": self.bank.arrays()}

    def load_state(self, state: State) -> None:
        super().load_state(state)
        self.bank = PromptBank.from_arrays(state["prompts"]).to(self.device)
