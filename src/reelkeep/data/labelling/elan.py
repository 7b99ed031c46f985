"""ELAN's annotation format, EAF."""

import logging
import re
from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from reelkeep.core.errors import DataError, Option, Remedy
from reelkeep.core.text import listed
from reelkeep.data.labelling.recording import (
    NothingLabelledError,
    Recording,
    Stretch,
    choose_tier,
    require_few_stretches,
)
from reelkeep.data.lists.headers import bare_title, named_columns

log = logging.getLogger(__name__)

UNITS_PER_SECOND = {"milliseconds": 1000, "PAL-frames": 25, "NTSC-frames": 30000 / 1001}
NO_ACTION = re.compile(r"(default|tier|segment(s|ation)?|events?|comments?|notes?|activities)\d*")

Span = tuple[float, float]


def read_elan(path: Path, root: Element, tier: str | None) -> list[Recording]:
    """The classes are the values in one tier, or the names of tiers that stand for one each."""
    tiers = {each.attrib["TIER_ID"]: each.findall("ANNOTATION/*") for each in root.iter("TIER")}
    require_few_stretches(max(map(len, tiers.values()), default=0))
    if classes := _class_tiers(root, tiers, tier):
        chosen, labelled = None, [(name, each) for name in classes for each in tiers[name]]
        log.info("%s: the names of the tiers are the classes: %s.", path, listed(classes))
    else:
        chosen = choose_tier({name: _count_values(own) for name, own in tiers.items()}, tier)
        labelled = [(_value(each), each) for each in (tiers[chosen] if chosen is not None else [])]
    if not any(label for label, _ in labelled):
        where = "it" if chosen is None else f"its tier {chosen!r}"
        raise NothingLabelledError(
            f"no annotation in {where} has a value.", "Give each its action as the value in ELAN."
        )
    header = root.find("HEADER")
    units = UNITS_PER_SECOND[
        ({} if header is None else header.attrib).get("TIME_UNITS", "milliseconds")
    ]
    videos = [
        each for each in root.iter("MEDIA_DESCRIPTOR") if "audio" not in each.get("MIME_TYPE", "")
    ]
    media = videos[0].attrib if videos else {}
    names = [unquote(media[key]) for key in ("RELATIVE_MEDIA_URL", "MEDIA_URL") if media.get(key)]
    if len(videos) > 1:
        log.warning(
            "%s links %d videos, and only the first is read: %s", path, len(videos), names[0]
        )
    if origin := float(media.get("TIME_ORIGIN", 0)) / 1000:
        log.info("%s: its times are taken to start %g s into the video.", path, origin)

    times = _Times(root, tiers)
    spans = ((label, *times.of(each)) for label, each in labelled if label)
    stretches = [Stretch(name, origin + a / units, origin + b / units) for name, a, b in spans]
    if empty := len(labelled) - len(stretches):
        log.warning("%s: left out %d of the tier's annotations, which have no value.", path, empty)
    if times.estimated:
        log.warning("%s: some annotations have no times, and share their parent's evenly.", path)
    extents = [Stretch("", max(origin, 0))]
    return [
        Recording(names, stretches, tier=chosen, tiers_are_classes=bool(classes), extents=extents)
    ]


def _class_tiers(root: Element, tiers: dict[str, list[Element]], asked: str | None) -> list[str]:
    """Return the tiers whose names are the classes, or none if a tier's values are.

    Such a tier has annotations that say nothing but its name. One that only gives its times to
    another tier with values, or that is called `default` or the like, names no action.
    """
    if asked is not None and asked not in tiers and "," in asked:
        names = [name.strip() for name in asked.split(",") if name.strip()]
        for name in names:
            choose_tier({each: len(own) for each, own in tiers.items()}, name)
        return list(dict.fromkeys(names))
    valued = [n for n, own in tiers.items() if any(_value(each) not in ("", n) for each in own)]
    parents = {each.attrib["TIER_ID"]: each.get("PARENT_REF") for each in root.iter("TIER")}
    bare = [
        name
        for name, own in tiers.items()
        if own and name not in valued and name not in map(parents.get, valued)
        if not NO_ACTION.fullmatch(bare_title(name)) and "label" not in named_columns([name])
    ]
    if asked is not None:
        return [asked] if asked in bare else []
    if not valued:
        return [name for name in bare if name not in map(parents.get, bare)]
    if independent := [name for name in bare if not parents[name]]:
        raise DataError(
            f"the annotations in {listed(map(repr, valued), 40)} have values, and those in "
            f"{listed(map(repr, independent), 40)} have none.",
            Remedy(
                "Choose one with {0}, or if each tier stands for an action, give {0} their names "
                "with commas between.",
                Option("tier"),
            ),
        )
    return []


def _count_values(tier: list[Element]) -> int:
    return sum(bool(_value(each)) for each in tier)


def _value(annotation: Element) -> str:
    return " ".join(annotation.findtext("ANNOTATION_VALUE", "").split())


class _Times:
    """Finds an annotation's times, which may be those of its parent or a share of them."""

    def __init__(self, root: Element, tiers: dict[str, list[Element]]) -> None:
        self.estimated = False
        self._slots = {
            slot.attrib["TIME_SLOT_ID"]: float(slot.attrib["TIME_VALUE"])
            for slot in root.iter("TIME_SLOT")
            if slot.get("TIME_VALUE")
        }
        self._annotations = {
            each.attrib["ANNOTATION_ID"]: each for own in tiers.values() for each in own
        }
        self._shares: dict[Element, tuple[int, int]] = {}
        self._aligned = set(self._slots)
        for own in tiers.values():
            self._fill_slots(own)
            self._number_siblings(own)

    def of(self, annotation: Element) -> Span:
        if parent := annotation.get("ANNOTATION_REF"):
            start, end = self.of(self._annotations[parent])
            place, count = self._shares[annotation]
            self.estimated |= count > 1
            step = (end - start) / count
            return start + place * step, end - (count - place - 1) * step
        first, last = slots = _slots(annotation)
        if not set(slots) <= self._slots.keys():
            raise ValueError(f"the annotation {_value(annotation)!r} has no time; align it in ELAN")
        self.estimated |= not set(slots) <= self._aligned
        return self._slots[first], self._slots[last]

    def _fill_slots(self, tier: list[Element]) -> None:
        """Spread the slots that have no time evenly between their neighbours in the tier."""
        pairs = [_slots(each) for each in tier if "TIME_SLOT_REF1" in each.attrib]
        following = dict(pairs)
        for first, _ in pairs:
            if first not in self._slots:
                continue
            chain = [first, following.pop(first, first)]
            while chain[-1] not in self._slots and chain[-1] in following:
                chain.append(following.pop(chain[-1]))
            if chain[-1] in self._slots:
                start, end = self._slots[first], self._slots[chain[-1]]
                for place, slot in enumerate(chain[1:-1], 1):
                    self._slots[slot] = start + (end - start) * place / (len(chain) - 1)

    def _number_siblings(self, tier: list[Element]) -> None:
        siblings = defaultdict(list)
        for each in tier:
            if parent := each.get("ANNOTATION_REF"):
                siblings[parent].append(each)
        for own in siblings.values():
            after = {each.get("PREVIOUS_ANNOTATION"): each for each in own}
            if len(after) < len(own):  # They do not follow one another, so each has the whole time.
                self._shares |= dict.fromkeys(own, (0, 1))
                continue
            previous = None
            for place in range(len(own)):
                self._shares[after[previous]] = place, len(own)
                previous = after[previous].attrib["ANNOTATION_ID"]


def _slots(annotation: Element) -> tuple[str, str]:
    return annotation.attrib["TIME_SLOT_REF1"], annotation.attrib["TIME_SLOT_REF2"]
