"""The site file: its keys, and reading it so that every fault names its line."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
)

from reelkeep.core.errors import Option, SettingsError, Term, Wording, import_extra
from reelkeep.core.spec import Region

MOST_BYTES, MOST_VALUES = 2**20, 100_000
VARIABLE = re.compile(r"\$\{(\w+)\}")
Place = tuple[str | int, ...]


def _beside_the_file(path: Path, about: ValidationInfo) -> Path:
    assert about.context
    return Path(about.context["folder"]) / path.expanduser()


def _topic(text: str) -> str:
    if not re.fullmatch(r"[^+#$/\x00-\x1f]+(/[^+#/\x00-\x1f]+)*", text):
        raise ValueError("it is a part of MQTT topics, so it cannot be empty or hold + or #")
    return text


def _camera_name(text: str) -> str:
    if not re.fullmatch(r"[^+#/\x00-\x1f]{1,100}", text):
        raise ValueError("a camera's name has 1 to 100 characters, and none of +, # and /")
    return text


Relative = Annotated[Path, AfterValidator(_beside_the_file)]
Port = Annotated[int, Field(ge=1, le=65535)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class CameraSettings(_Section):
    source: str = Field(min_length=1, repr=False)
    region: Region | None = None
    alerts: tuple[str, ...] | None = None  # None: all of the model's.
    ca_file: Relative | None = None


class ClipSettings(_Section):
    before: float = Field(default=5, ge=0, le=60)
    after: float = Field(default=5, ge=0, le=60)
    days: float = Field(default=14, gt=0, le=36500)
    gigabytes: float = Field(default=10, gt=0)


class MqttSettings(_Section):
    host: str = Field(pattern=r"^[\w.:-]+$")
    port: Port | None = None
    user: str | None = None
    password: str | None = Field(default=None, repr=False)
    topic_prefix: Annotated[str, AfterValidator(_topic)] = "reelkeep"
    version: Literal["5", "3.1.1"] = "5"
    tls: bool | None = None  # None: with a `ca_file`, or on MQTT's port for TLS.
    ca_file: Relative | None = None

    @property
    def uses_tls(self) -> bool:
        return bool(self.ca_file or self.port == 8883) if self.tls is None else self.tls

    @property
    def chosen_port(self) -> int:
        return self.port or (8883 if self.uses_tls else 1883)


class ServeSettings(_Section):
    host: str = "127.0.0.1"
    port: Port = 8000
    token: str | None = Field(default=None, repr=False)
    allow_hosts: tuple[str, ...] = ()
    read_only: bool = False


class SiteSettings(_Section):
    model: str = Field(min_length=1)
    data: Relative = Field(default=Path("site-data"), validate_default=True)
    cameras: dict[Annotated[str, AfterValidator(_camera_name)], CameraSettings] = Field(
        min_length=1
    )
    clips: ClipSettings | None = None
    mqtt: MqttSettings | None = None
    webhooks: tuple[str, ...] = Field(default=(), repr=False)
    ca_file: Relative | None = None
    serve: ServeSettings | None = None


class _SiteWording(Wording):
    """Of all options, a site file has only `ca_file`."""

    def term(self, term: Term) -> str | None:
        if isinstance(term, Option):
            return super().term(term) if term.name == "ca_file" else None
        return f"`reelkeep {term.name}`"


SITE_WORDING = _SiteWording()


class SiteFile:
    """Every value is read as text, so that a password such as 0123 or a camera `no` stays so.

    No message shows a value, since any may be a secret.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.parent
        self._lines: dict[Place, int] = {}
        self._yaml = yaml = import_extra("yaml", "site", "A site file")
        try:
            if path.stat().st_size > MOST_BYTES:
                raise SettingsError("it is too large for a site file.", input=path)
            values = self._plain(yaml.compose(path.read_bytes(), yaml.SafeLoader), ())
        except OSError as error:
            raise SettingsError(f"cannot be read: {error.strerror}.", input=path) from None
        except yaml.MarkedYAMLError as error:
            raise SettingsError(
                "this is not valid YAML.",
                'Check the indentation, and put addresses and "${NAME}" in quotes.',
                input=f"{path}, line {(error.problem_mark or error.context_mark).line + 1}",
            ) from None
        except (yaml.YAMLError, RecursionError):
            raise SettingsError("it is not YAML in UTF-8.", input=path) from None
        try:
            self.settings = SiteSettings.model_validate(values, context={"folder": self.folder})
        except ValidationError as error:
            raise self._explained(error.errors()[0]) from None

    def fault(self, place: Sequence[str | int], cause: str, *remedies: str) -> SettingsError:
        """Return the error of the key at `place`, or else of the nearest one above it."""
        above = (tuple(place[:depth]) for depth in range(len(place), -1, -1))
        line = next((self._lines[each] for each in above if each in self._lines), 1)
        key = ".".join(part for part in place if isinstance(part, str) and part != "[key]")
        named = f"{key}: " if key else ""
        return SettingsError(named + cause, *remedies, input=f"{self.path}, line {line}")

    def _plain(self, node: Any, place: Place) -> Any:
        if len(self._lines) > MOST_VALUES:  # Aliases can multiply a few lines without end.
            raise self.fault((), "it holds too many values.")
        if node is None:
            return {}
        self._lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, self._yaml.SequenceNode):
            return [self._plain(each, (*place, n)) for n, each in enumerate(node.value)]
        if isinstance(node, self._yaml.ScalarNode):
            return None if node.tag.endswith(":null") else self._expanded(node.value, place)
        found = {}
        for key, value in node.value:
            name = key.value if isinstance(key.value, str) else "?"
            self._lines[*place, name] = key.start_mark.line + 1
            if name in found:
                raise self.fault((*place, name), "it is there twice.", "Keep one.")
            found[name] = self._plain(value, (*place, name))
        return found

    def _expanded(self, text: str, place: Place) -> str:
        for name in VARIABLE.findall(text):
            if name not in os.environ:
                raise self.fault(place, f"the environment variable {name} is not set.")
        return VARIABLE.sub(lambda found: os.environ[found[1]], text)

    def _explained(self, fault: Any) -> SettingsError:
        place, kind = fault["loc"], fault["type"]
        if kind == "extra_forbidden":
            sections: dict[str, type[BaseModel]]
            sections = {"cameras": CameraSettings, "clips": ClipSettings, "mqtt": MqttSettings}
            section = sections.get(place[0], ServeSettings) if place[1:] else SiteSettings
            keys = f"The keys: {', '.join(section.model_fields)}."
            # An unquoted comma makes a key of the rest of a password, which then has no value.
            if fault["input"] is None or not re.fullmatch("[a-z_-]+", place[-1]):
                line = self.fault(place, "").input
                return SettingsError("a key there is not known.", keys, input=line)
            return self.fault(place, "there is no such key.", keys)
        causes = {"missing": "it is missing", "model_type": "it needs keys with values"}
        cause = causes.get(kind) or fault["msg"].removeprefix("Value error, ")
        return self.fault(place, f"{cause[0].lower()}{cause[1:]}.")
