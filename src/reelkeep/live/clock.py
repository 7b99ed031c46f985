"""Placing the frames of a stream on one steady clock, whatever their timestamps do."""

# Timestamps that advance by more than this, or go back by more than a reordering, have jumped.
JUMP_SECONDS, REORDERING_SECONDS = 2, 0.5


class StreamClock:
    """Counts the seconds of one connection from its first frame."""

    def __init__(self, frame_seconds: float) -> None:
        self.seconds = 0.0
        self.frame_seconds = frame_seconds
        self._stamp: float | None = None
        self._arrived: float | None = None

    def advance(self, stamp: float | None, arrived: float, skipped: int = 0) -> float:
        """Move on to the next frame, and return by how many seconds.

        `stamp` is the frame's own time, if it has one, and `arrived` is on the machine's clock.
        `skipped` counts the frames that were dropped since the last one.
        """
        waited = None if self._arrived is None else arrived - self._arrived
        step = None if stamp is None or self._stamp is None else stamp - self._stamp
        expected, self._arrived = (1 + skipped) * self.frame_seconds, arrived
        if step is not None and -REORDERING_SECONDS < step < 0:
            return 0
        if waited is None:
            step = 0
        elif not step:
            step = expected
        elif not 0 < step <= JUMP_SECONDS + 2 * skipped * self.frame_seconds:
            step = max(waited, expected)  # After a pause, that much time has really passed.
        elif not skipped:
            self.frame_seconds = step
        self._stamp = stamp
        self.seconds += step
        return step
