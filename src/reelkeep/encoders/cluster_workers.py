"""What runs inside a Ray cluster: the workers, and the ledger that hands out their work."""

import json
import socket
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from reelkeep.core.arrays import Arrays
from reelkeep.core.errors import BackboneError, DataError, ReelkeepError
from reelkeep.core.spec import FeatureSpec
from reelkeep.encoders.cache import pack_streams, unpack_streams
from reelkeep.encoders.encoding import Encoded, LocalEncoding, Work

MOST_RETRIES = 3
NOTES = ("precision", "damage", "fault")

Row = dict[str, Any]


class Ledger:
    """Counts the attempts at each block, since Ray would retry a fatal one for ever."""

    def __init__(self, work: Sequence[Work], size: int, adapter: Arrays | None) -> None:
        self._work, self._size, self._adapter = work, size, adapter
        self._handed_out: Counter[int] = Counter()

    def adapter(self) -> Arrays | None:
        return self._adapter

    def block(self, start: int) -> tuple[Sequence[Work], int]:
        """Return a block's work, and how often it was handed out before."""
        self._handed_out[start] += 1
        return self._work[start : start + self._size], self._handed_out[start] - 1


class Worker:
    """Encodes blocks of clips. An error is returned as a row, which Ray leaves readable."""

    def __init__(self, spec: FeatureSpec, device: str, threads: int, ledger: Any) -> None:
        import ray

        self._ledger = ledger
        self._encoding = LocalEncoding(spec, device, ray.get(ledger.adapter.remote()), threads)

    def __call__(self, block: dict[str, int]) -> Iterator[Row]:
        start = int(block["start"])
        try:
            for place, result in self._encoding.run(self._work(start)):
                yield _row(start + place, result)
        except Exception as error:
            cause = repr(error)
            if isinstance(error, ReelkeepError):  # The worker cannot word terms for the front end.
                plain = (remedy for remedy in error.remedies if isinstance(remedy, str))
                cause = str(ReelkeepError(error.cause, *plain, input=error.input))
            yield _row(
                start, Encoded(), f"The Ray worker on {socket.gethostname()} failed: {cause}"
            )

    def _work(self, start: int) -> Sequence[Work]:
        import ray

        work, earlier = ray.get(self._ledger.block.remote(start))
        if earlier > MOST_RETRIES:
            raise DataError(
                f"{earlier} workers have died on the clips from {work[0][0].name} to "
                f"{work[-1][0].name}.",
                "Give them more memory, or try those clips without Ray.",
            )
        for clip, _ in work:
            if not clip.path.exists():  # It has just been hashed, so the clip is not at fault.
                raise DataError(f"it cannot see {clip.path}.", "All must, under the same path.")
        return list(work)


def unpack(row: Row, spec: FeatureSpec) -> tuple[int, Encoded]:
    if row["error"]:
        raise BackboneError(f"{row['error']}\nFinished clips are in the cache, if it is on.")
    if row["fault"]:
        return int(row["place"]), Encoded(fault=row["fault"])
    streams = unpack_streams(row["streams"], spec)
    doubts = tuple(json.loads(row["doubts"]))
    return int(row["place"]), Encoded(
        streams, row["precision"], row["damage"] or None, None, doubts
    )


def _row(place: int, result: Encoded, error: str = "") -> Row:
    notes = {key: getattr(result, key) or "" for key in NOTES}
    notes["doubts"] = json.dumps(result.doubts)
    return {"place": place, "streams": pack_streams(result.streams or []), "error": error, **notes}
