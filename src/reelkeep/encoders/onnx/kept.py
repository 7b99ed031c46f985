"""Keeping a graph in a form in which ONNX Runtime can open the file itself.

Given bytes, ONNX Runtime copies them twice and holds on to them, which costs hundreds of megabytes.
A kept file ends with four bytes of checksum, though. So the graph is padded such that those read
as one more field of the model, of a number that ONNX does not use and that every reader skips.
"""

import zlib
from itertools import count
from pathlib import Path

from reelkeep.core.files import ChecksummedStore, checksum

GRAPH_GLOB = "*.graph"
UNUSED_FIELD = 15 << 3 | 2  # Protocol Buffers' tag for bytes in field 15. Their length follows it.
SKIPPED = bytes([UNUSED_FIELD, 2])


class KeptGraphs:
    def __init__(self, folder: Path) -> None:
        self._store = ChecksummedStore(folder, "The converted encoder cannot be kept in %s: %s.")

    def read(self, name: str) -> bytes | None:
        return self._store.read(name)

    def file(self, name: str) -> Path | None:
        """Return the graph's file, if it is whole and is an ONNX model to its last byte."""
        ending = self._store.verify(name)
        return self._store.folder / name if ending and ending.startswith(SKIPPED) else None

    def write(self, name: str, graph: bytes) -> None:
        so_far = zlib.crc32(graph)
        paddings = (bytes([UNUSED_FIELD, 4]) + number.to_bytes(4) for number in count())
        padding = next(each for each in paddings if checksum([each], so_far).startswith(SKIPPED))
        self._store.write(name, graph, padding)
