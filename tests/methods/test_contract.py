"""The contract, for every method in the registry."""

from reelkeep.methods.registry import METHODS, method_class, settings_class
from reelkeep.testing import MethodContract
from support.samples import BRIEF, INSIDE, QUICK

# Fine-tuning forgets by design. BiC holds clips out, which leaves a class of two with one.
LEAST_ACCURACY = {"finetune": 0, "bic": 50}
# Class names mean nothing to a random text encoder, so PIVOT must learn all of the way to them.
OWN = {
    name: {"epochs": 12, "learning_rate": 0.01, "dropout": 0}
    for name in ("pivot", "pivot-no-prompts")
}

for name in METHODS:
    kind = settings_class(name)
    settings = (INSIDE if any(kind().needs()) else QUICK) | OWN.get(name, {})
    globals()[f"Test_{name}"] = type(
        f"Test_{name}",
        (MethodContract,),
        {
            "method": name,
            "settings": {
                k: v
                for k, v in settings.items()
                if k in {"frames", "clips_at_once", *kind.model_fields}
            },
            "brief_settings": BRIEF if "epochs" in kind.model_fields else {},
            "least_accuracy": LEAST_ACCURACY.get(name, MethodContract.least_accuracy),
            "least_latest_accuracy": 80 if name == "finetune" else 0,
        },
    )


class TestEssentialWithoutStatistics(MethodContract):
    """Here nothing but rehearsal keeps a class. It also has the small MR module and 8 bits."""

    method, preset, settings = "essential", "compact", QUICK | {"statistics": False}
    brief_settings = BRIEF


class TestEssentialAsPublished(MethodContract):
    """One stored frame makes a poor class beside large ones, but the class must not vanish."""

    method, preset, least_accuracy = "essential", "authors", 10
    settings = QUICK | {"reference_batch": 0, "epochs": 15, "learning_rate": 0.01}
    brief_settings = BRIEF | {"rehearsal_epochs": 1}


def test_the_registry_names_each_methods_own_settings():
    assert all(settings_class(name) is method_class(name).settings_type for name in METHODS)
