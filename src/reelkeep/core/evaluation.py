"""What evaluating and tuning return. Figures are in percent, scores from 0 to 1."""

from dataclasses import dataclass, field

from reelkeep.core.results import AlertRule, Problem, Timeline


@dataclass(frozen=True)
class ClassMetrics:
    """How well one class is found.

    Attributes:
        clips: The number of clips with this label.
        predicted: The number of clips that were taken for this class.
        right: The number of clips that are in both of those.
        precision: `right` as a percentage of `predicted`, or None if that is 0.
        recall: `right` as a percentage of `clips`, or None if that is 0.
        f1: The harmonic mean of precision and recall, which is 0 if no clip was right.
    """

    clips: int
    predicted: int
    right: int
    precision: float | None
    recall: float | None
    f1: float


@dataclass(frozen=True)
class GroupMetrics:
    """The accuracy on one group's clips, with its 95% confidence interval."""

    clips: int
    accuracy: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Confusion:
    """A cell of the confusion matrix. `predicted` is None for clips that were rejected."""

    label: str
    predicted: str | None
    clips: int


@dataclass(frozen=True)
class Mistake:
    """A clip that got the wrong answer.

    Attributes:
        input: The clip's path or id.
        label: Its true class.
        predicted: The class that it was taken for, or None if it was rejected.
        score: The answer's score, as in a `Prediction`.
    """

    input: str
    label: str
    predicted: str | None
    score: float


@dataclass(frozen=True)
class ScoreBin:
    """Clips with similar top scores: their number, their mean score, and their accuracy."""

    clips: int
    score: float
    accuracy: float


@dataclass(frozen=True)
class RejectionMetrics:
    """How well clips of untaught classes are told from those of taught ones.

    Attributes:
        reject_rate: The reject rate that was asked for.
        threshold: The familiarity below which clips were rejected at that rate. A model that was
            taught in several scenes has a higher one for clips from those.
        taught: The number of clips of classes that the model knows.
        false_rejects: The number of those that were rejected.
        false_reject_rate: The same in percent, or None if there is no such clip.
        untaught: The number of clips of other classes.
        false_accepts: The number of those that were taken for a class.
        false_accept_rate: The same in percent, or None if there is no such clip.
        untaught_classes: The names of those other classes.
    """

    reject_rate: float
    threshold: float
    taught: int
    false_rejects: int
    false_reject_rate: float | None
    untaught: int
    false_accepts: int
    false_accept_rate: float | None
    untaught_classes: tuple[str, ...]


@dataclass(frozen=True)
class Evaluation:
    """A model's figures on labelled clips.

    Attributes:
        accuracy: The percentage of the scored clips that got the right answer. With rejection,
            that is `unknown` for a clip of an untaught class.
        clips: The number of clips that were scored.
        per_class: The accuracy on each label's clips.
        unlearned: The number of clips left out, per class that the model has not learned.
        problems: The unusable clips that were left out.
        selector_accuracy: The percentage of clips for which PIVOT chose the prompts of their own
            task. None for a method that does not choose a task.
        interval: Wilson's 95% confidence interval of the accuracy, for independent clips.
        classes: The figures of each of the model's classes that has clips, or was predicted.
        macro_f1: The mean F1 of those of them that have clips, or None if none has.
        untested: The model's classes that have no clip in the data.
        groups: The figures of each group.
        confusions: The confusion matrix's cells that have clips, with the fullest first.
        mistakes: The clips that got a wrong answer, with the highest score first.
        reliability: The clips that were not rejected, in up to 15 bins by their top score.
        calibration_error: The mean gap between those bins' scores and accuracies, in points.
        rejection: False accepts and false rejects. None unless rejection was asked for.
        learned_from: The number of the scored clips that the model has learned from.
    """

    accuracy: float
    clips: int
    per_class: dict[str, float]
    unlearned: dict[str, int]
    problems: tuple[Problem, ...]
    selector_accuracy: float | None
    interval: tuple[float, float]
    classes: dict[str, ClassMetrics]
    macro_f1: float | None
    untested: tuple[str, ...]
    groups: dict[str, GroupMetrics]
    confusions: tuple[Confusion, ...]
    mistakes: tuple[Mistake, ...]
    reliability: tuple[ScoreBin, ...]
    calibration_error: float | None
    rejection: RejectionMetrics | None
    learned_from: int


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


@dataclass(frozen=True)
class AlertMetrics:
    """How one alert did on labelled recordings.

    Attributes:
        events: The number of labelled events of its classes.
        found: The number of those for which it was raised.
        false: How often it was raised outside any of them.
        false_per_hour: The same, per hour of the recordings.
        interval: The 95% interval of that rate.
        median_delay: The seconds from an event's start to the end of the window that raised the
            alert, or None if no event was found. Encoding that window comes on top.
        longest_delay: The most of those seconds.
    """

    events: int
    found: int
    false: int
    false_per_hour: float
    interval: tuple[float, float]
    median_delay: float | None
    longest_delay: float | None


@dataclass(frozen=True)
class RaisedAlert:
    """An alert that was raised in a recording.

    Attributes:
        alert: Its name.
        input: The recording.
        start: When it was raised, in seconds.
        end: When the last window that counted ended.
        score: The mean score of those windows.
        false: Whether no event of its classes was under way, or it outlasted them by over 30 s.
    """

    alert: str
    input: str
    start: float
    end: float
    score: float
    false: bool


@dataclass(frozen=True)
class MissedEvent:
    """A labelled event for which an alert was not raised.

    Attributes:
        alert: The alert's name.
        input: The recording.
        start: When the event began, in seconds.
        end: When it ended.
    """

    alert: str
    input: str
    start: float
    end: float


@dataclass(frozen=True)
class AlertEvaluation:
    """The result of tuning or evaluating alerts.

    Attributes:
        alerts: Each alert's figures, by name.
        rules: Each alert's settings.
        recordings: The number of recordings.
        hours: Their length in all.
        raised: Every alert that was raised.
        missed: Every event that was missed.
        learned_from: The number of recordings that were scored by a model which had learned clips
            of them. Tuning has none.
        problems: The stretches whose recordings were left out.
        budget: The false alerts per hour that tuning was allowed, or None for an evaluation.
        curves: For each tuned alert, the most events that any setting finds, as pairs of false
            alerts per hour and events found.
    """

    alerts: dict[str, AlertMetrics]
    rules: dict[str, AlertRule]
    recordings: int
    hours: float
    raised: tuple[RaisedAlert, ...]
    missed: tuple[MissedEvent, ...]
    learned_from: int
    problems: tuple[Problem, ...]
    budget: float | None = None
    curves: dict[str, tuple[tuple[float, int], ...]] = field(default_factory=dict)
