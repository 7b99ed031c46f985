"""Running a predictor."""

import numpy as np
import torch
from torch import nn

from reelkeep.core.arrays import BATCH, Floats, FramesOf
from reelkeep.core.progress import Progress
from reelkeep.core.ranks import from_all_ranks, rank, rank_count
from reelkeep.data.feature_set import Rows


@torch.inference_mode()
def score(predictor: nn.Module, features: Rows, device: torch.device) -> Floats:
    """Return class probabilities (clips, classes). There must be at least one clip."""
    predictor.eval()
    scores = []
    for start in range(0, len(features), BATCH):
        clips = features[start : start + BATCH]
        batch = torch.zeros(BATCH, *clips.shape[1:], device=device)
        batch[: len(clips)] = torch.tensor(clips)
        logits, _ = predictor(batch)
        scores.append(logits[: len(clips)].cpu().double().softmax(1).numpy())
    return np.concatenate(scores)


@torch.inference_mode()
def score_frames(
    predictor: nn.Module,
    features: Rows,
    frames: FramesOf,
    device: torch.device,
    progress: Progress,
) -> Floats:
    """Return class probabilities from a predictor that runs the encoder, one clip per pass."""
    predictor.eval()
    scores = []
    own = np.arange(rank(), len(features), rank_count())
    with progress.stage("Scoring clips", len(own)) as advance:
        for row in own[:, None]:
            clip = (torch.tensor(part, device=device) for part in (features[row], frames(row)))
            scores.append(predictor(*clip)[0].cpu().double().softmax(1).numpy())
            advance()
    shares = from_all_ranks(scores)
    return np.concatenate([shares[n % len(shares)][n // len(shares)] for n in range(len(features))])
