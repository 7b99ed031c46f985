from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from reelkeep.cli import options
from reelkeep.cli.output import plain
from reelkeep.core.progress import choose_progress
from reelkeep.core.text import counted


class Speed(StrEnum):
    EXACT = "exact"


def extract(
    data: options.DataPath,
    out: Annotated[Path, Option(metavar="F.npz", help="The feature file to write.")],
    backbone: options.Backbone = None,
    model: Annotated[
        Path | None,
        Option("--model", metavar="MODEL", help="Encode as this model does, with its adapter."),
    ] = None,
    speed: Annotated[Speed, Option(help="exact: the backbone in float32.")] = Speed.EXACT,
    assignments: options.Assignments = None,
    device: options.Device = "auto",
    no_cache: options.NoCache = False,
    skip_bad: options.SkipBad = False,
) -> None:
    """Encode clips into a feature file, which the other commands take in their place."""
    from reelkeep.engine.extract import extract_to_file

    features = extract_to_file(
        data,
        out,
        backbone,
        options.parse_settings(assignments),
        model=model,
        device=device,
        cache=not no_cache,
        skip_bad=skip_bad,
        progress=choose_progress(True),
    )
    print(plain(f"Wrote {counted(len(features), 'clip')} of {features.shape} to {out}."))
    if features.problems:
        print(f"Skipped {counted(len(features.problems), 'unusable clip')}.")
