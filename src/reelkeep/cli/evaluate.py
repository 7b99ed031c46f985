from typing import Annotated

from typer import Option

from reelkeep.cli import options
from reelkeep.cli.output import print_json, print_table
from reelkeep.core.text import counted


def evaluate(
    model: options.ModelPath,
    data: options.DataPath,
    split: Annotated[str, Option(help="train, val or test, where DATA has splits.")] = "test",
    zero_shot: Annotated[
        bool, Option("--zero-shot", help="Score classes that were never taught by their names.")
    ] = False,
    method: options.OwnMethod = None,
    backbone: options.Backbone = None,
    assignments: options.Assignments = None,
    device: options.Device = "auto",
    no_cache: options.NoCache = False,
    skip_bad: options.SkipBad = False,
    as_json: options.Json = False,
) -> None:
    """Measure accuracy on labelled clips, overall and for each class."""
    from reelkeep.learner import Learner

    settings = options.parse_settings(assignments)
    learner = Learner.load(
        model,
        method=method,
        backbone=backbone,
        settings=settings,
        device=device,
        cache=not no_cache,
    )
    result = learner.evaluate(data, split=split, skip_bad=skip_bad, zero_shot=zero_shot)
    if as_json:
        print_json(result)
        return
    print_table(["class", "accuracy"], ([k, f"{v:.1f}%"] for k, v in result.per_class.items()))
    print(f"\nAccuracy: {result.accuracy:.1f}% on {counted(result.clips, 'clip')}.")
    if result.selector_accuracy is not None:
        print(f"The selector chose the right task for {result.selector_accuracy:.1f}%.")
    if result.problems:
        print(f"Skipped {counted(len(result.problems), 'unusable clip')}.")
