"""Scores timelines on a list's training recordings, each held out in turn, to choose settings on.

    python benchmarks/timelines.py LIST KEEP [--backbone NAME] [--window SECONDS]

KEEP gets the features of the stretches and of the windows, which later runs reuse by their names.
Nothing is rejected. For the test recordings, use `reelkeep evaluate --timeline`.
"""

import argparse
from itertools import groupby
from pathlib import Path

import numpy as np
from sets import apart, learned

from reelkeep import Event, Segment, Timeline
from reelkeep.core.progress import Progress
from reelkeep.core.settings import FeatureSettings, SourceSpec
from reelkeep.data.feature_files import read_feature_file, write_feature_file
from reelkeep.data.identity import with_lengths
from reelkeep.data.sources import open_data, take_split
from reelkeep.encoders.resolve import Asked
from reelkeep.encoders.source import FeatureSource
from reelkeep.encoders.views import rendering_for
from reelkeep.inference.evaluate_timelines import Labelled, score_timelines
from reelkeep.inference.predictor import ModelBackend, Predictor
from reelkeep.inference.smoothing import smoothed, voted
from reelkeep.inference.timeline import sample_times
from reelkeep.inference.windows import Window, encoded_windows, window_length
from reelkeep.video.reader import stream_frames


def windows_of(path: Path, source: FeatureSource, seconds: float, stride: int, kept: Path):
    """Return a recording's windows `stride` frames apart, and the seconds between its frames."""
    frames = window_length(source.encoders)
    times, duration = sample_times(path, seconds, frames)
    if not kept.exists():
        read = stream_frames(path, times, rendering_for(*source.encoders))
        pictures = (frame.picture for frame in read)
        found = (each[:2] for each in encoded_windows(pictures, source.local_encodings(), stride))
        starts, features = zip(*found, strict=True)
        np.savez(kept, starts=starts, features=features)
    with np.load(kept) as arrays:
        pairs = zip(arrays["starts"].tolist(), arrays["features"], strict=True)
        return [Window(*pair, []) for pair in pairs], duration / len(times)


def as_timeline(decisions, step: float) -> Timeline:
    segments, done = [], 0
    for label, run in groupby(decision.label for decision in decisions):
        start, done = done, done + len(list(run))
        segments.append(Segment(start * step, done * step, label, 1, False))
    return Timeline("", done * step, 0, 0, tuple(segments))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("list", type=Path)
    parser.add_argument("keep", type=Path)
    parser.add_argument("--backbone", default="xclip+vjepa2")
    parser.add_argument("--speed", default="int8")
    parser.add_argument("--window", type=float, help="the default is a timeline's")
    parser.add_argument("--stride", type=int, help="in frames; the default is a timeline's")
    arguments = parser.parse_args()
    arguments.keep.mkdir(parents=True, exist_ok=True)
    stem = f"{arguments.backbone}_{arguments.speed}".replace("/", "-")
    clips = take_split(open_data(arguments.list), "train")
    spec, asked = (
        SourceSpec(settings=FeatureSettings(speed=arguments.speed)),
        Asked(arguments.backbone),
    )
    source = FeatureSource(
        spec, None, asked=asked, device="auto", use_cache=True, progress=Progress()
    )
    source = source.resolved_for(clips)
    if not (kept := arguments.keep / f"{stem}.npz").exists():
        features = source.features(source.identify(clips), augment=False, skip_bad=False)
        write_feature_file(kept, with_lengths(features))
    data, frames = read_feature_file(kept), window_length(source.encoders)
    seconds = arguments.window or learned(data).window_seconds
    per_frame = all(spec.reuses_frames for spec in source.encoders)
    stride = arguments.stride or (1 if per_frame else frames // 2)
    paths = np.array([clip.path for clip in clips.clips])
    rows = {"a vote of nearby frames": [], "durations and transitions": []}
    for path in dict.fromkeys(paths):
        kept = arguments.keep / f"{stem}_{seconds:g}_{stride}_{path.stem}.npz"
        windows, step = windows_of(path, source, seconds, stride, kept)
        model = learned(apart(data, paths == path)[0]).with_source(source)
        predictor = Predictor(ModelBackend(model))
        answers = list(map(predictor.decided, predictor.backend.score_encoded(windows)))
        truth = [
            Event(c.start_seconds, c.end_seconds, c.label) for c in clips.clips if c.path == path
        ]
        ways = (
            voted(answers, frames),
            smoothed(answers, predictor, step),
        )
        for row, decisions in zip(rows.values(), ways, strict=True):
            row.append(Labelled(as_timeline(decisions, step), truth))
    print("| smoothing | time right | F1 at 10 | at 25 | at 50 |\n" + "| --- " * 5 + "|")
    for name, recordings in rows.items():
        result = score_timelines(recordings, set(data.labels))
        figures = result.time_accuracy, *result.segment_f1.values()
        print(f"| {name} | {' | '.join(f'{each:.1f}' for each in figures)} |")


if __name__ == "__main__":
    main()
