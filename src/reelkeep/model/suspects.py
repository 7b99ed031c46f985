"""Which of a model's own clips seem to have a wrong label."""

from dataclasses import replace

from reelkeep.core.results import Suspect
from reelkeep.data.feature_set import FeatureSet
from reelkeep.model.clip_features import as_feature_sets
from reelkeep.model.clip_records import known_label
from reelkeep.model.cross_validate import cross_validate
from reelkeep.model.edit import classifier_without
from reelkeep.model.learn import MOST_CLIPS_VALIDATED
from reelkeep.model.model import Model
from reelkeep.model.record import Example


def suspects_among(model: Model, label: str) -> dict[str, Suspect]:
    """Cross-validate as `learn` does, and return a class's suspects by their clips' ids."""
    record = model.record
    label = record.names[known_label(record, label)]
    kept = [each for each in record.examples if each.clip.features_key in model.kept]
    if len(kept) > MOST_CLIPS_VALIDATED:
        kept = [each for each in kept if each.label == label]
    # Folds go by names, but two uploads may have the same one.
    named = [Example(own, c._replace(name=f"{c.name or ''}\n{c.short_hash}")) for own, c in kept]

    def without(fold: list[FeatureSet]) -> Model:
        return model.with_classifier(classifier_without(model, fold))

    sets = as_feature_sets(named, model.kept)
    found = cross_validate(record, sets, without, model.source.progress).suspects
    parts = ((each, *each.input.rpartition("\n")) for each in found if each.label == label)
    return {key: replace(each, input=name) for each, name, _, key in parts}
