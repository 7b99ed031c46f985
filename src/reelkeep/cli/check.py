from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reelkeep.cli import options
from reelkeep.cli.output import print_json, print_table
from reelkeep.core.errors import DataError, SettingsError
from reelkeep.core.progress import choose_progress
from reelkeep.core.text import counted, printable

if TYPE_CHECKING:
    from reelkeep.core.settings import FeatureSettings
    from reelkeep.data.sources import DataSet


def check(
    data: options.DataPath,
    picture: Annotated[
        Path | None,
        typer.Option(
            metavar="F.png", help="Draw some clips of each class as the encoder sees them."
        ),
    ] = None,
    videos: options.Videos = None,
    tier: options.Tier = None,
    fps: options.Fps = None,
    gaps: options.Gaps = None,
    region: options.Region = None,
    backbone: options.Backbone = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Count each class's clips; find unusable ones, duplicates, leaks and doubtful classes.

    Exits with 2 only if a clip is unusable.
    """
    from reelkeep.core.settings import DEFAULT_FRAMES, DEFAULT_PRESET, FeatureSettings
    from reelkeep.data.check import check_data
    from reelkeep.data.reading import Reading
    from reelkeep.data.sources import open_data
    from reelkeep.video.rendering import Rendering

    asked = options.parse_settings(assignments, region=region)
    settings = FeatureSettings.resolve(DEFAULT_PRESET, asked, "check")
    if backbone and not picture:
        raise SettingsError("--backbone goes with --picture. Add that, or leave it out.")
    clips = open_data(data, reading=Reading(videos, tier, fps, gaps))
    if picture:
        _draw(clips, settings, backbone, picture)
    rendering = Rendering(None, settings.region, settings.levels)
    report = check_data(clips, settings.frames or DEFAULT_FRAMES, choose_progress(True), rendering)
    unusable = [problem for problem in report.problems if problem.kind == "unusable"]
    if as_json:
        print_json(report)
    else:
        rows = (
            [name, clips, *(counts.get(name, 0) for counts in report.splits.values())]
            for name, clips in report.classes.items()
        )
        print_table(["class", "clips", *report.splits], rows)
        usable = counted(sum(report.classes.values()), "usable clip")
        print(f"\n{usable}, {len(unusable)} unusable.")
        for kind, problems in ("Unusable", unusable), ("Damaged", report.warnings):
            for problem in problems:
                print(f"{kind}: {printable(problem)}")
        if others := [problem for problem in report.problems if problem.kind != "unusable"]:
            print(f"\n{counted(len(others), 'finding')} to look at, which will not stop learning:")
            for finding in others:
                print(f"{finding.kind.capitalize()}: {printable(finding)}")
        if picture:
            print(printable(f"Wrote {picture}."))
    if unusable:
        raise typer.Exit(2)


def _draw(data: "DataSet", settings: "FeatureSettings", backbone: str | None, path: Path) -> None:
    from reelkeep.data.clips import ClipSet
    from reelkeep.data.outputs import require_writable
    from reelkeep.features.preview import previewer
    from reelkeep.report.contact_sheet import draw_contact_sheet

    if not isinstance(data, ClipSet):
        raise DataError(f"{data.source}: features hold no pictures. Leave out --picture.")
    require_writable(path, "--picture", ".png")
    draw_contact_sheet([c for c in data.clips if not c.fault], previewer(settings, backbone), path)
