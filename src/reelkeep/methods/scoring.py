"""Running a predictor."""

import numpy as np
import torch
from torch import nn

from reelkeep.core.arrays import Floats
from reelkeep.data.stored_rows import Rows

BATCH = 32


@torch.inference_mode()
def score(predictor: nn.Module, features: Rows, device: torch.device) -> Floats:
    """Class probabilities (clips, classes), for at least one clip.

    Every batch is padded to one size: matrix products round differently at different sizes, and
    a clip's scores must not depend on its company.
    """
    predictor.eval()
    scores = []
    for start in range(0, len(features), BATCH):
        clips = features[start : start + BATCH]
        batch = torch.zeros(BATCH, *clips.shape[1:], device=device)
        batch[: len(clips)] = torch.tensor(clips)
        logits, _ = predictor(batch)
        scores.append(logits[: len(clips)].cpu().double().softmax(1).numpy())
    return np.concatenate(scores)
