"""Turning each frame's verdict into debounced starts and ends."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from reelkeep.timeline.verdicts import Verdict


class Change(NamedTuple):
    """An event starts or ends at the start of `frame`. The verdict has its mean score so far."""

    kind: Literal["start", "end"]
    frame: int
    verdict: Verdict


@dataclass
class _Run:
    verdict: Verdict
    start: int
    end: int = 0
    frames: int = 0
    total: float = 0

    def add(self, number: int, verdict: Verdict) -> None:
        self.end, self.frames, self.total = number + 1, self.frames + 1, self.total + verdict.score

    def change(self, kind: Literal["start", "end"]) -> Change:
        mean = self.verdict._replace(score=self.total / self.frames)
        return Change(kind, self.start if kind == "start" else self.end, mean)


def changes(verdicts: Iterable[Verdict], hold: int) -> Iterator[Change]:
    """An event starts once its label has held for `hold` frames in a row.

    It ends once the label has been absent for as long, or with the verdicts. Both are dated back.
    """
    event: _Run | None = None
    rival: _Run | None = None
    for number, verdict in enumerate(verdicts):
        if event and verdict[:2] == event.verdict[:2]:
            event.add(number, verdict)
            rival = None
            continue
        if not (rival and verdict[:2] == rival.verdict[:2]):
            rival = _Run(verdict, number)
        rival.add(number, verdict)
        if event and rival.end - event.end >= hold:
            yield event.change("end")
            event = None
        if rival.frames >= hold:
            event, rival = rival, None
            yield event.change("start")
    if event:
        yield event.change("end")
