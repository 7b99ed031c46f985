"""The alternative retrieval modules that the ESSENTIAL paper compares in Table 3 (b)."""

from torch import Tensor, nn

from reelkeep.nn.layers import linear, prepend
from reelkeep.nn.retrieval import MemoryRetrieval
from reelkeep.nn.time import upsample_linear, upsample_nearest


class SelfAttentionRetrieval(MemoryRetrieval):
    """Prompt and sparse features attend to each other; only the prompt's outputs are kept."""

    def forward(self, prompt: Tensor, sparse: Tensor, frames: Tensor) -> Tensor:
        return super().forward(prompt, prepend(prompt, sparse), frames)


class AddRetrieval(nn.Module):
    def forward(self, prompt: Tensor, sparse: Tensor, frames: Tensor) -> Tensor:
        return prompt + upsample_nearest(sparse, frames, prompt.shape[1])


class MultiplyRetrieval(nn.Module):
    def forward(self, prompt: Tensor, sparse: Tensor, frames: Tensor) -> Tensor:
        return prompt * upsample_nearest(sparse, frames, prompt.shape[1])


class InterpolationRetrieval(nn.Module):
    def __init__(self, length: int) -> None:
        super().__init__()
        self.length = length

    def forward(self, prompt: None, sparse: Tensor, frames: Tensor) -> Tensor:
        return upsample_linear(sparse, frames, self.length)


class MlpRetrieval(nn.Module):
    """A three-layer MLP on flattened features. The paper gives no hidden size, so it is d."""

    def __init__(self, stored_frames: int, length: int, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Flatten(),
            linear(stored_frames * width, width),
            nn.GELU(),
            linear(width, width),
            nn.GELU(),
            linear(width, length * width),
            nn.Unflatten(1, (length, width)),
        )

    def forward(self, prompt: None, sparse: Tensor, frames: Tensor) -> Tensor:
        dense: Tensor = self.layers(sparse)
        return dense
