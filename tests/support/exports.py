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


def cvat_track(label, first, last, task=1):
    boxes = (f'<box frame="{n}" outside="{int(n > last)}"/>' for n in range(first, last + 2))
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
