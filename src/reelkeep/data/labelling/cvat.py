"""CVAT's XML, in its forms for video (tracks) and for images (tags or shapes on each frame)."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from reelkeep.core.errors import Option, Remedy
from reelkeep.core.text import listed
from reelkeep.data.labelling.recording import (
    NotAnExportError,
    NothingLabelledError,
    Recording,
    Stretch,
    choose_tier,
    require_few_stretches,
)

log = logging.getLogger(__name__)

FRAME_NAME = re.compile(r"frame_(-?\d+)(\.\w+)?")
ATTRIBUTE_UNSET = ("", "__undefined__")
FOR_IMAGES = "export it as 'CVAT for images'"


def read_cvat(path: Path, elements: Iterable[Element], tier: str | None) -> list[Recording]:
    """The class is a track's or tag's label. With `tier`, it is the attribute of that name."""
    meta = Element("meta")
    tasks: dict[str, _Labels] = {}
    attributes: Counter[str] = Counter()
    count = 0
    for element in elements:
        if element.tag == "meta":
            if tasks:
                raise ValueError("its <meta> is not above all its labels; export it again")
            meta = element
            tasks = {key: _Labels(task, tier) for key, task in _read_tasks(meta).items()}
        elif element.tag in ("track", "image"):
            tasks = tasks or {"": _Labels(_Task([]), tier)}
            own = tasks[element.attrib["task_id"] if len(tasks) > 1 else next(iter(tasks))]
            require_few_stretches(count := count + own.add(element))
            attributes.update(each.get("name", "") for each in element.iter("attribute"))
    if not tasks:
        raise NotAnExportError
    if tier is not None:
        declared = (each.findtext("name", "") for each in meta.iter("attribute"))
        choose_tier(dict.fromkeys(declared, 0) | attributes, tier)
    videos = _of_videos(path, list(tasks.values()))
    if not any(own.shown for own in videos) and not attributes[tier or ""]:
        _refuse_lost_tags(meta)
    recordings = _recordings(path, videos, tier)
    labels = {stretch.label for each in recordings for stretch in each.stretches}
    if tier is None and len(labels) == 1 and attributes:
        log.warning(
            "%s: its only label is %r. %s",
            path,
            *labels,
            Remedy(
                "If an attribute holds the action, give {}, such as {!r}.",
                Option("tier"),
                next(iter(attributes)),
            ),
        )
    return recordings


@dataclass(frozen=True, eq=False)
class _Task:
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


def _read_tasks(meta: Element) -> dict[str, _Task]:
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
        tasks[task.findtext("id", "").strip()] = _Task(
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


class _Labels:
    """What is labelled in one task, in the frame numbers of its video."""

    def __init__(self, task: _Task, tier: str | None) -> None:
        self.task, self._tier = task, tier
        self.of_pictures = task.mode == "annotation"
        self.shown: set[int] = set()
        self.tags: defaultdict[str, set[int]] = defaultdict(set)
        self._shapes: defaultdict[str, set[int]] = defaultdict(set)
        self._tracks: list[Stretch] = []
        self._shows_empty_frames = False

    def add(self, element: Element) -> int:
        """Take in a track or an image, and return how many stretches it is sure to give."""
        before = len(self._tracks)
        if not self.of_pictures:
            (self._add_track if element.tag == "track" else self._add_image)(element)
        return len(self._tracks) - before

    def stretches(self, tags_only: bool) -> list[Stretch]:
        frames = [*self.tags.items(), *(() if tags_only else self._shapes.items())]
        return self._tracks + [run for label, own in frames for run in self._runs(label, own)]

    def extents(self) -> list[Stretch]:
        """The form for images lists the frames without labels too, but not the deleted ones."""
        if self._shows_empty_frames:
            return list(self._runs("", self.shown))
        return [Stretch("", self.task.first, self.task.last, in_frames=True)]

    def _add_track(self, track: Element) -> None:
        """The form for video writes a lone shape as a track of one frame. Such shapes form runs."""
        for label, first, last in self._spells(track):
            first, last = self.task.frame(first), self.task.frame(last)
            if first == last and len(track) <= 2:  # The shape, and the one that ends it.
                self._shapes[label].add(first)
            else:
                self._tracks.append(self._stretch(label, first, last))

    def _spells(self, track: Element) -> Iterator[tuple[str, int, int]]:
        """A shape lasts until the track's next one. `outside` marks the first frame without it."""
        shapes = sorted(track.iterfind("*[@frame]"), key=lambda shape: int(shape.attrib["frame"]))
        label, first, frame = "", 0, 0
        for shape in shapes:
            frame = int(shape.attrib["frame"])
            # A skeleton says it of each of its points.
            parts = [shape] if "outside" in shape.attrib else shape.findall("*[@outside]")
            absent = bool(parts) and all(part.get("outside") == "1" for part in parts)
            if (now := "" if absent else self._label(track, shape)) != label:
                if label and first < frame:
                    yield label, first, max(frame - self.task.step, first)
                label, first = now, frame
        if label:
            yield label, first, frame

    def _add_image(self, image: Element) -> None:
        name = image.get("name", "").rpartition("/")[2]
        named = FRAME_NAME.fullmatch(name)
        if name and not named and not self.task.mode:
            self.of_pictures = True
            return
        self.shown.add(frame := self.task.frame(int(named[1] if named else image.attrib["id"])))
        self._shows_empty_frames |= not len(image)
        for each in image.iterfind("*[@label]"):
            if label := self._label(each, each):
                (self.tags if each.tag == "tag" else self._shapes)[label].add(frame)

    def _label(self, labelled: Element, shape: Element) -> str:
        if self._tier is None:
            return labelled.attrib["label"]
        own = (each for each in shape.iterfind("attribute") if each.get("name") == self._tier)
        return next((each.text for each in own if each.text not in ATTRIBUTE_UNSET), "") or ""

    def _runs(self, label: str, frames: set[int]) -> Iterator[Stretch]:
        firsts = sorted(frame for frame in frames if frame - self.task.step not in frames)
        lasts = sorted(frame for frame in frames if frame + self.task.step not in frames)
        require_few_stretches(len(firsts))
        for first, last in zip(firsts, lasts, strict=True):
            yield self._stretch(label, first, last)

    def _stretch(self, label: str, first: int, last: int) -> Stretch:
        """With a step, a frame also stands for those that are skipped after it."""
        end = last + self.task.step - 1
        end = end if self.task.last is None else min(end, self.task.last)
        return Stretch(label, first, end, in_frames=True)


def _of_videos(path: Path, tasks: list[_Labels]) -> list[_Labels]:
    """The place of a picture in its task says nothing of the time at which a video shows it."""
    if pictures := [own.task.title for own in tasks if own.of_pictures]:
        cause = f"separate pictures, not the frames of a video, make up {listed(pictures, 3)}"
        if len(pictures) == len(tasks):
            raise NothingLabelledError(
                f"{cause}.",
                "Make the task from the video file, or put each clip's images in a folder inside "
                "its class's folder.",
            )
        log.warning("%s: %s, so those labels are left out.", path, cause)
    return [own for own in tasks if not own.of_pictures]


def _refuse_lost_tags(meta: Element) -> None:
    labels = (each for each in meta.iter("label") if each.findtext("type") == "tag")
    if tags := [repr(each.findtext("name")) for each in labels]:
        raise ValueError(
            f"'CVAT for video' leaves out tags, such as its {listed(tags, 3)}; {FOR_IMAGES}"
        )


def _recordings(path: Path, tasks: list[_Labels], tier: str | None) -> list[Recording]:
    """Where there are tags, they name the actions, and shapes only show where things are."""
    tags_only = tier is None and any(own.tags for own in tasks)
    recordings, empty, count = [], [], 0
    for own in tasks:
        if stretches := own.stretches(tags_only):
            require_few_stretches(count := count + len(stretches))
            names, subset = own.task.names, own.task.subset
            recordings.append(Recording(names, stretches, subset, extents=own.extents()))
        else:
            empty.append(own.task.title)
    if not recordings and tier is not None:
        raise NothingLabelledError(
            f"no label has a value for {tier!r}.", Remedy("Choose another {}.", Option("tier"))
        )
    if not recordings:
        tags = f"if you did so with tags, which 'CVAT for video' leaves out, {FOR_IMAGES}"
        remedy = "Label it in CVAT" + f", or {tags}" * (not any(own.shown for own in tasks))
        raise NothingLabelledError("nothing is labelled in it.", f"{remedy}.")
    if empty:  # A project's export also holds the tasks that nobody has begun.
        log.warning("%s: left out %s, in which nothing is labelled.", path, listed(empty, 3))
    return recordings
