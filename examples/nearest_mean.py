"""A method of one's own: the nearest class mean of a clip's average frame."""

import numpy as np
import torch
from pydantic import Field
from torch.nn.functional import normalize

from reelkeep import Memory, Method, MethodSettings


class NearestMeanSettings(MethodSettings):
    scale: float = Field(default=20, gt=0)  # --set scale=10


class Cosines(torch.nn.Module):
    def __init__(self, sums, scale):
        super().__init__()
        self.register_buffer("directions", scale * normalize(torch.tensor(sums)))

    def forward(self, features):  # (clips, frames, width) -> logits, embeddings
        embeddings = normalize(features.mean(1))
        return embeddings @ self.directions.T, embeddings


class NearestMean(Method):
    settings_type = NearestMeanSettings

    def learn(self, task):
        known = self.sums if task.index else np.zeros((0, self.shape.width), np.float32)
        self.sums = np.pad(known, ((0, task.class_count - len(known)), (0, 0)))
        for label in task.classes:
            rows = np.flatnonzero(task.labels == label)
            self.sums[label] += task.features(rows).mean(1).sum(0)

    def forget(self, label):
        self.sums = np.delete(self.sums, label, 0)

    def predictor(self):
        return Cosines(self.sums, self.settings.scale).to(self.device)

    def memory(self):
        return Memory(statistics=self.sums.nbytes)

    def state(self):
        return {"classes": {"sums": self.sums}}

    def load_state(self, state):
        self.sums = state["classes"]["sums"]
