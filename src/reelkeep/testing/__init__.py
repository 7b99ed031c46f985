"""The contract that every method must keep, as pytest tests. `MethodContract` is public."""

import pytest

pytest.register_assert_rewrite("reelkeep.testing.contract")

from reelkeep.testing.contract import MethodContract  # noqa: E402

__all__ = ["MethodContract"]
