"""Only the command line names flags. The library's remedies are worded by each front end."""

import ast
import re
from pathlib import Path

import reelkeep
from reelkeep.core.errors import Option, Remedy, VideoError
from reelkeep.testing.toy import write_features

SOURCE = Path(reelkeep.__file__).parent
# The model card and the export's example are read by people with a command line.
MAY_NAME_FLAGS = "cli/", "serve/", "research/", "model/card.py", "inference/export/example.py"
FLAG = re.compile(r"(?<![\w<!-])--[a-z]")
RAYS_COMMAND = "ray start --head"


def strings_in(path):
    """Yield each string's line and text. An f-string is whole, with an x for each of its values."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.JoinedStr):
            parts = (part.value if isinstance(part, ast.Constant) else "x" for part in node.values)
            yield node.lineno, "".join(parts)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.lineno, node.value


def test_the_library_names_no_flag():
    found = {
        f"{name}:{line}"
        for path in sorted(SOURCE.rglob("*.py"))
        if not (name := path.relative_to(SOURCE).as_posix()).startswith(MAY_NAME_FLAGS)
        for line, text in strings_in(path)
        if FLAG.search(text.replace(RAYS_COMMAND, ""))
    }
    assert not found, f"Use a Remedy with an Option at {sorted(found)}."


def test_a_skipped_recording_is_told_in_the_command_lines_words(cli, tmp_path, monkeypatch):
    def refuse(_, path, **__):
        raise VideoError(path, "it is odd.", Remedy("Give a longer {}.", Option("window")))

    cli("learn", tmp_path / "m", write_features(tmp_path / "f.npz", {"a": 2}))
    monkeypatch.setattr(reelkeep.Learner, "timeline", refuse)
    said = cli("predict", tmp_path / "m", "day.mp4", "--timeline", "--skip-bad", code=2).err
    assert "Skipped day.mp4: it is odd. Give a longer --window." in said
