"""What an export says of itself, beside its graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from reelkeep.core.spec import FeatureSpec
from reelkeep.core.version import VERSION
from reelkeep.inference.predictor import Scorer
from reelkeep.inference.smoothing import habits_of
from reelkeep.model.rejection import REJECT_RATE

METADATA_KEY = "reelkeep"
OUTPUTS = ["scores", "familiarity", "features"]
RATES = np.linspace(0, 100, 201)


def input_names(specs: Sequence[FeatureSpec]) -> list[str]:
    return [f"frames_{number}" for number in range(len(specs))] if specs[1:] else ["frames"]


def description(scorer: Scorer, specs: Sequence[FeatureSpec]) -> dict[str, Any]:
    inputs, familiarity = list(map(_input_description, specs)), scorer.familiarity
    reason, habits = familiarity.uncalibrated_reason, habits_of(scorer.record, scorer.names)
    thresholds = [] if reason else list(map(familiarity.threshold, RATES))
    return {
        "reelkeep": VERSION,
        "labels": scorer.names,
        "threshold": None if reason else scorer.threshold(REJECT_RATE),
        "inputs": dict(zip(input_names(specs), inputs, strict=True)),
        "running": {
            # A backbone's name may be a folder on the machine that exported it.
            "encoders": [
                spec.model_dump(mode="json") | {"backbone": spec.family} for spec in specs
            ],
            "window": scorer.record.median_seconds,
            "habits": habits and [part.tolist() for part in habits],
            "uncalibrated_reason": reason,
            "thresholds": thresholds,
            "expected_catches": list(map(familiarity.expected_catch, thresholds)),
        },
    }


def _input_description(spec: FeatureSpec) -> dict[str, Any]:
    return {
        "frames": spec.frames,
        "sampling": "frame i is the one on screen at (i + 0.5) / frames of the clip's duration",
        "framing": spec.framing,
        **spec.preprocessing.model_dump(include={"size", "resize", "resample"}),
        "region": spec.region,
        "levels": spec.levels,
    }
