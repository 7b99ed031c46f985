"""Sets of synthetic clips whose classes are movements of a puppet."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from reelkeep.core.arrays import Floats
from reelkeep.core.progress import Progress
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.research.synthetic.puppets import Pose, Puppet
from reelkeep.video.writer import write_video

FRAMES = RATE = 8
# A movement is a sum of three cosines in time, whose strengths are these.
STRENGTHS = 0.8, 0.6, 0.45
# How much a clip's movement, and the pose about which it moves, differ from its class's.
MOVEMENT_SPREAD, POSE_SPREAD = 0.15, 0.25


@dataclass(frozen=True)
class Movements:
    """A set of `classes` movements, with `train` and `test` clips of each, `side` pixels wide.

    With `postures` at 0, every class has the same mean pose, so one frame says little of it.
    Above 0, each class has its own, and a model that ignores order can tell them apart too.
    """

    classes: int
    train: int
    test: int
    side: int
    postures: float = 0.0
    seed: int = 0

    def poses(self, label: int, random: np.random.Generator) -> Floats:
        """Return a new clip's pose in each frame: (frames, the fields of `Pose`)."""
        own, fields = np.random.default_rng([self.seed, label]), len(Pose._fields)
        movement = own.normal(size=(len(STRENGTHS), fields)) * np.array(STRENGTHS)[:, None]
        movement += random.normal(0, MOVEMENT_SPREAD, movement.shape)
        posture = own.uniform(-1, 1, fields) * self.postures + random.normal(0, POSE_SPREAD, fields)
        times = (np.arange(FRAMES) + 0.5) / FRAMES
        waves = np.cos(np.pi * times[:, None] * np.arange(1, len(STRENGTHS) + 1))
        poses: Floats = posture + waves @ movement
        return poses

    def pictures(self, label: int, number: int) -> list[Image.Image]:
        """Draw one of a class's clips. Those from number `train` on are the test clips."""
        random = np.random.default_rng([self.seed, label, number + 1])
        puppet, poses = Puppet(self.side, random), self.poses(label, random)
        return [puppet.draw(Pose(*pose)) for pose in poses]

    def clips(self, folder: Path) -> ClipSet:
        """List the clips class by class, as `write` puts them under train/ and test/."""
        clips = []
        for label, number in np.ndindex(self.classes, self.train + self.test):
            split, name = "train" if number < self.train else "test", f"movement{label:02}"
            clips.append(Clip(folder / split / name / f"{name}-{number:03}.mp4", name, split))
        return ClipSet(str(folder), tuple(clips))

    def write(self, folder: Path, progress: Progress) -> Path:
        """Write the clips that are not there yet."""
        clips = self.clips(folder).clips
        with progress.stage("Drawing synthetic clips", len(clips)) as advance:
            for row, clip in enumerate(clips):
                if not clip.path.exists():
                    write_video(
                        clip.path, self.pictures(*divmod(row, self.train + self.test)), RATE
                    )
                advance()
        return folder
