"""Helpers that format text for messages, and make users' text safe to show."""

import re
from collections.abc import Iterable

# Control codes, line separators, overrides of the writing direction, and code points that are
# invalid in UTF-8 or XML.
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
SECRET_URL = re.compile(r"\b(rtsps?|https?):/+(\S*[@?=]\S*[^\s:.)'])", re.IGNORECASE)
HOST_AND_PORT = r"(\[[\w:.%]+\]|[^\s:@/?#\[\]]+)(:\d{0,5})?"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun: `1 clip`, `2 clips`, `3 classes`."""
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count} {noun}{ending}"


def listed(names: Iterable[str], most: int = 10) -> str:
    """Join the first few names with commas."""
    names = list(names)
    return ", ".join(names[:most]) + ", ..." * (len(names) > most)


def byte_size(count: float) -> str:
    for unit, size in ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count:.0f} B"


def words(name: str) -> str:
    """Split a class name into lower-case words.

    Both `ApplyEyeMakeup` and `apply_eye_makeup` give `apply eye makeup`.
    """
    spaced = []
    for before, letter, after in zip(" " + name, name, name[1:] + " ", strict=False):
        new_word = letter.isupper() and (before.islower() or (before.isalnum() and after.islower()))
        new_number = letter.isdigit() and before.islower()
        spaced.append(" " * (new_word or new_number) + (" " if letter in "_-" else letter))
    return " ".join("".join(spaced).lower().split())


def spelt(character: str) -> str:
    """Write a character as its escape sequence."""
    return character.encode("unicode_escape").decode()


def printable(text: object, keep: str = "") -> str:
    """Escape what could disturb a terminal or a file, except for the characters in `keep`."""
    return UNPRINTABLE.sub(
        lambda found: found[0] if found[0] in keep else spelt(found[0]), str(text)
    )


def shortened(text: str, length: int = 100) -> str:
    """Cut the middle out of a long text, since long names tend to differ at one end."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"


def without_secrets(url: str) -> str:
    """Keep only a URL's scheme, host and port. Cameras also take passwords in paths and queries."""
    scheme, _, rest = url.partition("://")
    authority = re.split("[/?#]", rest)[0]
    # An @ further on may end a password that holds a slash, so the host is in doubt.
    host = "…" if "@" in rest[len(authority) :] else authority.rpartition("@")[2]
    # What follows a colon and is no port is the start of a password that was cut short.
    return f"{scheme}://{host if re.fullmatch(HOST_AND_PORT, host) else '…'}"


def without_passwords(message: str) -> str:
    """Shorten each URL in a message that could hold a password, also one that became a path."""
    return SECRET_URL.sub(lambda url: without_secrets(f"{url[1]}://{url[2]}"), message)
