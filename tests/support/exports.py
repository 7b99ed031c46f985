"""Labels written as each tool exports them. A row is (label, first frame, last frame), from 0."""

import json
from xml.sax.saxutils import escape, quoteattr


def label_studio(path, recordings, **data):
    def task(name, rows):
        results = [
            {
                "type": "timelinelabels",
                "from_name": "actions",
                "value": {"ranges": [{"start": a + 1, "end": b + 1}], "timelinelabels": [label]},
            }
            for label, a, b in rows
        ]
        video = f"/data/upload/3/0a1b2c3d-{name.replace(' ', '_')}"
        return {"data": {"video": video, **data}, "annotations": [{"result": results}]}

    path.write_text(json.dumps([task(*each) for each in recordings.items()]))
    return path


def _cvat(path, name, body, frames):
    meta = f"<task><id>1</id><name>x</name><size>{frames}</size></task>"
    source = f"<source>{escape(name)}</source>"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"<annotations><meta>{meta}{source}</meta>{body}</annotations>", "utf-8")
    return path


def cvat_task(number, name, size, subset="", first=0, step=1, mode="interpolation", labels=""):
    return (
        f"<task><id>{number}</id><name>{name}</name><size>{size}</size><mode>{mode}</mode>"
        f"<subset>{subset}</subset><start_frame>{first}</start_frame>"
        f"<stop_frame>{first + step * (size - 1)}</stop_frame>"
        f"<frame_filter>step={step}</frame_filter><labels>{labels}</labels></task>"
    )


def cvat_export(path, tasks, body):
    """One task's export, or with several tasks a project's."""
    meta = f"<project><tasks>{''.join(tasks)}</tasks></project>" if tasks[1:] else tasks[0]
    path.write_text(f"<annotations><version>1.1</version><meta>{meta}</meta>{body}</annotations>")
    return path


def cvat_images(label, frames, task=1, name="frame_{:06}"):
    tag = f'<tag label="{label}"/>' if label else ""
    return "".join(
        f'<image id="{n}" name="{name.format(n)}" task_id="{task}">{tag}</image>' for n in frames
    )


def cvat_track(label, first, last, task=1, step=1):
    frames = range(first, last + step + 1, step)
    boxes = (f'<box frame="{n}" outside="{int(n > last)}"/>' for n in frames)
    return f'<track label={quoteattr(label)} task_id="{task}">{"".join(boxes)}</track>'


def cvat_tracks(path, name, rows):
    return _cvat(path, name, "".join(cvat_track(*row) for row in rows), 0)


def cvat_tags(path, name, rows):
    count = max(last for *_, last in rows) + 1
    images = (
        f'<image id="{n}" name="frame_{n:06}">'
        + "".join(f"<tag label={quoteattr(label)}/>" for label, a, b in rows if a <= n <= b)
        + "</image>"
        for n in range(count)
    )
    return _cvat(path, name, "".join(images), count)


def elan(path, name, rows, fps, more="", origin=0):
    times = [round(1000 * frame / fps) - origin for _, a, b in rows for frame in (a, b + 1)]
    slots = (f'<TIME_SLOT TIME_SLOT_ID="t{n}" TIME_VALUE="{t}"/>' for n, t in enumerate(times))
    annotations = (
        f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{n}" TIME_SLOT_REF1="t{2 * n}" '
        f'TIME_SLOT_REF2="t{2 * n + 1}"><ANNOTATION_VALUE>{escape(label)}</ANNOTATION_VALUE>'
        "</ALIGNABLE_ANNOTATION></ANNOTATION>"
        for n, (label, *_) in enumerate(rows)
    )
    media = f'MEDIA_URL="file:///C:/old/{name}" MIME_TYPE="video/mp4" TIME_ORIGIN="{origin}"'
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f'<ANNOTATION_DOCUMENT><HEADER TIME_UNITS="milliseconds"><MEDIA_DESCRIPTOR {media}/>'
        f"</HEADER><TIME_ORDER>{''.join(slots)}</TIME_ORDER>"
        f'<TIER TIER_ID="actions">{"".join(annotations)}</TIER>{more}</ANNOTATION_DOCUMENT>',
        "utf-8",
    )
    return path


def elan_tiers(path, tiers):
    """`tiers` maps each tier's name to its annotations, as (value, start, end) in whole seconds."""
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{n}" TIME_VALUE="{n}000"/>' for n in range(20))
    body = "".join(
        f'<TIER TIER_ID="{name}">'
        + "".join(
            f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="{name}{a}" TIME_SLOT_REF1="t{a}" '
            f'TIME_SLOT_REF2="t{b}"><ANNOTATION_VALUE>{value}</ANNOTATION_VALUE>'
            "</ALIGNABLE_ANNOTATION></ANNOTATION>"
            for value, a, b in rows
        )
        + "</TIER>"
        for name, rows in tiers.items()
    )
    order = f"<TIME_ORDER>{slots}</TIME_ORDER>"
    path.write_text(f"<ANNOTATION_DOCUMENT>{order}{body}</ANNOTATION_DOCUMENT>")
    return path
