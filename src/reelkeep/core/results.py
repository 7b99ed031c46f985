"""What the library returns. Accuracies are in percent, scores from 0 to 1, memory in bytes."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Problem:
    """What is wrong with one input.

    Attributes:
        input: The path or name of the clip.
        cause: What is wrong with it, worded for the user.
    """

    input: str
    cause: str

    def __str__(self) -> str:
        return f"{self.input}: {self.cause}"


@dataclass(frozen=True)
class ClassScore:
    """A class name, and its probability for one clip."""

    label: str
    score: float


@dataclass(frozen=True)
class Prediction:
    """The predicted class of one clip.

    Attributes:
        input: The clip's path, with `#t=START,END` for a time range, or its id in a feature file.
        label: The best class, or `unknown` if the clip was rejected.
        score: That class's probability. For a rejected clip, it is the share of taught clips that
            are more familiar than this one.
        top: The best few classes, best first, even for a rejected clip.
        unknown: Whether the clip was rejected as unlike every class.
        familiarity: How near the clip is to a class, up to 1. None unless rejection was asked for.
    """

    input: str
    label: str
    score: float
    top: tuple[ClassScore, ...]
    unknown: bool = False
    familiarity: float | None = None


@dataclass(frozen=True)
class Segment:
    """A stretch of a recording with one label.

    Attributes:
        start: Its start, in seconds from the recording's first frame.
        end: Its end, on the same clock.
        label: The predicted class, or `unknown`.
        score: The mean score over the segment.
        unknown: Whether the stretch was rejected as unlike every class.
    """

    start: float
    end: float
    label: str
    score: float
    unknown: bool


@dataclass(frozen=True)
class Timeline:
    """A recording, split into labelled segments.

    Attributes:
        input: The recording's path.
        duration: Its length in seconds.
        window: The seconds that one prediction saw, after rounding to fit the sampled frames.
        stride: The seconds between windows, rounded in the same way.
        segments: The segments, in order of time.
    """

    input: str
    duration: float
    window: float
    stride: float
    segments: tuple[Segment, ...]


@dataclass(frozen=True)
class WatchEvent:
    """The start or the end of an action or an alert on a watched source.

    Attributes:
        event: `start` or `end`.
        label: The class, or `unknown`.
        time: When it happened, in seconds from the first frame that was watched.
        score: The mean score of the action so far.
        unknown: Whether the stretch was rejected as unlike every class.
        at: The same moment as `time`, as an ISO 8601 time of day in UTC.
        id: The same for the start and the end of one action or alert, and for nothing else.
        camera: The camera's name, if it was given one.
        alert: The alert's name, or None for a plain action.
    """

    event: str
    label: str
    time: float
    score: float
    unknown: bool
    at: str
    id: str = ""
    camera: str | None = None
    alert: str | None = None


# The alerts that a site raises about a camera itself.
LOST, FROZEN, OVERLOADED = CAMERA_ALERTS = "camera_lost", "camera_frozen", "camera_overloaded"


@dataclass(frozen=True)
class AlertRule:
    """When an alert is raised. All times are in seconds.

    Attributes:
        classes: The classes whose probabilities add up to the alert's score.
        threshold: The least score at which a window counts.
        window: The length of a window.
        stride: The time between windows.
        hold: How long windows must go on counting before the alert is raised. With 0, one does.
        onset: The score of its onset detector at which a window counts too, or None without one.
    """

    classes: tuple[str, ...]
    threshold: float
    window: float
    stride: float
    hold: float
    onset: float | None = None


@dataclass(frozen=True)
class HeldOut:
    """The cross-validation result of one class.

    Attributes:
        accuracy: The percentage of its held-out clips that were classified correctly.
        clips: The number of its clips that were held out and scored.
        confused_with: The number of those that were mistaken for each other class.
    """

    accuracy: float
    clips: int
    confused_with: dict[str, int]


@dataclass(frozen=True)
class Suspect:
    """A clip whose label the model disagrees with.

    Attributes:
        input: The clip's path or id.
        label: The label that it was given.
        predicted: The class that the model takes it for.
        score: That class's probability.
    """

    input: str
    label: str
    predicted: str
    score: float


@dataclass(frozen=True)
class Move:
    """A number of `clips` that went from the class `old` to the class `new`."""

    old: str
    new: str
    clips: int


@dataclass(frozen=True)
class ClipInfo:
    """A clip that a model has learned.

    Attributes:
        id: The start of the hash of its content.
        name: Its path or id when it was last given, or None if its features are not kept.
        label: Its class.
        group: The person, site or recording that it comes from, if that was given.
        task: The task that it was learned in, counted from 1, or None if that was not recorded.
    """

    id: str
    name: str | None
    label: str
    group: str | None
    task: int | None


@dataclass(frozen=True)
class LearnReport:
    """What one call of `learn` did.

    Attributes:
        learned: The number of clips that were learned.
        skipped: The number of clips that the model already knew.
        per_class: The number of clips learned per class.
        new_classes: The classes that the model did not know before.
        problems: The unusable clips that were left out.
        cross_validation: The result of each class that could be cross-validated: a new one, or one
            whose features the model keeps. It is empty unless the method is `cheap_to_learn`.
        suspects: The clips that cross-validation finds likely to be mislabelled, likeliest first.
        relabelled: The number of known clips that were moved to another class.
        moves: The same, for each pair of classes.
        replaced: The number of time ranges that each class lost to corrected ones.
    """

    learned: int
    skipped: int
    per_class: dict[str, int]
    new_classes: tuple[str, ...]
    problems: tuple[Problem, ...]
    cross_validation: dict[str, HeldOut] = field(default_factory=dict)
    suspects: tuple[Suspect, ...] = ()
    relabelled: int = 0
    moves: tuple[Move, ...] = ()
    replaced: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Removal:
    """What removing clips from a model did.

    Attributes:
        removed: The number of clips that were removed.
        per_class: The number of clips that each class lost.
        emptied_classes: The classes that lost every clip, and so are gone.
        not_learned: The number of given clips that the model did not know.
    """

    removed: int
    per_class: dict[str, int]
    emptied_classes: tuple[str, ...]
    not_learned: int


@dataclass(frozen=True)
class CameraReport:
    """What calibrating a model to a camera did.

    Attributes:
        camera: The camera's name.
        clips: The number of clips and windows that it was calibrated on.
        offset: The percentage of the camera's offset that is taken off. It is higher if the footage
            seems to show more of the classes.
        unknown_before: The percentage of those clips that are unknown without the calibration, at
            the usual reject rate, or None if the model cannot reject yet.
        unknown_after: The same with it.
    """

    camera: str
    clips: int
    offset: float
    unknown_before: float | None
    unknown_after: float | None


@dataclass(frozen=True)
class Memory:
    """The bytes that a method stores so that it can go on learning.

    Attributes:
        episodic: Exemplars, as features or pixels, and kept features.
        semantic: Prompts, class-name embeddings and the adapter.
        retrieval: ESSENTIAL's memory retrieval modules.
        statistics: Class statistics, such as means and covariances.
        total: The sum of those four.
        paper: The size by the ESSENTIAL paper's formula, which counts only exemplars and prompts,
            at four bytes per feature value. It is not a part of `total`.
    """

    episodic: int = 0
    semantic: int = 0
    retrieval: int = 0
    statistics: int = 0
    total: int = field(init=False)
    paper: int = 0

    def __post_init__(self) -> None:
        for name in "episodic", "semantic", "retrieval", "statistics", "paper":
            object.__setattr__(self, name, int(getattr(self, name)))  # JSON rejects NumPy ints.
        total = self.episodic + self.semantic + self.retrieval + self.statistics
        object.__setattr__(self, "total", total)


@dataclass(frozen=True)
class TaskInfo:
    """One learned task: the names of its classes, and its number of clips."""

    classes: tuple[str, ...]
    clips: int


@dataclass(frozen=True)
class ModelInfo:
    """A model's description.

    Attributes:
        method: The method's name.
        backbone: The backbone's name, or None if it is not known what made the features.
        classes: The class names, in the order in which they were learned.
        tasks: The tasks learned so far, in order.
        memory: The size of what the method stores.
        clips: The number of clips learned per class.
        preset: The preset that the model was started with.
        seed: The seed of all randomness.
        settings: Every setting of the method and of the features, with defaults filled in.
        spec: How the features are made (weights, frame sampling and preprocessing), or None if that
            is not known.
        groups: The number of clips learned per group.
        kept_features: The number of clips whose features the model keeps.
        cameras: The names of the cameras that it is calibrated to.
        alerts: Its alerts, by name.
        outdated_alerts: Those that should be tuned again, since many clips have come or gone.
    """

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
    groups: dict[str, int] = field(default_factory=dict)
    kept_features: int = 0
    cameras: tuple[str, ...] = ()
    alerts: dict[str, AlertRule] = field(default_factory=dict)
    outdated_alerts: tuple[str, ...] = ()
