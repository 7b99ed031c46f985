from pathlib import Path
from typing import Annotated

from typer import Option

from reelkeep.cli import options
from reelkeep.cli.output import plain, print_table
from reelkeep.core.errors import SettingsError
from reelkeep.core.progress import choose_progress
from reelkeep.methods.registry import DEFAULT_METHOD, METHODS


def bench(
    data: options.DataPath,
    increment: Annotated[int, Option(metavar="N", help="Classes in each task.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where results.json goes.")],
    method: Annotated[
        str, Option(metavar="M[,M...]", help=f"Any of {', '.join(METHODS)}.")
    ] = DEFAULT_METHOD,
    base: Annotated[int | None, Option(metavar="N", help="Classes in the first task.")] = None,
    seeds: Annotated[
        str,
        Option(metavar="S[,S...]", help="Each sets a class order and the training's randomness."),
    ] = "1000",
    backbone: options.Backbone = None,
    preset: options.Preset = None,
    assignments: options.Assignments = None,
    device: options.Device = "auto",
    no_cache: options.NoCache = False,
    skip_bad: options.SkipBad = False,
) -> None:
    """Compare methods on data with train and test clips, split into tasks."""
    from reelkeep.bench.bench import Bench
    from reelkeep.bench.results import RESULTS
    from reelkeep.bench.summary import HEADER, summary_rows
    from reelkeep.core.settings import DEFAULT_PRESET
    from reelkeep.data.sources import open_data

    try:
        numbers = [int(seed) for seed in seeds.split(",")]
    except ValueError:
        raise SettingsError(
            f"--seeds takes whole numbers, such as 1000,1993, not {seeds!r}."
        ) from None
    runs = Bench(
        methods=[name.strip() for name in method.split(",")],
        increment=increment,
        seeds=numbers,
        base=base,
        backbone=backbone,
        preset=preset or DEFAULT_PRESET,
        settings=options.parse_settings(assignments),
        device=device,
        cache=not no_cache,
        skip_bad=skip_bad,
    ).run(open_data(data), out, choose_progress(True))
    print_table(HEADER, summary_rows(runs))
    print(f"\nResults: {plain(out / RESULTS)}")
