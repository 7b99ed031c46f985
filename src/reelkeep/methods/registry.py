"""The methods by name."""

from typing import TYPE_CHECKING, Any, NamedTuple

from reelkeep.core.errors import SettingsError
from reelkeep.core.imports import import_string

if TYPE_CHECKING:
    from reelkeep.methods.base import Method
    from reelkeep.methods.settings.base import MethodSettings

DEFAULT_METHOD = "essential"


class Entry(NamedTuple):
    """Import strings, below `reelkeep.methods`. `settings` is a way to the method's
    `settings_type` that loads no torch; a method that keeps them in its own file leaves it out."""

    method: str
    settings: str | None = None


METHODS = {
    "gist": Entry("gist:Gist", "settings.gist:GistSettings"),
    "essential": Entry("essential:Essential", "settings.essential:EssentialSettings"),
    "replay": Entry("replay:Replay", "settings.head:RehearsalSettings"),
    "finetune": Entry("finetune:Finetune", "settings.head:FinetuneSettings"),
    "joint": Entry("joint:Joint", "settings.head:JointSettings"),
}


def method_class(name: str) -> "type[Method[Any]]":
    found: type[Method[Any]] = import_string(f"reelkeep.methods.{_entry(name).method}")
    return found


def settings_class(name: str) -> "type[MethodSettings]":
    shortcut = _entry(name).settings
    if shortcut is None:
        return method_class(name).settings_type
    found: type[MethodSettings] = import_string(f"reelkeep.methods.{shortcut}")
    return found


def _entry(name: str) -> Entry:
    if name not in METHODS:
        raise SettingsError(f"There is no method {name!r}. The methods: {', '.join(METHODS)}.")
    return METHODS[name]
