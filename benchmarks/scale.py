"""Peak memory of `bench` with gist on generated features of the size of Kinetics-400 (2.7 GiB).

python benchmarks/scale.py SCRATCH_FOLDER
"""

import resource
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np

CLASSES, CLIPS_PER_CLASS, TEST_CLIPS, FRAMES, WIDTH = 400, 600, 50, 8, 768


def generate(path):
    """Written a class at a time, so that making the file needs little memory too."""
    random = np.random.default_rng(0)
    noise = random.standard_normal((4 * CLIPS_PER_CLASS, FRAMES, WIDTH), np.float32)
    splits = ["test"] * TEST_CLIPS + ["train"] * (CLIPS_PER_CLASS - TEST_CLIPS)
    labels = np.repeat([f"class {i}" for i in range(CLASSES)], CLIPS_PER_CLASS)
    np.savez(path, labels=labels, splits=np.tile(splits, CLASSES))
    header = {"descr": "<f2", "fortran_order": False, "shape": (len(labels), FRAMES, WIDTH)}
    with (
        zipfile.ZipFile(path, "a") as zip_,
        zip_.open("features.npy", "w", force_zip64=True) as file,
    ):
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(CLASSES):
            centre = 0.2 * random.standard_normal(WIDTH, np.float32)
            clips = centre + noise[random.permutation(len(noise))[:CLIPS_PER_CLASS]]
            file.write(clips.astype("<f2").tobytes())


def main():
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    generate(data := folder / "generated.npz")
    began = time.perf_counter()
    command = ["bench", data, "--method", "gist", "--increment", "40", "--out", folder]
    subprocess.run([sys.executable, "-m", "reelkeep", *command, "--device", "cpu"], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    print(
        f"file {data.stat().st_size / 2**30:.2f} GiB, peak resident memory {peak / 2**30:.2f} GiB"
    )
    print(f"{time.perf_counter() - began:.0f} s")
    data.unlink()


if __name__ == "__main__":
    main()
