"""Registries hold import strings, so that naming a thing does not load torch."""

import importlib
from typing import Any


def import_string(target: str) -> Any:
    """The object named by `module:attribute`."""
    module, _, attribute = target.partition(":")
    return getattr(importlib.import_module(module), attribute)
