"""`predict --timeline`."""

import logging
from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path

from reelkeep.cli.output import print_json, print_table
from reelkeep.core.errors import DataError, SettingsError, VideoError
from reelkeep.core.results import Timeline
from reelkeep.core.text import printable


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    VTT = "vtt"


def show_timelines(
    inputs: Sequence[Path],
    timeline_of: Callable[[Path], Timeline],
    form: Format,
    picture: Path | None,
    skip_bad: bool,
) -> None:
    from reelkeep.report.timeline import as_csv, as_webvtt, clock

    if len(inputs) > 1 and (picture or form is Format.VTT):
        raise SettingsError("A picture or a WebVTT file shows one recording. Give one input.")
    if picture:
        from reelkeep.report.plots.timeline import SUFFIXES, draw_timeline

        if picture.suffix.lower() not in SUFFIXES:
            raise SettingsError(f"{picture}: --picture must end in {', '.join(SUFFIXES)}.")
    done = 0
    for path in inputs:
        try:
            timeline = timeline_of(path)
        except VideoError as error:
            if not skip_bad:
                raise
            logging.getLogger(__name__).warning("Skipped %s", error)
            continue
        if form is Format.JSON:
            print_json(timeline)
        elif form is Format.CSV:
            print(as_csv(timeline, header=not done), end="")
        elif form is Format.VTT:
            print(as_webvtt(timeline), end="")
        else:
            print("\n" * bool(done) + printable(timeline.input))
            rows = (
                [s.label, clock(s.start), clock(s.end), f"{s.score:.3f}"] for s in timeline.segments
            )
            print_table(["label", "start", "end", "score"], rows)
        if picture:
            draw_timeline(timeline, picture)
        done += 1
    if not done:
        raise DataError("None of the inputs can be used.")
