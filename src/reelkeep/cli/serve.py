from typing import Annotated

from typer import Option

from reelkeep.cli import options
from reelkeep.core.extras import import_extra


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
    from reelkeep.core.monitoring import PredictionMetrics
    from reelkeep.serve.guard import Access
    from reelkeep.serve.model import ServedModel
    from reelkeep.serve.server import run_server
    from reelkeep.storage.hub import hub_name, local_folder

    read_only = read_only or hub_name(model) is not None
    access = Access.of(host, token, allow_host or [], read_only, max_upload * 2**20)
    settings = options.parse_settings(assignments, speed)
    counters = PredictionMetrics() if metrics else None
    served = ServedModel(local_folder(model), method, backbone, settings, device)
    run_server(served, access, host, port, counters)
