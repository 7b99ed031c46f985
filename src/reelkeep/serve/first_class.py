"""How the server starts a model, and the choice that comes with its first class: the region."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

CHOICES = ("region",)  # These are settings of the features.


@dataclass(frozen=True)
class Configuration:
    """What the server was started with. It wins over a client's choices."""

    method: str | None
    backbone: str | None
    settings: Mapping[str, Any]
    device: str

    @property
    def options(self) -> dict[str, Any]:
        """A learner's arguments. With the cache off, nothing of an upload is kept unless taught."""
        own = {"backbone": self.backbone, "settings": self.settings, "device": self.device}
        return own | {"cache": False}

    @property
    def open_choices(self) -> list[str]:
        """The `CHOICES` that are left to the client."""
        return [key for key in CHOICES if key not in self.settings]

    def with_choices(self, choices: Mapping[str, str]) -> Self:
        return replace(self, settings={**choices, **self.settings})
