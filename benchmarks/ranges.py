"""Times `check` on a list with many ranges of few files, beside another version of reelkeep.

    python benchmarks/ranges.py LIST OTHER_SRC

OTHER_SRC is the `src` folder of the other version. The figures are medians of whole commands.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

ROUNDS = 3


def seconds(source: Path, data: Path) -> float:
    command = [sys.executable, "-m", "reelkeep", "check", str(data)]
    start = time.perf_counter()
    subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(source)}, check=True, capture_output=True
    )
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("list", type=Path)
    parser.add_argument("other", type=Path)
    arguments = parser.parse_args()
    sources = Path(__file__).parents[1] / "src", arguments.other
    rounds = [[seconds(source, arguments.list) for source in sources] for _ in range(ROUNDS)]
    ours, theirs = map(median, zip(*rounds, strict=True))
    ratios = sorted(other / own for own, other in rounds)
    print(f"{ours:.1f} s against {theirs:.1f} s: {median(ratios):.1f} times as fast", end=" ")
    print(f"({ratios[0]:.1f} to {ratios[-1]:.1f})")


if __name__ == "__main__":
    main()
