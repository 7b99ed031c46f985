"""What a video's file name says about it."""

import re
import unicodedata
from typing import NamedTuple

from reelkeep.data.annotations.listing import Span

VIDEO_SUFFIXES = (".avi", ".mp4", ".mkv", ".webm", ".mov", ".m4v", ".mpg", ".flv", ".3gp")
RANGE = re.compile(r"#t=(\d+(?:\.\d*)?(?:e-?\d+)?),(\d+(?:\.\d*)?(?:e-?\d+)?)$")
UCF_CLIP = re.compile(r"(v_[a-z]+_g\d\d)_c\d\d", re.IGNORECASE)


class Name(NamedTuple):
    """`video` is the same for every spelling of one video. `span` is the part that a file holds."""

    video: str
    span: Span | None = None


def stem(path: str) -> str:
    """The name without folders and video suffixes. Downloaders leave names like a.mp4.mkv."""
    name = unicodedata.normalize("NFC", re.split(r"[/\\]", path)[-1])
    while name.lower().endswith(VIDEO_SUFFIXES):
        name = name.rpartition(".")[0]
    return name


def any_case(name: str) -> Name:
    """UCF-101 spells HandstandPushups in two ways."""
    return Name(name.casefold())


def source_video(clip: str) -> str:
    """What a clip was cut from: its file, or for UCF-101 its group."""
    path = clip.rpartition("#t=")[0] or clip
    group = UCF_CLIP.fullmatch(stem(path))
    return group[1].casefold() if group else path
