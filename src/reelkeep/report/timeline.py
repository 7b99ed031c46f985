"""Timelines as CSV and as WebVTT."""

import csv
import html
import io

from reelkeep.core.results import Timeline
from reelkeep.core.text import printable
from reelkeep.report.pages import for_csv


def clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def as_csv(timeline: Timeline, header: bool) -> str:
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    if header:
        rows.writerow(["input", "start", "end", "label", "score"])
    for part in timeline.segments:
        name, label = (for_csv(printable(each)) for each in (timeline.input, part.label))
        rows.writerow([name, part.start, part.end, label, f"{part.score:.3f}"])
    return text.getvalue()


def as_webvtt(timeline: Timeline) -> str:
    cues = (
        f"\n{clock(part.start)} --> {clock(part.end)}\n"
        f"{html.escape(printable(part.label), quote=False)} ({part.score:.2f})\n"
        for part in timeline.segments
    )
    return "WEBVTT\n" + "".join(cues)
