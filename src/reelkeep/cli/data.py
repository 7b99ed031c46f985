"""The commands that work on data without a model: check, extract and cache."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import reelkeep
from reelkeep.cli import options
from reelkeep.cli.output import print_json, print_table
from reelkeep.core.errors import SettingsError
from reelkeep.core.ranks import rank, under_torchrun
from reelkeep.core.text import byte_size, counted, printable

cache_app = typer.Typer(name="cache", add_completion=False, rich_markup_mode=None)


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
    settings = options.parse_settings(assignments, region=region)
    if backbone and not picture:
        raise SettingsError("--backbone goes with --picture.", "Add that, or leave it out.")
    report = reelkeep.check(
        data,
        picture=picture,
        backbone=backbone,
        settings=settings,
        videos=videos,
        tier=tier,
        fps=fps,
        gaps=gaps,
    )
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
    with under_torchrun(device) as own_device:
        written = reelkeep.extract(
            data,
            out,
            backbone=backbone,
            model=model,
            settings=options.parse_settings(assignments, speed, region),
            ray=ray,
            workers=workers,
            skip_bad=skip_bad,
            videos=videos,
            tier=tier,
            fps=fps,
            gaps=gaps,
            device=own_device,
            cache=not no_cache,
        )
        if rank():
            return
    print(printable(f"Wrote {counted(written.clips, 'clip')} of {written.shape} to {out}."))
    if written.problems:
        print(f"Skipped {counted(len(written.problems), 'unusable clip')}.")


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
