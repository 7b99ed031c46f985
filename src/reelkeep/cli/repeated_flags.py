"""What becomes of a flag that is given twice. Typer alone would keep only the last value.

An option that is declared as a list collects all its values. Any other must not be given two.
"""

from copy import copy
from typing import Any

from typer.core import TyperCommand, TyperOption

from reelkeep.core.errors import SettingsError


class StrictCommand(TyperCommand):
    """A command that refuses different values for an option that holds one."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        rest = super().parse_args(ctx, list(args))  # Help and usage errors come first.
        given = self._all_values(ctx, args)
        for option in self.params:
            single = isinstance(option, TyperOption) and not option.multiple
            if single and len(set(given.get(option.name, ()))) > 1:
                raise SettingsError(_contradiction(option.opts[0], option.secondary_opts))
        return rest

    def _all_values(self, context: Any, arguments: list[str]) -> Any:
        """Parse the arguments as if every option were a list."""
        collecting = copy(self)
        collecting.params = list(map(copy, self.params))
        for parameter in collecting.params:
            parameter.multiple = True
        return collecting.make_parser(context).parse_args(list(arguments))[0]


def _contradiction(flag: str, opposites: list[str]) -> str:
    """The values are not shown, since they may be tokens."""
    if opposites:
        return f"{flag} and {opposites[0]} contradict each other. Leave one of them out."
    return f"{flag} is given more than once, with different values. It takes only one."
