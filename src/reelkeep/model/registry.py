"""The methods by name. `gist` is built in, and the research wing plugs in all others."""

import importlib
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Protocol, cast

from reelkeep.core.arrays import State
from reelkeep.core.errors import SettingsError
from reelkeep.core.settings import DEFAULT_PRESET
from reelkeep.data.clips import ClipSet
from reelkeep.model.classifier import AdditiveClassifier, Classifier, MethodSettings
from reelkeep.model.gist import Gist
from reelkeep.model.record import Record

if TYPE_CHECKING:
    from reelkeep.model.model import Model

DEFAULT_METHOD = "gist"
CLASSIFIERS: dict[str, type[Classifier[Any]]] = {DEFAULT_METHOD: Gist}
RESEARCH = "reelkeep.research"


class Research(Protocol):
    """What the research wing's registry offers. It is imported only when that is needed."""

    def admit(self, name: str) -> None: ...

    def settings_class(self, name: str) -> type[MethodSettings]: ...

    def classifier_class(self, name: str) -> type[Classifier[Any]]: ...

    def with_adapter(self, model: "Model", clips: ClipSet) -> "Model": ...


def has_research() -> bool:
    return find_spec(RESEARCH) is not None


def research(purpose: str) -> Research:
    if not has_research():
        raise SettingsError(
            f"{purpose} needs {RESEARCH}, which is not installed.",
            f"Install all of reelkeep, or use {DEFAULT_METHOD} as it is.",
        )
    return cast(Research, importlib.import_module(f"{RESEARCH}.registry"))


def admit(name: str) -> str:
    """Accept a method name that the user gave, and run its file if it is a custom method."""
    if name not in CLASSIFIERS:
        research(f"The method {name!r}").admit(name)
    return name


def settings_class(name: str) -> type[MethodSettings]:
    if name in CLASSIFIERS:
        return CLASSIFIERS[name].settings_type
    return research(f"The method {name!r}").settings_class(name)


def method_settings(record: Record) -> MethodSettings:
    return settings_class(record.method).resolve(DEFAULT_PRESET, record.settings, record.method)


def classifier_of(record: Record, state: State, device: str) -> Classifier[Any]:
    name = record.method
    kind = CLASSIFIERS.get(name) or research(f"The method {name!r}").classifier_class(name)
    return kind(name, method_settings(record), record.source, device, state)


def is_additive(name: str) -> bool:
    return name in CLASSIFIERS and issubclass(CLASSIFIERS[name], AdditiveClassifier)


def same_method(stored: str, asked: str) -> bool:
    """Return whether two names mean the same method. The FILE of a FILE.py:CLASS may have moved."""
    if ":" in stored and ":" in asked:
        return stored.rpartition(":")[2] == asked.rpartition(":")[2]
    return stored == asked
