"""CVAT's XML, in its forms for video (tracks) and for images (tags or shapes on each frame)."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from reelkeep.data.labelling.recording import NotAnExportError, Recording, Stretch, choose_tier

log = logging.getLogger(__name__)

FRAME_NAME = re.compile(r"frame_(\d+)(\.\w+)?")
ATTRIBUTE_UNSET = ("", "__undefined__")


class _Task(NamedTuple):
    names: list[str]
    split: str
    size: int
    first: int
    last: int | None
    step: int


def read_cvat(path: Path, root: Element, tier: str | None) -> list[Recording]:
    """The class is a track's or tag's label. With `tier`, it is the attribute of that name."""
    tasks = _tasks(root)
    if tier is not None:
        declared = (each.findtext("name", "") for each in root.iterfind("meta//attribute"))
        used = Counter(each.attrib["name"] for each in root.iterfind(".//attribute[@name]"))
        choose_tier(dict.fromkeys(declared, 0) | used, tier)
    found: dict[str, list[Stretch]] = {key: [] for key in tasks}

    def task_of(element: Element) -> str:
        return element.attrib["task_id"] if len(tasks) > 1 else next(iter(tasks))

    for track in root.iterfind("track"):
        key = task_of(track)
        found[key] += _of_track(track, tier, tasks[key].step)
    if len(tasks) > 1 and any(found.values()):
        found = _counted_per_task(found, tasks)
    for key, label, frames in _labelled_frames(root, tier, map(task_of, root.iterfind("image"))):
        found[key] += _runs(label, frames, tasks[key].step)
    labels = {stretch.label for own in found.values() for stretch in own}
    if (
        tier is None
        and len(labels) == 1
        and (attribute := root.find(".//attribute[@name]")) is not None
    ):
        log.warning(
            "%s: its only label is %r. If an attribute holds the action, give --tier, such as %r.",
            path,
            *labels,
            attribute.get("name"),
        )
    return [
        Recording(
            task.names,
            [_until(each, task.last) for each in found[key]],
            task.split,
            extent=Stretch("", task.first, task.last, in_frames=True),
        )
        for key, task in tasks.items()
    ]


def _tasks(root: Element) -> dict[str, _Task]:
    found = (
        root.findall("meta/project/tasks/task")
        or root.findall("meta/task")
        or root.findall("meta/job")
    )
    if not found and root.find("track") is None and root.find("image") is None:
        raise NotAnExportError
    tasks = {}
    for task in found or [Element("task")]:
        step = re.search(r"step\s*=\s*([1-9]\d*)", task.findtext("frame_filter", ""))
        names = task.findtext("source"), root.findtext("meta/source"), task.findtext("name")
        last = task.findtext("stop_frame")
        tasks[task.findtext("id", "")] = _Task(
            [name for name in names if name],
            task.findtext("subset", ""),
            int(task.findtext("size") or 0),
            int(task.findtext("start_frame") or 0),
            int(last) if last else None,
            int(step[1]) if step else 1,
        )
    return tasks


def _label(labelled: Element, shape: Element, tier: str | None) -> str:
    if tier is None:
        return labelled.attrib["label"]
    values = (each.text or "" for each in shape.iterfind("attribute") if each.get("name") == tier)
    return next((value for value in values if value not in ATTRIBUTE_UNSET), "")


def _of_track(track: Element, tier: str | None, step: int) -> Iterator[Stretch]:
    """A shape lasts until the track's next one. `outside` marks the first frame without it."""
    shapes = sorted(track.iterfind("*[@frame]"), key=lambda shape: int(shape.attrib["frame"]))
    label, first, frame = "", 0, 0
    for shape in shapes:
        frame = int(shape.attrib["frame"])
        parts = (
            [shape] if "outside" in shape.attrib else shape.findall("*[@outside]")
        )  # A skeleton.
        absent = bool(parts) and all(part.get("outside") == "1" for part in parts)
        if (now := "" if absent else _label(track, shape, tier)) != label:
            if label and first < frame:
                yield Stretch(label, first, frame - 1, in_frames=True)
            label, first = now, frame
    if label:
        yield Stretch(label, first, frame + step - 1, in_frames=True)


def _labelled_frames(
    root: Element, tier: str | None, tasks: Iterable[str]
) -> Iterator[tuple[str, str, set[int]]]:
    """Where there are tags, they name the actions, and shapes only show where things are."""
    wanted = "*" if tier is not None or root.find("image/tag") is None else "tag"
    frames = defaultdict(set)
    for image, task in zip(root.iterfind("image"), tasks, strict=True):
        named = FRAME_NAME.fullmatch(image.get("name", "").rpartition("/")[2])
        for each in image.iterfind(f"{wanted}[@label]"):
            if label := _label(each, each, tier):
                frames[task, label].add(int(named[1] if named else image.attrib["id"]))
    return ((task, label, numbers) for (task, label), numbers in frames.items())


def _runs(label: str, frames: set[int], step: int) -> Iterator[Stretch]:
    firsts = sorted(frame for frame in frames if frame - step not in frames)
    lasts = sorted(frame for frame in frames if frame + step not in frames)
    for first, last in zip(firsts, lasts, strict=True):
        yield Stretch(label, first, last + step - 1, in_frames=True)


def _counted_per_task(
    found: dict[str, list[Stretch]], tasks: dict[str, _Task]
) -> dict[str, list[Stretch]]:
    """Some versions count a project's frames on from task to task. Only one reading may fit."""
    offsets = accumulate((task.size for task in tasks.values()), initial=0)
    shifted = {
        key: [s._replace(start=(s.start or 0) - by, end=(s.end or 0) - by) for s in found[key]]
        for key, by in zip(tasks, offsets, strict=False)
    }
    whole = all(task.first == 0 and task.step == 1 for task in tasks.values())
    fitting = [
        reading
        for reading in ([found, shifted] if shifted != found else [found])
        if all(
            task.first <= (each.start or 0) and (each.end or 0) < (task.last or 0) + task.step
            for key, task in tasks.items()
            for each in reading[key]
        )
    ]
    if len(fitting) != 1 or not (whole or shifted == found):
        raise ValueError(
            "it is unclear whether this project's frames are counted for each video or through all "
            "of them; export each task by itself, and give the folder of those files"
        )
    return fitting[0]


def _until(stretch: Stretch, last: int | None) -> Stretch:
    """With a step, the last labelled frame stands for some that the task may not have."""
    if last is None or not (stretch.start or 0) <= last < (stretch.end or 0):
        return stretch
    return stretch._replace(end=last)
