"""Builds the package's dependencies on those of the light install, so that each is listed once."""

from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


class Dependencies(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        lines = Path(self.root, "requirements-light.txt").read_text().splitlines()
        light = {line for line in lines if line and not line.startswith("#")}
        required = light.difference(*metadata["optional-dependencies"].values())
        metadata["dependencies"] = sorted([*required, *self.config["beyond-light"]])
