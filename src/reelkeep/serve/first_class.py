"""The choices that come with a new model's first class: its backbone and its region."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any, Self

from reelkeep.backbones.describe import check_settings
from reelkeep.backbones.registry import DEFAULT_BACKBONE, MOVEMENT_BACKBONE
from reelkeep.core.errors import SettingsError
from reelkeep.core.settings import DEFAULT_PRESET
from reelkeep.engine.configure import method_settings, new_record
from reelkeep.methods.registry import DEFAULT_METHOD, admit

BACKBONES = {"scene": DEFAULT_BACKBONE, "movement": MOVEMENT_BACKBONE}
CHOICES = "differ_by", "region"
ONNX_EXTRA = "onnx", "onnxruntime", "onnxscript"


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

    @cached_property
    def open_choices(self) -> list[str]:
        """The `CHOICES` that are left to the client."""
        backbone_is_open = self.backbone is None and self._suits_video_encoders()
        return ["differ_by"] * backbone_is_open + ["region"] * ("region" not in self.settings)

    def with_choices(self, choices: Mapping[str, str]) -> Self:
        differ_by, backbone = choices.get("differ_by"), self.backbone
        if differ_by is not None and differ_by not in BACKBONES:
            raise SettingsError(f"differ_by must be {' or '.join(BACKBONES)}.")
        chosen = {"region": choices["region"]} if "region" in choices else {}
        if differ_by and "differ_by" in self.open_choices:
            backbone, on_cpu = BACKBONES[differ_by], self.device in ("auto", "cpu")
            if differ_by == "movement" and on_cpu and all(map(find_spec, ONNX_EXTRA)):
                chosen["speed"] = "int8"
        return replace(self, backbone=backbone, settings={**chosen, **self.settings})

    def _suits_video_encoders(self) -> bool:
        record = new_record(admit(self.method or DEFAULT_METHOD), DEFAULT_PRESET, self.settings, 0)
        try:
            check_settings(BACKBONES["movement"], record.source.settings)
        except SettingsError:
            return False
        needs = method_settings(record).needs()
        return not (needs.frames or needs.text or record.source.settings.adapter)
