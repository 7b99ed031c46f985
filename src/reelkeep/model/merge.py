"""Merge two models into the one that learning the clips of both would give."""

import json
import logging
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reelkeep.core.errors import Command, DataError, Option, Remedy, Setting, SettingsError
from reelkeep.core.files import digest
from reelkeep.core.settings import SourceSpec
from reelkeep.core.spec import other_features
from reelkeep.core.text import counted, listed
from reelkeep.model.clip_features import find_features
from reelkeep.model.clip_records import (
    SITE_SEPARATOR,
    plain_names,
    warn_of_names,
    with_groups,
    without_former_names,
)
from reelkeep.model.corrected_ranges import gaps_over_labels
from reelkeep.model.edit import REMOVE_FIRST, counted_once, with_clips_changed
from reelkeep.model.model import CAMERAS, Model
from reelkeep.model.record import Example, LearnedClip, Record

log = logging.getLogger(__name__)

GAPS_REMEDY = (
    "They are gaps in one model, and labelled in the other. First give both the same list of "
    "that recording."
)
SHARED = "Both models have learned these clips, which must count once."


class Site(NamedTuple):
    """One of the models to merge. `origin` is its folder or its name on the hub, if it has one.

    `group_origins` has the origins of the groups that came from other models.
    """

    model: Model
    origin: str | None
    group_origins: Mapping[str, str | None]

    def groups(self) -> dict[str, str | None]:
        """Return each of its groups' origin."""
        names = {clip.group for _, clip in self.model.record.examples if clip.group}
        return {name: self.group_origins.get(name, self.origin) for name in names}


def merged(first: Site, second: Site, join_groups: bool) -> Site:
    """Add the second model to the first. Its tasks come after the first's."""
    ours, theirs, name = first.model, second.model, second.origin or "The other model"
    for each in ours, theirs:
        each.require_additive("be merged")
    _require_same_source(ours.record.source, theirs.record.source, name)
    _require_same_settings(ours.record, theirs.record, name)
    _require_same_labels(ours.record, theirs.record, name)
    warn_of_names(sorted(set(theirs.record.names) - set(ours.record.names)), ours.record.names)
    if not join_groups:
        ours, theirs = _with_groups_apart(first, second)

    groups = ((clip.hash, clip.group) for _, clip in ours.record.examples)
    record = with_groups(_joined(ours.record, theirs.record), groups)
    labels = [record.names.index(name) for name in theirs.record.names]
    classifier = ours.additive("be merged").merged(theirs.additive("be merged"), np.array(labels))
    familiarity = ours.familiarity.grown(len(record.classes)).merged(theirs.familiarity, labels)
    # A clip that both have learned is taken out as theirs, and then kept as ours.
    both = ours.with_record(record).with_kept(theirs.kept | ours.kept)
    both = counted_once(
        both.with_familiarity(familiarity).with_classifier(classifier), SHARED, REMOVE_FIRST
    )
    if covered := gaps_over_labels(both.record.examples):
        both = with_clips_changed(both, find_features(both, covered, [], GAPS_REMEDY), covered)
        pieces = counted(len(covered), "piece")
        log.warning("Left out %s of one model's gaps, where the other has labels.", pieces)
    both = both.with_kept((ours.kept | theirs.kept).only(both.kept))
    for camera in sorted(theirs.record.cameras.keys() - ours.record.cameras.keys()):
        mean = theirs.state[CAMERAS][digest(camera)]
        both = both.with_camera(camera, theirs.record.cameras[camera], mean)
    if shared := sorted(ours.record.cameras.keys() & theirs.record.cameras.keys()):
        log.warning("Both models have the camera %s. The first one's stays.", listed(shared))
    if alerts := sorted(theirs.record.alerts.keys() - ours.record.alerts.keys()):
        log.warning("Only the first model's alerts stay, so tune %s again.", listed(alerts))
    return Site(both, first.origin, second.groups() | first.groups())


def _with_groups_apart(first: Site, second: Site) -> tuple[Model, Model]:
    """Put its site's name in front of each group that has a namesake in the other model.

    Two such groups are the same only if they share a clip.
    """
    ours, theirs = (
        {clip.short_hash: clip.group for _, clip in site.model.record.examples if clip.group}
        for site in (first, second)
    )
    our_names, their_names = {}, {}
    for one, other in sorted({(ours[clip], theirs[clip]) for clip in ours.keys() & theirs.keys()}):
        if other in plain_names(one):
            our_names[one] = their_names[other] = one
        elif one in plain_names(other):
            our_names[one] = their_names[other] = other
    our_groups, their_groups = first.groups(), second.groups()
    taken, renamed = {*our_groups, *their_groups}, []
    sides = (our_groups, their_groups, our_names), (their_groups, our_groups, their_names)
    for side, (groups, others, names) in enumerate(sides, 1):
        namesakes = {name: others[group] for group in others for name in plain_names(group)}
        for group in sorted(groups.keys() & namesakes.keys() - names.keys()):
            site = _site_name(groups[group], namesakes[group]) or str(side)
            sites = (f"{site}-{number}" if number > 1 else site for number in count(1))
            tried = (each + SITE_SEPARATOR + group for each in sites)
            names[group] = next(name for name in tried if name not in taken)
            taken.add(names[group])
            renamed.append(repr(names[group]))
    if renamed:
        log.warning(
            "The models have groups of the same name, which are kept apart as %s. %s",
            listed(renamed, 6),
            Remedy(
                "If they are the same people or places, merge with {} instead.",
                Option("join_groups", True),
            ),
        )

    def with_names(model: Model, names: dict[str, str]) -> Model:
        def noted(_: str, clip: LearnedClip) -> LearnedClip:
            return clip._replace(group=clip.group and names.get(clip.group, clip.group))

        return model.with_notes(noted)

    return with_names(first.model, our_names), with_names(second.model, their_names)


def _site_name(origin: str | None, other: str | None) -> str | None:
    """Name a site by the last part of its model's path in which that differs from the other's."""
    paths = (Path(each).absolute().parts if each else () for each in (origin, other))
    pairs = zip(*map(reversed, paths), strict=False)
    return next((own for own, theirs in pairs if own != theirs), None)


def _joined(ours: Record, theirs: Record) -> Record:
    def renumbered(_: str, clip: LearnedClip) -> LearnedClip:
        return clip if clip.task is None else clip._replace(task=clip.task + len(ours.tasks))

    classes = {entry.name: entry for entry in ours.classes}
    our_former = [name for entry in ours.classes for name in entry.former]
    for entry in theirs.with_notes(renumbered).classes:
        entry = without_former_names(entry, *our_former)
        if own := classes.get(entry.name):
            fields = "clips", "former", "unmatched_seconds"
            entry = own.model_copy(update={f: getattr(own, f) + getattr(entry, f) for f in fields})
        classes[entry.name] = entry
    entries = tuple(without_former_names(entry, *classes) for entry in classes.values())
    files = {task + len(ours.tasks): path for task, path in theirs.feature_files.items()}
    return ours.changed(
        classes=entries,
        tasks=ours.tasks + theirs.tasks,
        feature_files=ours.feature_files | files,
        keep_features=max(ours.keep_features, theirs.keep_features, key=[False, None, True].index),
    )


def _require_same_source(ours: SourceSpec, theirs: SourceSpec, name: str) -> None:
    def origin(source: SourceSpec) -> str:
        return str(source.backbone) if source.encoders else "a feature file without a spec"

    if len(ours.encoders) != len(theirs.encoders):
        raise other_features(name, f"they come from {origin(theirs)}, not {origin(ours)}")
    for one, other in zip(ours.encoders, theirs.encoders, strict=True):
        one.require_same(other, name)
    if ours.streams != theirs.streams:
        raise other_features(name, f"they are {theirs.shape}, not {ours.shape}")
    if not ours.encoders and ours.backbone and theirs.backbone:
        declared = [(s.backbone, s.settings.framing, s.settings.speed) for s in (theirs, ours)]
        if declared[0] != declared[1]:
            said = [", ".join(map(str, each)) for each in declared]
            raise DataError(f"its features are said to be {said[0]}, not {said[1]}.", input=name)


def _require_same_settings(ours: Record, theirs: Record, name: str) -> None:
    one, other = ({"method": each.method} | each.settings for each in (ours, theirs))
    causes = [
        f"{key} is {json.dumps(other.get(key))}, not {json.dumps(one.get(key))}"
        for key in one | other
        if one.get(key) != other.get(key)
    ]
    if causes:
        raise SettingsError(
            f"its settings differ from the first model's: {'; '.join(causes)}.",
            Remedy("Give both the same ones with {}.", Setting()),
            input=name,
        )


def _require_same_labels(ours: Record, theirs: Record, name: str) -> None:
    def labelled(record: Record) -> list[Example]:
        return [each for each in record.examples if not (each.clip.place and each.clip.place.gap)]

    learned = {(label, clip.short_hash) for label, clip in labelled(ours)}
    labels = {clip: label for label, clip in sorted(learned)}
    if conflicts := [
        f"{clip.short_hash} is {label!r}, not {labels[clip.short_hash]!r}"
        for label, clip in labelled(theirs)
        if clip.short_hash in labels and (label, clip.short_hash) not in learned
    ]:
        raise DataError(
            f"it has {counted(len(conflicts), 'clip')} of the first model under another label: "
            f"{listed(conflicts, 3)}.",
            Remedy(
                "Correct one of the models first, with {} or {}.",
                Command("clips", Option("move")),
                Command("rename"),
            ),
            input=name,
        )
