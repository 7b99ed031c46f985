"""The contract, for every method in the registry."""

from reelkeep.model.registry import settings_class
from reelkeep.research.registry import ALL_METHODS, METHODS, method_class
from reelkeep.testing import MethodContract
from support.samples import BRIEF, INSIDE, QUICK, TRAINED, settings_for

# Fine-tuning forgets by design. BiC holds clips out, which leaves a class of two with one.
LEAST_ACCURACY = {"finetune": 0, "tsn-finetune": 0, "bic": 50}
# Class names mean nothing to a random text encoder, so PIVOT must learn all of the way to them.
OWN = {
    name: {"epochs": 12, "learning_rate": 0.01, "dropout": 0}
    for name in ("pivot", "pivot-no-prompts")
}
OWN["essential"] = {"epochs": 15, "learning_rate": 0.002}
OWN["st-prompt"] = {"centroid_weight": 300}
OWN["rgb-interpolation"] = QUICK | {"frames": 5, "frame_choice": "uniform"}
# A linear classifier starts from nothing.
LINEAR = {"epochs": 10, "optimiser": "adamw", "classifier_factor": 100, "batch_norm": "frozen"}
OWN |= dict.fromkeys(["tsn-finetune", "tsn-bic"], LINEAR)

for name in ALL_METHODS:
    kind = settings_class(name)
    needs = kind().needs()
    usual = TRAINED if needs.trains_backbone else INSIDE if any(needs) else QUICK
    globals()[f"Test_{name}"] = type(
        f"Test_{name}",
        (MethodContract,),
        {
            "method": name,
            "settings": settings_for(name, usual | OWN.get(name, {})),
            "brief_settings": settings_for(name, BRIEF),
            "least_accuracy": LEAST_ACCURACY.get(name, MethodContract.least_accuracy),
            "least_latest_accuracy": 80 if name.endswith("finetune") else 0,
        },
    )


class TestCompactEssential(MethodContract):
    method, preset, settings = "essential", "compact", QUICK
    brief_settings = BRIEF


class TestEssentialAsPublished(MethodContract):
    """One stored frame makes a poor class beside large ones, but the class must not vanish."""

    method, preset, least_accuracy = "essential", "authors", 10
    settings = QUICK | {"reference_batch": 0, "epochs": 15, "learning_rate": 0.01}
    brief_settings = BRIEF | {"rehearsal_epochs": 1}


def test_the_registry_names_each_methods_own_settings():
    assert all(settings_class(name) is method_class(name).settings_type for name in METHODS)
