"""The benchmark data sets by name, and the choice among the available annotation files."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from reelkeep.core.errors import DataError
from reelkeep.research.datasets import activitynet, kinetics, tcd, vclimb
from reelkeep.research.datasets.annotations import Files, Listing, Name, any_case

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    """A benchmark data set, and how to read its annotations.

    `files` and `example` are used in messages. With `cut`, a video file is usually already trimmed
    to its clip, though the annotations give a time range.
    """

    title: str
    classes: int
    read: Callable[[Files], Listing | None]
    parse_name: Callable[[str], Name]
    files: str
    example: str
    cut: bool = False


DATASETS = {
    "ucf101": Dataset(
        "UCF-101",
        101,
        tcd.read_ucf101,
        any_case,
        "classInd.txt, trainlist01.txt and testlist01.txt",
        "v_Biking_g01_c01.avi",
    ),
    "hmdb51": Dataset(
        "HMDB51", 51, tcd.read_hmdb51, any_case, "the files CLASS_test_split1.txt", "CLASS/NAME.avi"
    ),
    "ssv2": Dataset(
        "Something-Something-V2",
        174,
        tcd.read_ssv2,
        Name,
        "labels.json, train.json and validation.json",
        "74225.webm",
    ),
    "kinetics400": Dataset(
        "Kinetics-400",
        400,
        kinetics.read,
        kinetics.parse_name,
        "train.csv and val.csv",
        "ID_000010_000020.mp4",
        cut=True,
    ),
    "activitynet": Dataset(
        "ActivityNet",
        200,
        activitynet.read,
        activitynet.parse_name,
        "activity_net.v1-3.min.json",
        "v_ID.mp4",
    ),
}


def read_annotations(path: Path, dataset: str, vclimb_tasks: int | None) -> Listing | None:
    """Read a data set's annotations, or return None if there are none.

    With `vclimb_tasks`, vCLIMB's split files are preferred to the publisher's.
    """
    if not path.exists():
        raise DataError(
            "no such file or folder.", "Give --annotations one that exists.", input=path
        )
    files, wanted = Files(path), DATASETS[dataset]
    if files.named in files.all(vclimb.PATTERN):
        if not vclimb_tasks:
            raise DataError(
                "TCD uses no vCLIMB file.", f"Give the folder of {wanted.files}.", input=path
            )
        found, split = vclimb.read(path)
        if found != dataset:
            raise DataError(
                f"this is a split of {DATASETS[found].title}, not of {wanted.title}.",
                "Give another file, or choose another --protocol.",
                input=path,
            )
        return split
    if vclimb_tasks and not files.named and (best := _best_split(files, dataset, vclimb_tasks)):
        return best
    listing = wanted.read(files)
    if files.named and (listing is None or files.named not in listing.files):
        raise DataError(
            f"not a file of {wanted.title} that the protocol reads.",
            f"Give the folder of {wanted.files}.",
            input=path,
        )
    return listing


def _best_split(files: Files, dataset: str, tasks: int) -> Listing | None:
    """Return the data set's vCLIMB split with this many tasks, or else one with another number."""
    splits = []
    for path in files.all(vclimb.PATTERN):
        try:
            found, split = vclimb.read(path)
        except DataError as error:
            log.warning("Passed over %s", error)
            continue
        if found == dataset:
            splits.append(split)
    splits = [split for split in splits if len(split.tasks) == tasks] or splits
    for other in splits[1:]:
        if (other.tasks, other.entries) != (splits[0].tasks, splits[0].entries):
            raise files.ambiguous(splits[0].files[0], other.files[0])
    return splits[0] if splits else None
