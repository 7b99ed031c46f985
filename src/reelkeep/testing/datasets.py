"""The contract's training data: features, or clips for a method that needs a backbone."""

import tempfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from reelkeep.testing.toy import toy_features, write_features

Counts = Mapping[str, int]
# Corners of the colour cube, which even a random encoder tells apart.
COLOURS = dict(zip("abcdefz", [4, 2, 1, 6, 3, 5, 7], strict=True))


class Features:
    """Writes toy feature files, each to a new folder below `folder`."""

    backbone: Path | None = None
    test_clips = 10

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def write(self, counts: Counts, seed: int, **options: Any) -> Path:
        return write_features(self._new_folder() / "clips.npz", counts, seed, **options)

    def blank(self) -> Path:
        """Write one all-zero clip for each of the classes a and b. Their signs tell them apart."""
        path = self._new_folder() / "zeros.npz"
        np.savez(path, features=[np.zeros((8, 24)), -np.zeros((8, 24))], labels=["a", "b"])
        return path

    def together_and_alone(self, counts: Counts, rows: list[int]) -> tuple[Path, list[Path]]:
        features, folder = toy_features(counts, 99, noise=1)[0], self._new_folder()
        np.savez(folder / "all.npz", features=features)
        for row in rows:
            np.savez(folder / f"{row}.npz", features=features[[row]])
        return folder / "all.npz", [folder / f"{row}.npz" for row in rows]

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))


class Clips(Features):
    """Writes toy clips: frame folders of two noisy frames in their class's colour."""

    test_clips = 3

    def __init__(self, folder: Path, backbone: Path) -> None:
        self.folder, self.backbone = folder, backbone

    def write(self, counts: Counts, seed: int, **options: Any) -> Path:
        root = self._new_folder()
        for name, count in counts.items():
            colour = 40 + 175 * (COLOURS[name] >> np.arange(3) & 1)
            random = np.random.default_rng([zlib.crc32(name.encode()), seed])
            noise = 40 * options.get("noise", 0.3) * random.normal(size=(count, 2, 8, 8, 3))
            for number, frames in enumerate((colour + noise).clip(0, 255)):
                _write_frames(root / name / f"{number:03}", frames)
        return root

    def blank(self) -> Path:
        root = self._new_folder()
        for name, side in ("a", 8), ("b", 9):
            _write_frames(root / name / "0", np.zeros((2, side, side, 3)))
        return root

    def together_and_alone(self, counts: Counts, rows: list[int]) -> tuple[Path, list[Path]]:
        root = self.write(counts, 99, noise=1)
        clips = sorted(root.glob("*/*"))
        return root, [clips[row] for row in rows]


def _write_frames(folder: Path, frames: Any) -> None:
    folder.mkdir(parents=True)
    for number, frame in enumerate(frames):
        Image.fromarray(frame.astype(np.uint8)).save(folder / f"{number}.bmp")
