"""The arguments and flags that several commands share, and how messages spell them."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from reelkeep.core import errors
from reelkeep.core.errors import SettingsError, Wording
from reelkeep.encoders.registry import ALIASES

# The arguments whose flags have other names.
FLAGS = {"data": "from", "path": "out", "alerts": "alert"}


class CommandLineWording(Wording):
    """Spells a remedy's terms as flags and commands."""

    def term(self, term: errors.Term) -> str:
        match term:
            case errors.Option(name, value):
                flag = "--" + "no-" * (value is False) + FLAGS.get(name, name).replace("_", "-")
                return flag if value is None or isinstance(value, bool) else f"{flag} {value}"
            case errors.Setting("speed" | "region" as name, value):
                return self.term(errors.Option(name, value))
            case errors.Setting(name, value):
                return f"--set {name}{'' if value is None else f'={value}'}".rstrip()
            case errors.Command(name, option):
                return f"`reelkeep {name} {self.term(option)}`" if option else f"`reelkeep {name}`"


COMMAND_LINE = CommandLineWording()


class Speeds(StrEnum):
    EXACT = "exact"
    INT8 = "int8"
    FAST = "fast"


ModelPath = Annotated[Path, Argument(metavar="MODEL", help="The model's folder.")]
ModelToRead = Annotated[
    Path, Argument(metavar="MODEL", help="The model's folder, or hf://OWNER/NAME.")
]
ModelOrExport = Annotated[
    Path,
    Argument(metavar="MODEL", help="The model's folder, hf://OWNER/NAME, or an export's F.onnx."),
]
DataPath = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="A folder of class folders, a list file, a feature file, or an export of Label "
        "Studio, CVAT, ELAN, BORIS or Audacity, or a folder of those.",
    ),
]
Videos = Annotated[
    Path | None,
    Option(metavar="DIR", help="Where a list's or an export's videos are, if not beside it."),
]
Tier = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The ELAN tier, Label Studio control or CVAT attribute to read. With a tier for each "
        "action, name them as A,B.",
    ),
]
Fps = Annotated[float | None, Option(help="The rate at which DATA's frame numbers were counted.")]
Gaps = Annotated[
    str | None,
    Option(metavar="LABEL", help="A class for the stretches of the recordings that have no label."),
]
Region = Annotated[
    str | None,
    Option(
        metavar="X,Y,W,H",
        help="Look only at this part of the picture, in pixels or in fractions of 1 from the top "
        "left. A model keeps it.",
    ),
]
Backbone = Annotated[
    str | None,
    Option(
        help=f"{', '.join(ALIASES)}, a hub name or a folder, or several joined as A+B. "
        "A new gist model and `extract` use xclip+vjepa2; the other methods and `bench` use siglip."
    ),
]
OwnMethod = Annotated[
    str | None,
    Option(metavar="FILE.py:CLASS", help="Needed only for a model with a custom method."),
]
Preset = Annotated[str | None, Option(help="A named set of settings, such as paper or authors.")]
Assignments = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="A setting of the features (zoom=auto|off, framing=crop|pad|squash, frames, levels, "
        "views, flip, and vjepa2's size, block and patches) or of the method (epochs, "
        "exemplars, stored_frames and more). May be repeated.",
    ),
]
Speed = Annotated[
    Speeds | None,
    Option(
        help="exact: the backbone as it is. int8 and fast: quicker on a CPU, at a small cost in "
        "accuracy. A new model uses int8 for xclip+vjepa2 on a CPU, and otherwise exact."
    ),
]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
NoCache = Annotated[bool, Option("--no-cache", help="Neither read nor write the feature cache.")]
SkipBad = Annotated[bool, Option("--skip-bad", help="Go on without clips that cannot be used.")]
RejectRate = Annotated[
    float | None,
    Option(metavar="PERCENT", help="The share of taught clips that may be rejected: 5."),
]
Camera = Annotated[
    str | None, Option(metavar="NAME", help="A camera that `calibrate` has stored in the model.")
]
Window = Annotated[
    float | None,
    Option(metavar="SECONDS", help="A timeline's window. The default goes by the clips."),
]
Stride = Annotated[
    float | None, Option(metavar="SECONDS", help="The time between a timeline's windows.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def parse_settings(
    assignments: list[str] | None, speed: Speeds | None = None, region: str | None = None
) -> dict[str, Any]:
    flags = {"speed": speed.value if speed else None, "region": region}
    settings: dict[str, Any] = {key: value for key, value in flags.items() if value is not None}
    for assignment in assignments or []:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise SettingsError(f"--set takes KEY=VALUE, such as epochs=10, not {assignment!r}.")
        key = key.replace("-", "_")
        if settings.setdefault(key, _value(value)) != _value(value):
            first = f"--set {key}=" if flags.get(key) is None else f"--{key} "
            raise SettingsError(
                f"{first}{settings[key]} and --set {key}={value} contradict each other.",
                "Leave one of them out.",
            )
    return settings


def parse_list(values: list[str] | None) -> list[str]:
    """Join the values of a flag that takes A,B and may be repeated."""
    return [part.strip() for value in values or [] for part in value.split(",")]


def parse_rejection(reject: bool | None, rate: float | None) -> bool | None:
    """Return whether to reject, or None if no flag says. A reject rate turns rejection on."""
    if rate is not None and reject is False:
        raise SettingsError(
            "--reject-rate and --no-reject contradict each other.", "Leave one of them out."
        )
    return reject if rate is None else True


def parse_sweeps(sweeps: list[str] | None) -> dict[str, list[str | None]]:
    found: dict[str, list[str | None]] = {}
    for sweep in sweeps or []:
        key, _, values = (part.strip() for part in sweep.partition("="))
        if not (key and all(parts := [value.strip() for value in values.split(",")])):
            raise SettingsError(f"--sweep takes KEY=V1,V2, such as epochs=5,10, not {sweep!r}.")
        found.setdefault(key.replace("-", "_"), []).extend(map(_value, parts))
    return found


def _value(text: str) -> str | None:
    return None if text.lower() in ("none", "null") else text
