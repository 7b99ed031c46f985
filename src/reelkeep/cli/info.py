from dataclasses import asdict

from reelkeep.cli import options
from reelkeep.cli.output import print_json, print_table
from reelkeep.core.text import byte_size, printable


def info(model: options.ModelToRead, as_json: options.Json = False) -> None:
    """Show a model's method, classes, tasks, settings and memory."""
    from reelkeep.learner import Learner

    about = Learner.load(model).info()
    if as_json:
        print_json(about)
        return
    sizes = asdict(about.memory)
    total, paper = byte_size(sizes.pop("total")), byte_size(sizes.pop("paper"))
    parts = ", ".join(f"{name} {byte_size(size)}" for name, size in sizes.items() if size)
    memory = f"{total} in total" + (f" ({parts})" if parts else "")
    facts = {
        "method": f"{about.method}, {about.preset} preset, seed {about.seed}",
        "backbone": about.backbone or "unknown (learned from features without a spec)",
        "memory": memory + (f"; {paper} by the paper's formula" if about.memory.paper else ""),
        "settings": " ".join(f"{key}={value}" for key, value in about.settings.items()),
    }
    if about.kept_features:
        facts["features"] = f"kept for {about.kept_features} of {sum(about.clips.values())} clips"
    for name, fact in facts.items():
        print(f"{name:10}{printable(fact)}")
    print()
    tasks: dict[str, list[str]] = {name: [] for name in about.classes}
    for number, task in enumerate(about.tasks, 1):
        for name in task.classes:
            tasks[name].append(str(number))
    rows = ([name, clips, ",".join(tasks[name])] for name, clips in about.clips.items())
    print_table(["class", "clips", "tasks"], rows)
    if about.groups:
        print()
        print_table(["group", "clips"], about.groups.items())
