"""The contract that every method must keep, as pytest tests. `MethodContract` is public."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from reelkeep.research.contract import MethodContract

CONTRACT = "reelkeep.research.contract"
pytest.register_assert_rewrite(CONTRACT)

__all__ = ["MethodContract"]


def __getattr__(name: str) -> Any:
    """Import the contract on first use, so that the toy data in this package needs no torch."""
    if name not in __all__:
        raise AttributeError(f"module 'reelkeep.testing' has no attribute {name!r}")
    return resolve_name(f"{CONTRACT}:{name}")
