"""The library's messages, reworded for a client, who has neither our command line nor our files."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from reelkeep.core.errors import UnusableClipsError
from reelkeep.encoders.registry import DEFAULT_BACKBONE

# The remedies that a client can follow too, in other words.
REWORDED = {
    "give --timeline a video file": "give a video file",
    "give a longer --window": "give a longer window",
    "Give --window, in": "Give a timeline window, in",
    f"learn a new model with --backbone {DEFAULT_BACKBONE}": "start a new model for movement",
    ", or raise the reject rate": "",
    ", or give --backbone a folder that holds its files": "",
    "Give their videos or their feature file with --from.": "Remove it on the command line.",
    "run the command again": "try again",
}
# A quoted name is the user's text: it neither ends a clause nor counts as a flag.
QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
CLAUSE = re.compile(rf"(?:{QUOTED}|.)+?(?:[.;?] |$)")
FLAG_OR_COMMAND = re.compile(r"(?<!\S)--[a-z]|`")


def for_client(message: Exception | str, model: Path) -> str:
    """Leave out the model's path, and the remedies that take a flag or a command."""
    text = str(message)
    if isinstance(message, UnusableClipsError):
        text = "\n".join(map(str, message.problems))
    if text.startswith(prefix := f"{model}: "):
        text = text.removeprefix(prefix)
        text = "T" + text[1:] if text.startswith("the") else f"The model's folder: {text}"
    for ours, theirs in REWORDED.items():
        text = text.replace(ours, theirs)
    return "\n".join(map(_without_commands, text.split("\n")))


def _without_commands(line: str) -> str:
    """The first clause always stays, since it gives the cause."""
    cause, *rest = CLAUSE.findall(line) or [""]
    kept = [clause for clause in rest if not FLAG_OR_COMMAND.search(re.sub(QUOTED, "", clause))]
    return line if kept == rest else "".join([cause, *kept]).rstrip("; ")


Hear = Callable[[str], None]

_hear: ContextVar[Hear | None] = ContextVar("hear", default=None)


class _Listener(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if hear := _hear.get():
            hear(record.getMessage())


_LISTENER = _Listener(logging.WARNING)


@contextmanager
def warnings_to(hear: Hear) -> Iterator[None]:
    """Pass `hear` the warnings of this async task or thread. Others serve other clients."""
    logging.getLogger("reelkeep").addHandler(_LISTENER)  # It is never added twice.
    token = _hear.set(hear)
    try:
        yield
    finally:
        _hear.reset(token)
