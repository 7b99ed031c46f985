"""The tables and findings of an evaluation, of clips or of timelines."""

from collections import Counter
from dataclasses import replace

from reelkeep.core.evaluation import Evaluation, TimelineEvaluation
from reelkeep.core.text import counted, listed
from reelkeep.report.pages import Column, Table

REJECTED = "(unknown)"
# A class is weak if its precision or its recall is below this. So many of them are named.
WEAK_PERCENT, MOST_WEAK = 80, 5


def classes(result: Evaluation) -> Table:
    columns = [Column("class", "text"), Column("clips", "count"), Column("predicted", "count")]
    columns += (Column(f"{name} %", "number") for name in ("precision", "recall", "F1"))
    rows = [
        [name, own.clips, own.predicted, own.precision, own.recall, own.f1 if own.clips else None]
        for name, own in result.classes.items()
    ]
    return Table("classes", "Classes", columns, rows)


def weakest_first(table: Table, column: str) -> Table:
    """Classes without a figure come last."""
    at = table.header.index(column)
    return replace(table, rows=sorted(table.rows, key=lambda row: (row[at] is None, row[at] or 0)))


def weak_classes(result: Evaluation) -> list[str]:
    """Say of the weakest classes what goes wrong with each."""
    tested = sorted((own.f1, name) for name, own in result.classes.items() if own.clips)
    lines = []
    for _, name in tested:
        own, faults = result.classes[name], []
        if own.recall is not None and own.recall < WEAK_PERCENT:
            taken = Counter(each.predicted for each in result.mistakes if each.label == name)
            usual = taken.most_common(1)[0][0] or REJECTED
            faults.append(f"{own.recall:.0f}% of its {counted(own.clips, 'clip')} are found")
            faults[-1] += f", and the rest are most often taken for {usual}"
        if own.precision is not None and own.predicted and own.precision < WEAK_PERCENT:
            faults.append(f"{own.precision:.0f}% of the clips taken for it belong to it")
        lines += [f"{name}: {'; '.join(faults)}."] * bool(faults)
    return _first_few(lines)


def weak_timeline_classes(result: TimelineEvaluation) -> list[str]:
    shares = sorted((own.time_accuracy, n) for n, own in result.classes.items() if own.seconds)
    weak = (each for each in shares if (each[0] or 0) < WEAK_PERCENT)
    return _first_few([f"{name}: {share:.0f}% of its time is right." for share, name in weak])


def _first_few(lines: list[str]) -> list[str]:
    rest = len(lines) - MOST_WEAK
    return lines[:MOST_WEAK] + [f"The table has {rest} more."] * (rest > 0)


def confusions(result: Evaluation, most: int) -> Table:
    columns = [Column("label", "text"), Column("taken for", "text"), Column("clips", "count")]
    wrong = {(each.label, each.predicted) for each in result.mistakes}
    cells = [cell for cell in result.confusions if (cell.label, cell.predicted) in wrong]
    rows = [[cell.label, cell.predicted or REJECTED, cell.clips] for cell in cells[:most]]
    if rest := cells[most:]:
        rows.append([f"({counted(len(rest), 'other pair')})", "", sum(cell.clips for cell in rest)])
    return Table("confusions", "Commonest confusions", columns, rows)


def groups(result: Evaluation) -> Table:
    columns = [Column("group", "text"), Column("clips", "count"), Column("accuracy %", "number")]
    columns += [Column("95% interval", "text")]
    rows = [
        [name, own.clips, own.accuracy, _range(own.interval)] for name, own in result.groups.items()
    ]
    return Table("groups", "Groups", columns, rows)


def findings(result: Evaluation) -> list[str]:
    lines = [f"Accuracy: {result.accuracy:.1f}% on {counted(result.clips, 'clip')}."]
    lines += [f"Its 95% confidence interval is {_range(result.interval)}%."]
    if result.macro_f1 is not None:
        lines[-1] += f" Macro F1 is {result.macro_f1:.1f}%."
    if own := result.rejection:
        lines.append(
            f"The reject rate is {own.reject_rate:g}%, at a familiarity of {own.threshold:.3f}."
        )
        for kind, count, rate, clips, whose in (
            ("rejects", own.false_rejects, own.false_reject_rate, own.taught, "taught"),
            ("accepts", own.false_accepts, own.false_accept_rate, own.untaught, "untaught"),
        ):
            share = f"{count} of {counted(clips, 'clip')} of {whose} classes ({rate or 0:.1f}%)"
            unmeasured = f"not measured, since no clip's class is {whose}"
            lines.append(f"False {kind}: {share if clips else unmeasured}.")
    if result.selector_accuracy is not None:
        lines.append(f"The selector chose the right task for {result.selector_accuracy:.1f}%.")
    if result.untested:
        lines.append(f"Not tested, for lack of clips: {listed(result.untested)}.")
    if result.problems:
        lines.append(f"Skipped {counted(len(result.problems), 'unusable clip')}.")
    return lines


def timeline_classes(result: TimelineEvaluation) -> Table:
    columns = [Column("class", "text"), Column("seconds", "number"), Column("right %", "number")]
    columns += (Column(name, "count") for name in ("events", "found", "false"))
    columns += [Column("false an hour", "number")]
    rows = [
        [name, m.seconds, m.time_accuracy, m.events, m.found, m.false_events, m.false_per_hour]
        for name, m in result.classes.items()
    ]
    return Table("classes", "Classes", columns, rows)


def timeline_findings(result: TimelineEvaluation) -> list[str]:
    recordings = counted(len(result.recordings), "recording")
    lines = [
        f"The label is right for {result.time_accuracy:.1f}% of the {result.labelled_seconds:.0f} "
        f"labelled seconds of {recordings}.",
        "Segmental F1 is {:.1f}, {:.1f} and {:.1f}% at overlaps of 10, 25 and 50%.".format(
            *result.segment_f1.values()
        ),
    ]
    if result.unknown:
        lines.append(f"{result.unknown:.1f}% of the labelled time was called unknown.")
    if (unlabelled := result.seconds - result.labelled_seconds) >= 1:
        lines.append(f"Another {unlabelled:.0f} s have no label. They count only for false events.")
    if result.problems:
        lines.append(f"Skipped {counted(len(result.problems), 'unusable clip')}.")
    return lines


def _range(interval: tuple[float, float]) -> str:
    return "{:.1f} to {:.1f}".format(*interval)
