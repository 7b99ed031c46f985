"""The commands that take a model as a whole: info, merge, push, pull, export and serve."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import reelkeep
from reelkeep.cli import options
from reelkeep.cli.output import knowledge, print_json, print_table
from reelkeep.core.errors import ModelError, SettingsError, import_extra
from reelkeep.core.text import byte_size, counted, printable

OnHub = Annotated[str, Argument(metavar="hf://OWNER/NAME", help="The model's place on the hub.")]


def info(model: options.ModelToRead, as_json: options.Json = False) -> None:
    """Show a model's method, classes, tasks, settings and memory."""
    about = reelkeep.Learner.load(model).info()
    if as_json:
        print_json(about)
        return
    sizes = asdict(about.memory)
    total, paper = byte_size(sizes.pop("total")), byte_size(sizes.pop("paper"))
    parts = ", ".join(f"{name} {byte_size(size)}" for name, size in sizes.items() if size)
    memory = f"{total} in total" + (f" ({parts})" if parts else "")
    facts = {
        "method": f"{about.method}, {about.preset} preset, seed {about.seed}",
        "backbone": about.backbone or "unknown (learned from features without a spec)",
        "memory": memory + (f"; {paper} by the paper's formula" if about.memory.paper else ""),
        "settings": " ".join(f"{key}={value}" for key, value in about.settings.items()),
    }
    if about.kept_features:
        facts["features"] = f"kept for {about.kept_features} of {sum(about.clips.values())} clips"
    if about.alerts:
        rules = (f"{name}={','.join(rule.classes)}" for name, rule in about.alerts.items())
        facts["alerts"] = "; ".join(rules)
    if about.outdated_alerts:
        facts["to tune"] = ", ".join(about.outdated_alerts)
    if about.cameras:
        facts["cameras"] = ", ".join(about.cameras)
    for name, fact in facts.items():
        print(f"{name:10}{printable(fact)}")
    print()
    tasks: dict[str, list[str]] = {name: [] for name in about.classes}
    for number, task in enumerate(about.tasks, 1):
        for name in task.classes:
            tasks[name].append(str(number))
    rows = ([name, clips, ",".join(tasks[name])] for name, clips in about.clips.items())
    print_table(["class", "clips", "tasks"], rows)
    if about.groups:
        print()
        print_table(["group", "clips"], about.groups.items())


def merge(
    models: Annotated[list[Path], Argument(metavar="MODEL MODEL...", help="The models to join.")],
    out: Annotated[Path, Option(metavar="MODEL", help="A new folder, or one of the models.")],
    join_groups: Annotated[
        bool,
        Option(
            "--join-groups",
            help="Take groups of the same name for the same. Otherwise they become SITE/NAME.",
        ),
    ] = False,
    assignments: options.Assignments = None,
    device: options.Device = "auto",
) -> None:
    """Join models into the one that learning all their clips would give."""
    if len(models) < 2:
        raise SettingsError("Give at least two models to merge.")
    if reelkeep.SavedModel(out).exists() and out.resolve() not in [
        each.resolve() for each in models
    ]:
        raise ModelError(
            "it holds another model.", "Merge that too, or name a new folder.", input=out
        )
    settings = options.parse_settings(assignments)
    learner, *others = (
        reelkeep.Learner.load(each, settings=settings, device=device) for each in models
    )
    for other in others:
        learner.merge(other, join_groups=join_groups)
    learner.save(out)
    info = learner.info()
    clips = counted(sum(info.clips.values()), "clip")
    print(printable(f"Merged {len(models)} models. {out} knows {knowledge(info)}, with {clips}."))


def push(
    model: options.ModelToRead,
    name: OnHub,
    public: Annotated[bool, Option("--public", help="Let everyone download it.")] = False,
    keep_features: Annotated[
        bool,
        Option(
            "--keep-features", help="Upload its kept features, and its clips' and groups' names."
        ),
    ] = False,
    yes: Annotated[bool, Option("--yes", help="Upload without asking.")] = False,
) -> None:
    """Say what a model holds of its clips, and upload it to the Hugging Face hub, in private."""
    learner, confirm = reelkeep.Learner.load(model), None if yes else _ask
    revision = learner.push(name, public=public, keep_features=keep_features, confirm=confirm)
    print(printable(f"Uploaded {revision}, {'for everyone' if public else 'in private'}."))


def pull(
    name: OnHub, folder: Annotated[Path, Argument(metavar="MODEL", help="A new or empty folder.")]
) -> None:
    """Copy a model from the Hugging Face hub to a folder, where it can go on learning."""
    from reelkeep.model.hub import hub_name

    if hub_name(name) is None:
        raise ModelError("give the model to download as hf://OWNER/NAME.", input=name)
    if reelkeep.SavedModel(folder).exists():
        raise ModelError("it holds a model already.", "Name a new folder.", input=folder)
    learner = reelkeep.Learner.load(name)
    learner.save(folder)
    print(printable(f"Downloaded {name}. {folder} knows {knowledge(learner.info())}."))


def export(
    model: options.ModelToRead,
    out: Annotated[
        Path | None, Option(metavar="F.onnx", help="The file to write. The default is MODEL.onnx.")
    ] = None,
    camera: options.Camera = None,
    method: options.OwnMethod = None,
    backbone: options.Backbone = None,
    assignments: options.Assignments = None,
) -> None:
    """Write one ONNX model from frames to scores, its description, and an example that runs it."""
    from reelkeep.model.hub import hub_name

    settings = options.parse_settings(assignments)
    learner = reelkeep.Learner.load(model, method=method, backbone=backbone, settings=settings)
    named = model if model.name not in ("", "..") else model.resolve()
    if on_hub := hub_name(model):
        named = Path(Path(on_hub.repository).name)
    graph, description, example = learner.export(out or f"{named}.onnx", camera=camera)
    print(printable(f"Wrote {graph} ({byte_size(graph.stat().st_size)}) and {description}."))
    print(printable(f"Run it without torch: python {example} CLIP"))


def serve(
    model: options.ModelToRead,
    host: Annotated[str, Option(help="Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    token: Annotated[
        str | None,
        Option(envvar="REELKEEP_TOKEN", help="If one is needed and none given, one is made."),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A further name by which it is reached. May be repeated."),
    ] = None,
    read_only: Annotated[bool, Option("--read-only", help="Refuse to change the model.")] = False,
    max_upload: Annotated[
        int, Option(min=1, metavar="MIB", help="The most that one request may hold.")
    ] = 16384,
    metrics: Annotated[
        bool, Option("--metrics", help="Give Prometheus metrics at /metrics.")
    ] = False,
    method: Annotated[
        str | None, Option(help="For a new model, or one with a custom method.")
    ] = None,
    backbone: options.Backbone = None,
    speed: options.Speed = None,
    assignments: options.Assignments = None,
    device: options.Device = "auto",
) -> None:
    """Serve a web page and an HTTP API that predict and teach. MODEL may be new."""
    for module in "fastapi", "uvicorn", "python_multipart":
        import_extra(module, "serve", "serve")
    from reelkeep.inference.monitoring import PredictionMetrics
    from reelkeep.model.hub import hub_name
    from reelkeep.serve.app import run_server
    from reelkeep.serve.guard import Access
    from reelkeep.serve.model import ServedModel

    read_only = read_only or hub_name(model) is not None
    access = Access.of(host, token, allow_host or [], read_only, max_upload * 2**20)
    settings = options.parse_settings(assignments, speed)
    counters = PredictionMetrics() if metrics else None
    served = ServedModel(reelkeep.SavedModel.fetch(model), method, backbone, settings, device)
    run_server(served, access, host, port, counters)


def _ask(question: str) -> bool:
    if not sys.stdin.isatty():
        raise SettingsError("Nothing was uploaded.", "Add --yes to upload without being asked.")
    return typer.confirm(question, err=True)
