"""Optional dependencies. A missing one says how to install it."""

import importlib
from types import ModuleType

from reelkeep.core.errors import ReelkeepError


class MissingExtraError(ReelkeepError, ImportError):
    """Something was asked for that needs a package which is not installed."""


def install_command(extra: str) -> str:
    # Double quotes work in every shell, Windows' included.
    return f'pip install "reelkeep[{extra}]"'


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        # A compiled module turns Ctrl-C during its import into an ImportError.
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise MissingExtraError(
            f"{purpose} needs the {extra} extra ({error}). "
            f"Install it with: {install_command(extra)}"
        ) from None
