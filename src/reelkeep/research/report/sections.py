"""The report's sections, with their text, plots and tables. Empty sections are left out."""

from collections.abc import Sequence
from dataclasses import dataclass

from reelkeep.core.errors import install_command
from reelkeep.report.plots import CLASSES_SHOWN, Plot, plot_style, rendered
from reelkeep.research.report import tables
from reelkeep.research.report.plots import (
    against_accuracy,
    confusions,
    distances,
    matrix,
    memory_over_tasks,
    of_each_task,
    over_tasks,
    per_class,
    starred,
    tsne,
)
from reelkeep.research.report.results import Group, Results
from reelkeep.research.report.table_files import Table

VIEWS = {
    "retrieval": "true and retrieved frames (the paper's Figure 5)",
    "prompt": "the prompt before and after training (the paper's Figure 10)",
}


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    plots: Sequence[Plot]
    tables: Sequence[Table]
    note: str = ""


def sections(results: Results) -> list[Section]:
    with plot_style([*results.classes, *(group.name for group in results.groups)]):
        built = [
            build(results)
            for build in (_accuracy, _forgetting, _matrices, _memory, _classes, _retrieval)
        ]
    return [section for section in built if section]


def _accuracy(results: Results) -> Section:
    departs = results.setup.departures and any(group.published for group in results.groups)
    caveat = " This bench departs from the paper, as listed above." if departs else ""
    if any(paper.metric != results.setup.metric for _, paper in starred(results)):
        caveat += " ESSENTIAL's star is its average accuracy with every task weighted alike."
    plots = [
        rendered(
            "accuracy-over-tasks",
            "Accuracy after each task, on the test clips of all classes learned so far.",
            over_tasks(results),
        ),
        rendered(
            "accuracy-against-memory",
            "Accuracy against memory: higher and further left is better." + caveat,
            against_accuracy(results),
        ),
    ]
    text = "Lines and points are means over seeds; bands and bars are one standard deviation."
    return Section("Accuracy", text, plots, [tables.steps(results)])


def _forgetting(results: Results) -> Section | None:
    if len(results.tasks) == 1:
        return None
    plots = [
        rendered(
            "task-accuracy-when-learned",
            "Each task's accuracy just after it was learned.",
            of_each_task(results, at_the_end=False),
        ),
        rendered(
            "task-accuracy-at-the-end",
            "Each task's accuracy after the last task.",
            of_each_task(results, at_the_end=True),
        ),
    ]
    text = (
        "The drop from the first plot to the second is what was forgotten (the paper's Figure 11). "
        "Where the seed sets the class order, a task is a place in the sequence, and holds other "
        "classes in each seed."
    )
    return Section("Forgetting", text, plots, [tables.learned_and_final(results)])


def _matrices(results: Results) -> Section | None:
    if len(results.tasks) == 1:
        return None
    plots = [
        rendered(
            f"accuracy-matrix-{group.file_name}",
            f"Accuracy matrix of {group.name}.",
            matrix(results, group),
        )
        for group in results.groups
    ]
    text = "Read down a column to follow one task while later ones are learned. Means over seeds."
    matrices = [tables.matrix(results, group) for group in results.groups]
    return Section("Accuracy matrices", text, plots, matrices)


def _memory(results: Results) -> Section:
    plots = []
    if groups := [group for group in results.groups if any(group.values("memory_by_task"))]:
        caption = "What is stored after each task. The paper's Figure 9 counts GPU memory instead."
        plots.append(rendered("memory-over-tasks", caption, memory_over_tasks(results, groups)))
    text = (
        "The total is all that a method keeps so that it can go on learning, as stored, but for a "
        "trained classifier and temporal encoder: those are the predictor's parameters. The "
        "paper's formula counts only exemplar features and prompts, and is left out for a method "
        "to which it does not apply. Unlike in the paper's Table 5, no count includes the frozen "
        "backbone."
    )
    return Section("Memory", text, plots, [tables.memory(results), tables.memory_by_task(results)])


def _classes(results: Results) -> Section | None:
    if not results.classes:
        return None
    count, shown = len(results.classes), CLASSES_SHOWN
    hardest = f"the {shown} hardest of {count} classes" if count > shown else "each class"
    among = f", among the {shown} classes of its most frequent mistakes" * (count > shown)
    plots = [rendered("per-class", f"Final accuracy of {hardest}.", per_class(results))]
    plots += [
        rendered(
            f"confusions-{group.file_name}",
            f"Confusions of {group.name}{among}.",
            confusions(group),
        )
        for group in results.groups
        if group.confusions
    ]
    text = (
        "After the last task, over all seeds. In a confusion plot a row is a true class, and a "
        "column is the predicted class with that number."
    )
    if count > shown:
        text += " Clips taken for a class that is not shown are missing from their row."
    return Section("Classes", text, plots, [tables.per_class(results), tables.confusions(results)])


def _retrieval(results: Results) -> Section | None:
    groups = [group for group in results.groups if group.distances("learned")]
    if not groups:
        return None
    caption = "Mean distance per frame, over all tasks: shorter is better."
    plots = [rendered("retrieval-distances", caption, distances(groups))]
    plots += [plot for group in groups for plot in tsne_views(group)]
    text = (
        "A sample of test clips is cut down to the frames that memory would store, and filled in "
        "again: with the nearest stored frame, by the trained retrieval module, and by that module "
        "with a random prompt in place of its learned one. Retrieval helps where it comes closer "
        "than the nearest stored frame. A t-SNE view shows what is near what; its axes and its "
        "long distances mean nothing."
    )
    note = ""
    if any(all(run.diagnostics.tsne is None for run in group.runs) for group in groups):
        note = (
            "The t-SNE views need scikit-learn while the bench runs. To get them, run "
            f"{install_command('tsne')}, and then the bench again with a new --out."
        )
    return Section("Retrieval", text, plots, [tables.distances(groups)], note)


def tsne_views(group: Group) -> list[Plot]:
    """Return the t-SNE plots of one seed, since t-SNE embeddings cannot be averaged."""
    for run in group.runs:
        found = run.diagnostics
        if found.tsne and found.distances:
            where = f"{group.name}, seed {run.seed}, task {found.distances[-1].task}"
            return [
                rendered(
                    f"tsne-{view}-{group.file_name}",
                    f"t-SNE of {VIEWS[view]}: {where}.",
                    tsne(points, group.name),
                )
                for view, points in found.tsne.items()
            ]
    return []
