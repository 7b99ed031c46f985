"""The report's tables."""

import json
from collections.abc import Sequence
from statistics import fmean

from reelkeep.core.text import printable
from reelkeep.research.bench.results import MemoryFigures, trained_parameters
from reelkeep.research.report.results import METRICS, Group, Results
from reelkeep.research.report.table_files import Column, Table

NAME, TASK = Column("Method", "text"), Column("Task", "count")
MEMORY = Column("Memory, total", "bytes"), Column("Memory, paper's formula", "bytes")
DISTANCES = {
    "upsampled": "Nearest stored frame",
    "learned": "Retrieved",
    "random": "Retrieved, random prompt",
}
BY_TEXT = {"zero_shot_accuracy": "Zero-shot accuracy", "selector_accuracy": "Right task selected"}
MISTAKES_PER_METHOD = 10


def summary(results: Results) -> Table:
    usual = "average_incremental_accuracy", "final_accuracy", "backward_forgetting"
    keys = {key: METRICS[key] for key in (results.setup.metric, *usual)}
    keys |= {k: title for k, title in BY_TEXT.items() if any(g.values(k) for g in results.groups)}
    columns = [NAME, *(Column(f"{title} (%)") for title in keys.values()), *MEMORY]
    columns += [Column("Trained parameters", "count"), Column("Runs", "count")]
    columns += [Column("Seconds a run", "number")]
    rows = [
        [
            *(g.name, *map(g.values, keys), *_memory(g)),
            *(trained_parameters(g.runs), len(g.runs), fmean(g.values("seconds"))),
        ]
        for g in results.groups
    ]
    return Table("summary", "Mean ± standard deviation over seeds", columns, rows)


def published(results: Results) -> Table:
    columns = [NAME, Column("Measure", "text"), Column("Here (%)")]
    columns += [Column("The paper's (%)", "number"), Column("Difference", "number"), *MEMORY]
    columns += [Column("The paper's memory", "bytes"), Column("Source", "text")]
    rows = []
    for group in results.groups:
        if paper := group.published:
            ours = group.values(paper.metric)
            accuracies = ours, paper.accuracy, fmean(ours) - paper.accuracy
            size = None if paper.memory_mib is None else paper.memory_mib * 2**20
            measure = METRICS[paper.metric]
            rows.append([group.name, measure, *accuracies, *_memory(group), size, paper.source])
    setup = results.setup
    notes = [f"Warning: {line}" for line in setup.warnings]
    notes += [f"Departure from the paper: {line}" for line in setup.departures]
    notes += [f"Differs from the authors' code: {line}" for line in setup.code_differences]
    return Table("published", "Beside the published figures", columns, rows, notes=notes)


def steps(results: Results) -> Table:
    columns = [TASK, *(Column(group.name) for group in results.groups)]
    rows = [
        [task, *([run.step_accuracies[task - 1] for run in g.runs] for g in results.groups)]
        for task in results.tasks
    ]
    return Table("accuracy-over-tasks", "Accuracy after each task (%)", columns, rows, folded=True)


def learned_and_final(results: Results) -> Table:
    columns = [NAME, TASK, Column("When learned (%)"), Column("At the end (%)")]
    rows = [
        [group.name, task + 1, *(group.matrices[:, after, task].tolist() for after in (task, -1))]
        for group in results.groups
        for task in range(len(results.tasks))
    ]
    title = "Each task when learned and at the end"
    return Table("task-accuracy", title, columns, rows, folded=True)


def matrix(results: Results, group: Group) -> Table:
    columns = [Column("After task", "count"), *(Column(f"Task {t}") for t in results.tasks)]
    rows = [
        [after]
        + [group.matrices[:, after - 1, on - 1].tolist() * (on <= after) for on in results.tasks]
        for after in results.tasks
    ]
    name, title = f"accuracy-matrix-{group.file_name}", f"Accuracy matrix of {group.name} (%)"
    return Table(name, title, columns, rows, folded=True)


def memory(results: Results) -> Table:
    parts = {
        "episodic": "Exemplars",
        "semantic": "Prompts and adapter",
        "retrieval": "Retrieval modules",
        "statistics": "Statistics",
    }
    counts = {"predictor": "Predictor", "retrieval": "Retrieval", "prompts": "Prompt"}
    columns = [NAME, *MEMORY, *(Column(title, "bytes") for title in parts.values())]
    columns += [Column(f"{title} parameters", "count") for title in counts.values()]
    rows = []
    for group in results.groups:
        known = [p for run in group.runs if (p := run.diagnostics.parameters)]
        means = (fmean(getattr(p, key) for p in known) if known else None for key in counts)
        rows.append([group.name, *_memory(group), *map(group.memory, parts), *means])
    return Table("memory", "Memory and parameters after the last task", columns, rows)


def memory_by_task(results: Results) -> Table:
    rows = [
        [group.name, task, *_sizes(group, seeds)]
        for group in results.groups
        for task, seeds in enumerate(zip(*group.values("memory_by_task"), strict=False), 1)
    ]
    columns = [NAME, TASK, *MEMORY]
    return Table("memory-over-tasks", "Memory after each task", columns, rows, folded=True)


def per_class(results: Results) -> Table:
    columns = [Column("Class", "text"), *(Column(group.name) for group in results.groups)]
    rows = [[name, *(g.of_class(name) for g in results.groups)] for name in results.classes]
    title = "Final accuracy of every class, the hardest first (%)"
    return Table("per-class", title, columns, rows, folded=True)


def confusions(results: Results) -> Table:
    columns = [NAME, Column("True class", "text"), Column("Taken for", "text")]
    columns += [Column("Clips, all seeds", "count"), Column("Of the class (%)", "number")]
    rows = [
        [g.name, *pair, g.confusions[pair], 100 * g.confusions[pair] / g.clips[pair[0]]]
        for g in results.groups
        for pair in g.mistakes[:MISTAKES_PER_METHOD]
    ]
    return Table("confusions", "Each method's most frequent mistakes", columns, rows, folded=True)


def distances(groups: Sequence[Group]) -> Table:
    columns = [NAME, Column("Task", "text"), *(Column(t, digits=2) for t in DISTANCES.values())]
    rows = []
    for group in groups:
        tasks = sorted({row.task for run in group.runs for row in run.diagnostics.distances})
        for task in None, *tasks:
            label = "all" if task is None else task
            rows.append([group.name, label, *(group.distances(k, task) for k in DISTANCES)])
    title = "Distance to the true features, by task"
    return Table("retrieval-distances", title, columns, rows, folded=True)


def runs(results: Results) -> Table:
    keys = [key for key in METRICS if any(group.values(key) for group in results.groups)]
    columns = [NAME, Column("Seed", "text"), *(Column(f"{METRICS[k]} (%)", "number") for k in keys)]
    columns += [*MEMORY, Column("Seconds", "number")]
    rows = [
        [g.name, r.seed, *(getattr(r, k) for k in keys), *_sizes(g, [r.memory]), r.seconds]
        for g in results.groups
        for r in g.runs
    ]
    return Table("runs", "Every run", columns, rows, folded=True)


def settings(results: Results) -> Table:
    """Tabulate each method's settings, starting with those in which the methods differ."""
    firsts = (group.runs[0] for group in results.groups)
    chosen = [
        {"method": run.method, "preset": run.preset, "backbone": run.backbone}
        | {
            key: printable(value if isinstance(value, str) else json.dumps(value))
            for key, value in run.settings.items()
        }
        for run in firsts
    ]
    keys = dict.fromkeys(key for own in chosen for key in own)
    rows = [[key, *(own.get(key) for own in chosen)] for key in keys]
    rows.sort(key=lambda row: len(set(row[1:]) - {None}) == 1)
    columns = [Column("Setting", "text"), *(Column(g.name, "text") for g in results.groups)]
    return Table("settings", "Each method's settings", columns, rows, folded=True)


def _memory(group: Group) -> tuple[float, float | None]:
    return _sizes(group, group.values("memory"))


def _sizes(group: Group, seeds: Sequence[MemoryFigures]) -> tuple[float, float | None]:
    """Return the mean total memory, and the mean by the paper's formula where that applies."""
    paper = fmean(memory.paper for memory in seeds) if group.has_formula else None
    return fmean(memory.total for memory in seeds), paper
