"""The contract, for every method in the registry."""

from reelkeep.methods.registry import METHODS, method_class, settings_class
from reelkeep.testing import MethodContract
from support.samples import QUICK

# Fine-tuning forgets by design. BiC holds clips out, which leaves a class of two with one.
LEAST_ACCURACY = {"finetune": 0, "bic": 50}

for name in METHODS:
    fields = settings_class(name).model_fields
    globals()[f"Test_{name}"] = type(
        f"Test_{name}",
        (MethodContract,),
        {
            "method": name,
            "settings": {key: value for key, value in QUICK.items() if key in fields},
            "least_accuracy": LEAST_ACCURACY.get(name, MethodContract.least_accuracy),
        },
    )


class TestEssentialWithoutStatistics(MethodContract):
    """Here nothing but rehearsal keeps a class. It also has the small MR module and 8 bits."""

    method, preset, settings = "essential", "compact", QUICK | {"statistics": False}


class TestEssentialAsPublished(MethodContract):
    """One stored frame makes a poor class beside large ones, but the class must not vanish."""

    method, preset, least_accuracy = "essential", "authors", 10
    settings = QUICK | {"reference_batch": 0}


def test_the_registry_names_each_methods_own_settings():
    assert all(settings_class(name) is method_class(name).settings_type for name in METHODS)
