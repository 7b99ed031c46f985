"""The results of scoring timelines against labels. Shares are in percent."""

from dataclasses import dataclass

from reelkeep.core.results import Problem, Timeline


@dataclass(frozen=True)
class Event:
    """A labelled stretch of a recording. Stretches of one class that touch are one event.

    Attributes:
        start: Its start, in seconds from the recording's first frame.
        end: Its end, on the same clock.
        label: Its class.
    """

    start: float
    end: float
    label: str


@dataclass(frozen=True)
class EventMetrics:
    """How well the timelines show one class.

    Attributes:
        seconds: The time that is labelled with it.
        time_accuracy: The share of that time which got its label, or None if there is none.
        events: The number of its labelled events.
        found: How many of those a segment of the class overlaps.
        false_events: The number of its segments that overlap none of its events.
        false_per_hour: That number for each hour of recording.
    """

    seconds: float
    time_accuracy: float | None
    events: int
    found: int
    false_events: int
    false_per_hour: float


@dataclass(frozen=True)
class ScoredRecording:
    """One recording's timeline beside its labels.

    Attributes:
        timeline: What the model said.
        truth: The labelled events, in order of time.
        time_accuracy: The share of their time that got the right label, or None if they have none.
    """

    timeline: Timeline
    truth: tuple[Event, ...]
    time_accuracy: float | None


@dataclass(frozen=True)
class TimelineEvaluation:
    """A model's figures on labelled recordings.

    Attributes:
        time_accuracy: The share of the labelled time that got the right label.
        segment_f1: Segmental F1, for the least overlaps "10", "25" and "50" percent.
        classes: The figures of each class that has events, or was predicted.
        seconds: The recordings' length, less what was left out.
        labelled_seconds: How much of that has a label.
        unknown: The share of the labelled time that was called unknown.
        recordings: Each recording's timeline and labels.
        unlearned: The number of stretches left out, per class that the model has not learned.
        problems: The unusable recordings and stretches that were left out.
        learned_from: The number of the stretches that the model has learned from.
    """

    time_accuracy: float
    segment_f1: dict[str, float]
    classes: dict[str, EventMetrics]
    seconds: float
    labelled_seconds: float
    unknown: float
    recordings: tuple[ScoredRecording, ...]
    unlearned: dict[str, int]
    problems: tuple[Problem, ...]
    learned_from: int
