"""A user's own method, named as FILE.py:CLASS."""

import hashlib
import importlib.util
import inspect
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reelkeep.core.errors import SettingsError
from reelkeep.core.settings import ENCODER_SETTINGS, FeatureSettings

if TYPE_CHECKING:
    from reelkeep.research.methods.base import Method


def is_custom(name: str) -> bool:
    return name.rpartition(":")[0].endswith(".py")


def load_custom(name: str) -> "type[Method[Any]]":
    """Run a custom method's file and return its class. The file's own errors are not wrapped."""
    from reelkeep.model.classifier import MethodSettings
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
