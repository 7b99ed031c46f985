"""The research methods by name, and a user's own as FILE.py:CLASS.

The model's registry calls this for any name but its own. Importing it loads no torch.
"""

import hashlib
import importlib.util
import inspect
import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from reelkeep.core.errors import Option, Remedy, SettingsError
from reelkeep.core.settings import ENCODER_SETTINGS, FeatureSettings
from reelkeep.data.clips import ClipSet
from reelkeep.model.classifier import Classifier, MethodSettings
from reelkeep.model.registry import CLASSIFIERS

if TYPE_CHECKING:
    from reelkeep.model.model import Model
    from reelkeep.research.methods.base import Method


class Entry(NamedTuple):
    """The import strings of a method and its settings, relative to `methods` and `settings`.

    `settings` names the method's `settings_type`, so that it can be imported without torch. A
    method that defines its settings in its own file leaves it out.
    """

    method: str
    settings: str | None = None


METHODS = {
    "essential": Entry("essential:Essential", "features:EssentialSettings"),
    "essential+gist": Entry("essential:EssentialGist", "features:EssentialGistSettings"),
    "pivot": Entry("pivot:Pivot", "prompts:PivotSettings"),
    "pivot-no-prompts": Entry("pivot:NoPrompts", "prompts:NoPromptsSettings"),
    "replay": Entry("replay:Replay", "features:RehearsalSettings"),
    "finetune": Entry("bounds:Finetune", "features:FinetuneSettings"),
    "joint": Entry("bounds:Joint", "features:JointSettings"),
    "icarl": Entry("icarl:Icarl", "features:BaselineSettings"),
    "bic": Entry("bic:Bic", "features:BicSettings"),
    "ucir": Entry("ucir:Ucir", "features:UcirSettings"),
    "l2p": Entry("l2p:L2p", "prompts:L2pSettings"),
    "coda-prompt": Entry("coda_prompt:CodaPrompt", "prompts:CodaSettings"),
    "st-prompt": Entry("st_prompt:StPrompt", "prompts:StPromptSettings"),
    "rgb-interpolation": Entry(
        "rgb_interpolation:RgbInterpolation", "features:InterpolationSettings"
    ),
    "tcd": Entry("trained.tcd:Tcd", "trained:TcdSettings"),
    "framemaker": Entry("trained.framemaker:FrameMaker", "trained:FrameMakerSettings"),
    "hce": Entry("trained.hce:Hce", "trained:HceSettings"),
    "stsp": Entry("trained.stsp:Stsp", "trained:StspSettings"),
    "tsn-icarl": Entry("trained.tsn:TsnIcarl", "trained:TsnIcarlSettings"),
    "tsn-bic": Entry("trained.tsn:TsnBic", "trained:TsnBicSettings"),
    "tsn-finetune": Entry("trained.tsn:TsnFinetune", "trained:TsnSettings"),
}
ALL_METHODS = [*CLASSIFIERS, *METHODS]

# The custom methods that the user has named in this process. A stored model can name one too,
# but that alone never runs its file.
_admitted: dict[str, "type[Method[Any]]"] = {}


def admit(name: str) -> None:
    """Accept a method name that the user gave, and run its file if it is a custom method."""
    if _is_custom(name):
        _admitted[name] = _load_custom(name)


def method_class(name: str) -> "type[Method[Any]]":
    if name in METHODS:
        found: type[Method[Any]] = resolve_name(f"{__package__}.methods.{METHODS[name].method}")
        return found
    if name in _admitted:
        return _admitted[name]
    if _is_custom(name):
        raise SettingsError(
            f"This model's method is {name}.",
            Remedy("To let that file run, name it with {}.", Option("method")),
        )
    raise SettingsError(
        f"There is no method {name!r}.", f"The methods: {', '.join(ALL_METHODS)}, or FILE.py:CLASS."
    )


def settings_class(name: str) -> type[MethodSettings]:
    if name in METHODS and (shortcut := METHODS[name].settings):
        found: type[MethodSettings] = resolve_name(f"{__package__}.settings.{shortcut}")
        return found
    return method_class(name).settings_type


def classifier_class(name: str) -> type[Classifier[Any]]:
    from reelkeep.research.classifier import MethodClassifier

    return MethodClassifier


def with_adapter(model: "Model", clips: ClipSet) -> "Model":
    from reelkeep.research.adapter import adapt

    return adapt(model, clips)


def _is_custom(name: str) -> bool:
    return name.rpartition(":")[0].endswith(".py")


def _load_custom(name: str) -> "type[Method[Any]]":
    """Run a custom method's file and return its class. The file's own errors are not wrapped."""
    from reelkeep.research.methods.base import Method

    file, _, attribute = name.rpartition(":")
    if not Path(file).is_file():
        raise SettingsError("no such file.", "Give a method as FILE.py:CLASS.", input=file)
    path = Path(file).resolve()
    module_name = (
        "reelkeep_method_" + hashlib.sha256(bytes(path) + path.read_bytes()).hexdigest()[:16]
    )
    if module_name not in sys.modules:
        spec = importlib.util.spec_from_file_location(module_name, path)
        assert spec and spec.loader
        sys.modules[module_name] = module = importlib.util.module_from_spec(spec)
        # As for a script, the files beside it can be imported, but they shadow no installed module.
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[module_name]
            raise
    found = getattr(sys.modules[module_name], attribute, None)
    if not (inspect.isclass(found) and issubclass(found, Method)):
        raise SettingsError(f"{file} has no subclass of reelkeep.Method named {attribute!r}.")
    if missing := sorted(found.__abstractmethods__):
        raise SettingsError(f"{name} must also define {', '.join(missing)}.")
    if not issubclass(found.settings_type, MethodSettings):
        raise SettingsError(
            "settings_type must be a subclass of reelkeep.MethodSettings.", input=name
        )
    reserved = FeatureSettings.model_fields.keys() - ENCODER_SETTINGS
    if taken := sorted(found.settings_type.model_fields.keys() & reserved):
        raise SettingsError(
            f"{', '.join(taken)} is a setting of the features.", "Rename it.", input=name
        )
    return found
