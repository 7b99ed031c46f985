"""What lets a stage of training go on after its last finished epoch."""

import json
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from reelkeep.core.arrays import Arrays
from reelkeep.core.ranks import from_first_rank, rank


class Checkpoints:
    """A place for each stage's latest state. This one keeps nothing."""

    def load(self, stage: str) -> Arrays | None:
        return None

    def save(self, stage: str, arrays: Arrays) -> None:
        pass

    def discard(self) -> None:
        pass


@dataclass
class Resumable:
    """A stage's weights, optimiser and generator, with the mean loss of each finished epoch."""

    checkpoints: Checkpoints
    stage: str
    trained: nn.Module
    optimiser: torch.optim.Optimizer
    random: np.random.Generator

    def restore(self) -> list[float]:
        arrays = from_first_rank(None if rank() else self.checkpoints.load(self.stage))
        if arrays is None:
            return []
        notes = json.loads(arrays["notes"].tobytes())
        self.random.bit_generator.state = notes["random"]
        moments: dict[int, dict[str, torch.Tensor]] = {}
        parameters = list(self.trained.parameters())
        for name, values in arrays.items():
            kind, _, number = name.partition(":")
            if kind == "weights":
                parameters[int(number)].detach().copy_(torch.tensor(values))
            elif number:
                moments.setdefault(int(number), {})[kind] = torch.tensor(values)
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        return list(notes["losses"])

    def save(self, losses: list[float]) -> None:
        if rank():
            return
        tensors = {f"weights:{n}": p.detach() for n, p in enumerate(self.trained.parameters())}
        for number, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"{kind}:{number}": v for kind, v in moments.items() if v is not None}
        notes = json.dumps({"random": self.random.bit_generator.state, "losses": losses})
        arrays = {name: values.cpu().numpy() for name, values in tensors.items()}
        self.checkpoints.save(self.stage, arrays | {"notes": np.frombuffer(notes.encode(), "u1")})
