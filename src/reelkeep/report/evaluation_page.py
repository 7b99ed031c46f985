"""An evaluation as one HTML page that needs no other file."""

import io
from collections import Counter
from datetime import date
from hashlib import sha256
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from reelkeep.core import VERSION
from reelkeep.core.errors import DataError, VideoError
from reelkeep.core.evaluation import AlertEvaluation, Evaluation, TimelineEvaluation
from reelkeep.core.files import atomic_write
from reelkeep.core.results import ModelInfo
from reelkeep.core.text import counted, listed, printable
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.data.sources import DataSet
from reelkeep.inference.evaluate import wilson_interval
from reelkeep.report import alerts
from reelkeep.report import evaluation as figures
from reelkeep.report.pages import fill_template
from reelkeep.report.plots import (
    CLASSES_SHOWN,
    COLOURS,
    Plot,
    confused_classes,
    confusion_matrix,
    label,
    new_figure,
    plot_style,
    rendered,
)
from reelkeep.report.timeline_plot import worst_recordings
from reelkeep.video.reader import centres
from reelkeep.video.rendering import Rendering

WORST_CLIPS, WORST_RECORDINGS, MOST_CONFUSIONS = 24, 30, 30
MOST_MISTAKES = 200  # Of missed events, and of false alerts.
STRIP_FRAMES, STRIP_HEIGHT = 4, 96


def write_page(
    path: Path,
    result: Evaluation | TimelineEvaluation | AlertEvaluation,
    model: str,
    digest: str,
    info: ModelInfo,
    data: DataSet,
) -> None:
    """`digest` tells the state of the model that was evaluated, as its model.json has it."""
    facts = {
        "Model": digest[:16],
        "Data": data.source,
        "Method": info.method,
        "Backbone": info.backbone or "unknown",
        "Learned": f"{counted(len(info.classes), 'class')}, "
        f"{counted(sum(info.clips.values()), 'clip')}",
        "Evaluated": f"{date.today()}, with reelkeep {VERSION}",
    }
    shared: dict[str, Any] = {"model": model, "facts": facts, "warnings": _warnings(result)}
    sorting = (resources.files(__package__) / "templates/sorting.js").read_text("utf-8")
    shared |= {"script": sorting, "script_hash": sha256(sorting.encode()).digest()}
    rendering = Rendering(STRIP_HEIGHT, info.settings.get("region"), info.settings.get("levels"))
    if isinstance(result, AlertEvaluation):
        page = fill_template(
            "alerts.html",
            **shared,
            weak=[],
            findings=alerts.findings(result),
            tables=[alerts.figures(result), alerts.settings(result)],
            plots=_trade_offs(result),
            mistakes=_alert_mistakes(result, rendering),
        )
    elif isinstance(result, TimelineEvaluation):
        page = fill_template(
            "timelines.html",
            **shared,
            weak=figures.weak_timeline_classes(result),
            findings=figures.timeline_findings(result),
            table=figures.weakest_first(figures.timeline_classes(result), "right %"),
            plots=worst_recordings(result, WORST_RECORDINGS),
            recordings=len(result.recordings),
        )
    else:
        videos = {clip.name: clip for clip in data.clips} if isinstance(data, ClipSet) else {}
        classes = figures.weakest_first(figures.classes(result), "F1 %")
        worst = result.mistakes[:WORST_CLIPS]
        confusions = figures.confusions(result, MOST_CONFUSIONS)
        page = fill_template(
            "evaluation.html",
            **shared,
            weak=figures.weak_classes(result),
            findings=figures.findings(result),
            plots=_plots(result),
            tables=[
                classes,
                figures.groups(result),
                confusions,
            ],
            mistakes=len(result.mistakes),
            worst=[(each, _strip(videos.get(each.input), rendering)) for each in worst],
        )
    try:
        with atomic_write(path, sync=False) as file:
            file.write(printable(page, keep="\n").encode())
    except OSError as error:
        raise DataError(f"cannot be written: {error.strerror}.", input=path) from None


def _plots(result: Evaluation) -> list[Plot]:
    with plot_style([*result.classes, *result.per_class]):
        return [_confusions(result), *([_reliability(result)] if result.reliability else [])]


def _confusions(result: Evaluation) -> Plot:
    """All untaught classes share one row, which is right where it meets the rejected clips."""
    cells = Counter[tuple[str | None, str | None]]()
    for cell in result.confusions:
        cells[cell.label if cell.label in result.classes else None, cell.predicted] += cell.clips
    pairs = (
        [name for name in pair if name] for pair, _ in cells.most_common() if pair[0] != pair[1]
    )
    shown = confused_classes(pairs, result.classes)
    keys = [*shown, *([None] if result.rejection else [])]
    clips = {name: own.clips for name, own in result.classes.items()}
    untaught = result.clips - sum(clips.values())
    counts = np.array([[cells[truth, guess] for guess in keys] for truth in keys], float)
    totals = [clips[key] if key else untaught for key in keys]
    figure = confusion_matrix([key or "untaught / unknown" for key in keys], counts, totals)
    caption = "The confusion matrix. A row is a true class, and a column is the answer."
    if len(result.classes) > CLASSES_SHOWN:
        caption += f" It has the {len(shown)} most confused of {len(result.classes)} classes."
    return rendered("confusions", caption, figure)


def _reliability(result: Evaluation) -> Plot:
    figure: Figure = new_figure(3.9)
    axes, below = figure.subplots(2, sharex=True, height_ratios=[4, 1])
    bins = np.array([(100 * own.score, own.accuracy, own.clips) for own in result.reliability])
    scores, accuracies, clips = bins.T
    intervals = [wilson_interval(round(right * count / 100), count) for _, right, count in bins]
    axes.plot([0, 100], [0, 100], color="#999999", lw=1, ls="--")
    axes.vlines(scores, *np.transpose(intervals), color=COLOURS[0], alpha=0.35, lw=2)
    axes.plot(scores, accuracies, "o", color=COLOURS[0])
    axes.set(ylabel="Accuracy (%)", xlim=(-3, 103), ylim=(-4, 104))
    axes.grid()
    below.bar_label(below.bar(scores, clips, width=2.5, color=COLOURS[0]), fmt="%d", size=7)
    below.set(xlabel="Top score (%)", ylabel="Clips", yticks=[], ylim=(0, 1.35 * clips.max()))
    caption = (
        "Reliability, with 95% intervals. Scores mean what they say where the points lie on the "
        f"dashed line. The calibration error is {result.calibration_error:.1f} points."
    )
    return rendered("reliability", caption, figure)


def _trade_offs(result: AlertEvaluation) -> list[Plot]:
    plots = []
    with plot_style(result.curves):
        for name, curve in result.curves.items():
            own, (rates, found) = result.alerts[name], zip(*curve, strict=True)
            chosen: dict[str, Any] = {"color": COLOURS[1], "marker": "o"}
            legend = [
                ("the best settings", {"color": COLOURS[0]}),
                ("chosen, 95% interval", chosen),
            ]
            axes = (figure := new_figure(2.8, legend)).subplots()
            right = 1.1 * max(rates[-1], own.interval[1])
            axes.step([*rates, right], [*found, found[-1]], where="post", color=COLOURS[0])
            errors = np.abs(np.subtract(own.interval, own.false_per_hour))[:, None]
            axes.errorbar(own.false_per_hour, own.found, xerr=errors, capsize=3, **chosen)
            axes.set(xlabel="False alerts per hour", ylabel=f"Events found, of {own.events}")
            axes.set(ylim=(0, 1.06 * own.events), title=label(name))
            axes.yaxis.set_major_locator(MaxNLocator(integer=True))
            axes.grid()
            plots.append(rendered("found", f"What {name} finds at each rate.", figure))
    return plots


def _alert_mistakes(result: AlertEvaluation, rendering: Rendering) -> dict[str, Any]:
    """Show a false alert by the window that raised it, and a missed event by its beginning."""
    found = {}
    false = [each for each in result.raised if each.false]
    for title, cases, lead in ("Missed events", result.missed, 0), ("False alerts", false, 1):
        shown = []
        for case in cases[:MOST_MISTAKES]:
            window = result.rules[case.alert].window
            start = max(case.start - lead * window, 0)
            clip = Clip(Path(case.input), start_seconds=start, end_seconds=start + window)
            shown.append((case, _strip(clip, rendering)))
        found[title] = len(cases), shown
    return found


def _warnings(result: Evaluation | TimelineEvaluation | AlertEvaluation) -> list[str]:
    if isinstance(result, AlertEvaluation):
        seen = (
            f"The model learned from {result.learned_from} of these recordings, which flatters it."
        )
        return [seen] * bool(result.learned_from) + [f"Left out {each}" for each in result.problems]
    lines = []
    if result.learned_from:
        lines.append(
            f"The model learned from {result.learned_from} of these clips, which flatters it."
        )
    if result.unlearned:
        clips = counted(sum(result.unlearned.values()), "clip")
        lines.append(f"Left out {clips} of untaught classes: {listed(result.unlearned)}.")
    return lines


def _strip(clip: Clip | None, rendering: Rendering) -> bytes | None:
    """Return a few of the clip's frames side by side, as JPEG."""
    if clip is None:
        return None
    try:
        frames = clip.sample(centres(STRIP_FRAMES), rendering).frames
    except VideoError:  # Its features came from the cache, or the file has gone since.
        return None
    Image.fromarray(np.hstack(frames)).save(content := io.BytesIO(), "JPEG", quality=80)
    return content.getvalue()
