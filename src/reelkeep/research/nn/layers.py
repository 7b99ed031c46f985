"""What the networks share: transformer parts, operations along time, and their stored weights."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from reelkeep.core.arrays import Arrays

INIT_STD = 0.02


class CrossAttention(nn.Module):
    """MHCA(LN(queries), LN(context)), ESSENTIAL's equation 4, computed at width `inner`.

    Where `heads` does not divide `inner`, the largest smaller number that does is used.
    """

    def __init__(self, width: int, heads: int, inner: int) -> None:
        super().__init__()
        self.heads = max(count for count in range(1, heads + 1) if inner % count == 0)
        self.query_norm = nn.LayerNorm(width)
        self.context_norm = nn.LayerNorm(width)
        self.query = linear(width, inner)
        self.key = linear(width, inner)
        self.value = linear(width, inner)
        self.output = linear(inner, width)

    def forward(self, queries: Tensor, context: Tensor) -> Tensor:
        """Attend to `context`. `queries` may have a batch size of one, shared by every clip."""
        query, context = (
            self._split(self.query(self.query_norm(queries))),
            self.context_norm(context),
        )
        query = query / query.shape[-1] ** 0.5
        # Attention is written out by hand: for a handful of tokens that is as fast as a fused
        # kernel, and fused kernels have non-deterministic gradients on CUDA.
        attend = self.attend_once if queries.shape[1] == 1 else self.attend
        attended: Tensor = self.output(attend(query, context).transpose(1, 2).flatten(2))
        return attended

    def shares(self, queries: Tensor, context: Tensor) -> Tensor:
        """Return the attention weights, averaged over heads: (clips, queries, tokens)."""
        query, key = self.query(self.query_norm(queries)), self.key(self.context_norm(context))
        scores = self._split(query) @ self._split(key).mT
        shares: Tensor = (scores / (key.shape[-1] // self.heads) ** 0.5).softmax(-1).mean(1)
        return shares

    def attend(self, query: Tensor, context: Tensor) -> Tensor:
        key, value = self._split(self.key(context)), self._split(self.value(context))
        return (query @ key.mT).softmax(-1) @ value

    def attend_once(self, query: Tensor, context: Tensor) -> Tensor:
        """Compute `attend` for one query, reordering the products so that no frame is projected."""
        to_keys, to_values = (
            layer.weight.reshape(self.heads, -1, context.shape[2])
            for layer in (self.key, self.value)
        )
        probes = torch.einsum("chi,hiw->chw", query[:, :, 0], to_keys)
        pooled = (probes @ context.mT).softmax(-1) @ context  # The keys' bias cancels in softmax.
        value = torch.einsum("chw,hiw->chi", pooled, to_values)
        return (value + self.value.bias.reshape(self.heads, -1))[:, :, None]

    def _split(self, tokens: Tensor) -> Tensor:
        by_head = tokens.reshape(*tokens.shape[:2], self.heads, -1)
        return by_head.transpose(1, 2)  # (clips, heads, tokens, inner / heads)


class DropPath(nn.Module):
    """Stochastic depth: during training, drops a residual branch for whole clips."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, branch: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return branch
        return branch * functional.dropout(branch.new_ones(len(branch), 1, 1), self.rate)


def feed_forward(width: int, hidden: int) -> nn.Sequential:
    """Return a pre-norm feed-forward block, FFN(LN(x))."""
    return nn.Sequential(
        nn.LayerNorm(width), linear(width, hidden), nn.GELU(), linear(hidden, width)
    )


def linear(inputs: int, outputs: int, std: float = INIT_STD) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=std)
    nn.init.zeros_(layer.bias)
    return layer


def prepend(tokens: Tensor, frames: Tensor) -> Tensor:
    """Put tokens, which may be the same for every clip, in front of each clip's frames."""
    return torch.cat([tokens.expand(len(frames), -1, -1), frames], 1)


def take_frames(dense: Tensor, frames: Tensor) -> Tensor:
    """Select `frames` (clips, l) from `dense` (clips, L, width), giving (clips, l, width)."""
    return one_hot(frames, dense.shape[1]) @ dense


def one_hot(frames: Tensor, length: int) -> Tensor:
    """One-hot encode indices, to index by a matrix product, whose gradient is deterministic."""
    return (frames[..., None] == torch.arange(length, device=frames.device)).float()


def upsample_nearest(sparse: Tensor, frames: Tensor, length: int) -> Tensor:
    """Upsample `sparse` features, taken at `frames`, to `length` steps by nearest neighbour."""
    times = torch.arange(length, device=frames.device)
    return take_frames(sparse, (times[:, None] - frames[:, None]).abs().argmin(-1))


def upsample_linear(sparse: Tensor, frames: Tensor, length: int) -> Tensor:
    """Upsample as `upsample_nearest` does, but by linear interpolation."""
    times = torch.arange(length, device=frames.device)
    passed = (frames[:, None] <= times[:, None]).sum(-1)  # (clips, length)
    before, after = (passed - 1).clamp(min=0), passed.clamp(max=frames.shape[1] - 1)
    start, end = frames.gather(1, before), frames.gather(1, after)
    share = ((times - start) / (end - start).clamp(min=1)).clamp(0, 1)[..., None]
    return torch.lerp(take_frames(sparse, before), take_frames(sparse, after), share)


def trend(dense: Tensor) -> Tensor:
    """Return each feature's drift over a clip: its first cosine (DCT) coefficient in time."""
    length = dense.shape[1]
    return torch.cos(torch.pi * (torch.arange(length, device=dense.device) + 0.5) / length) @ dense


def to_arrays(module: nn.Module) -> Arrays:
    """Copy a module's weights to the NumPy arrays that a model stores."""
    return {name: value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def load_arrays(module: nn.Module, arrays: Arrays) -> None:
    module.load_state_dict({name: torch.tensor(value) for name, value in arrays.items()})


def off_mps(tensor: Tensor) -> Tensor:
    """Move a tensor from MPS to the CPU, with its gradient, for what torch cannot do on MPS.

    On any other device it stays.
    """
    return tensor.cpu() if tensor.is_mps else tensor
