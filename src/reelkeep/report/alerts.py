"""The figures of tuned or evaluated alerts: as tables and as sentences."""

import math

from reelkeep.core.evaluation import AlertEvaluation
from reelkeep.core.text import counted
from reelkeep.inference.evaluate_alerts import poisson_interval
from reelkeep.report.pages import Column, Table

DAY_HOURS = 24


def figures(result: AlertEvaluation) -> Table:
    columns = [Column("alert", "text"), Column("events", "count"), Column("found", "count")]
    columns += [Column("false", "count"), Column("false per hour", "number")]
    columns += [Column("95% interval", "text"), Column("median delay (s)", "number")]
    columns += [Column("longest (s)", "number")]
    rows = [
        [
            *(name, own.events, own.found, own.false, own.false_per_hour),
            *("{:.2f} to {:.2f}".format(*own.interval), own.median_delay, own.longest_delay),
        ]
        for name, own in result.alerts.items()
    ]
    return Table("alerts", "How each alert did", columns, rows)


def settings(result: AlertEvaluation) -> Table:
    columns = [Column("alert", "text"), Column("classes", "text"), Column("threshold", "number", 3)]
    columns += [Column(f"{key} (s)", "number", 2) for key in ("window", "stride", "hold")]
    columns.append(Column("onset threshold", "number", 3))
    rows = [
        [name, ", ".join(own.classes), own.threshold, own.window, own.stride, own.hold, own.onset]
        for name, own in result.rules.items()
    ]
    return Table("rules", "Each alert's settings", columns, rows)


def findings(result: AlertEvaluation) -> list[str]:
    footage = f"{60 * result.hours:.1f} minutes of {counted(result.recordings, 'recording')}"
    lines = [
        f"In {footage}, {name} finds {own.found} of {counted(own.events, 'event')}, with "
        f"{counted(own.false, 'false alert')}. Its true rate may be as high as "
        f"{own.interval[1]:.3g} false alerts an hour."
        for name, own in result.alerts.items()
    ]
    most = poisson_interval(0)[1]
    goals = {"one a day": 1 / DAY_HOURS}
    if result.budget:
        goals = {f"{result.budget:g} an hour": result.budget} | goals
    needs = (f"{math.ceil(most / rate):,} hours for under {goal}" for goal, rate in goals.items())
    lines.append(f"Showing a lower rate takes footage with no false alert: {', and '.join(needs)}.")
    if result.budget is not None:
        lines.append(
            "Each recording was scored without its own clips, but the settings were chosen on all "
            "of them, so evaluate the alerts on other recordings too."
        )
    return lines
