"""Importing ONNX Runtime, with its telemetry off."""

import os
from types import ModuleType

from reelkeep.core.extras import import_extra


def import_onnxruntime(purpose: str) -> ModuleType:
    """`purpose` starts the message if the extra is missing."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read once, on import.
    runtime = import_extra("onnxruntime", "onnx", purpose)
    runtime.disable_telemetry_events()  # The host program may have imported it first.
    return runtime
