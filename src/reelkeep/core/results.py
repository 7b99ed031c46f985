"""What the library returns. Accuracies are in percent, scores from 0 to 1, memory in bytes."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Problem:
    """What is wrong with one input."""

    input: str
    cause: str

    def __str__(self) -> str:
        return f"{self.input}: {self.cause}"


@dataclass(frozen=True)
class ClassScore:
    label: str
    score: float


@dataclass(frozen=True)
class Prediction:
    """The best class for one clip, and in `top` the best few, best first.

    With rejection, `familiarity` says how near the clip is to a class, up to 1. If that makes it
    `unknown`, so is its label, and its score is the share of taught clips that are more familiar.
    """

    input: str
    label: str
    score: float
    top: tuple[ClassScore, ...]
    unknown: bool = False
    familiarity: float | None = None


@dataclass(frozen=True)
class Segment:
    """A stretch of a recording with one label, in seconds. `score` is its mean."""

    start: float
    end: float
    label: str
    score: float
    unknown: bool


@dataclass(frozen=True)
class Timeline:
    """`window` and `stride` are as used, in seconds: rounded to fit the recording's frames."""

    input: str
    duration: float
    window: float
    stride: float
    segments: tuple[Segment, ...]


@dataclass(frozen=True)
class HeldOut:
    """A class in cross-validation. `confused_with` counts the clips taken for other classes."""

    accuracy: float
    clips: int
    confused_with: dict[str, int]


@dataclass(frozen=True)
class Evaluation:
    """Accuracy over `clips` clips. `unlearned` counts the clips left out, by unknown class.

    `selector_accuracy` is PIVOT's: the share of clips that got their own task's prompts.
    """

    accuracy: float
    clips: int
    per_class: dict[str, float]
    unlearned: dict[str, int]
    problems: tuple[Problem, ...]
    selector_accuracy: float | None = None


@dataclass(frozen=True)
class LearnReport:
    """What one call of `learn` did. `skipped` counts clips that the model already knew."""

    learned: int
    skipped: int
    per_class: dict[str, int]
    new_classes: tuple[str, ...]
    problems: tuple[Problem, ...]
    cross_validation: dict[str, HeldOut] = field(default_factory=dict)


@dataclass(frozen=True)
class Memory:
    """What a method keeps so that learning can go on, as stored.

    `paper` is not a part of `total`: it is the ESSENTIAL paper's formula, which counts only
    exemplar features and prompts, at four bytes a value.
    """

    episodic: int = 0
    semantic: int = 0
    retrieval: int = 0
    statistics: int = 0
    total: int = field(init=False)
    paper: int = 0

    def __post_init__(self) -> None:
        for name in "episodic", "semantic", "retrieval", "statistics", "paper":
            object.__setattr__(self, name, int(getattr(self, name)))  # NumPy's are no JSON.
        total = self.episodic + self.semantic + self.retrieval + self.statistics
        object.__setattr__(self, "total", total)


@dataclass(frozen=True)
class TaskInfo:
    classes: tuple[str, ...]
    clips: int


@dataclass(frozen=True)
class ModelInfo:
    """A model's description. `backbone` and `spec` are None if its features' origin is unknown."""

    method: str
    backbone: str | None
    classes: tuple[str, ...]
    tasks: tuple[TaskInfo, ...]
    memory: Memory
    clips: dict[str, int]
    preset: str
    seed: int
    settings: dict[str, Any]
    spec: dict[str, Any] | None
