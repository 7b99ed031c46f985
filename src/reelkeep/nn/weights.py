"""Converting between modules and the NumPy arrays that models store."""

import torch
from torch import nn

from reelkeep.core.arrays import Arrays


def to_arrays(module: nn.Module) -> Arrays:
    return {name: value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def load_arrays(module: nn.Module, arrays: Arrays) -> None:
    module.load_state_dict({name: torch.tensor(value) for name, value in arrays.items()})
