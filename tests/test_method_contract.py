"""The contract, for every method in the registry."""

from reelkeep.methods.registry import METHODS, method_class, settings_class
from reelkeep.testing import MethodContract
from support.samples import QUICK

FORGETS_BY_DESIGN = {"finetune"}

for name in METHODS:
    fields = settings_class(name).model_fields
    globals()[f"Test_{name}"] = type(
        f"Test_{name}",
        (MethodContract,),
        {
            "method": name,
            "settings": {key: value for key, value in QUICK.items() if key in fields},
            "least_accuracy": 0 if name in FORGETS_BY_DESIGN else 80,
        },
    )


def test_the_registry_names_each_methods_own_settings():
    assert all(settings_class(name) is method_class(name).settings_type for name in METHODS)
