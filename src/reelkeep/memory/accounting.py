"""Counting memory."""

from reelkeep.core.arrays import Arrays

PAPER_BYTES_PER_VALUE = 4


def stored_bytes(*parts: Arrays) -> int:
    return sum(array.nbytes for part in parts for array in part.values())


def paper_bytes(exemplars: int, stored_frames: int, prompts: int, frames: int, width: int) -> int:
    """Section 4.2 of the ESSENTIAL paper: exemplar features and one prompt a task, nothing else."""
    return (exemplars * stored_frames + prompts * frames) * width * PAPER_BYTES_PER_VALUE
