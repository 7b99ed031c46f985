import re
from pathlib import Path
from typing import Annotated

from typer import Option

from reelkeep.cli import options
from reelkeep.core.errors import SettingsError
from reelkeep.core.progress import choose_progress
from reelkeep.core.ranks import rank, rank_count
from reelkeep.core.text import counted, printable
from reelkeep.training.torchrun import under_torchrun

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
    from reelkeep.engine.extract import extract_to_file, source_to_extract
    from reelkeep.features.cluster import Cluster
    from reelkeep.features.resolve import Asked
    from reelkeep.features.source import FeatureSource

    if workers and not ray:
        raise SettingsError("--workers goes with --ray. Add that, or leave it out.")
    with under_torchrun(device) as own_device:
        if ray and rank_count() > 1:
            raise SettingsError("Ray and torchrun each share out the clips. Use one of them.")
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
