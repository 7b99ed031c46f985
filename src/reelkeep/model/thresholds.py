"""The thresholds of rejection: what is known of taught clips' familiarity, and what follows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from reelkeep.core.arrays import Arrays, Floats
from reelkeep.core.errors import ModelError, SettingsError

RATES = np.linspace(0, 100, 201)  # The reject rates whose thresholds are stored.
# A copy of a taught clip must not fall short of a threshold by rounding.
LEEWAY = 1e-5


def require_threshold(rate: float, uncalibrated_reason: str | None) -> None:
    if not 0 <= rate <= 100:
        raise SettingsError(f"The reject rate is a percentage from 0 to 100, not {rate}.")
    if uncalibrated_reason:
        raise ModelError(f"This model cannot tell what is unknown: {uncalibrated_reason}.")


class Calibration(Protocol):
    """How familiar new clips of the taught classes are."""

    @property
    def uncalibrated_reason(self) -> str | None:
        """Why there is no threshold, if there is none."""

    def threshold(self, rate: float) -> float:
        """Return the familiarity below which about `rate` percent of them fall."""

    def strangeness(self, familiarity: float) -> float:
        """Return the share of them that are more familiar."""


@dataclass(frozen=True)
class Quantiles:
    """A calibration as its thresholds at the `RATES`."""

    thresholds: Floats
    uncalibrated_reason: str | None = None

    @classmethod
    def of(cls, familiarities: Floats, weights: Floats) -> Self:
        """With equal weights, these are Weibull's percentiles. A rate of 100 rejects every clip."""
        order = np.argsort(familiarities, kind="stable")
        shares = weights[order] / weights.mean()
        places = 100 * (shares.cumsum() + (1 - shares) / 2) / (len(shares) + 1)
        lower = np.interp(RATES[:-1], places, familiarities[order]) - LEEWAY
        return cls(np.append(lower, 1 + LEEWAY))

    @classmethod
    def like(cls, calibration: Calibration) -> Self:
        reason = calibration.uncalibrated_reason
        return cls(np.array([] if reason else list(map(calibration.threshold, RATES))), reason)

    def threshold(self, rate: float) -> float:
        require_threshold(rate, self.uncalibrated_reason)
        return float(np.interp(rate, RATES, self.thresholds))

    def strangeness(self, familiarity: float) -> float:
        return 1 - float(np.interp(familiarity, self.thresholds, RATES)) / 100


class Thresholds(NamedTuple):
    """`Calibrations` at one reject rate."""

    anywhere: float
    in_taught_scene: float
    scene_distance: float

    def rejects(self, familiarity: Any, scene_distance: Any) -> Any:
        """Take one clip's measures, or arrays of them."""
        near = scene_distance < self.scene_distance
        return familiarity < np.where(near, self.in_taught_scene, self.anywhere)

    def scaled(self, level: float) -> Self:
        return type(self)(level * self.anywhere, level * self.in_taught_scene, self.scene_distance)


class Calibrations(NamedTuple):
    """A model that was taught in several scenes expects less of a clip from yet another one.

    `in_taught_scene` then holds for the clips that are nearer than the `scene_distance`. A window
    of a taught action may be only `window_level` times as familiar as a clip of it.
    """

    anywhere: Calibration
    in_taught_scene: Calibration | None = None
    scene_distance: float = 0
    window_level: float = 1

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        taught = arrays.get("in_taught_scene")
        return cls(
            Quantiles(np.array(arrays["thresholds"])),
            None if taught is None else Quantiles(np.array(taught)),
            float(arrays.get("scene_distance", [0])[0]),
            float(arrays.get("window_level", [1])[0]),
        )

    def arrays(self) -> Arrays:
        arrays: Arrays = {"thresholds": Quantiles.like(self.anywhere).thresholds}
        arrays["window_level"] = np.array([self.window_level])
        if self.in_taught_scene:
            arrays["in_taught_scene"] = Quantiles.like(self.in_taught_scene).thresholds
            arrays["scene_distance"] = np.array([self.scene_distance])
        return arrays

    @property
    def strictest(self) -> Calibration:
        return self.in_taught_scene or self.anywhere

    def at(self, rate: float) -> Thresholds:
        own = self.anywhere.threshold(rate), self.strictest.threshold(rate)
        return Thresholds(*own, self.scene_distance)

    def strangeness(self, familiarity: float, scene_distance: float) -> float:
        own = self.strictest if scene_distance < self.scene_distance else self.anywhere
        return own.strangeness(familiarity)

    def for_camera(self, level: float) -> Self:
        """Return those of one scene, whose clips are `level` times as familiar as taught ones."""
        own = Quantiles.like(self.strictest)
        return type(self)(Quantiles(level * own.thresholds, own.uncalibrated_reason))
