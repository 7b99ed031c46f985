"""Sizes past which input is refused, so that a small file cannot claim all memory."""

from pathlib import Path

from reelkeep.core.errors import VideoError

# Above 8K video (33 megapixels) and the photos of 48- and 64-megapixel cameras.
MAX_FRAME_PIXELS = 80_000_000
MAX_FRAME_COUNT = 100_000
MAX_SAMPLE_BYTES = 16 * 2**30


def decoder_guard() -> dict[str, str]:
    """Decoders count their padding towards `max_pixels`, so allow an eighth more."""
    return {"max_pixels": str(MAX_FRAME_PIXELS * 9 // 8)}


def check_frame_size(path: Path | str, width: int, height: int) -> None:
    if width * height > MAX_FRAME_PIXELS:
        raise too_large(path, f" ({width} x {height})")


def too_large(path: Path | str, size: str = "") -> VideoError:
    limit = f"{MAX_FRAME_PIXELS / 1e6:g} megapixels"
    return VideoError(path, f"its frame size{size} is over the limit of {limit}; scale it down")


def check_count(path: Path, count: int) -> None:
    if count > MAX_FRAME_COUNT:
        raise VideoError(
            path, f"{count:,} frames are over the limit of {MAX_FRAME_COUNT:,}; ask for fewer"
        )


def check_sample_size(path: Path, count: int, width: int, height: int) -> None:
    if count * width * height * 3 > MAX_SAMPLE_BYTES:
        raise VideoError(
            path,
            f"{count:,} frames of {width} x {height} are over the limit of "
            f"{MAX_SAMPLE_BYTES / 2**30:g} GiB; ask for fewer",
        )
