"""Label Studio's JSON: an export of tasks, or one annotation as a webhook or a storage gets it."""

import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from reelkeep.core.text import counted, listed
from reelkeep.data.labelling.recording import NotAnExportError, Recording, Stretch, choose_tier
from reelkeep.data.lists.paths import has_video_ending

log = logging.getLogger(__name__)

DEFAULT_FPS = 24  # The tool counts frames at its Video tag's rate, whatever the video's own is.
FPS_KEYS = "fps", "framerate", "frame_rate"
CONFIGURED_FPS = re.compile(r"""<Video\b[^>]*\bframerate\s*=\s*["']([^"']+)""", re.IGNORECASE)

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

    tiers: list[defaultdict[str, list[Stretch]]] = [defaultdict(list) for _ in done]
    counts: Counter[str] = Counter()
    ignored = set()
    for own, (_, results) in zip(tiers, done, strict=True):
        for result in results:
            if stretches := list(_stretches(result["type"], result.get("value", {}))):
                own[result["from_name"]] += stretches
                counts[result["from_name"]] += len(stretches)
            else:
                ignored.add(result["type"])
    if ignored:
        log.warning("%s: results of these types are not read: %s.", path, listed(sorted(ignored)))
    chosen = choose_tier(counts, tier) or ""

    recordings, assumed = [], False
    for own, (task, results) in zip(tiers, done, strict=True):
        data = {key.lower(): value for key, value in task["data"].items()}
        rate = fps or _stated_fps(task, data, results)
        assumed |= not rate and any(each.in_frames for each in own[chosen])
        split, group = (str(data.get(key) or "") for key in ("split", "group"))
        if not 0 < (rate := rate or DEFAULT_FPS) < math.inf:
            raise ValueError(f"a task's frame rate is {rate:g}; give the right one as --fps")
        shown = next(
            (each.get("to_name", "") for each in results if each.get("from_name") == chosen), ""
        )
        names = _names(path, data, shown.lower())
        recordings.append(Recording(names, own[chosen], split, group, rate, chosen or None))
    if assumed:
        log.warning(
            "%s does not say at what rate its frames were counted, so Label Studio's default of %d "
            "a second is used. If the project's Video tag sets frameRate, give that as --fps.",
            path,
            DEFAULT_FPS,
        )
    return recordings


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
    if {"annotator", "annotation_id"} & entry.keys():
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


def _stretches(kind: str, value: Json) -> Iterator[Stretch]:
    """Frames are counted from 1, and a range includes its last one."""
    for label in value.get("labels" if kind == "videorectangle" else kind) or ():
        if kind == "timelinelabels":
            for each in value["ranges"]:
                first, last = sorted([int(each["start"]), int(each["end"])])
                yield Stretch(label, max(first - 1, 0), max(last - 1, 0), in_frames=True)
        elif kind == "videorectangle":
            yield from _of_track(label, value["sequence"])
        elif kind == "choices" and not {"start", "ranges", "sequence", "x"} & value.keys():
            yield Stretch(label)
        elif (
            kind in ("labels", "choices")
            and "start" in value
            and not {"text", "startOffset"} & value.keys()
        ):
            yield Stretch(label, float(value["start"]), float(value["end"]))


def _of_track(label: str, keyframes: list[Json]) -> Iterator[Stretch]:
    """A box goes on after a keyframe that is enabled, to the next one or to the video's end."""
    first = None
    for keyframe in sorted(keyframes, key=lambda keyframe: keyframe["frame"]):
        frame = max(int(keyframe["frame"]) - 1, 0)
        first = frame if first is None else first
        if not keyframe.get("enabled"):
            yield Stretch(label, first, frame, in_frames=True)
            first = None
    if first is not None:
        yield Stretch(label, first, None, in_frames=True)


def _stated_fps(task: Json, data: Json, results: list[Json]) -> float | None:
    if configured := CONFIGURED_FPS.search(task.get("config", "")):
        name = configured[1].lower()
        return float(data[name[1:]] if name.startswith("$") else name)
    for result in results:
        keyframes = result.get("value", {}).get("sequence", [])
        if timed := [each for each in keyframes if each.get("time")]:
            return round(float(timed[-1]["frame"] / timed[-1]["time"]), 3)
    return next((float(data[key]) for key in FPS_KEYS if data.get(key)), None)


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
