"""Converted graphs on disk. Safe to delete, to interrupt and to share."""

import hashlib
import json
import logging
from pathlib import Path

from reelkeep.core.digests import checksum
from reelkeep.core.files import atomic_write
from reelkeep.core.spec import FeatureSpec

log = logging.getLogger(__name__)

# Raise this whenever conversion starts to give other features.
RECIPE = 1
GRAPH_GLOB = "*.graph"


def graph_path(folder: Path, spec: FeatureSpec) -> Path:
    parts = [RECIPE, spec.weights, spec.preprocessing.model_dump(), spec.speed]
    key = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
    return folder / GRAPH_GLOB.replace("*", f"{spec.speed}-{key[:32]}")


def read_graph(path: Path) -> bytes | None:
    """A file is an ONNX model and its CRC-32. A damaged one counts as missing."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    graph = content[:-4]
    return graph if graph and content[-4:] == checksum(graph) else None


def write_graph(path: Path, graph: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path, sync=False) as file:
            file.writelines([graph, checksum(graph)])
    except OSError as error:
        log.warning("The converted encoder cannot be kept in %s: %s.", path.parent, error.strerror)
