"""results.json from real small runs."""

import json

from reelkeep.core.progress import Progress
from reelkeep.research.bench.run import Bench


def run_bench(data, out, methods, increment, seeds, **settings):
    Bench(methods, increment, seeds, settings=settings, device="cpu").run(data, out, Progress())
    return read(out)


def read(folder):
    return json.loads((folder / "results.json").read_text())


def write(folder, results):
    (folder / "results.json").write_text(json.dumps(results))
    return folder
