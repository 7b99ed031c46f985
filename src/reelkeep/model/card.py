"""The model card, and what a model holds of its clips, in words."""

import re

from reelkeep.core.text import byte_size, counted
from reelkeep.model.model import Model

CARD = "MODEL_CARD.md"


def holdings(model: Model) -> list[str]:
    """List phrases that follow "The model holds". None of them has a user's text in it."""
    record = model.record
    arrays = (array for part in model.state.values() for array in part.values())
    pictures = any(array.dtype == "uint8" and array.shape[4:] == (3,) for array in arrays)
    held = ["pictures from the training videos" if pictures else "no pictures"]
    if model.kept:
        held.append(f"the features and the file names of {counted(len(model.kept), 'clip')}")
    elif record.memory.get("episodic"):
        held.append("features of single training clips")
    held.append("statistics or weights derived from the clips, which can say much about them")
    if single := sum(len(entry.clips) == 1 for entry in record.classes):
        held.append(f"{counted(single, 'class')} of one clip, whose mean is that clip's summary")
    held.append("the class names, and each clip's hash and length")
    if record.feature_files:
        held.append("the paths of the feature files that it learned from")
    if recordings := {clip.place.recording for _, clip in record.examples if clip.place}:
        held.append(f"when each class occurs in {counted(len(recordings), 'recording')}")
    if groups := {clip.group for _, clip in record.examples if clip.group}:
        held.append(f"the names of {counted(len(groups), 'group')}, and which clips are theirs")
    if record.cameras:
        held.append(f"the names and the mean features of {counted(len(record.cameras), 'camera')}")
    if model.onset_arrays:
        held.append("weights derived from the recordings that its alerts were tuned on")
    return held


def model_card(model: Model) -> str:
    record, specs = model.record, model.record.source.encoders
    inputs = (f"{counted(s.frames, 'frame')}, {s.framing}, speed {s.speed}" for s in specs)
    facts = {
        "Method": f"{record.method}, {record.preset} preset, seed {record.seed}",
        "Backbone": record.source.backbone or "unknown",
        "Backbone's weights": "; ".join(f"SHA-256 {spec.weights}" for spec in specs),
        "Input": "; ".join(inputs),
        "Zoom": record.source.settings.chosen_zoom,
        "Adapter": any(spec.adapter for spec in specs) and "trained on the first task",
        "Median clip": record.median_seconds and f"{record.median_seconds:.1f} s",
        "Memory": byte_size(record.memory.get("total", 0)),
    }
    lines = [
        "# A reelkeep model",
        "",
        f"It sorts video clips into {counted(len(record.classes), 'class')}, learned in "
        f"{counted(len(record.tasks), 'task')}. Use it with `reelkeep predict FOLDER CLIP`.",
        "This page is generated, and is replaced whenever the model changes.",
        "",
        "| | |",
        "| --- | --- |",
        *(f"| {name} | {_text(str(fact))} |" for name, fact in facts.items() if fact),
        "",
        "## Classes",
        "",
        "| class | clips learned |",
        "| --- | --- |",
        *(f"| {_text(entry.name)} | {len(entry.clips)} |" for entry in record.classes),
        "",
        "## What it holds",
        "",
        *(f"- It holds {held}." for held in holdings(model)),
        "",
        "The backbone is not included, and has a licence of its own.",
        "",
        "## Limits",
        "",
        "- No accuracy is recorded here. Measure it with `reelkeep evaluate`, on clips like those",
        "  that it will meet.",
        "- Without `--reject`, every clip gets one of the classes above.",
        "- It may go by scenery, people or camera where those came with a class in training.",
        "",
        "## Settings",
        "",
        _text(", ".join(f"{key}={value}" for key, value in record.settings.items())),
    ]
    return "\n".join(lines) + "\n"


def _text(text: str) -> str:
    """Escape text so that Markdown cannot read it as markup, a link or the end of a table cell."""
    spelt = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return re.sub(r"[\\`*_\[\]<>|&~$@#]|:(?=//)|(?<=www)\.", r"\\\g<0>", spelt)
