"""The top of the page: what was run, and what came out."""

from pathlib import PureWindowsPath
from statistics import fmean

from reelkeep.bench.results.summary import mean_and_spread, spread, trained_parameters
from reelkeep.core.text import byte_size, counted
from reelkeep.report.results import METRICS, Results

LEFT_OUT = {
    "unusable": "Clips that could not be read",
    "missing": "Videos that are listed but missing",
    "empty_segments": "Empty segments",
}


def title(results: Results) -> str:
    setup = results.setup
    # PureWindowsPath splits at both kinds of slash, wherever the results were made.
    data = setup.protocol or PureWindowsPath(setup.data).name or setup.data
    return f"{setup.ablation.title}, on {data}" if setup.ablation else data


def facts(results: Results) -> dict[str, str]:
    setup, sizes = results.setup, results.runs[0].task_sizes
    seeds = dict.fromkeys(run.seed for run in results.runs)
    backbones = dict.fromkeys(run.backbone or setup.backbone for run in results.runs)
    clips = [f"{n:,} {split}" for split in ("train", "test") if (n := setup.clips.get(split))]
    found = {
        "Classes": f"{sum(sizes)} in {counted(len(sizes), 'task')}",
        "Clips": ", ".join(clips),
        "Backbone": ", ".join(filter(None, backbones)) or "not recorded",
        "Seeds": ", ".join(map(str, seeds)),
        "Ablation": setup.ablation.source if setup.ablation else "",
    }
    return {name: fact for name, fact in found.items() if fact}


def finding(results: Results) -> str:
    """Describe the best method, and whether its lead exceeds the spread over seeds."""
    metric = results.setup.metric
    best, *others = sorted(results.groups, key=lambda group: -fmean(group.values(metric)))
    ours, measure = best.values(metric), METRICS[metric].lower()
    total, paper = (byte_size(best.memory(part)) for part in ("total", "paper"))
    formula = f" ({paper} by the paper's formula)" * best.has_formula
    text = f"{best.name} reaches {mean_and_spread(ours)}% {measure}, and keeps {total}{formula}"
    count = trained_parameters(best.runs)
    text += f", beside {count:,.0f} trained parameters." if count else "."
    if not others:
        return text
    theirs = others[0].values(metric)
    gap, spreads = fmean(ours) - fmean(theirs), [spread(ours), spread(theirs)]
    if gap < 0.05:
        return f"{text} {others[0].name} is level with it."
    text += f" Next is {others[0].name}, {gap:.1f} points behind"
    if None in spreads:
        return text + "; one seed cannot tell how much of that is chance."
    return text + (
        ", which is within the spread over seeds."
        if gap <= max(filter(None, spreads), default=0)
        else "."
    )


def warnings(results: Results) -> list[str]:
    setup = results.setup
    lines = setup.warnings + [
        f"{what}, left out: {count:,}."
        for key, what in LEFT_OUT.items()
        if (count := setup.clips.get(key))
    ]
    if len({frozenset(group.values("seed")) for group in results.groups}) > 1:
        lines.append("The methods did not all run on the same seeds, so their class orders differ.")
    return lines
