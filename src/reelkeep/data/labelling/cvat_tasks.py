"""The tasks that a CVAT export describes, and how it numbers their frames."""

import re
from collections import Counter
from dataclasses import dataclass
from xml.etree.ElementTree import Element


@dataclass(frozen=True, eq=False)
class Task:
    """A task or a job. It shows every `step`th frame of its video, from `first` to `last`.

    A project's export adds `offset` to each frame's number. `mode` is `interpolation` for a video,
    `annotation` for pictures, and empty in some files that other programs wrote.
    """

    names: list[str]
    subset: str = ""
    mode: str = ""
    first: int = 0
    last: int | None = None
    step: int = 1
    offset: int = 0

    @property
    def title(self) -> str:
        return f"the task {self.names[-1]!r}" if self.names else "the task"

    def frame(self, number: int) -> int:
        """Return the frame of the video that the export calls `number`."""
        frame = number - self.offset
        if frame < self.first:
            place = f"before the first of {self.title}, {self.first + self.offset}"
        elif self.last is not None and frame > self.last:
            place = f"after the last of {self.title}, {self.last + self.offset}"
        else:
            return frame
        raise ValueError(
            f"a label's frame, {number}, lies {place}; export each task by itself from CVAT, and "
            "give the folder of those files"
        )


def read_tasks(meta: Element) -> dict[str, Task]:
    """Return the tasks by their ids.

    In a project, frame numbers run on from task to task within a subset, in the order of the ids.
    """
    found = meta.findall("project/tasks/task") or meta.findall("task") or meta.findall("job")
    tasks = {}
    reached: Counter[str] = Counter()
    for task in sorted(found, key=lambda task: _number(task, "id")):
        names = task.findtext("source"), meta.findtext("source"), task.findtext("name")
        subset, size = task.findtext("subset", "").strip(), _number(task, "size")
        filtered = re.search(r"step\s*=\s*([1-9]\d*)", task.findtext("frame_filter", ""))
        first, step = _number(task, "start_frame"), int(filtered[1]) if filtered else 1
        tasks[task.findtext("id", "").strip()] = Task(
            [name for name in names if name],
            subset,
            task.findtext("mode", "").strip(),
            first,
            _number(task, "stop_frame") or (first + step * (size - 1) if size else None),
            step,
            reached[subset],
        )
        reached[subset] += first + step * size
    return tasks


def _number(task: Element, tag: str) -> int:
    return int(task.findtext(tag, "").strip() or 0)
