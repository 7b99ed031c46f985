"""Progress on standard error: bars on a terminal, an occasional line anywhere else."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

from reelkeep.core.ranks import rank

Advance = Callable[[], None]
LINE_EVERY_SECONDS = 10.0


class Progress:
    """The base class of progress reporters. It shows nothing itself."""

    @contextmanager
    def stage(self, description: str, total: int) -> Iterator[Advance]:
        """Begin a stage of `total` steps, and yield a function to call after each step."""
        yield lambda: None


class ProgressBars(Progress):
    @contextmanager
    def stage(self, description: str, total: int) -> Iterator[Advance]:
        from rich import progress
        from rich.console import Console

        with progress.Progress(
            progress.SpinnerColumn("line"),  # It turns during a long step too.
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            speed_estimate_period=120,
        ) as bars:
            bar = bars.add_task(description, total=total)
            yield lambda: bars.advance(bar)


class ProgressLines(Progress):
    @contextmanager
    def stage(self, description: str, total: int) -> Iterator[Advance]:
        began = printed = time.monotonic()
        done = 0

        def advance() -> None:
            nonlocal began, done, printed
            done += 1
            now = time.monotonic()
            if done == 1:  # The first step may include starting up.
                began = now
            elif now - printed >= LINE_EVERY_SECONDS:
                printed = now
                minutes, seconds = divmod(round((now - began) / (done - 1) * (total - done)), 60)
                left = f"{minutes}:{seconds:02} left"
                print(f"{description}: {done}/{total}, {left}", file=sys.stderr, flush=True)

        yield advance


class Percentage:
    """Counts the steps of a stage of 100, for work whose parts have steps of different lengths."""

    def __init__(self, advance: Advance) -> None:
        self._advance, self._done = advance, 0

    def reach(self, percent: float) -> None:
        while self._done < min(int(percent), 100):
            self._done += 1
            self._advance()

    def until(self, percent: int, steps: int) -> Advance:
        """Return a function that goes from here to `percent` in `steps` calls."""
        start, taken = self._done, count(1)
        return lambda: self.reach(start + (percent - start) * min(next(taken) / steps, 1))


def choose_progress(show: bool | Progress) -> Progress:
    if isinstance(show, Progress):
        return show
    if not show or sys.stderr is None or rank():
        return Progress()
    return ProgressBars() if sys.stderr.isatty() else ProgressLines()
