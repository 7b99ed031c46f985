"""The methods by name."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from reelkeep.core.errors import Option, Remedy, SettingsError
from reelkeep.research.methods.custom import is_custom, load_custom

if TYPE_CHECKING:
    from reelkeep.model.method_settings import MethodSettings
    from reelkeep.research.methods.base import Method

DEFAULT_METHOD = "gist"


class Entry(NamedTuple):
    """The import strings of a method and its settings, relative to `reelkeep.methods`.

    `settings` names the method's `settings_type`, so that it can be imported without torch. A
    method that defines its settings in its own file leaves it out. `scoring` names a function that
    scores clips from the method's state without torch, if there is one.
    """

    method: str
    settings: str | None = None
    scoring: str | None = None


METHODS = {
    "gist": Entry("gist:Gist", "settings.gist:GistSettings", "gist_scoring:scoring"),
    "essential": Entry("essential.method:Essential", "settings.essential:EssentialSettings"),
    "pivot": Entry("pivot.method:Pivot", "settings.pivot:PivotSettings"),
    "pivot-no-prompts": Entry("pivot.no_prompts:NoPrompts", "settings.pivot:NoPromptsSettings"),
    "replay": Entry("replay:Replay", "settings.head:RehearsalSettings"),
    "finetune": Entry("finetune:Finetune", "settings.head:FinetuneSettings"),
    "joint": Entry("joint:Joint", "settings.head:JointSettings"),
    "icarl": Entry("baselines.icarl:Icarl", "settings.baselines:BaselineSettings"),
    "bic": Entry("baselines.bic:Bic", "settings.baselines:BicSettings"),
    "ucir": Entry("baselines.ucir:Ucir", "settings.baselines:UcirSettings"),
    "l2p": Entry("baselines.l2p:L2p", "settings.prompts:L2pSettings"),
    "coda-prompt": Entry("baselines.coda:CodaPrompt", "settings.prompts:CodaSettings"),
    "st-prompt": Entry("st_prompt.method:StPrompt", "settings.prompts:StPromptSettings"),
    "rgb-interpolation": Entry(
        "rgb_interpolation:RgbInterpolation", "settings.head:InterpolationSettings"
    ),
    "tcd": Entry("trained.tcd:Tcd", "settings.trained:TcdSettings"),
    "framemaker": Entry("trained.framemaker:FrameMaker", "settings.trained:FrameMakerSettings"),
    "hce": Entry("trained.hce:Hce", "settings.trained:HceSettings"),
    "stsp": Entry("trained.stsp:Stsp", "settings.trained:StspSettings"),
    "tsn-icarl": Entry("trained.tsn:TsnIcarl", "settings.trained:TsnIcarlSettings"),
    "tsn-bic": Entry("trained.tsn:TsnBic", "settings.trained:TsnBicSettings"),
    "tsn-finetune": Entry("trained.tsn:TsnFinetune", "settings.trained:TsnSettings"),
}


# The custom methods that the user has named in this process. A stored model can name one too,
# but that alone never runs its file.
_admitted: dict[str, "type[Method[Any]]"] = {}


def admit(name: str) -> str:
    """Accept a method name that the user gave, and run its file if it is a custom method."""
    if is_custom(name):
        _admitted[name] = load_custom(name)
    return name


def method_class(name: str) -> "type[Method[Any]]":
    if name in METHODS:
        found: type[Method[Any]] = resolve_name(f"reelkeep.methods.{METHODS[name].method}")
        return found
    if name in _admitted:
        return _admitted[name]
    if is_custom(name):
        raise SettingsError(
            f"This model's method is {name}.",
            Remedy("To let that file run, name it with {}.", Option("method")),
        )
    raise SettingsError(
        f"There is no method {name!r}.", f"The methods: {', '.join(METHODS)}, or FILE.py:CLASS."
    )


def settings_class(name: str) -> "type[MethodSettings]":
    if name in METHODS and (shortcut := METHODS[name].settings):
        found: type[MethodSettings] = resolve_name(f"reelkeep.methods.{shortcut}")
        return found
    return method_class(name).settings_type


def scoring_without_torch(name: str) -> Callable[..., Any] | None:
    scoring = name in METHODS and METHODS[name].scoring
    return resolve_name(f"reelkeep.methods.{scoring}") if scoring else None


def same_method(stored: str, asked: str) -> bool:
    """Return whether two names mean the same method. A custom method's file may have moved."""
    if is_custom(stored) and is_custom(asked):
        return stored.rpartition(":")[2] == asked.rpartition(":")[2]
    return stored == asked
