"""The commands that work on data without a model: check, extract and cache."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from reelkeep.cli import options
from reelkeep.cli.output import print_json, print_table
from reelkeep.core.errors import DataError, SettingsError
from reelkeep.core.progress import choose_progress
from reelkeep.core.ranks import rank, rank_count, under_torchrun
from reelkeep.core.text import byte_size, counted, printable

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
        raise SettingsError("--backbone goes with --picture.", "Add that, or leave it out.")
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
    from reelkeep.core.files import require_writable
    from reelkeep.data.clips import ClipSet
    from reelkeep.report.contact_sheet import draw_contact_sheet, previewer

    if not isinstance(data, ClipSet):
        raise DataError("features hold no pictures.", "Leave out --picture.", input=data.source)
    require_writable(path, "picture", ".png")
    draw_contact_sheet([c for c in data.clips if not c.fault], previewer(settings, backbone), path)


RAY = "--ray"
ADDRESS = re.compile(r"local|auto|ray://.+|[^/\\]+:\d+")


def with_ray_address(arguments: list[str]) -> list[str]:
    """Typer has no option whose value may be left out, so a bare --ray gets its default here."""
    following = [*arguments[1:], ""]
    return [
        f"{RAY}=local" if argument == RAY and not ADDRESS.fullmatch(after) else argument
        for argument, after in zip(arguments, following, strict=False)
    ]


def extract(
    data: options.DataPath,
    out: Annotated[Path, Option(metavar="F.npz", help="The feature file to write.")],
    backbone: options.Backbone = None,
    model: Annotated[
        Path | None,
        Option("--model", metavar="MODEL", help="Encode as this model does, with its adapter."),
    ] = None,
    speed: options.Speed = None,
    ray: Annotated[
        str | None,
        Option(
            metavar="[ADDRESS]",
            help="Encode on Ray: on the cluster at HOST:PORT or auto, or else on a new local one.",
        ),
    ] = None,
    workers: Annotated[
        int | None, Option(min=1, help="With --ray. The default is one per GPU, or else per core.")
    ] = None,
    assignments: options.Assignments = None,
    videos: options.Videos = None,
    tier: options.Tier = None,
    fps: options.Fps = None,
    gaps: options.Gaps = None,
    region: options.Region = None,
    device: options.Device = "auto",
    no_cache: options.NoCache = False,
    skip_bad: options.SkipBad = False,
) -> None:
    """Encode clips into a feature file, which the other commands take in their place."""
    from reelkeep.data.reading import Reading
    from reelkeep.encoders.cluster import Cluster
    from reelkeep.encoders.resolve import Asked
    from reelkeep.encoders.source import FeatureSource
    from reelkeep.model.extract import extract_to_file, source_to_extract

    if workers and not ray:
        raise SettingsError("--workers goes with --ray.", "Add that, or leave it out.")
    with under_torchrun(device) as own_device:
        if ray and rank_count() > 1:
            raise SettingsError("Ray and torchrun each share out the clips.", "Use one of them.")
        settings = options.parse_settings(assignments, speed, region)
        source = FeatureSource(
            *source_to_extract(model, settings),
            asked=Asked(backbone, set(settings)),
            device=own_device,
            use_cache=not no_cache,
            progress=choose_progress(True),
            cluster=Cluster(ray, workers) if ray else None,
            video_defaults=True,
        )
        features = extract_to_file(source, data, out, skip_bad, Reading(videos, tier, fps, gaps))
        if rank():
            return
    print(printable(f"Wrote {counted(len(features), 'clip')} of {features.shape} to {out}."))
    if features.problems:
        print(f"Skipped {counted(len(features.problems), 'unusable clip')}.")


cache_app = typer.Typer(rich_markup_mode=None)


@cache_app.callback(invoke_without_command=True)
def cache(context: typer.Context, as_json: options.Json = False) -> None:
    """Show or clear the feature cache, which keeps clips' features after their videos are gone."""
    if context.invoked_subcommand is None:
        info(as_json)
    elif as_json:
        raise SettingsError("--json goes last, as in `reelkeep cache info --json`.")


@cache_app.command()
def info(as_json: options.Json = False) -> None:
    """Show where the cache is and how much it holds."""
    from reelkeep.encoders.cache import FeatureCache, cache_folder

    folder = cache_folder()
    entries, size = FeatureCache(folder).usage()
    if as_json:
        print_json({"folder": str(folder), "entries": entries, "bytes": size})
    else:
        print(printable(f"{folder}: {counted(entries, 'encoded clip')}, {byte_size(size)}."))


@cache_app.command()
def clear() -> None:
    """Delete cached features, adapters and unfinished training. Models do not need them."""
    from reelkeep.encoders.cache import FeatureCache, cache_folder

    features = FeatureCache(cache_folder())
    entries, size = features.usage()
    features.clear()
    print(f"Deleted {counted(entries, 'encoded clip')}, {byte_size(size)}.")
