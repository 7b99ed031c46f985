"""Label Studio's JSON: an export of tasks or one annotation, and the rate at which it counted."""

import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from statistics import median_low
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from reelkeep.core.errors import DataError, Option, Remedy
from reelkeep.core.text import counted, listed
from reelkeep.data.labelling.recording import (
    NotAnExportError,
    NothingLabelledError,
    Recording,
    Stretch,
    choose_tier,
    require_few_stretches,
)
from reelkeep.data.lists.paths import has_video_ending

log = logging.getLogger(__name__)

DEFAULT_FPS, TEMPLATE_FPS = 24, 25
MOST_DOUBT_SECONDS = 0.5
FPS_FIELDS = "fps", "framerate", "frame_rate"
VIDEO_TAG = re.compile(r"<Video\s[^>]*>", re.IGNORECASE)
FRAME_RATE = re.compile(r"""\bframerate\s*=\s*["']([^"']*)""", re.IGNORECASE)

Json = dict[str, Any]


def read_label_studio(
    path: Path, content: Any, tier: str | None, fps: float | None
) -> list[Recording]:
    """A tier is a control of the labelling interface, by its name."""
    tasks = [_as_task(each) for each in (content if isinstance(content, list) else [content])]
    done = [(task, results) for task in tasks if (results := _results(task)) is not None]
    if len(done) < len(tasks):
        left_out = counted(len(tasks) - len(done), "task")
        log.warning("%s: left out %s that nobody has annotated.", path, left_out)
    if several := sum(len(_submitted(task)) > 1 for task in tasks):
        choice = "the ground truth is read, or else the latest"
        log.warning("%s: of several annotations in %s, %s.", path, counted(several, "task"), choice)

    tiers, ignored = _tiers([results for _, results in done])
    counts: Counter[str] = Counter()
    for own in tiers:
        counts.update({name: len(stretches) for name, stretches in own.items()})
    if not counts:
        types = f", only results of the types {listed(ignored)}" * bool(ignored)
        raise NothingLabelledError(
            f"no submitted annotation in it labels a stretch or a video{types}.",
            "Label with TimelineLabels or Choices, submit the annotations, and export them as "
            "JSON.",
        )
    if ignored:
        log.warning(
            "%s: results of these types give no label, and a task with no others is left out: %s.",
            path,
            listed(ignored),
        )
    chosen = choose_tier(counts, tier) or ""

    measured = [_measured_rate(each.get("value", {}) for each in results) for _, results in done]
    # One Video tag serves the whole project, so the boxes of some tasks tell the rate of the rest.
    rates = set(filter(None, measured))
    shared = rates.pop() if len(rates) == 1 else None
    recordings = []
    for own, own_rate, (task, results) in zip(tiers, measured, done, strict=True):
        if results and not own:  # Something happens in it, but what is not known.
            continue
        data = {key.lower(): value for key, value in task["data"].items()}
        rate = None
        if in_frames := any(each.in_frames for each in own[chosen]):
            rate = _per_second(fps) if fps else _configured_rate(task.get("config", ""), data)
            rate = rate or own_rate or _field_rate(data) or shared
        split, group = (str(data.get(key) or "") for key in ("split", "group"))
        shown = next(
            (each.get("to_name", "") for each in results if each.get("from_name") == chosen), ""
        )
        names, unknown = _names(path, data, shown.lower()), in_frames and not rate
        recordings.append(Recording(names, own[chosen], split, group, rate, unknown, chosen))
    return recordings


def assumed_rate(stretches: Sequence[Stretch], video_fps: float | None) -> float:
    """Choose among the likely rates, if it matters little which of them is right."""
    rates = [DEFAULT_FPS, TEMPLATE_FPS, *([video_fps] if video_fps else [])]
    ends = (each.end + 1 if each.end is not None else each.start or 0 for each in stretches)
    last = max(ends, default=0)
    if (doubt := round(last / min(rates) - last / max(rates), 6)) > MOST_DOUBT_SECONDS:
        own = f", and the video has {video_fps:.4g}" if video_fps else ""
        raise DataError(
            f"it does not say at what rate Label Studio counted frames. The default is "
            f"{DEFAULT_FPS} a second, the video template sets {TEMPLATE_FPS}{own}, which puts "
            f"frame {last:.0f} up to {doubt:.1f} s apart.",
            Remedy(
                "Give the frameRate of the Video tag in the project's labelling interface as {}, "
                "or {} if it has none.",
                Option("fps"),
                Option("fps", DEFAULT_FPS),
            ),
        )
    return median_low(rates)


def _tiers(tasks: list[list[Json]]) -> tuple[list[defaultdict[str, list[Stretch]]], list[str]]:
    """Return each task's stretches by control, and the types of the results that give none.

    A region is written once for each control that applies to it, always with the same id.
    """
    tiers, ignored, count = [], set(), 0
    for results in tasks:
        own: defaultdict[str, list[Stretch]] = defaultdict(list)
        boxes = {each.get("id") for each in results if each["type"] == "videorectangle"}
        labelled_boxes = set()
        for result in sorted(results, key=lambda each: each["type"] != "videorectangle"):
            kind, value = result["type"], result.get("value", {})
            twin = kind != "videorectangle" and "sequence" in value and result.get("id") in boxes
            if twin and (kind == "timelinelabels" or result.get("id") in labelled_boxes):
                continue
            labels = value.get("labels" if kind == "videorectangle" else kind)
            spans = list(_spans(kind, value)) if labels else []
            if not spans:
                ignored.add(kind)
                continue
            labels = [labels] if isinstance(labels, str) else labels
            require_few_stretches(count := count + len(labels) * len(spans))
            own[result["from_name"]] += (
                span._replace(label=label) for label in labels for span in spans
            )
            if kind == "videorectangle":
                labelled_boxes.add(result.get("id"))
        tiers.append(own)
    return tiers, sorted(ignored)


def _per_second(rate: Any) -> float:
    """Label Studio takes a rate below 1 for the seconds that a frame lasts."""
    try:
        if 0 < (number := float(rate)) < math.inf:
            return number if number >= 1 else round(1 / number, 6)
    except ValueError:
        pass
    raise DataError(
        f"a task's frame rate is {rate!r}.", Remedy("Give the right one as {}.", Option("fps"))
    )


def _configured_rate(config: str, data: Mapping[str, Any]) -> float | None:
    """Read the rate from the labelling interface, which only some exports include."""
    if not (tag := VIDEO_TAG.search(config)):
        return None
    written = found[1].lower() if (found := FRAME_RATE.search(tag[0])) else ""
    return _per_second((data.get(written[1:]) if written[:1] == "$" else written) or DEFAULT_FPS)


def _measured_rate(values: Iterable[Mapping[str, Any]]) -> float | None:
    """A box gives the time of each keyframe, or the video's length in both frames and seconds."""
    for value in values:
        if timed := [each for each in value.get("sequence") or () if each.get("time")]:
            return _per_second(round(timed[-1]["frame"] / timed[-1]["time"], 3))
        if value.get("framesCount") and value.get("duration"):
            return _per_second(round(value["framesCount"] / value["duration"], 3))
    return None


def _field_rate(data: Mapping[str, Any]) -> float | None:
    return next((_per_second(data[key]) for key in FPS_FIELDS if data.get(key)), None)


def _as_task(entry: Any) -> Json:
    if not isinstance(entry, dict):
        raise NotAnExportError
    if isinstance(entry.get("task"), dict) and "data" in entry["task"]:
        project = entry.get("project")
        config = project.get("label_config", "") if isinstance(project, dict) else ""
        annotations = [entry.get("annotation", entry)]
        return {"data": entry["task"]["data"], "annotations": annotations, "config": config}
    if isinstance(entry.get("data"), dict):
        return entry
    if {"annotator", "annotation_id", "lead_time"} & entry.keys():
        raise ValueError("this is Label Studio's JSON-MIN, which lacks some facts; export as JSON")
    raise NotAnExportError


def _submitted(task: Json) -> list[Json]:
    annotations = task.get("annotations") or task.get("completions") or []
    return [each for each in annotations if not (each.get("was_cancelled") or each.get("skipped"))]


def _results(task: Json) -> list[Json] | None:
    def rank(annotation: Json) -> tuple[bool, str]:
        return bool(annotation.get("ground_truth")), annotation.get("updated_at") or ""

    best = max(reversed(_submitted(task)), key=rank, default=None)
    return None if best is None else list(best["result"])


def _spans(kind: str, value: Json) -> Iterator[Stretch]:
    """Yield a result's stretches, without their labels. A range includes its last frame."""
    if kind == "timelinelabels":
        for each in value.get("ranges") or ():
            first, last = sorted([_frame(each["start"]), _frame(each["end"])])
            yield Stretch("", first, last, in_frames=True)
    elif kind in ("videorectangle", "labels") and "sequence" in value:
        yield from _of_track(value["sequence"])
    elif kind == "choices" and not {"start", "ranges", "sequence", "x"} & value.keys():
        yield Stretch("")
    elif (
        kind in ("labels", "choices")
        and "start" in value
        and not {"text", "startOffset"} & value.keys()
    ):
        yield Stretch("", float(value["start"]), float(value["end"]))


def _of_track(keyframes: list[Json]) -> Iterator[Stretch]:
    """A box goes on after a keyframe that is enabled, to the next one or to the video's end."""
    first = None
    for keyframe in sorted(keyframes, key=lambda keyframe: keyframe["frame"]):
        frame = _frame(keyframe["frame"])
        first = frame if first is None else first
        if not keyframe.get("enabled"):
            yield Stretch("", first, frame, in_frames=True)
            first = None
    if first is not None:
        yield Stretch("", first, None, in_frames=True)


def _frame(written: Any) -> int:
    """The tool counts from 1, but a script may have called the first frame 0."""
    return number - 1 if (number := int(written)) > 0 else number


def _names(path: Path, data: Json, shown: str) -> list[str]:
    """Find the video among a task's fields. `shown` names the tag that the labels were made on."""
    fields = {key: names for key, value in data.items() if (names := _names_in(key, value))}
    key = min(fields, key=lambda key: (key != shown, "video" not in key), default="")
    files = {PurePosixPath(names[-1]).name for names in fields.values()}
    if key != shown and len(files) > 1:
        log.warning("%s: a task has several videos, and its field %r is read.", path, key)
    return fields.get(key, [])


def _names_in(key: str, value: Any) -> list[str]:
    """Read an upload's path, a local file, a URL, or the HTML of a video."""
    if not isinstance(value, str):
        return []
    source = re.search(r"""\bsrc=["']([^"']+)""", value)
    url = urlsplit(text := source[1] if source else value)
    names = [*parse_qs(url.query).get("d", []), text, unquote(url.path)]
    return list(dict.fromkeys(filter(has_video_ending, names))) or names[:1] * (key == "video")
