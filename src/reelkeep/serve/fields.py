"""The text fields of a request."""

from typing import Self

from starlette.requests import Request

from reelkeep.core.errors import DataError, SettingsError
from reelkeep.data.clips import class_name

MOST_FIELDS = 16
MOST_NAME_CHARACTERS = 200
SWITCHES = {"true": True, "1": True, "false": False, "0": False}


class Fields(dict[str, str]):
    @classmethod
    async def of(cls, request: Request) -> Self:
        """Read a form that has no files. A request without a form has no fields."""
        async with request.form(max_files=0, max_fields=MOST_FIELDS) as form:
            return cls({key: str(value) for key, value in form.items()})

    def switch(self, key: str) -> bool | None:
        if key in self and self[key].lower() not in SWITCHES:
            raise SettingsError(f"{key} must be true or false.")
        return SWITCHES.get(self.get(key, "").lower())

    def seconds(self, key: str) -> float | None:
        try:
            return float(self[key]) if self.get(key) else None
        except ValueError:
            raise SettingsError(f"{key} must be a number of seconds.") from None

    def new_class_name(self, key: str) -> str:
        if not 0 < len(name := class_name(self.get(key, ""))) <= MOST_NAME_CHARACTERS:
            raise DataError(
                f"Name the class in the field {key}, in 1 to {MOST_NAME_CHARACTERS} characters."
            )
        return name
