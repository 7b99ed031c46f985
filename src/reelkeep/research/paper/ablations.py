"""The ablations of the ESSENTIAL paper, each as named variants of one run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Figures = Mapping[tuple[str, str], float]
"""The paper's average incremental accuracies, by protocol and backbone."""


@dataclass(frozen=True)
class Variant:
    name: str
    method: str
    settings: Mapping[str, Any]
    published: Figures
    if_left_out: str | None = None  # What to say where it cannot run. Otherwise that is an error.


@dataclass(frozen=True)
class Ablation:
    title: str
    source: str
    variants: tuple[Variant, ...]


def _usual(accuracy: float) -> Figures:
    """Key an accuracy by the protocol and backbone of every ablation except Table 6."""
    return {("tcd-ssv2-10x9", "clip"): accuracy}


def _essential(name: str, published: float, **settings: Any) -> Variant:
    return Variant(name, "essential", settings, _usual(published))


def _table(table: str, title: str, *variants: Variant) -> Ablation:
    return Ablation(title, f"ESSENTIAL paper, {table}", variants)


def _scopes(module: str, prompt: str, published: float) -> Variant:
    name = f"{module} MR, {prompt} prompt"
    return _essential(name, published, retrieval_scope=module, prompt_scope=prompt)


def _memory(
    exemplars: int, frames: int, protocols: Sequence[str], **rows: Sequence[float]
) -> Variant:
    """Build a variant of Table 6. `rows` holds each backbone's accuracies, one per protocol."""
    published = {
        (protocol, backbone): accuracy
        for backbone, row in rows.items()
        for protocol, accuracy in zip(protocols, row, strict=True)
    }
    settings = {"exemplars": exemplars, "stored_frames": frames}
    return Variant(f"{exemplars} x {frames}", "essential", settings, published)


_UCF = "tcd-ucf101-10x5", "tcd-ucf101-5x10", "tcd-ucf101-2x25"
_SSV2 = "tcd-ssv2-10x9", "tcd-ssv2-5x18"
_GLOBAL = {"retrieval_scope": "global", "prompt_scope": "global"}
_WEIGHTS = {(0, 0): 46.3, (1, 0): 46.9, (0, 1): 47.1, (0.5, 1): 47.5, (1, 0.5): 48.1, (1, 1): 48.9}
_RETRIEVALS = {
    "interpolation": 43.2,
    "mlp": 45.8,
    "add": 46.7,
    "multiply": 46.5,
    "self-attention": 48.1,
    "cross-attention": 48.9,
}

ABLATIONS = {
    "scope": _table(
        "Table 3 (a)",
        "Scope of the MR module and the semantic prompt",
        Variant("no MR, no prompt", "replay", {}, _usual(42.1)),
        _scopes("global", "global", 47.4),
        _scopes("global", "task", 48.1),
        _scopes("task", "task", 48.9),
        _scopes("task", "class", 47.9),
    ),
    "retrieval": _table(
        "Table 3 (b)",
        "Ways to retrieve",
        *(_essential(name, figure, retrieval=name) for name, figure in _RETRIEVALS.items()),
        Variant(
            "RGB interpolation (FFmpeg)",
            "rgb-interpolation",
            {},
            _usual(45.5),
            "RGB frame interpolation (45.5 in the paper), which needs the videos, two or more "
            "stored_frames, and a single image transformer at --speed exact without an adapter",
        ),
    ),
    "losses": _table(
        "Table 3 (c)",
        "Matching losses",
        _essential("neither", 46.3, alpha=0, beta=0),
        _essential("static", 46.9, alpha=1, beta=0),
        _essential("temporal", 47.1, alpha=0, beta=1),
        _essential("both", 48.9, alpha=1, beta=1),
    ),
    "prompt-length": _table(
        "Table 3 (d)",
        "Length of the semantic prompt",
        _essential("8, no static loss", 47.1, prompt_length=8, alpha=0),
        _essential("16, no static loss", 47.9, prompt_length=16, alpha=0),
        _essential("24, no static loss", 48.2, prompt_length=24, alpha=0),
        _essential("8", 48.9, prompt_length=8, alpha=1),
    ),
    "frame-choice": _table(
        "Table 3 (e)",
        "Choice of the stored frames",
        _essential("random", 48.2, frame_choice="random"),
        _essential("attention", 48.6, frame_choice="attention"),
        _essential("uniform", 48.9, frame_choice="uniform"),
    ),
    "retrieval-input": _table(
        "Table 3 (f)",
        "Input of the MR module in training",
        _essential("dense", 47.6, retrieval_input="dense"),
        _essential("sparse", 48.9, retrieval_input="sparse"),
    ),
    "memory-10": _table(
        "Table 6, UCF-101",
        "Ten stored frames a class, as exemplars x frames",
        _memory(10, 1, _UCF, vit=(92.8, 90.8, 90.1), clip=(95.1, 93.9, 93.3)),
        _memory(5, 2, _UCF, vit=(92.1, 90.2, 89.1), clip=(95.3, 93.2, 92.5)),
        _memory(2, 5, _UCF, vit=(90.8, 88.2, 84.1), clip=(93.0, 91.9, 89.9)),
    ),
    "memory-16": _table(
        "Table 6, SSv2",
        "Sixteen stored frames a class, as exemplars x frames",
        _memory(8, 2, _SSV2, vit=(42.3, 40.8), clip=(47.1, 45.8)),
        _memory(4, 4, _SSV2, vit=(44.9, 42.7), clip=(48.9, 47.5)),
        _memory(2, 8, _SSV2, vit=(40.2, 38.5), clip=(45.5, 44.6)),
    ),
    "alpha-beta": _table(
        "Table 8",
        "Weights of the matching losses",
        *(_essential(f"alpha {a}, beta {b}", p, alpha=a, beta=b) for (a, b), p in _WEIGHTS.items()),
    ),
    "encoder": _table(
        "Table 9",
        "Attention in the temporal encoder",
        _essential("self-attention", 48.1, temporal_attention="self"),
        _essential("cross-attention", 48.9, temporal_attention="cross"),
    ),
    "inference": _table(
        "Table 10",
        "The MR module at inference",
        _essential("global, without", 47.4, retrieve_at_inference=False, **_GLOBAL),
        _essential("global, with", 47.8, retrieve_at_inference=True, **_GLOBAL),
        _essential("task, without", 48.9, retrieval_scope="task", prompt_scope="task"),
    ),
    "stored-frames": _table(
        "Figure 4",
        "Fewer stored frames, with and without retrieval",
        *(
            Variant(f"{method}, l = {n}", method, {"exemplars": 4, "stored_frames": n}, {})
            for method in ("replay", "essential")
            for n in (1, 2, 4, 8)
        ),
    ),
}
