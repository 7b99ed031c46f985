"""PIVOT's temporal encoder, and its loss."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from reelkeep.research.nn.layers import INIT_STD, prepend


class PivotEncoder(nn.Module):
    """PIVOT's f_tp, which maps frame features to a unit vector in the text embedding space.

    `projection` and `scale` are the backbone's own, and frozen. With `warm_start`, which the
    published method lacks, the layers start at zero and add to the clip's mean frame, so that
    training starts from zero-shot accuracy and not from chance.
    """

    projection: Tensor
    scale: Tensor

    def __init__(
        self,
        projection: Tensor,
        scale: float,
        width: int,
        *,
        layers: int,
        heads: int,
        hidden: int,
        dropout: float,
        warm_start: bool,
    ) -> None:
        super().__init__()
        self.register_buffer("projection", projection)
        self.register_buffer("scale", torch.tensor([scale]))
        self.warm_start = warm_start
        self.class_token = nn.Parameter(INIT_STD * torch.randn(width))
        self.layers = nn.Sequential()
        for _ in range(layers):
            layer = nn.TransformerEncoderLayer(
                width, heads, hidden, dropout, batch_first=True, norm_first=True
            )
            for last in (layer.self_attn.out_proj, layer.linear2) if warm_start else ():
                nn.init.zeros_(last.weight)
                nn.init.zeros_(last.bias)
            self.layers.append(layer)

    def first_token(self) -> Tensor:
        """Return the class token with its positional encoding added."""
        return self.class_token.detach().cpu() + _sinusoids(1, len(self.class_token))[0]

    def forward(self, features: Tensor, prompts: Tensor | None = None) -> Tensor:
        """Embed each clip as the output of the class token.

        With `prompts` (clips, length, width), the mean of the prompts' outputs is used instead.
        """
        frames = features @ self.projection.T if self.projection.numel() else features
        tokens = prepend(self.class_token[None, None], frames)
        tokens = tokens + _sinusoids(tokens.shape[1], tokens.shape[2]).to(tokens)
        if prompts is not None:
            tokens = prepend(prompts, tokens)
        read = 1 if prompts is None else prompts.shape[1]
        clip = self.layers(tokens)[:, :read].mean(1)
        if self.warm_start:
            clip = clip - tokens[:, :read].mean(1) + frames.mean(1)
        return normalize(clip)


def _sinusoids(length: int, width: int) -> Tensor:
    column = torch.arange(width)
    angles = torch.arange(length)[:, None] / 10_000 ** (column // 2 * 2 / width)
    return torch.where(column % 2 == 0, angles.sin(), angles.cos())


def video_text_loss(clips: Tensor, texts: Tensor, scale: Tensor) -> Tensor:
    """Return the symmetric contrastive loss of a batch in which clip i belongs to text i."""
    logits = scale * clips @ texts.T
    matches = torch.arange(len(logits), device=logits.device)
    return (cross_entropy(logits, matches) + cross_entropy(logits.T, matches)) / 2
