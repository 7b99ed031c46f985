"""What a bench was asked for, resolved without torch and without reading any data."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from reelkeep.core.errors import SettingsError
from reelkeep.core.settings import DEFAULT_PRESET, FeatureSettings
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet
from reelkeep.encoders.describe import family_of, known_geometry
from reelkeep.encoders.families.base import ImageFamily
from reelkeep.encoders.registry import IMAGE_BACKBONE, family_named
from reelkeep.encoders.resolve import Asked
from reelkeep.encoders.source import FeatureSource
from reelkeep.model.configure import check_requirements, checked_seed, new_record, require_video
from reelkeep.model.record import Record
from reelkeep.model.registry import admit, settings_class
from reelkeep.research.paper import protocols, reproduction
from reelkeep.research.paper.ablations import ABLATIONS, Ablation, Variant
from reelkeep.research.paper.protocols import Protocol
from reelkeep.research.paper.published import published_row, published_variant

log = logging.getLogger(__name__)

CHOICES = "backbone", "preset"  # They can be swept like settings.


class Entrant(NamedTuple):
    """A method, or a variant of an ablation. `usual` is its record without the user's settings."""

    variant: Variant
    record: Record
    usual: Record
    backbone: str | None


@dataclass(frozen=True)
class Request:
    """A bench's options. Those left unset come from the protocol, the ablation or the defaults."""

    methods: Sequence[str] = ()
    increment: int | None = None
    seeds: Sequence[int] | None = None
    base: int | None = None
    backbone: str | None = None
    preset: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    protocol: Protocol | None = None
    annotations: Path | None = None
    ablation: str | None = None
    # The values of settings, or of `backbone` or `preset`. Each combination is run.
    sweep: Mapping[str, Sequence[Any]] = field(default_factory=dict, kw_only=True)
    # The paper whose claims are tested, and whether that is done on our own generated clips.
    reproduce: str | None = field(default=None, kw_only=True)
    synthetic: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.reproduce not in (None, protocols.METHOD):
            raise SettingsError(
                f"There is no reproduction of {self.reproduce!r}.",
                f"Give --reproduce {protocols.METHOD}.",
            )
        if self.reproduce and (self.methods or self.ablation or self.sweep or self.protocol):
            raise SettingsError(
                "--reproduce chooses its own runs.",
                "Leave out --method, --ablation, --sweep and --protocol.",
            )
        if self.reproduce and self.preset == "compact":
            raise SettingsError(
                "The preset compact has not the paper's MR module.", "Leave it out."
            )
        if self.reproduce:
            reproduction.require_all_frames(self.settings.get("frames"))
        if self.protocol and (self.increment is not None or self.base is not None):
            raise SettingsError("--protocol sets the tasks.", "Leave out --increment and --base.")
        if not self.protocol and self.increment is None:
            raise SettingsError("Say how classes form tasks, with --increment N or --protocol P.")
        if self.annotations and not self.protocol:
            raise SettingsError("--annotations goes with --protocol.", "Add that, or leave it out.")
        if self.ablation is not None and self.methods:
            raise SettingsError("--ablation chooses its own methods.", "Leave out --method.")
        if self.ablation is not None and self.ablation not in ABLATIONS:
            names = ", ".join(ABLATIONS)
            raise SettingsError(
                f"There is no ablation {self.ablation!r}.", f"The ablations: {names}."
            )
        for key in self.sweep:
            if key in self.settings or (key in CHOICES and getattr(self, key)):
                raise SettingsError(f"{key} is both swept and set.", "Leave one of them out.")

    @property
    def asked_keys(self) -> set[str]:
        return {*self.settings, *self.sweep}

    @property
    def study(self) -> Ablation | None:
        if self.reproduce:
            return reproduction.STUDY
        return ABLATIONS[self.ablation] if self.ablation else None

    @property
    def metric(self) -> str:
        """The name of the `Run` field that is the headline metric."""
        if self.protocol:
            return self.protocol.metric
        return "average_incremental_accuracy" if self.study else "final_accuracy"

    @property
    def chosen_seeds(self) -> list[int]:
        usual = self.protocol.seeds if self.protocol else protocols.DEFAULT_SEEDS
        usual = protocols.TCD_SEEDS if self.reproduce else usual
        return list(dict.fromkeys(map(checked_seed, self.seeds or usual)))

    def entrants(self, video: bool = True) -> list[Entrant]:
        """Return an entrant for each method or variant, and each swept value that it has."""
        if "backbone" in self.sweep and not video:
            raise SettingsError(
                "A feature file has one backbone.", "To sweep them, give the videos."
            )
        found: dict[tuple[int, str], Entrant] = {}
        for values in product(*self.sweep.values()):
            swept = dict(zip(self.sweep, values, strict=True))
            choices = {key: swept.pop(key) for key in CHOICES if key in swept}
            single = replace(self, **choices, settings={**self.settings, **swept}, sweep={})
            for number, each in enumerate(single._entrants(video)):
                if each.variant.if_left_out and not (video and _can_run(each)):
                    continue
                shown = choices | {"preset": each.record.preset} if "preset" in choices else choices
                own = {*each.record.settings, *FeatureSettings.model_fields}
                shown = shown | {key: value for key, value in swept.items() if key in own}
                parts = (f"{key}={'none' if v is None else v}" for key, v in shown.items())
                name = ", ".join([each.variant.name, *parts])
                found[number, name] = each._replace(variant=replace(each.variant, name=name))
        return [found[key] for key in sorted(found, key=itemgetter(0))]

    def _entrants(self, video: bool) -> list[Entrant]:
        """Resolve the settings of each method or variant.

        A preset or setting applies to the methods that have it; one that none has is an error.
        Without `video`, the protocol's backbone and adapter do not apply: a feature file was made
        with its own backbone, and no adapter can be trained on it.
        """
        variants = self._variants()
        kinds = {variant.method: settings_class(variant.method) for variant in variants}
        shared = FeatureSettings.model_fields.keys()
        known = {*shared, *(key for kind in kinds.values() for key in kind.model_fields)}
        wanted = self.preset or (protocols.PRESET if self.protocol or self.ablation else None)
        presets = dict.fromkeys(kinds, wanted or DEFAULT_PRESET)
        if not self.preset or any(wanted in kind.presets for kind in kinds.values()):
            for method, kind in kinds.items():
                if presets[method] not in (DEFAULT_PRESET, *kind.presets):
                    log.info("%s has no preset %s, and runs with its default.", method, wanted)
                    presets[method] = DEFAULT_PRESET

        entrants = []
        for variant in variants:
            method, own = variant.method, {*shared, *kinds[variant.method].model_fields}
            given = self.protocol.settings(presets[method], method) if self.protocol else {}
            backbone = self.backbone
            if self.protocol and video:
                backbone = backbone or self.protocol.backbone(method)
                given["adapter"] = self.protocol.adapts(protocols.METHOD if self.study else method)
            usual = {k: v for k, v in given.items() if k in own} | dict(variant.settings)
            asked = {k: v for k, v in self.settings.items() if k in own or k not in known}
            record = new_record(method, presets[method], usual | asked, 0)
            # A researcher's method may have settings without defaults.
            needed = {k: v for k, v in asked.items() if _required(method, k)}
            plain = new_record(method, presets[method], needed | usual, 0)
            entrants.append(Entrant(variant, record, plain, backbone))
        return entrants

    def published(self, variant: Variant, record: Record) -> dict[str, Any] | None:
        if not self.protocol:
            return None
        if study := self.study:
            return published_variant(self.protocol, record, variant, study.source)
        return published_row(self.protocol, record)

    def _variants(self) -> Sequence[Variant]:
        if not self.study:
            methods = dict.fromkeys(map(admit, self.methods or [protocols.METHOD]))
            return [Variant(method, method, {}, {}) for method in methods]
        variants = self.study.variants
        for key in self.settings:
            values = [[v.settings[key]] if key in v.settings else [] for v in variants]
            if any(value != values[0] for value in values):
                study = f"ablation {self.ablation}" if self.ablation else "reproduction"
                raise SettingsError(
                    f"--set {key} would undo the {study}, which varies it.",
                    "Leave the setting out, or use --method.",
                )
        return variants


def _can_run(entrant: Entrant) -> bool:
    """Return whether it is certain, without a download, that RGB interpolation can run."""
    backbone, record = entrant.backbone or IMAGE_BACKBONE, entrant.record
    if record.settings["stored_frames"] < 2:
        return False
    if not known_geometry(backbone) or record.source.settings.adapter:
        return False
    transformer = isinstance(family_named(family_of(backbone)), ImageFamily)
    return transformer and record.source.settings.speed == "exact"


def _required(method: str, key: str) -> bool:
    fields = settings_class(method).model_fields
    return key in fields and fields[key].is_required()


def resolved(record: Record, asked: Asked, data: DataSet) -> Record:
    """Resolve a run's feature source, with the same checks in a plan as in a run."""
    require_video(record, data)
    source = FeatureSource(record.source, asked=asked).resolved_for(data)
    check_requirements(record := record.changed(source=source.spec), data)
    source.require_views(data)
    return record


def shown_settings(record: Record, data: DataSet | None) -> dict[str, Any]:
    """Return every setting, resolved. A feature file's views are used without being asked for."""
    views = {"views": data.views.shape[1]} if isinstance(data, FeatureSet) else {}
    return record.settings | record.source.shown_settings() | views
