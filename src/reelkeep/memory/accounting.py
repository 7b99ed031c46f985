"""Counting memory."""

from reelkeep.core.arrays import Arrays
from reelkeep.core.spec import FeatureShape

PAPER_BYTES_PER_VALUE = 4


def stored_bytes(*parts: Arrays) -> int:
    return sum(array.nbytes for part in parts for array in part.values())


def paper_bytes(vectors: int, width: int) -> int:
    """Section 4.2 of the ESSENTIAL paper counts stored frames and prompt tokens, nothing else."""
    return vectors * width * PAPER_BYTES_PER_VALUE


def exemplar_bytes(exemplars: int, stored_frames: int, width: int, bits: int = 32) -> int:
    """What `Exemplars` stores: values, their ranges if in 8 bits, frame indices, label and task."""
    frame = width * bits // 8 + (8 if bits == 8 else 0) + 2
    return exemplars * (stored_frames * frame + 8)


def statistics_bytes(classes: int, shape: FeatureShape) -> int:
    """Count, for each stream, a count and five mean blocks per class, and a triangular matrix."""
    return sum(
        classes * (8 + 4 * 5 * width) + 4 * width * (width + 1) // 2 for _, width in shape.streams
    )


def paper_pixel_bytes(frames: int) -> int:
    """The paper's count for methods that store pictures, whatever their real size."""
    return frames * 224 * 224 * 3


def adapter_bytes(width: int, inner: int, layers: int, frames: int) -> int:
    """Four bottlenecks a block, and the time embedding."""
    return 4 * (4 * layers * (2 * width * inner + inner + width) + frames * width)
