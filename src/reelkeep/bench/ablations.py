"""The paper's ablations by name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Variant:
    """`published` is the paper's average incremental accuracy on tcd-ssv2-10x9 with CLIP."""

    name: str
    method: str
    settings: Mapping[str, Any]
    published: float | None


@dataclass(frozen=True)
class Ablation:
    title: str
    source: str
    variants: tuple[Variant, ...]
    left_out: tuple[str, ...]


def _weights(*rows: tuple[float, float, float]) -> tuple[Variant, ...]:
    return tuple(
        Variant(f"alpha {a}, beta {b}", "essential", {"alpha": a, "beta": b}, published)
        for a, b, published in rows
    )


ABLATIONS: dict[str, Ablation] = {
    "alpha-beta": Ablation(
        "Weights of the matching losses",
        "Table 8",
        _weights(
            (0, 0, 46.3), (1, 0, 46.9), (0, 1, 47.1), (0.5, 1, 47.5), (1, 0.5, 48.1), (1, 1, 48.9)
        ),
        (),
    ),
    "losses": Ablation(
        "With and without the matching losses", "Table 8", _weights((0, 0, 46.3), (1, 1, 48.9)), ()
    ),
}
