"""The figures of the ESSENTIAL paper's tables."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from reelkeep.encoders.registry import hub_name
from reelkeep.model.record import Record
from reelkeep.research.paper.ablations import Variant
from reelkeep.research.paper.protocols import Protocol

G, T = 2**10, 2**20  # In MiB.
TC, SMILE = OPTIONS = ("temporal_consistency", "smile")
BACKBONES = {"clip": "CLIP", "vit": "ViT"}

# The tables' columns, in their order.
TABLE_1 = [
    f"vclimb-{data}-{n}" for data in ("activitynet", "kinetics400", "ucf101") for n in (10, 20)
]
TABLE_2 = [
    *("tcd-ucf101-10x5", "tcd-ucf101-5x10", "tcd-ucf101-2x25"),
    *("tcd-hmdb51-5x5", "tcd-hmdb51-1x25", "tcd-ssv2-10x9", "tcd-ssv2-5x18"),
]
COLUMNS = {1: TABLE_1, 2: TABLE_2, 5: ["vclimb-ucf101-10"], 7: ["vclimb-ucf101-20"]}


class Row(NamedTuple):
    """A row of one of the paper's tables. A run is compared with the first row that fits it.

    A row with a `backbone` or a `retrieval_scope` fits only runs with that value. `option` is the
    one of OPTIONS that is on. A row of TSN fits its method's feature form and its `tsn-` form.
    """

    method: str
    table: int
    title: str
    accuracy: Sequence[float | None]
    memory_mib: Sequence[float | None]
    backbone: str | None = None
    option: str | None = None
    retrieval_scope: str | None = None


VCLIMB_MIB = [2.2 * T, 2.2 * T, 287.1 * G, 287.1 * G, 529.7 * G, 529.7 * G]
TC_MIB = [9.1 * G, None, 18.3 * G, None, 4.6 * G, None]
SMILE_MIB = [2.2 * G, 2.2 * G, 35.3 * G, 35.3 * G, 1.3 * G, 1.3 * G]
PIVOT_MIB = [1.1 * T, 1.1 * T, 143.5 * G, 143.5 * G, 26.4 * G, 26.4 * G]
VIT_MIB = [52.8, 52.8, 112.8, 112.8, 14.6, 14.6]
CLIP_MIB = [37.7, 37.9, 75.2, 75.5, 9.7, 9.9]
FRAMES_MIB = [1159.9, 1159.9, 1159.9, 585.7, 585.7, 999.1, 999.1]
TSM_MIB = [580.0, 580.0, 580.0, 292.8, 292.8, 4.0 * G, 4.0 * G]
STSP_MIB = [732.0, 732.0, 732.0, 570.0, 570.0, 570.0, 570.0]
ST_PROMPT_MIB = [80.5, 80.5, 80.5, 40.6, 40.6, 138.7, 138.7]
TCD_MIB = [3.1, 3.2, 3.6, 1.6, 2.1, 8.4, 8.6]
ROWS = [
    Row("icarl", 1, "vCLIMB+iCaRL (TSN)", [48.5, 43.3, 32.0, 26.7, 81.0, 76.6], VCLIMB_MIB),
    Row("bic", 1, "vCLIMB+BiC (TSN)", [52.0, 46.5, 28.0, 23.1, 78.2, 70.7], VCLIMB_MIB),
    Row(
        "icarl", 1, "vCLIMB+iCaRL+TC (TSN)", [44.0, None, 36.5, None, 75.8, None], TC_MIB, option=TC
    ),
    Row(
        "icarl",
        1,
        "SMILE+iCaRL (TSN)",
        [50.3, 43.5, 46.6, 45.8, 95.7, 95.9],
        SMILE_MIB,
        option=SMILE,
    ),
    Row("bic", 1, "SMILE+BiC (TSN)", [54.8, 51.1, 52.2, 48.2, 92.5, 90.9], SMILE_MIB, option=SMILE),
    Row("pivot", 1, "PIVOT (CLIP)", [73.8, 73.8, 55.1, 55.0, 93.4, 93.1], PIVOT_MIB),
    Row("essential", 1, "ESSENTIAL (ViT)", [73.9, 72.8, 53.8, 53.5, 91.5, 91.2], VIT_MIB, "vit"),
    Row("essential", 5, "ESSENTIAL global (CLIP)", [94.8], [9.7], retrieval_scope="global"),
    Row("essential", 1, "ESSENTIAL (CLIP)", [77.3, 75.1, 58.8, 58.5, 95.8, 95.9], CLIP_MIB),
    Row("icarl", 2, "iCaRL (ViT)", [70.6, 69.5, 67.3, 43.9, 37.2, 20.4, 16.6], FRAMES_MIB),
    Row("ucir", 2, "UCIR (ViT)", [77.6, 74.6, 71.8, 48.2, 39.4, 24.3, 19.3], FRAMES_MIB),
    Row("l2p", 2, "L2P (ViT)", [81.2, 80.1, 78.6, 50.0, 45.9, 26.0, 21.3], FRAMES_MIB),
    Row(
        "essential",
        2,
        "ESSENTIAL (ViT)",
        [92.8, 90.8, 90.1, 62.3, 60.4, 44.9, 42.7],
        TCD_MIB,
        "vit",
    ),
    Row("essential", 2, "ESSENTIAL (CLIP)", [95.1, 93.9, 93.3, 65.7, 62.4, 48.9, 47.5], TCD_MIB),
    Row("tcd", 2, "TCD (TSM)", [77.2, 75.4, 74.0, 50.4, 46.7, 35.8, 29.6], TSM_MIB),
    Row("framemaker", 2, "FrameMaker (TSM)", [78.6, 78.1, 77.5, 51.1, 47.4, 37.3, 31.0], TSM_MIB),
    Row("hce", 2, "HCE (TSM)", [80.0, 78.8, 77.6, 52.0, 48.9, 38.7, 32.8], TSM_MIB),
    Row("stsp", 2, "STSP (TSM)", [81.2, 82.8, 79.3, 57.0, 49.2, 69.7, 70.9], STSP_MIB),
    Row(
        "st-prompt",
        2,
        "ST-Prompt (CLIP)",
        [84.8, 85.5, 85.7, 60.1, 60.5, 40.0, 35.4],
        ST_PROMPT_MIB,
    ),
    Row(
        "st-prompt",
        1,
        "ST-Prompt (CLIP)",
        [None, None, 54.6, 54.5, 85.1, 85.3],
        [None, None, 318.8, 318.8, 80.5, 80.5],
    ),
    Row("coda-prompt", 7, "CODA-Prompt", [74.2], [None]),
]


def same_backbone(first: str | None, second: str) -> bool:
    return first is not None and hub_name(first) == hub_name(second)


def published_row(protocol: Protocol, record: Record) -> dict[str, Any] | None:
    row = _find(protocol, record)
    if row is None:
        return None
    column = COLUMNS[row.table].index(protocol.name)
    accuracy, memory = row.accuracy[column], row.memory_mib[column]
    # On vCLIMB, ESSENTIAL's code gives every task the same weight.
    unweighted = protocol.vclimb and row.method == "essential"
    return {
        "accuracy": accuracy,
        "metric": "average_accuracy_unweighted" if unweighted else protocol.metric,
        "memory_mib": memory and round(memory, 1),
        "source": f"ESSENTIAL paper, Table {row.table}, {row.title}",
    }


def published_variant(
    protocol: Protocol, record: Record, variant: Variant, source: str
) -> dict[str, Any] | None:
    """Return a variant's published figure. Any backbone but ViT is compared with CLIP's."""
    backbone = "vit" if same_backbone(record.source.backbone, "vit") else "clip"
    accuracy = variant.published.get((protocol.name, backbone))
    if accuracy is None:
        return None
    return {
        "accuracy": accuracy,
        "metric": protocol.metric,
        "memory_mib": None,
        "source": f"{source}, {variant.name} ({BACKBONES[backbone]})",
    }


def selecting_settings(protocol: Protocol, record: Record) -> set[str]:
    """Return the settings whose values selected the record's published row."""
    row = _find(protocol, record)
    keys = (row.option, row.retrieval_scope and "retrieval_scope") if row else ()
    return {key for key in keys if key}


def _find(protocol: Protocol, record: Record) -> Row | None:
    for row in ROWS:
        columns = COLUMNS[row.table]
        if protocol.name in columns and _fits(row, record):
            return None if row.accuracy[columns.index(protocol.name)] is None else row
    return None


def _fits(row: Row, record: Record) -> bool:
    return (
        record.method in (row.method, f"tsn-{row.method}" * row.title.endswith("(TSN)"))
        and (row.backbone is None or same_backbone(record.source.backbone, row.backbone))
        and row.retrieval_scope in (None, record.settings.get("retrieval_scope"))
        and all(bool(record.settings.get(key)) == (key == row.option) for key in OPTIONS)
    )
