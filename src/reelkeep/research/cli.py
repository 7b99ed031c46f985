"""The commands bench and report."""

from contextlib import closing, nullcontext
from pathlib import Path
from textwrap import shorten
from typing import Annotated, Any

from typer import Argument, Option

from reelkeep.cli import options
from reelkeep.cli.output import print_json, print_table
from reelkeep.core.errors import SettingsError
from reelkeep.core.progress import choose_progress
from reelkeep.core.ranks import rank, under_torchrun
from reelkeep.core.text import byte_size, printable
from reelkeep.research.registry import ALL_METHODS

NAMES_WIDTH = 56


def bench(
    data: Annotated[
        Path | None,
        Argument(
            metavar="[DATA]",
            help="Class folders under train/ and test/, a list file or a feature file. "
            "With --protocol, the data set's video folder or a feature file.",
        ),
    ] = None,
    increment: Annotated[int | None, Option(metavar="N", help="Classes in each task.")] = None,
    base: Annotated[int | None, Option(metavar="N", help="Classes in the first task.")] = None,
    protocol: Annotated[
        str | None,
        Option(
            metavar="P",
            help="In place of --increment: tcd-ucf101-{10x5,5x10,2x25}, tcd-hmdb51-{5x5,1x25}, "
            "tcd-ssv2-{10x9,5x18} or vclimb-{ucf101,activitynet,kinetics400}-{10,20}.",
        ),
    ] = None,
    annotations: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="The data set's annotation folder, or a vCLIMB file. Else DATA is searched.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where the results and the report go. A run resumes from it."),
    ] = None,
    method: Annotated[
        list[str] | None,
        Option(
            metavar="M[,M...]",
            help=f"Any of {', '.join(ALL_METHODS)}, or FILE.py:CLASS. The default is essential. "
            "May be repeated.",
        ),
    ] = None,
    ablation: Annotated[
        str | None,
        Option(metavar="NAME", help="In place of --method: the variants of a paper's ablation."),
    ] = None,
    reproduce: Annotated[
        str | None,
        Option(
            metavar="PAPER",
            help="In place of --method: test the claims of the paper `essential`. "
            "Without DATA, it draws synthetic clips.",
        ),
    ] = None,
    seeds: Annotated[
        list[str] | None,
        Option(
            metavar="S[,S...]",
            help="Each sets a class order and the training's randomness. "
            "The default is 1000, or the protocol's. May be repeated.",
        ),
    ] = None,
    backbone: options.Backbone = None,
    speed: options.Speed = None,
    preset: options.Preset = None,
    assignments: options.Assignments = None,
    sweep: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=V1,V2",
            help="A row for each value of a setting, or of backbone or preset. May be repeated.",
        ),
    ] = None,
    plan: Annotated[
        bool, Option("--plan", help="Only show the tasks, clip counts and memory.")
    ] = False,
    no_report: Annotated[
        bool,
        Option("--no-report", help="Write only results.json; `reelkeep report` adds the rest."),
    ] = False,
    tensorboard: Annotated[
        bool, Option("--tensorboard", help="Log each task to DIR/tensorboard.")
    ] = False,
    as_json: options.Json = False,
    device: options.Device = "auto",
    no_cache: options.NoCache = False,
    skip_bad: options.SkipBad = False,
) -> None:
    """Compare methods on data with train and test clips, split into tasks."""
    from reelkeep.research.bench.plan import make_plan
    from reelkeep.research.bench.request import Request
    from reelkeep.research.paper import reproduction
    from reelkeep.research.paper.protocols import find_protocol

    settings = options.parse_settings(assignments, speed)
    if synthetic := reproduce is not None and data is None:
        if increment is None:
            increment, base = reproduction.INCREMENT, base or reproduction.BASE
        if backbone in (None, reproduction.BACKBONE):
            backbone, settings = reproduction.BACKBONE, reproduction.FRAMES | settings
    request = Request(
        methods=options.parse_list(method),
        increment=increment,
        seeds=list(map(_seed, options.parse_list(seeds))) or None,
        base=base,
        backbone=backbone,
        preset=preset,
        settings=settings,
        protocol=None if protocol is None else find_protocol(protocol),
        annotations=annotations,
        ablation=ablation,
        sweep=options.parse_sweeps(sweep),
        reproduce=reproduce,
        synthetic=synthetic,
    )
    if plan:
        planned = reproduction.SYNTHETIC.clips(Path()) if synthetic else data
        (print_json if as_json else _print_plan)(make_plan(request, planned))
        return
    if synthetic and out:
        request.entrants()  # It refuses a wrong setting before anything is drawn.
        data = reproduction.SYNTHETIC.write(out / reproduction.CLIPS_FOLDER, choose_progress(True))
    if data is None or out is None:
        lacking = "DATA" if data is None and not synthetic else "--out DIR"
        raise SettingsError(
            f"A run needs {lacking}.", "Give it, or add --plan to see only the tasks."
        )

    from reelkeep.research.bench.files import RESULTS
    from reelkeep.research.bench.results import (
        HEADER,
        TEXT_HEADER,
        beside_published,
        summary_rows,
        text_rows,
    )
    from reelkeep.research.bench.run import Bench
    from reelkeep.research.bench.tasks import TensorBoardLog
    from reelkeep.research.report.write import write_report

    with under_torchrun(device) as own_device:
        runner = Bench(**vars(request), device=own_device, cache=not no_cache, skip_bad=skip_bad)
        logs = tensorboard and not rank()
        with closing(TensorBoardLog(out / "tensorboard")) if logs else nullcontext() as on_task:
            runs = runner.run(data, out, choose_progress(True), on_task)
        if rank():
            return
    report = None if no_report else write_report(out)
    if as_json:
        print((out / RESULTS).read_text(), end="")
        return
    print_table(HEADER, summary_rows(runs))
    if rows := text_rows(runs):
        print()
        print_table(TEXT_HEADER, rows)
    if reproduce:
        print()
        print_table(reproduction.HEADER, reproduction.rows(runs), left=2)
        print(f"\n{reproduction.finding(runs, synthetic)}")
    if protocol:
        print()
        print_table(*beside_published(runs, request.metric))
    print(f"\nResults: {printable(out / RESULTS)}")
    if report:
        print(f"Report:  {printable(report)}")


def _seed(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise SettingsError(
            f"--seeds takes whole numbers, such as 1000,1993, not {text!r}."
        ) from None


def _print_plan(plan: dict[str, Any]) -> None:
    keys = ("protocol", "name", "preset", "backbone", "seed")
    print(
        printable(", ".join(f"{key} {plan[key]}" for key in keys if plan[key] is not None)) + "\n"
    )
    columns = ["train", "test", *["missing"] * (plan["clips"]["missing"] is not None)]

    def row(title: str, classes: int, counts: dict[str, int | None]) -> list[object]:
        return [title, classes, *("?" if counts[c] is None else counts[c] for c in columns)]

    rows = []
    for number, task in enumerate(plan["tasks"], 1):
        shown = shorten(", ".join(filter(None, task["classes"])), NAMES_WIDTH, placeholder=" ...")
        rows.append(row(f"{number:<3} {shown}", len(task["classes"]), task))
    rows.append(row("all", sum(len(task["classes"]) for task in plan["tasks"]), plan["clips"]))
    print_table(["task", "classes", *columns], rows)

    sizes = [f"{key} {byte_size(size)}" for key, size in (plan["memory"] or {}).items() if size]
    print("\nMemory:", ", ".join(sizes) or ("none" if plan["memory"] else "not known before a run"))
    if figure := plan["published"]:
        memory = f" with {byte_size(figure['memory_mib'] * 2**20)}" if figure["memory_mib"] else ""
        print(f"Published: {figure['accuracy']}%{memory} ({figure['source']})")


def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Folders that `bench` wrote.")],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where the report goes. Several benches need it.")
    ] = None,
) -> None:
    """Write the HTML report, plots and tables of one bench or several, from results.json."""
    from reelkeep.research.report.write import write_report

    if out is None and len(folders) > 1:
        raise SettingsError(
            "A report of several benches needs a folder of its own.", "Give --out DIR."
        )
    print(f"Report: {printable(write_report(out or folders[0], folders))}")
