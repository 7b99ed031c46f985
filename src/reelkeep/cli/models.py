"""Opening the MODEL of the commands that also take an export."""

from pathlib import Path
from typing import TYPE_CHECKING

from reelkeep.cli.options import parse_settings
from reelkeep.core.errors import SettingsError

if TYPE_CHECKING:
    from reelkeep.export.running import Export
    from reelkeep.learner import Learner


def load_for_prediction(
    model: Path,
    method: str | None,
    backbone: str | None,
    assignments: list[str] | None,
    device: str,
    cache: bool = True,
) -> "Learner | Export":
    if model.suffix.lower() == ".onnx" and not model.is_dir() and model.parts[0] != "hf:":
        from reelkeep.export.running import Export

        if method or backbone or assignments or device not in ("auto", "cpu"):
            raise SettingsError(
                f"{model}: an export runs as it is, on the CPU. Leave out --method, --backbone, "
                "--set and --device."
            )
        return Export(model)
    from reelkeep.learner import Learner

    settings = parse_settings(assignments)
    return Learner.load(
        model, method=method, backbone=backbone, settings=settings, device=device, cache=cache
    )
