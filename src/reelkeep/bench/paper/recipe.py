"""Comparing a run's settings with the paper's text and the authors' code, which disagree."""

from collections.abc import Iterator, Sequence

from reelkeep.bench.paper import protocols
from reelkeep.bench.paper.protocols import Protocol
from reelkeep.bench.paper.published import selecting_settings
from reelkeep.bench.request import Entrant
from reelkeep.core.text import counted
from reelkeep.engine.configure import method_settings
from reelkeep.methods.registry import settings_class
from reelkeep.methods.settings.head import PAPER, HeadSettings

TEXT_PRESET = "paper"


def from_text(protocol: Protocol, entrants: Sequence[Entrant]) -> Iterator[str]:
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
        if record.preset == TEXT_PRESET and (norm := _clipping(entrant)):
            yield (
                f"The gradient's norm is clipped to {norm:g}, which the paper does not mention. "
                "Without that, the MR module stalls on small sets."
            )
        for key in _changed(protocol, entrant):
            if not _back_to_text(protocol, entrant, key):
                usual = entrant.usual.settings[key]
                yield f"The setting {key} is {record.settings[key]}, not {usual}."


def from_code(protocol: Protocol, entrants: Sequence[Entrant]) -> Iterator[str]:
    """Yield the choices that follow the paper's text where the authors' code does not."""
    for entrant in entrants:
        if entrant.record.preset == TEXT_PRESET:
            yield f"The preset is {TEXT_PRESET}, which follows the paper's text."
        for key in _changed(protocol, entrant):
            if _back_to_text(protocol, entrant, key):
                ours, theirs = entrant.record.settings[key], entrant.usual.settings[key]
                yield f"The setting {key} is {ours}, as in the paper's text, not {theirs}."


def _clipping(entrant: Entrant) -> float:
    """Return the gradient norm that the preset gave ESSENTIAL, or 0."""
    ours, usual = (each.settings.get("gradient_norm") for each in (entrant.record, entrant.usual))
    return float(ours or 0) if entrant.record.method == protocols.METHOD and ours == usual else 0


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
