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


def test_the_registry_names_each_methods_own_settings():
    assert all(settings_class(name) is method_class(name).settings_type for name in METHODS)
