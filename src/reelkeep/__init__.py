"""Teach a video classifier new actions, task after task, without keeping the old videos.

The names in `__all__` are the public API, with `reelkeep.testing.MethodContract`. Every other
module below is internal and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from reelkeep.core import VERSION
from reelkeep.core.errors import (
    BackboneError,
    DataError,
    ModelBusyError,
    ModelError,
    ReelkeepError,
    SettingsError,
    TrainingError,
    UnusableClipsError,
    VideoError,
)
from reelkeep.core.evaluation import (
    AlertEvaluation,
    AlertMetrics,
    ClassMetrics,
    Confusion,
    Evaluation,
    Event,
    EventMetrics,
    GroupMetrics,
    MissedEvent,
    Mistake,
    RaisedAlert,
    RejectionMetrics,
    ScoreBin,
    ScoredRecording,
    TimelineEvaluation,
)
from reelkeep.core.results import (
    AlertRule,
    CameraReport,
    ClassScore,
    ClipInfo,
    HeldOut,
    LearnReport,
    Memory,
    ModelInfo,
    Move,
    Prediction,
    Problem,
    Removal,
    Segment,
    Suspect,
    TaskInfo,
    Timeline,
    WatchEvent,
)

if TYPE_CHECKING:
    from reelkeep.data.check import CheckReport, Finding
    from reelkeep.inference.export.run import Export
    from reelkeep.learner import Learner
    from reelkeep.model.classifier import MethodSettings, Needs
    from reelkeep.operations import Extraction, Revision, SavedModel, check, extract
    from reelkeep.research.methods.base import Method
    from reelkeep.research.methods.task import Task
    from reelkeep.site.site import Site
    from reelkeep.video.reader import read_frames

__version__ = VERSION
__all__ = [
    "AlertEvaluation",
    "AlertMetrics",
    "AlertRule",
    "BackboneError",
    "CameraReport",
    "CheckReport",
    "ClassMetrics",
    "ClassScore",
    "ClipInfo",
    "Confusion",
    "DataError",
    "Evaluation",
    "Event",
    "EventMetrics",
    "Export",
    "Extraction",
    "Finding",
    "GroupMetrics",
    "HeldOut",
    "LearnReport",
    "Learner",
    "Memory",
    "Method",
    "MethodSettings",
    "MissedEvent",
    "Mistake",
    "ModelBusyError",
    "ModelError",
    "ModelInfo",
    "Move",
    "Needs",
    "Prediction",
    "Problem",
    "RaisedAlert",
    "ReelkeepError",
    "RejectionMetrics",
    "Removal",
    "Revision",
    "SavedModel",
    "ScoreBin",
    "ScoredRecording",
    "Segment",
    "SettingsError",
    "Site",
    "Suspect",
    "Task",
    "TaskInfo",
    "Timeline",
    "TimelineEvaluation",
    "TrainingError",
    "UnusableClipsError",
    "VideoError",
    "WatchEvent",
    "check",
    "extract",
    "read_frames",
]

# Imported on first use, so that the command line's help needs none of the heavy libraries.
_LAZY = {
    "CheckReport": "reelkeep.data.check",
    "Export": "reelkeep.inference.export.run",
    "Extraction": "reelkeep.operations",
    "Finding": "reelkeep.data.check",
    "Learner": "reelkeep.learner",
    "Method": "reelkeep.research.methods.base",
    "MethodSettings": "reelkeep.model.classifier",
    "Needs": "reelkeep.model.classifier",
    "Revision": "reelkeep.operations",
    "SavedModel": "reelkeep.operations",
    "Site": "reelkeep.site.site",
    "Task": "reelkeep.research.methods.task",
    "check": "reelkeep.operations",
    "extract": "reelkeep.operations",
    "read_frames": "reelkeep.video.reader",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'reelkeep' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
