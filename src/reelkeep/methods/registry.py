"""The methods by name."""

from typing import TYPE_CHECKING, Any

from reelkeep.core.errors import SettingsError
from reelkeep.core.imports import import_string

if TYPE_CHECKING:
    from reelkeep.methods.base import Method

DEFAULT_METHOD = "essential"

METHODS = {
    "gist": "reelkeep.methods.gist:Gist",
    "essential": "reelkeep.methods.essential:Essential",
    "replay": "reelkeep.methods.replay:Replay",
    "finetune": "reelkeep.methods.finetune:Finetune",
    "joint": "reelkeep.methods.joint:Joint",
}


def method_class(name: str) -> "type[Method[Any]]":
    if name not in METHODS:
        raise SettingsError(f"There is no method {name!r}. The methods: {', '.join(METHODS)}.")
    found: type[Method[Any]] = import_string(METHODS[name])
    return found
