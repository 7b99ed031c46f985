"""iCaRL's and BiC's losses, which their feature forms and their TSN forms share.

`action` is the classification loss, and `before` the old model's logits (clips, old classes).
"""

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy


def icarl(action: Tensor, logits: Tensor, before: Tensor) -> Tensor:
    on_old = logits[:, : before.shape[1]]
    distilled = binary_cross_entropy_with_logits(on_old, before.sigmoid(), reduction="sum")
    return action + distilled / len(on_old)


def bic(action: Tensor, logits: Tensor, before: Tensor, temperature: float) -> Tensor:
    old = before.shape[1]
    distilled = cross_entropy(logits[:, :old] / temperature, (before / temperature).softmax(1))
    share = old / logits.shape[1]
    return share * distilled + (1 - share) * action if share < 1 else (distilled + action) / 2
