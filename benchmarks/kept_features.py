"""Time and peak memory of whole commands on a model that keeps the features of 20,000 clips.

    python benchmarks/kept_features.py SCRATCH_FOLDER TEMPLATE.npz

The features are generated. They take their spec from TEMPLATE.npz, which `extract` wrote.
"""

import argparse
import os
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np

CLASSES, PEOPLE = 20, 50


def generate(path, template, clips, seed):
    """Write in chunks, since a child process starts with its parent's peak memory."""
    with np.load(template) as arrays:
        spec, shape = arrays["spec"], arrays["features"].shape[1:]
    rows, random = np.arange(clips), np.random.default_rng(seed)
    centres = np.random.default_rng(0).standard_normal((CLASSES, *shape), "f")
    names = [f"clips/{seed}/{row}.mp4" for row in rows]
    np.savez(path, spec=spec, labels=rows % CLASSES, groups=rows // CLASSES % PEOPLE, ids=names)
    header = {"descr": "<f4", "fortran_order": False, "shape": (clips, *shape)}
    with (
        zipfile.ZipFile(path, "a") as archive,
        archive.open("features.npy", "w", force_zip64=True) as file,
    ):
        np.lib.format.write_array_header_1_0(file, header)
        for row in rows:
            file.write((0.02 * (centres[row % CLASSES] + random.standard_normal(shape, "f"))).data)
    return path


def measure(title, *arguments):
    began, command = time.perf_counter(), [sys.executable, "-m", "reelkeep", *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{title} failed.")
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"| {title} | {time.perf_counter() - began:.1f} | {peak:,.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("template", type=Path)
    parser.add_argument("--clips", type=int, default=20_000)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True)
    model = arguments.folder / "model"
    many = generate(arguments.folder / "many.npz", arguments.template, arguments.clips, 1)
    one = generate(arguments.folder / "one.npz", arguments.template, 1, 2)
    print("| command | seconds | peak memory, MiB |\n| --- | --- | --- |")
    measure("`learn` of all clips", "learn", model, many, "--keep-features", "--no-cross-validate")
    many.unlink()
    size = sum(file.stat().st_size for file in model.rglob("*") if file.is_file())
    measure("`learn` of one more", "learn", model, one)
    measure("`info`", "info", model)
    measure("`predict` of one clip", "predict", model, one)
    measure("`forget --group`", "forget", model, "--group", 0)
    print(f"The model took {size / 2**20:,.0f} MiB on disk.")


if __name__ == "__main__":
    main()
