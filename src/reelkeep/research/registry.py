"""The research methods by name. The model's registry calls this for any name but its own."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from reelkeep.core.errors import Option, Remedy, SettingsError
from reelkeep.data.clips import ClipSet
from reelkeep.model.registry import CLASSIFIERS
from reelkeep.research.methods.custom import is_custom, load_custom

if TYPE_CHECKING:
    from reelkeep.model.classifier import Classifier, MethodSettings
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
    "pivot": Entry("pivot:Pivot", "prompts:PivotSettings"),
    "pivot-no-prompts": Entry("pivot:NoPrompts", "prompts:NoPromptsSettings"),
    "replay": Entry("replay:Replay", "features:RehearsalSettings"),
    "finetune": Entry("bounds:Finetune", "features:FinetuneSettings"),
    "joint": Entry("bounds:Joint", "features:JointSettings"),
    "icarl": Entry("distilling:Icarl", "features:BaselineSettings"),
    "bic": Entry("distilling:Bic", "features:BicSettings"),
    "ucir": Entry("distilling:Ucir", "features:UcirSettings"),
    "l2p": Entry("prompt_pools:L2p", "prompts:L2pSettings"),
    "coda-prompt": Entry("prompt_pools:CodaPrompt", "prompts:CodaSettings"),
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
    if is_custom(name):
        _admitted[name] = load_custom(name)


def method_class(name: str) -> "type[Method[Any]]":
    if name in METHODS:
        found: type[Method[Any]] = resolve_name(f"{__package__}.methods.{METHODS[name].method}")
        return found
    if name in _admitted:
        return _admitted[name]
    if is_custom(name):
        raise SettingsError(
            f"This model's method is {name}.",
            Remedy("To let that file run, name it with {}.", Option("method")),
        )
    raise SettingsError(
        f"There is no method {name!r}.", f"The methods: {', '.join(ALL_METHODS)}, or FILE.py:CLASS."
    )


def settings_class(name: str) -> "type[MethodSettings]":
    if name in METHODS and (shortcut := METHODS[name].settings):
        found: type[MethodSettings] = resolve_name(f"{__package__}.settings.{shortcut}")
        return found
    return method_class(name).settings_type


def classifier_class(name: str) -> "type[Classifier[Any]]":
    from reelkeep.research.classifier import MethodClassifier

    return MethodClassifier


def with_adapter(model: "Model", clips: ClipSet) -> "Model":
    from reelkeep.research.adapter import adapt

    return adapt(model, clips)
