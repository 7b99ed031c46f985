"""Scoring clips with a torch module, so that no clip's scores depend on the others."""

import numpy as np
import torch
from torch import nn

from reelkeep.core.arrays import BATCH, Floats, FramesOf
from reelkeep.core.progress import Progress
from reelkeep.core.ranks import from_all_ranks, rank, rank_count
from reelkeep.data.feature_set import Rows


@torch.inference_mode()
def score(module: nn.Module, features: Rows, device: torch.device) -> Floats:
    """Return class probabilities (clips, classes). There must be at least one clip."""
    module.eval()
    scores = []
    for start in range(0, len(features), BATCH):
        clips = features[start : start + BATCH]
        batch = torch.zeros(BATCH, *clips.shape[1:], device=device)
        batch[: len(clips)] = torch.tensor(clips)
        logits, _ = module(batch)
        scores.append(logits[: len(clips)].cpu().double().softmax(1).numpy())
    return np.concatenate(scores)


@torch.inference_mode()
def score_frames(
    module: nn.Module,
    features: Rows,
    frames: FramesOf,
    device: torch.device,
    progress: Progress,
) -> Floats:
    """Return class probabilities from a module that runs the encoder, one clip per pass."""
    module.eval()
    scores = []
    own = np.arange(rank(), len(features), rank_count())
    with progress.stage("Scoring clips", len(own)) as advance:
        for row in own[:, None]:
            clip = (torch.tensor(part, device=device) for part in (features[row], frames(row)))
            scores.append(module(*clip)[0].cpu().double().softmax(1).numpy())
            advance()
    shares = from_all_ranks(scores)
    return np.concatenate([shares[n % len(shares)][n // len(shares)] for n in range(len(features))])
