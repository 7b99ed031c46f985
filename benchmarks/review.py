"""What a scripted review does for an alert, on recordings that are held out in turn.

    python benchmarks/review.py MODEL LIST

MODEL has learned LIST, and has one alert that was tuned on it. Each recording is watched by the
model and the onset detector without it. What begins in its first half is reviewed by the labels,
and the alert is judged on the second half. The thresholds stay those that were tuned on all.
"""

import sys
from collections import Counter
from dataclasses import replace

import numpy as np

from reelkeep import Learner
from reelkeep.data.reading import Reading
from reelkeep.data.sources import open_data
from reelkeep.inference import evaluate_alerts as scoring
from reelkeep.inference.events import StreamEvents
from reelkeep.inference.predictor import ModelBackend, Predictor
from reelkeep.inference.tune import _without
from reelkeep.inference.tune_onsets import OnsetFitting
from reelkeep.inference.windows import Window
from reelkeep.model.onset import with_detectors_corrected
from reelkeep.model.reviewed import ReviewedWindow, with_windows


def starts(model, scored, rule):
    """Return what the review page would list of a recording: its events and its near misses."""
    predictor, notices = Predictor(ModelBackend(model)), []
    step = rule.window / predictor.window_frames
    events = StreamEvents(0, step, predictor.window_frames // 4, "camera", notices.append)
    for end, features, scores in zip(scored.ends, scored.features[:], scored.scores, strict=True):
        window = Window(round((end - rule.window) / step), features, [])
        answer = predictor.decided((window, scores, None))
        notices += events.add(answer, predictor, model.record.alerts, end)
    return [each for each in notices if each.event.event == "start"]


def true_label(scored, event, rule):
    """An alert is about the window before it, and an action about the one after its start."""
    start = event.time - rule.window * bool(event.alert)
    overlaps = Counter()
    for clip in scored.recording.stretches:
        seconds = min(clip.end_seconds, start + rule.window) - max(clip.start_seconds, start)
        overlaps[clip.label] += max(seconds, 0)
    seen = [label for label, seconds in overlaps.most_common() if seconds]
    return next((each for each in seen if event.alert and each in rule.classes), [*seen, None][0])


def second_half(model, scored):
    ((name, rule),) = model.record.alerts.items()
    own = scored._replace(names=model.names, scores=list(model.scores(scored.features)))
    detector, middle = ModelBackend(model).onsets.get(name), scored.seconds / 2
    onsets = detector and [detector.scores(own.features)]
    found = scoring.outcome(name, rule, scoring.with_evidence([own], rule.classes, onsets))
    return Counter(
        events=sum(start >= middle for start, _ in own.events(rule.classes, rule.window)),
        missed=sum(each.start >= middle for each in found.missed),
        false=sum(each.false and each.start >= middle for each in found.raised),
    )


def reviewed(model, scored, rule, only_asked):
    windows = {}
    for event, features, source in starts(model, scored, rule):
        label = true_label(scored, event, rule)
        if label and event.time < scored.seconds / 2 and (event.alert or not only_asked):
            windows[event.id] = ReviewedWindow(label, "camera", event.at, features, source)
    return with_detectors_corrected(with_windows(model, windows)), len(windows)


def main(path, data):
    model = Learner.load(path, progress=False)._model
    ((name, rule),) = model.record.alerts.items()
    labelled = open_data(data, reading=Reading(whole_gaps=True))
    recordings, _ = scoring.labelled_recordings(model, labelled, ["train", "test"], False)
    held_out, spill = [_without(model, each) for each in recordings], scoring.Spill()
    scored = [
        scoring.score_windows(Predictor(ModelBackend(own)), each, rule.window, rule.stride, spill)
        for own, each in zip(held_out, recordings, strict=True)
    ]
    fitting, totals = OnsetFitting(rule.classes, rule.window, scored), {}
    threshold, hold = model.record.tunings[name].without_onset
    rules = {"as tuned": rule}
    rules["classes alone"] = replace(rule, threshold=threshold, hold=hold, onset=None)
    rules["classes alone, at 0.8"] = replace(rule, threshold=0.8, hold=0, onset=None)
    for number, (own, each) in enumerate(zip(held_out, scored, strict=True)):
        arrays = fitting.detector(own, without=number).arrays(name)
        for title, variant in rules.items():
            before = own.with_alerts({name: variant}, arrays)
            states = {"none": (before, 0)}
            states["alerts and near misses"] = reviewed(before, each, variant, only_asked=True)
            states["every event"] = reviewed(before, each, variant, only_asked=False)
            for review, (state, verdicts) in states.items():
                total = totals.setdefault((title, review), Counter())
                total.update(second_half(state, each) + Counter(verdicts=verdicts))
    print("| rule | review | verdicts | events | missed | false |")
    for (title, review), own in totals.items():
        counts = " | ".join(str(own[key]) for key in ("verdicts", "events", "missed", "false"))
        print(f"| {title} | {review} | {counts} |")
    print(f"The second halves last {np.sum([each.seconds for each in scored]) / 120:.1f} minutes.")


if __name__ == "__main__":
    main(*sys.argv[1:])
