"""A progress reporter that keeps what it is told."""

from contextlib import contextmanager

from reelkeep.core.progress import Progress


class Recording(Progress):
    """`stages` has each stage's description, its steps so far and its total."""

    def __init__(self):
        self.stages = []

    @contextmanager
    def stage(self, description, total):
        self.stages.append(own := [description, 0, total])

        def advance():
            own[1] += 1

        yield advance
