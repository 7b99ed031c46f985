"""A model as one ONNX graph, from a clip's frames to its scores."""

import json
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from reelkeep.core.errors import DataError, ModelError
from reelkeep.core.files import atomic_write
from reelkeep.engine.predict import Scorer
from reelkeep.export.description import METADATA_KEY, description
from reelkeep.features.encoding import LocalEncoding

MOST_BYTES = 2**31 - 1  # Protocol Buffers' limit.


def export_model(scorer: Scorer, encodings: Sequence[LocalEncoding], out: Path) -> list[Path]:
    """Writes the graph, and beside it its description and an example. `scorer` is on the CPU."""
    method = scorer.record.method
    if scorer.needs_frames:
        raise ModelError(
            f"{method} cannot be exported: it runs an encoder of its own on each clip's "
            "frames. Use `reelkeep serve`, or a method that runs on features."
        )
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise DataError(f"{out}: --out must name a file that ends in .onnx.")
    from reelkeep.export.graph import build_graph

    out.parent.mkdir(parents=True, exist_ok=True)
    about = json.dumps(description(scorer, [each.spec for each in encodings]), indent=1)
    graph = build_graph(scorer, encodings)
    graph.metadata_props.add(key=METADATA_KEY, value=about)
    if sum(len(weights.raw_data) for weights in graph.graph.initializer) > MOST_BYTES:
        raise ModelError("This backbone is over 2 GiB, the most that one ONNX file can hold.")
    contents = {
        out: graph.SerializeToString(),
        Path(f"{out}.json"): f"{about}\n".encode(),
        Path(f"{out}.py"): (resources.files(__package__) / "example.py").read_bytes(),
    }
    for path, content in contents.items():
        with atomic_write(path) as file:
            file.write(content)
    return list(contents)
