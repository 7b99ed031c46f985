"""How a run differs from the paper's text and from the authors' code, in sentences.

The text and the code disagree, so a run's settings are compared with both.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from reelkeep.core.settings import DEFAULT_PRESET
from reelkeep.core.text import counted
from reelkeep.data.feature_set import FeatureSet
from reelkeep.encoders.families.clip import PIVOT_BACKBONE
from reelkeep.model.registry import method_settings, settings_class
from reelkeep.research.bench.dataset import BenchDataset
from reelkeep.research.bench.request import Entrant
from reelkeep.research.bench.results import GUESSED
from reelkeep.research.datasets.registry import DATASETS
from reelkeep.research.paper import protocols
from reelkeep.research.paper.protocols import Protocol
from reelkeep.research.paper.published import OPTIONS, same_backbone, selecting_settings
from reelkeep.research.paper.reproduction import PAPER_FRAMES, STORED_FRAMES
from reelkeep.research.registry import METHODS
from reelkeep.research.settings.features import (
    PAPER,
    ExemplarSettings,
    HeadSettings,
    RehearsalSettings,
)

TEXT_PRESET = "paper"
EXAMPLES = 3
BOUNDS = "finetune", "joint"  # They have no paper.
# The papers vary these from table to table.
MEMORY_AND_OPTIONS = "exemplars", "stored_frames", "budget", *OPTIONS
# The `paper` presets have these additions of ours.
NOT_IN_PAPERS = {"gradient_norm": 0, "tiny_epoch_steps": 1}
TITLES = {
    "clip": "CLIP ViT-B/16",
    "vit": "ViT-B/16",
    PIVOT_BACKBONE: "CLIP ViT-B/32",
    "resnet-34": "ResNet-34",
    "resnet-50": "ResNet-50",
}
OUR_READING = "is our reading of a description: its formulas and settings are guessed."
# What always sets a method apart from the published one, as the rest of a sentence about it.
ALWAYS = {
    "tcd": "is tested on one crop of each clip; the published one, on five.",
    "framemaker": "has guessed distillation weights, a guessed optimiser for condensing, and "
    "TCD's classifier and balancing.",
    **dict.fromkeys(GUESSED, OUR_READING),
    "tsn-icarl": "stores only a video's sampled frames, and keeps its last epoch, not its best.",
    "tsn-bic": "stores only a video's sampled frames, keeps its last epoch, not its best, and "
    "fits its correction by L-BFGS, on a guessed share of held-out clips.",
    "rgb-interpolation": "uses FFmpeg's motion interpolation in place of FILM.",
}


def departures(dataset: BenchDataset, entrants: Sequence[Entrant]) -> list[str]:
    """Describe each departure. The entrants' feature sources must already be resolved."""
    protocol = dataset.request.protocol
    if protocol is None:
        return _without_protocol(dataset, entrants)
    found = [
        *(line for entrant in entrants for line in _of_features(dataset, protocol, entrant)),
        *_from_text(protocol, entrants),
        *(line for entrant in entrants for line in _of_method(protocol, entrant)),
        *_of_tasks(dataset, protocol),
        *_of_clips(dataset),
    ]
    return list(dict.fromkeys(found))


def _without_protocol(dataset: BenchDataset, entrants: Sequence[Entrant]) -> list[str]:
    # An ablation's variants share their departures, so the one that varies least speaks for all.
    if dataset.request.study:
        plainest_last = sorted(entrants, key=lambda each: -len(each.variant.settings))
        entrants = list({each.record.method: each for each in plainest_last}.values())
    found = [
        line
        for entrant in entrants
        for line in (*_of_settings(entrant, {}), *_of_method(None, entrant))
    ]
    if dataset.request.reproduce:
        found.append(
            f"Figure 5 and Table 3 store {STORED_FRAMES} frames of a clip, not {PAPER_FRAMES}."
        )
    if any(published_settings(each.record.method) for each in entrants) or found:
        found.append("No protocol: the data, tasks, backbone and augmentation are not a paper's.")
    return list(dict.fromkeys(found))


def published_settings(method: str) -> dict[str, Any]:
    """Return those of a method's settings that its paper fixes for every data set."""
    kind = settings_class(method)
    if method in protocols.TRAINED and method not in GUESSED:
        values = kind().model_dump() | {"mirror": True}
    elif method == "st-prompt":
        values = {"centroid_weight": 0}
    elif method in METHODS and TEXT_PRESET in kind.presets and method not in BOUNDS:
        values = kind.resolve(TEXT_PRESET, {}, method).model_dump() | NOT_IN_PAPERS
    else:
        return {}
    # These were published for images, or with another head, so their training has no usual value.
    adapted = method in (*protocols.BASELINES, "l2p", "coda-prompt")
    free = {*MEMORY_AND_OPTIONS, *(ExemplarSettings.model_fields if adapted else ())}
    return {key: value for key, value in values.items() if key in kind.model_fields.keys() - free}


def _of_settings(entrant: Entrant, of_protocol: Mapping[str, Any]) -> Iterator[str]:
    """Yield one line with all the settings that are not the paper's, but for an ablation's own."""
    method, ours = entrant.record.method, dict(entrant.record.settings)
    if isinstance(settings := method_settings(entrant.record), RehearsalSettings):
        ours["rehearsal_epochs"] = settings.epochs_of_rehearsal
    parts = [
        f"{key} {_shown(ours[key])}, not {_shown(theirs)}"
        for key, value in published_settings(method).items()
        if key not in entrant.variant.settings
        and ours[key] != (theirs := of_protocol.get(key, value))
    ]
    if parts:
        yield f"{method} has {'; '.join(parts)}."


def _shown(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def code_differences(dataset: BenchDataset, entrants: Sequence[Entrant]) -> list[str]:
    """Describe where the run follows the paper's text and not the authors' code.

    These do not count as departures.
    """
    protocol = dataset.request.protocol
    return list(dict.fromkeys(_from_code(protocol, entrants))) if protocol else []


def _from_text(protocol: Protocol, entrants: Sequence[Entrant]) -> Iterator[str]:
    """Yield the departures from the paper's text: the authors' own in one line, then the user's."""
    if found := dict.fromkeys(
        part for entrant in entrants for part in _of_authors(protocol, entrant)
    ):
        yield f"The preset authors follows their code, not the paper's text: {'; '.join(found)}."
    for entrant in entrants:
        record = entrant.record
        if (
            record.preset not in (protocols.PRESET, TEXT_PRESET)
            and protocols.PRESET in settings_class(record.method).presets
        ):
            yield f"The preset is {record.preset}, not {protocols.PRESET} or {TEXT_PRESET}."
            yield from _of_settings(entrant, protocol.settings(TEXT_PRESET, record.method))
        if record.preset == TEXT_PRESET and (norm := _clipping(entrant)):
            yield (
                f"The gradient's norm is clipped to {norm:g}, which the paper does not mention. "
                "Without that, ESSENTIAL's MR module stalls on small sets."
            )
        for key in _changed(protocol, entrant):
            if not _back_to_text(protocol, entrant, key):
                usual = entrant.usual.settings[key]
                yield f"The setting {key} is {record.settings[key]}, not {usual}."


def _from_code(protocol: Protocol, entrants: Sequence[Entrant]) -> Iterator[str]:
    """Yield the choices that follow the paper's text where the authors' code does not."""
    for entrant in entrants:
        if entrant.record.preset == TEXT_PRESET:
            yield f"The preset is {TEXT_PRESET}, which follows the paper's text."
        for key in _changed(protocol, entrant):
            if _back_to_text(protocol, entrant, key):
                ours, theirs = entrant.record.settings[key], entrant.usual.settings[key]
                yield f"The setting {key} is {ours}, as in the paper's text, not {theirs}."


def _clipping(entrant: Entrant) -> float:
    """Return the gradient norm that the preset gave the method, or 0."""
    ours, usual = (each.settings.get("gradient_norm") for each in (entrant.record, entrant.usual))
    return float(ours or 0) if ours == usual else 0


def _changed(protocol: Protocol, entrant: Entrant) -> list[str]:
    """Return the settings that the user changed, except those that select a published row."""
    record, usual = entrant.record, entrant.usual.settings
    selecting = selecting_settings(protocol, record)
    return [k for k, value in record.settings.items() if value != usual[k] and k not in selecting]


def _back_to_text(protocol: Protocol, entrant: Entrant, key: str) -> bool:
    record = entrant.record
    if not isinstance(method_settings(record), HeadSettings):
        return False
    if record.preset == TEXT_PRESET:
        return key == "gradient_norm" and not record.settings[key]
    text = PAPER | protocol.settings(TEXT_PRESET, record.method) | dict(entrant.variant.settings)
    return record.preset == protocols.PRESET and key in text and record.settings[key] == text[key]


def _of_authors(protocol: Protocol, entrant: Entrant) -> Iterator[str]:
    """Yield the `authors` preset's departures that neither the user nor the ablation overrode."""
    record, settings = entrant.record, method_settings(entrant.record)
    if record.preset != protocols.PRESET or not isinstance(settings, HeadSettings):
        return
    settings, _ = settings.for_stage(0)
    layers, rate = counted(settings.temporal_layers, "temporal layer"), PAPER["learning_rate"]
    phrases = {
        "temporal_layers": f"{layers}, not {PAPER['temporal_layers']}",
        "temporal_ffn": "no FFN in the temporal encoder",
        "batch_size": (
            f"batches of {settings.batch_size}, inferred as {protocol.batch_per_gpu} on each of "
            f"their {protocol.gpus} GPUs"
        ),
        "reference_batch": f"a peak learning rate of {settings.peak_rate:.2g}, not {rate}",
        "frame_choice": "random stored frames, not uniform ones",
        "sparse_loss": "an extra loss on the sparse frames in rehearsal",
    }
    for key, phrase in phrases.items():
        if (
            key in record.settings
            and key not in entrant.variant.settings
            and record.settings[key] == entrant.usual.settings[key] != PAPER[key]
            and (key != "frame_choice" or record.method not in protocols.BASELINES)
        ):
            yield phrase


def _of_features(dataset: BenchDataset, protocol: Protocol, entrant: Entrant) -> Iterator[str]:
    record, usual = entrant.record, protocol.backbone(entrant.record.method)
    data, features = dataset.data, record.source.settings
    figure = dataset.request.published(entrant.variant, record)
    with_vit = figure and figure["source"].endswith("(ViT)")
    as_published = with_vit and same_backbone(record.source.backbone, "vit")
    if record.source.backbone is None:
        yield f"The features are of unknown origin; the paper's are {TITLES[usual]}'s."
    elif not as_published and not same_backbone(record.source.backbone, usual):
        yield f"The backbone is {record.source.backbone}, not {TITLES[usual]}."
    if features.framing != protocols.FRAMING:
        yield f"The framing is {features.framing}, not {protocols.FRAMING}."
    if features.speed != "exact":
        yield f"The speed is {features.speed}, which approximates the backbone."
    if record.source.frames != protocols.FRAMES:
        yield f"A clip has {counted(record.source.frames, 'frame')}, not {protocols.FRAMES}."
    if record.method in protocols.TRAINED:
        return  # These augment afresh at every step, and take no adapter.
    views = data.views.shape[1] if isinstance(data, FeatureSet) else features.views
    ours = (
        f"Augmentation is {counted(views, 'cached view')} per clip" if views else "No augmentation"
    )
    yield f"{ours}; the authors augment each clip afresh at every step."
    flip = protocol.settings(protocols.PRESET)["flip"]
    if views and features.flip != flip:
        yield f"The setting flip is {features.flip}, not {flip}."
    adapts = protocol.adapts(protocols.METHOD if dataset.request.study else record.method)
    if adapts and features.adapter:
        yield "The adapter is trained before the base task, under a linear classifier of its own."
    elif adapts:
        yield "No adapter; the paper trains one inside the backbone on the base task."
    elif features.adapter:
        yield f"{record.method} has an adapter, which the paper gives only to ESSENTIAL on SSv2."


def _of_method(protocol: Protocol | None, entrant: Entrant) -> Iterator[str]:
    record = entrant.record
    if record.method in ALWAYS:
        yield f"{record.method} {ALWAYS[record.method]}"
    if record.method in METHODS and record.settings.get("statistics"):
        yield f"{record.method} adds gist's statistics, which are ours and decide most predictions."
    if record.method in protocols.BASELINES:
        yield (
            f"{record.method} keeps features of a frozen backbone; the published one keeps frames "
            "and trains its backbone."
        )
        if record.preset == DEFAULT_PRESET:
            yield (
                f"By default, {record.method} starts its positions at zero and stores random "
                "frames, unlike essential and replay, whose choices harm it."
            )
    if record.method in protocols.PIVOTS:
        kept = "frames" if record.method == "pivot" else "frames' features"
        yield f"{record.method} stores a video's sampled {kept}; the published one, all its frames."
    if record.method in ("l2p", "coda-prompt"):
        yield f"How the paper adapts {record.method} to video and trains it is not stated."
    if protocol is None:
        return
    if record.method in ("tcd", "framemaker", "hce") and protocol.dataset != "ucf101":
        yield f"{record.method} has TCD's rates for UCF-101, since those for others are unknown."
    if record.method == "stsp" and protocol.dataset == "ssv2":
        yield "STSP's published figures on SSv2 are about twice its peers', and are unconfirmed."
    if (budget := record.settings.get("budget")) and budget == _inferred_budget(protocol, entrant):
        yield f"The budget of {budget} stored videos is inferred, not published."


def _inferred_budget(protocol: Protocol, entrant: Entrant) -> int | None:
    method, dataset = entrant.record.method, protocol.dataset
    if method in protocols.PIVOTS and dataset != "activitynet":
        return protocols.PIVOT_BUDGETS.get(dataset)
    if method in protocols.TSNS and dataset != "ucf101":
        return protocols.VCLIMB_BUDGETS.get(dataset)
    return None


def _of_tasks(dataset: BenchDataset, protocol: Protocol) -> Iterator[str]:
    listing, seeds = dataset.listing, dataset.request.chosen_seeds
    if not protocol.vclimb and set(seeds) != set(protocol.seeds):
        ours, theirs = (", ".join(map(str, each)) for each in (seeds, protocol.seeds))
        yield f"The class orders are those of seeds {ours}; TCD's are {theirs}."
    if not protocol.vclimb or listing is None:
        return
    sizes = [len(task) for task in listing.tasks]
    if not sizes:
        yield "No vCLIMB file: the split is the publisher's, and the seed orders the classes."
    elif len(sizes) != len(protocol.sizes):
        yield (
            f"{listing.files[0].name} has {counted(len(sizes), 'task')}. Its classes are regrouped "
            f"into {len(protocol.sizes)}, which are not the tasks of vCLIMB's own file for that."
        )
    elif sizes != list(protocol.sizes):
        yield f"The tasks have {sizes} classes, not {protocol.sizes}."
    if len(listing.classes) != (classes := DATASETS[protocol.dataset].classes):
        yield f"The annotations list {len(listing.classes)} classes, not {classes}."


def _of_clips(dataset: BenchDataset) -> Iterator[str]:
    listed = len(dataset.listing.entries) if dataset.listing else 0
    problems = dataset.data.problems if dataset.data else ()
    for names, cause in (
        ([entry.name for entry in dataset.missing], "missing"),
        ([entry.name for entry in dataset.empty], "empty segments"),
        ([problem.input for problem in problems], "unusable"),
    ):
        if names:
            yield f"Left out as {cause}: {len(names)} of {listed} listed clips ({_some(names)})."
    if lost := dataset.lost_classes():
        yield (
            f"Left out for lack of train or test clips: {counted(len(lost), 'class')} "
            f"({_some(lost)}). Their tasks are smaller or gone, so the benchmark is easier."
        )


def _some(names: list[str]) -> str:
    return ", ".join(names[:EXAMPLES]) + ", ..." * (len(names) > EXAMPLES)
