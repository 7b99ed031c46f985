from pathlib import Path
from typing import Annotated

from typer import Option

from reelkeep.cli import options
from reelkeep.core.text import byte_size, printable


def export(
    model: options.ModelToRead,
    out: Annotated[
        Path | None, Option(metavar="F.onnx", help="The file to write. The default is MODEL.onnx.")
    ] = None,
    method: options.OwnMethod = None,
    backbone: options.Backbone = None,
    assignments: options.Assignments = None,
) -> None:
    """Write one ONNX model from frames to scores, its description, and an example that runs it."""
    from reelkeep.learner import Learner
    from reelkeep.storage.hub import hub_name

    settings = options.parse_settings(assignments)
    learner = Learner.load(model, method=method, backbone=backbone, settings=settings)
    named = model if model.name not in ("", "..") else model.resolve()
    if on_hub := hub_name(model):
        named = Path(Path(on_hub.repository).name)
    graph, description, example = learner.export(out or f"{named}.onnx")
    print(printable(f"Wrote {graph} ({byte_size(graph.stat().st_size)}) and {description}."))
    print(printable(f"Run it without torch: python {example} CLIP"))
